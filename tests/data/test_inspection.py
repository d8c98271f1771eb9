import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedfire.data.contact_sheet import COLOURS
from fedfire.data.duplicates import SIGNATURE_BYTES, duplicates_among
from fedfire.data.inspection import inspect
from fedfire.data.scenes import draw_scene
from fedfire.errors import DataError, UsageError
from tests.support import bombs
from tests.support.layouts import put
from tests.support.runs import run_cli


def scene(file, seed, label="fire"):
    image = draw_scene("town", label, np.random.default_rng(seed))
    image.save(put(file, ""))
    return image


@pytest.fixture
def export(tmp_path):
    """A YOLO set with one of each thing that inspect should find."""
    root = tmp_path / "bank"
    labels = {"train/a": "1 .5 .5 .5 .5", "train/b": "", "train/c": "2 .5 .5 .1 .1", "test/d": ""}
    labels |= {"test/small": labels["train/a"], "train/twin": "0 .5 .5 .2 .2", "train/broken": ""}
    for seed, (name, text) in enumerate(labels.items()):
        scene(root / f"images/{name}.jpg", seed)
        put(root / f"labels/{name}.txt", text)
    Image.open(root / "images/train/a.jpg").reduce(2).save(root / "images/test/small.jpg")
    put(root / "images/train/twin.jpg", (root / "images/train/b.jpg").read_bytes())
    put(root / "images/train/broken.jpg", b"\xff\xd8\xff")
    put(root / "data.yaml", "names: [smoke, Flame, lamp]")
    return root


def test_json_tells_all_that_was_understood(export):
    done = run_cli("inspect", export, "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 0
    assert (found["pictures"], found["sites"]) == (3, {"bank": 3})
    assert found["classes"] == {"fire": 2, "smoke": 0, "neutral": 1}
    assert found["splits"]["test"] == sum(found["counts"]["bank"]["test"].values()) == 2
    assert found["sources"][0]["layouts"] == ["YOLO"]
    assert [tuple(name.values()) for name in found["sources"][0]["mapping"]] == [
        ("smoke", 0, "smoke", 1),
        ("Flame", 1, "fire", 2),
        ("lamp", 2, None, 1),
        ("(nothing marked)", None, "neutral", 3),
    ]
    skipped = {Path(skip["path"]).name for skip in found["skipped"]}
    assert skipped == {"c.jpg", "b.jpg", "twin.jpg", "broken.jpg"}
    disputed, leaked = found["duplicates"]
    assert (disputed["identical"], disputed["labels"]) == (True, ["smoke", "neutral"])
    assert (leaked["identical"], len(leaked["splits"]), len(leaked["paths"])) == (False, 2, 2)


def test_the_text_names_the_mapping_and_the_remedy(export):
    done = run_cli("inspect", export)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert {"1: Flame fire 2", "2: lamp UNKNOWN 1", "Skipped: 4"} <= set(lines)
    assert "Duplicates: 2 sets, 1 across splits, 1 with different labels" in lines
    assert '--class-map "lamp=CLASS"' in done.stderr


def test_the_sheet_shows_boxes_where_they_are(export, tmp_path):
    inspect([export], "lamp=neutral", tmp_path / "new" / "sheet.png")
    first_cell = np.asarray(Image.open(tmp_path / "new" / "sheet.png"))[36 : 36 + 168, 6 : 6 + 224]
    boxed = (first_cell == COLOURS["fire"]).all(axis=-1)
    assert np.flatnonzero(boxed[84])[[0, -1]].tolist() == [55, 167]
    assert np.flatnonzero(boxed[:, 140])[[0, -1]].tolist() == [41, 125]


@pytest.mark.parametrize("sheet", ["images/train/a.jpg", "data.yaml"])
def test_the_sheet_overwrites_no_data(export, sheet):
    with pytest.raises(UsageError, match="--sheet"):
        inspect([export], None, export / sheet)


def test_a_small_flame_makes_another_picture(tmp_path):
    image = scene(tmp_path / "neutral/a.png", 0, "neutral")
    image.paste((255, 160, 20), (100, 100, 110, 112))
    image.save(put(tmp_path / "fire/a.png", ""))
    assert inspect([tmp_path]).duplicates == []


def test_copies_are_those_that_comparing_every_pair_finds():
    rng = np.random.default_rng(0)
    looks = rng.integers(5, 250, (300, SIGNATURE_BYTES))
    looks = np.vstack(
        [looks, looks[rng.integers(0, 300, 100)] + rng.integers(-1, 2, (100, SIGNATURE_BYTES))]
    )
    naive = {tuple(np.flatnonzero(np.abs(looks - look).max(axis=1) <= 2)) for look in looks}
    found = {tuple(rows) for rows in duplicates_among(looks.astype(np.uint8))}
    assert found == {rows for rows in naive if len(rows) > 1}


@pytest.mark.parametrize("bomb", bombs.CAUSES)
@pytest.mark.skipif(os.name != "posix", reason="it makes links and sparse files")
def test_a_bomb_is_refused_by_name(bomb, tmp_path):
    bomb(tmp_path)
    with pytest.raises(DataError, match=bombs.CAUSES[bomb]):
        inspect([tmp_path])
