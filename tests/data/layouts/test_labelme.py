import base64
import json

import pytest
from PIL import Image

from fedfire.data.boxes import Box
from fedfire.data.decoding import open_picture
from fedfire.data.inspection import inspect
from fedfire.errors import DataError
from tests.support.forms import saved, sideways
from tests.support.layouts import put
from tests.support.sets import seen

BOX = Box("fire", 0.1, 0.2, 0.4, 0.6)
HELD = base64.b64encode(saved(Image.new("L", (200, 100), 255))).decode()


def shape(kind="rectangle", points=((20, 20), (80, 60)), label="fire"):
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}}


def document(*shapes, path="a.png", **more):
    fields = {"version": "5.2.1", "flags": {}, "shapes": shapes, "imagePath": path}
    return json.dumps(fields | {"imageData": None, "imageHeight": 100, "imageWidth": 200} | more)


@pytest.mark.parametrize(
    ("drawn", "boxes"),
    [
        (shape(points=[[80, 20], [20, 60]]), [BOX]),
        (shape(points=[[20, 20], [80, 20], [80, 60], [20, 60]]), [BOX]),
        ({"label": "Fire ", "points": [[20, 30], [50, 20], [80, 60]]}, [BOX]),
        (shape("oriented_rectangle", [[20, 40], [50, 20], [80, 40], [50, 60]]), [BOX]),
        (shape("linestrip", [[20, 60], [50, 20], [80, 60]]), [BOX]),
        (shape("mask") | {"mask": HELD}, [BOX]),
        (shape("circle", [[100, 50], [112, 66]]), [Box("fire", 0.4, 0.3, 0.6, 0.7)]),
        (shape("line", [[20, 20], [80, 20]]), []),
        (shape("point", [[20, 20]]), []),
    ],
)
def test_each_kind_of_shape(read, drawn, boxes):
    assert seen(read("a.png", {"a.json": document(drawn)})) == {"a.png": ("fire", *boxes)}


@pytest.mark.parametrize(
    ("shapes", "flags", "outcome"),
    [
        ([], {}, "neutral"),
        ([], {"fire": False, "smoke": False}, "neutral"),
        ([], {"__ignore__": False, "fire": False, "Smoke": True}, "smoke"),
        ([], {"night": True, "smoke": True}, "smoke"),
        ([shape(label="smoke")], {"night": True}, "smoke"),
        ([], {"blaze": True, "normal": False}, "'blaze' is not a known class"),
        ([], {"fire": False, "normal": False}, "no flag is set"),
        ([], {"fire": "yes"}, "neither true nor false"),
        ([shape(), shape(points=[[1, None], [2, 2]])], {}, "shape 2: a number is missing"),
        ([shape("circle", [[1, 1]])], {}, "shape 1: a circle is not"),
        ([{"points": [[1, 1], [9, 9]]}], {}, "shape 1: it lacks 'label'"),
    ],
)
def test_flags_and_faults(read, shapes, flags, outcome):
    files = {"a.json": document(*shapes, flags=flags), "b.json": document(shape(), path="b.png")}
    dataset = read("a.png b.png", files)
    assert outcome in (dataset.skipped[0].reason if dataset.skipped else seen(dataset)["a.png"])


@pytest.mark.parametrize(
    ("file", "path", "data"),
    [
        ("annotations/a.json", "..\\images\\a.png", ""),
        ("annotations/a.json", "../images/a.png", "annotations"),
        ("annotations/a.json", "D:\\Old\\A.PNG", ""),
        ("mine/0001.json", "../images/a.png", ""),
        ("images/a.json", "name before.jpg", ""),
        ("images/A.JSON", "a.png", "images/A.JSON"),
    ],
)
def test_the_picture_is_found_wherever_it_lies(read, file, path, data):
    dataset = read("images/a.png", {file: document(shape(), path=path)}, data=data)
    assert (seen(dataset), dataset.skipped) == ({"a.png": ("fire", BOX)}, [])


def test_pictures_and_files_that_were_renumbered_together_stay_together(read):
    files = {"1.json": document(shape(), path="2.png"), "2.json": document(path="3.png")}
    assert seen(read("1.png 2.png", files)) == {"1.png": ("fire", BOX), "2.png": ("neutral",)}


def test_a_label_never_goes_to_another_sites_picture(read):
    files = {"north/a.json": document(shape()), "south/a.json": document()}
    dataset = read("south/a.png", files)
    assert seen(dataset) == {"a.png": ("neutral",)}
    assert dataset.skipped[0].path.parent.name == "north"


def test_a_picture_that_is_only_in_its_file_is_read_from_there(read, tmp_path):
    text = document(shape(), imageData=HELD).replace("/", "\\/")
    dataset = read("south/a.png", {"north/a.json": text})
    assert seen(dataset) == {"a.json": ("fire", BOX)}
    assert open_picture(dataset.pictures[0]).getpixel((0, 0)) == (255, 255, 255)
    assert seen(read("north/a.png")) == {"a.png": ("fire", BOX)}
    put(tmp_path / "north/b.json", document(path="b.png", imageData="AAAA"))
    assert any("not a JPEG" in skip.reason for skip in inspect([tmp_path]).skipped)


def test_boxes_are_drawn_on_the_upright_picture(read):
    files = {"a.png": sideways(Image.new("L", (200, 100)), 6, "JPEG"), "a.json": document(shape())}
    assert seen(read("", files)) == {"a.png": ("fire", BOX)}


def test_a_pictures_own_name_gives_no_split(read):
    files = {"train/test_1.json": document(shape(), path="test_1.png")}
    files |= {f"{split}/a.json": document() for split in ("val", "test")}
    dataset = read("train/test_1.png val/a.png test/a.png", files)
    assert [p.split for p in dataset.pictures if p.label == "fire"] == ["train"]


def test_class_folders_still_label_what_has_shapes_of_unknown_names(read):
    files = {
        "fire/a.json": document(shape(label="huo")),
        "fire/b.json": document(shape(), path="b"),
    }
    dataset = read("fire/a.png fire/b.png neutral/c.png", files)
    assert seen(dataset) == {"a.png": ("fire",), "b.png": ("fire", BOX), "c.png": ("neutral",)}
    assert "'huo' is not a known class" in dataset.skipped[0].reason
    assert len({picture.site for picture in dataset.pictures}) == 1


def test_unknown_names_get_the_usual_advice(read):
    with pytest.raises(DataError, match='--class-map "huo=CLASS"'):
        read("a.png", {"a.json": document(shape(label="huo"))})
    assert seen(read("", class_map="huo=fire")) == {"a.png": ("fire", BOX)}


def test_files_that_were_left_beside_a_yolo_set_change_nothing(read):
    files = {f"{name}.txt": "0 .25 .4 .3 .4" for name in "ab"}
    files |= {"a.json": document(shape(label="0")), "b.json": document(path="b.png")}
    lists = {"data.yaml": "names: [fire]\ntrain: t.txt\nval: v.txt", "t.txt": "a.png"}
    dataset = read("a.png b.png", files | lists | {"v.txt": "b.png"})
    assert seen(dataset) == {"a.png": ("fire", BOX), "b.png": ("fire", BOX)}
    assert [picture.split for picture in dataset.pictures] == ["train", "val"]


def test_a_picture_inside_its_file_is_not_counted_again_beside_its_export(read):
    files = {"out/labels/val/a.txt": "0 .25 .4 .3 .4", "out/data.yaml": "names: [fire]"}
    dataset = read("out/images/val/a.png", files | {"a.json": document(shape(), imageData=HELD)})
    assert [picture.path.name for picture in dataset.pictures] == ["a.png"]
    assert "exported as" in dataset.skipped[0].reason
