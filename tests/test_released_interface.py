"""A program that was written against release 57453cc keeps working, and its cache is still used.

That release wrote `fixtures/interface-v1`, through `tests/support/interface.py`. Never rewrite it.
"""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from fedfire.consortium.settings import coordinator_settings, site_settings
from fedfire.model.model_file import Model

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = FIXTURES / "interface-v1"


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interface")
    shutil.copytree(RELEASED / "cache", folder / "cache")
    command = [sys.executable, "-m", "tests.support.interface", folder]
    subprocess.run(command, cwd=FIXTURES.parents[1], check=True)
    return folder


def parts(folder, name):
    return json.loads((folder / "interface.json").read_text())[name]


def lost(old, new, is_same, where=""):
    """The places at which `new` does not keep what `old` had. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            place = f"{where}/{key}"
            yield from lost(value, new[key], is_same, place) if key in new else [place]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for at, pair in enumerate(zip(old, new, strict=True)):
            yield from lost(*pair, is_same, f"{where}/{at}")
    elif not is_same(old, new):
        yield where


def test_commands_flags_routes_python_names_settings_and_scores_are_the_same(today):
    def is_same(old, new):
        return new == (pytest.approx(old) if isinstance(old, float) else old)

    assert not list(lost(parts(RELEASED, "exact"), parts(today, "exact"), is_same))


def test_json_has_lost_no_key_and_changed_no_type(today):
    def is_same(old, new):
        if isinstance(old, list) and isinstance(new, list):  # The number of boxes may vary.
            return not list(lost(old[:1], new[:1], is_same)) if old and new else True
        return type(old) is type(new)

    old, new = parts(RELEASED, "shapes"), parts(today, "shapes")
    assert not list(lost(old | {"watch": old["watch"][:1]}, new, is_same))
    assert [new["watch"][at]["event"] for at in (0, -1)] == ["alarm_start", "alarm_end"]
    assert not list(lost(old["watch"][-1], new["watch"][-1], is_same))


def test_the_releases_cache_serves_every_picture_and_mosaic_and_gives_its_heads(today):
    def keys(folder):
        (file,) = (folder / "cache").glob("features-*.sqlite")
        with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as db:
            return {key for (key,) in db.execute("SELECT key FROM tokens")}

    assert keys(today) == keys(RELEASED)
    assert len(keys(RELEASED)) == 9 + 3 + 1
    old, new = (Model.load(folder).tensors for folder in (RELEASED, today / "run"))
    for head in ("picture_head", "patch_head", "patch_level"):
        np.testing.assert_allclose(new[head], old[head], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "read"),
    [("a/site.toml", site_settings), ("coordinator/coordinator.toml", coordinator_settings)],
)
def test_every_line_of_the_releases_settings_files_can_still_be_set(tmp_path, name, read):
    lines = re.findall(r"(?m)^(?:# )?((\w+) = .*)", (FIXTURES / "parties-v1" / name).read_text())
    (tmp_path / "all.toml").write_text("\n".join({key: line for line, key in lines}.values()))
    own, *training = (
        found if isinstance(found := read(tmp_path / "all.toml", {}), tuple) else [found]
    )
    assert own.model_fields_set.union(*training) == {key for _, key in lines}
