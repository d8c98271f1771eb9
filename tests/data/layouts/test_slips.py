"""Slips in label files: each is read as it was meant, or named with its place."""

import json

import pytest

from fedfire.data.boxes import Box
from fedfire.errors import DataError
from tests.support.sets import seen

BOX = Box("fire", 0.1, 0.2, 0.4, 0.6)
COCO = """{"images": [{"id": 1, "file_name": "a.png", "width": 200, "height": 100}],
"categories": [{"id": 5, "name": "fire"}], "annotations": [
{"id": 40, "image_id": 1, "category_id": 5, "bbox": [1, 1, 9, 9]},
{"id": 41, "image_id": 1, "category_id": 5, "bbox": [20, 20, 60, 40]}]}"""


@pytest.fixture
def by_column(read):
    def load(column, *cells):
        rows = "".join(f"{n}.png,fire,{cell}\n" for n, cell in enumerate(cells))
        pictures = " ".join(f"{n}.png" for n in range(len(cells)))
        return read(pictures, {"list.csv": f"path,label,{column}\n{rows}"})

    return load


@pytest.mark.parametrize("column", ["site", "group"])
@pytest.mark.parametrize("slip", ["north gate.", "'north gate", "north\u00a0 gate\u200b"])
def test_a_stray_mark_makes_no_other_site_or_group(by_column, column, slip):
    dataset = by_column(column, slip, "north gate", "south")
    assert [getattr(p, column) for p in dataset.pictures] == ["north gate", "north gate", "south"]
    assert f"{slip!r} as 'north gate'" in dataset.notes[0]


@pytest.mark.parametrize("slip", ["north-gate", "nroth gate", "north gates"])
def test_a_site_that_may_be_a_slip_is_kept_apart_and_named(by_column, slip):
    dataset = by_column("site", slip, *["north gate"] * 5)
    assert len({picture.site for picture in dataset.pictures}) == 2
    assert f"{slip!r} and 'north gate'" in dataset.notes[0]


def test_site_folders_of_nearly_one_name_are_named(read):
    assert "'north_' and 'north'" in read("north/fire/a.png north_/fire/b.png").notes[0]


def test_sites_that_are_numbered_or_lettered_raise_no_warning(by_column):
    sites = (
        ["site-a"] * 5 + ["site-b", "cam 1.11", "cam 11.1"] + ["west"] * 5 + ["east", "Acme Ltd."]
    )
    dataset = by_column("site", *sites)
    assert ([picture.site for picture in dataset.pictures], dataset.notes) == (sites, [])


def test_a_column_that_nearly_names_the_site_is_not_passed_over_in_silence(by_column):
    assert "Name it 'site'" in by_column("Site name", "north", "south").notes[0]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("path,Label\na.png,\nb.png,", "column 'Label' .* is empty in every row"),
        ("File,label\n,fire", "column 'File' .* is empty in every row"),
        ("path,label,xmin,ymin,xmax,ymax\na.png,,1,1,9,9", "column 'label' .* is empty"),
        ("path,label\na.png,\n,fire", "both a path and a label"),
        ("path,fire,smoke\na.png,,", "has a class ticked"),
    ],
)
def test_an_empty_column_is_named(read, table, cause):
    with pytest.raises(DataError, match=cause):
        read("a.png", {"list.csv": table})


@pytest.mark.parametrize(
    ("sound", "slip", "cause"),
    [
        ("60, 40", "NaN, 40", r"annotation 41 \(number 2 in the list, with image_id 1\): NaN is"),
        ("60, 40", "null, 40", "annotation 41 .*: a number is missing or null"),
        ('5, "bbox": [20', 'null, "bbox": [20', "annotation 41 .*category null"),
        ('"bbox": [20, 20, 60, 40]', '"segmentation": [null]', "annotation 41 .*null"),
        ('"image_id": 1', '"image_id": null', "first is annotation 40"),
        ("200", "NaN", "image 1: NaN is no number"),
        ('"fire"', "null", "category 5: its name is null"),
        ('{"id": 1, ', "{", "number 1 of its 'images' lacks 'id'"),
    ],
)
def test_a_coco_refusal_names_the_entry(read, sound, slip, cause):
    with pytest.raises(DataError, match=cause):
        read("a.png", {"labels.json": COCO.replace(sound, slip)})


TASK = {"id": 7, "data": {"image": "a.png"}, "annotations": [{"result": [{"points": [[None]]}]}]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("tasks.json", json.dumps([TASK]), "task 7: a number is missing"),
        (
            "annotations.xml",
            '<annotations><image name="a.png"><box label="fire" xtl="nan"/></image></annotations>',
            "image 'a.png': 'nan' is no number",
        ),
        (
            "a.xml",
            "<annotation><object><name>fire</name></object><object/></annotation>",
            "object 2: an object has no name",
        ),
    ],
)
def test_other_refusals_name_the_entry(read, name, text, cause):
    with pytest.raises(DataError, match=cause):
        read("a.png", {name: text})


@pytest.mark.parametrize(
    ("line", "more_yaml"),
    [
        ("0 .25 .4 .3 .4 .2 .3 2", ""),
        ("0 .25 .4 .3 .4 .2 .3 2 0 0 0", ""),
        ("0 .25 .4 .3 .4 .2 .3 1", ""),
        ("0 .25 .4 .3 .4 .2 .3 1 .9 .9 1", "kpt_shape: [2, 3]"),
        ("0 .25 .4 .3 .4 .9 .9", "kpt_shape: [1, 2]"),
        ("0 .25 .4 .3 .4 .93 17", ""),
        ("0 .1 .3 .25 .2 .4 .6 .93", ""),
    ],
)
def test_keypoints_tracks_and_confidences_leave_a_yolo_box_as_it_is(read, line, more_yaml):
    dataset = read("a.png", {"a.txt": line, "data.yaml": f"names: [fire]\n{more_yaml}"})
    assert seen(dataset) == {"a.png": ("fire", BOX)}


def test_a_yolo_line_in_fractions_is_not_said_to_be_in_pixels(read):
    with pytest.raises(DataError, match="goes on with 640, which is not a fraction"):
        read("a.png", {"labels/a.txt": "0 .25 .4 .3 .4 640 480 3 3", "classes.txt": "fire"})


@pytest.mark.parametrize(
    ("doubtful", "plain"), [(".91 1", ".91 2"), ("0 0 0 0 0 0", ".2 .3 2 .2 .3 1")]
)
def test_a_line_that_could_be_a_polygon_is_read_as_the_rest_of_its_set(read, doubtful, plain):
    files = {"a.txt": f"0 .25 .4 .3 .4 {doubtful}", "b.txt": f"0 .25 .4 .3 .4 {plain}"}
    dataset = read("a.png b.png", files | {"classes.txt": "fire"})
    assert seen(dataset) == {"a.png": ("fire", BOX), "b.png": ("fire", BOX)}


def test_a_polygon_may_end_in_a_tracks_number(read):
    dataset = read("a.png", {"a.txt": "0 .1 .2 .4 .2 .4 .6 .1 .6 3", "classes.txt": "fire"})
    assert seen(dataset) == {"a.png": ("fire", BOX)}
