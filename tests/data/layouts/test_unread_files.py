"""Files that look like labels are named if they were not understood, and no others are."""

import numpy as np
import pytest
from PIL import Image

from fedfire.data.loading import load_and_warn
from fedfire.errors import DataError
from tests.support.forms import saved
from tests.support.sets import seen

SORTED = "fire/a.png neutral/b.png"
MASK = saved(Image.new("1", (200, 100)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("via.json", '{"a.png12": {"filename": "a.png", "regions": []}}'),
        ("export.jsonl", '{"id": 7, "objects": []}\n{"id": 8, "objects": []}'),
        ("fire/a.png.json", '{"tags": []}'),
        ("fire/a.xml", "<doc><outputs/></doc>"),
        ("fire/a.txt", "Fire 0 0 0 20 20 80 60"),
        ("list.txt", "a 1\nb 0\n"),
        ("frames.txt", "1,20,20,60,40\n"),
        ("truth.csv", "a.png,1\nb.png,0\n"),
        ("annotations.yml", "7: [1, 2]"),
        ("Book1.xlsx", b"PK"),
        ("fire/a_mask.png", MASK),
        ("fire/masks/a.png", MASK),
    ],
)
def test_it_is_named_and_the_pictures_keep_their_folders_labels(read, tmp_path, name, content):
    dataset = read(SORTED, {name: content})
    assert seen(dataset) == {"a.png": ("fire",), "b.png": ("neutral",)}
    assert [skip.path for skip in dataset.skipped] == [tmp_path / name]
    assert f"not understood: {name}." in dataset.notes[0]


def test_other_files_raise_no_warning(read):
    noise = np.random.default_rng(0).integers(0, 256, (99, 99, 3), np.uint8)
    files = {
        "README.txt": "Labels of fire and smoke, such as a.png",
        "LICENSE.txt": "Version 2.0, January 2004",
        "notes.txt": "The fire drill was on 3 May",
        "labels.txt": "__ignore__\nfire\nsmoke\n",
        "weather.csv": "day,wind\n1,3",
        "camera.json": '{"model": "X1", "fps": 25}',
        "neutral/b_mask.png": saved(Image.fromarray(noise)),
    }
    dataset = read(SORTED, files)
    assert (len(dataset.pictures), dataset.skipped, dataset.notes) == (3, [], [])


def test_it_is_the_cause_when_nothing_is_labelled(read):
    with pytest.raises(DataError, match=r"not understood: a\.json.*export them as COCO"):
        read("a.png", {"a.json": '{"objects": []}'})


def test_its_picture_is_not_taken_as_having_no_label_file(read):
    files = {"a.txt": "0 .5 .5 .2 .2", "classes.txt": "fire", "b.json": '{"objects": [1]}'}
    assert seen(read("a.png b.png c.png", files, "no label file=neutral")).keys() == {
        "a.png",
        "c.png",
    }


def test_training_is_warned_however_much_else_was_skipped(read, tmp_path, caplog):
    read(SORTED, {f"fire/{n}.doc": "" for n in range(30)} | {"truth.xlsx": b"PK"})
    load_and_warn([tmp_path])
    assert "not understood: truth.xlsx" in caplog.text
