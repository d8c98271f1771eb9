import sqlite3

import pytest

from fedfire.errors import ModelError
from fedfire.storage.atomic import write_atomically
from fedfire.storage.database import Database


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("no space")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="no space"):
        write_atomically(tmp_path / "file", b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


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
