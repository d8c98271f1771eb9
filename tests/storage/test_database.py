import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from fedfire.errors import ModelError
from fedfire.storage.database import Database


def test_a_database_rolls_back_and_refuses_damage_and_later_versions(tmp_path):
    database = Database(tmp_path / "db", ["CREATE TABLE t (a)"], "Do this.")
    with database.transaction() as db:
        db.execute("INSERT INTO t VALUES (1)")

    def insert_and_fail():
        with database.transaction() as db:
            db.execute("INSERT INTO t VALUES (2)")
            raise KeyError

    with pytest.raises(KeyError):
        insert_and_fail()
    with database.transaction() as db:
        assert db.execute("SELECT a FROM t").fetchall() == [(1,)]
        db.execute("PRAGMA user_version=2")
    with pytest.raises(ModelError, match="later fedfire"):
        insert_and_fail()
    database.path.write_bytes(b"junk" * 1000)
    with pytest.raises(ModelError, match="Do this") as caught:
        insert_and_fail()
    assert isinstance(caught.value.__cause__, sqlite3.DatabaseError)


@pytest.fixture
def first_version(tmp_path):
    database = Database(tmp_path / "db", ["CREATE TABLE t (a); CREATE INDEX by_a ON t (a)"], "")
    with database.transaction() as db:
        db.executemany("INSERT INTO t VALUES (?)", [(1,), (2,)])
    return database


def later(database, *steps):
    return replace(database, migrations=[*database.migrations, *steps])


def rows(database):
    with database.transaction(writes=False) as db:
        return db.execute("SELECT * FROM t").fetchall()


def double(db):
    db.execute("UPDATE t SET b = 2 * coalesce(b, a)")


def test_an_old_file_gets_each_missing_step_once_however_many_readers_open_it(first_version):
    third = later(first_version, "ALTER TABLE t ADD b", double)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(rows, [third] * 8)) == [[(1, 2), (2, 4)]] * 8
    assert rows(later(third, double)) == [(1, 4), (2, 8)]
    with pytest.raises(ModelError, match="later fedfire"):
        rows(first_version)


def test_a_migration_that_fails_leaves_the_old_version_whole(first_version):
    with pytest.raises(ModelError, match="no such table"):
        rows(later(first_version, "ALTER TABLE t ADD b; DELETE FROM t", "DROP TABLE missing"))
    assert rows(first_version) == [(1,), (2,)]


def test_a_semicolon_in_a_string_or_a_trigger_ends_no_statement(first_version):
    steps = """ALTER TABLE t ADD b DEFAULT 'x;y';
        CREATE TRIGGER mark AFTER INSERT ON t BEGIN UPDATE t SET b = 'z' WHERE a = new.a; END;
        INSERT INTO t (a) VALUES (3)"""
    assert rows(later(first_version, steps)) == [(1, "x;y"), (2, "x;y"), (3, "z")]
