"""Sets as tools and people leave them, where a wrong reading would go unseen."""

import json

import pytest

from fedfire.data.boxes import Box
from fedfire.errors import DataError
from tests.support.sets import seen

BOX = Box("fire", 0.1, 0.2, 0.4, 0.6)
YOLO = "0 0.25 0.4 0.3 0.4"
BOXES = "path,label,xmin,ymin,xmax,ymax\n{},fire,20,20,80,60\n"


def minimal(*fields):
    tasks = [
        {"id": 1, "annotation_id": 1, "image": f"/data/upload/1/{name}.png", **own}
        for name, own in zip("abc", fields, strict=False)
    ]
    return {"project.json": json.dumps(tasks)}


@pytest.mark.parametrize("wrapper", ["smoke_dataset", "Smoke"])
def test_a_wrapper_does_not_lend_its_class_to_an_unknown_folder(read, wrapper):
    dataset = read(f"{wrapper}/smoke/a.png {wrapper}/cloud/b.png")
    assert seen(dataset) == {"a.png": ("smoke",)}
    assert "'cloud'" in dataset.notes[0]


def test_numbered_folders_in_a_fire_dataset_are_not_all_fire(read):
    pictures = "fire_dataset/0/a.png fire_dataset/1/b.png"
    with pytest.raises(DataError, match="not known classes: '0'"):
        read(pictures)
    mapped = read(pictures, class_map="0=neutral,1=fire")
    assert seen(mapped) == {"a.png": ("neutral",), "b.png": ("fire",)}


def test_cvats_default_subset_is_not_neutral(read):
    with pytest.raises(DataError, match="No labelled pictures"):
        read("images/default/a.png", {"annotations/default.json": '{"items": []}'})


def test_default_is_neutral_where_any_split_has_it_beside_a_class(read):
    dataset = read("train/fire/a.png train/default/b.png test/default/c.png")
    assert seen(dataset)["c.png"] == ("neutral",)


def test_a_label_file_that_fits_two_pictures_makes_neither_neutral(read):
    files = {"labels/a.txt": YOLO, "labels/b.txt": YOLO, "classes.txt": "fire"}
    pictures = "images/a.png images/a.jpg images/b.png images/c.png"
    dataset = read(pictures, files, "no label file=neutral")
    assert seen(dataset) == {"b.png": ("fire", BOX), "c.png": ("neutral",)}


def test_a_choice_in_json_min_may_have_any_name(read):
    dataset = read("a.png b.png", minimal({"scene": "Fire"}, {"scene": "Normal"}))
    assert seen(dataset) == {"a.png": ("fire",), "b.png": ("neutral",)}


def test_a_field_that_says_smoke_in_json_min_is_not_taken_as_neutral(read):
    region = {"x": 10, "y": 20, "width": 30, "height": 40, "rectanglelabels": ["fire"]}
    files = minimal({"label": [region]}, {"scene": "Smoke"}, {"scene": "Normal"})
    dataset = read("a.png b.png c.png", files)
    assert seen(dataset) == {"a.png": ("fire", BOX), "c.png": ("neutral",)}
    assert "'scene' says 'Smoke'" in dataset.skipped[0].reason


def test_label_studios_yolo_finds_pictures_without_the_uploads_prefix(read):
    dataset = read("images/a.png", {"labels/0a1b2c3d-a.txt": YOLO, "classes.txt": "fire"})
    assert seen(dataset) == {"a.png": ("fire", BOX)}


def test_a_date_is_not_an_uploads_prefix(read):
    files = {"labels/20240101-a.txt": YOLO, "labels/20240102-a.txt": YOLO, "classes.txt": "fire"}
    assert list(seen(read("images/a.png images/20240101-a.png", files))) == ["20240101-a.png"]


def test_labelme_polygons_give_boxes_unless_deleted(read):
    xml = """<annotation><object><name>smoke</name><deleted>1</deleted></object>
    <object><name>fire</name><deleted>0</deleted><polygon>
    <pt><x>20</x><y>20</y></pt><pt><x>80</x><y>60</y></pt></polygon></object></annotation>"""
    dataset = read("default/a.png", {"default/a.xml": xml})
    assert seen(dataset) == {"a.png": ("fire", BOX)}
    assert [meaning.name for meaning in dataset.readings[0].meanings] == ["fire"]


def test_a_name_with_a_dash_is_one_name_if_nc_agrees(read):
    files = {"labels/a.txt": YOLO, "data.yaml": "nc: 2\nnames: ['fire', 'Fires - v1 2023']"}
    assert seen(read("images/a.png", files)) == {"a.png": ("fire", BOX)}


@pytest.mark.parametrize(
    "table",
    [
        "File;Fire;Smoke;Notes\na.png;1;0;\nb.png;0;0;\n",
        "File,Fire,Smoke\na.png,Y,N\nb.png,N,N\n",
        "image,label\na,fire\nb,neutral\n",
    ],
)
def test_tables_as_people_keep_them(read, table):
    dataset = read("a.png b.png", {"labels.csv": table})
    assert seen(dataset) == {"a.png": ("fire",), "b.png": ("neutral",)}


def test_bare_names_are_sought_below_unless_two_pictures_fit(read):
    table = "image,label\na.png,fire\nb.png,neutral\n"
    assert seen(read("x/a.png x/b.png y/b.png", {"labels.csv": table})) == {"a.png": ("fire",)}


def test_a_lost_picture_has_no_stand_in_below(read):
    table = "image,label\na.png,fire\nb.png,neutral\n"
    assert seen(read("a.png old/b.png", {"labels.csv": table})) == {"a.png": ("fire",)}


@pytest.mark.parametrize(
    "files",
    [
        {"boxes.csv": BOXES.format("x/a.png")},
        {"boxes.csv": BOXES.format("a.png"), "list.csv": "path,label\nx/a.png,fire"},
        {"list.csv": "filename,class,x1,y1,x2,y2\nx/a.png,fire,20,20,80,60"},
    ],
)
def test_tables_of_boxes(read, files):
    assert seen(read("x/a.png", files)) == {"a.png": ("fire", BOX)}


def test_boxes_beside_class_folders(read):
    dataset = read("fire/a.png fire/b.png normal/c.png", {"boxes.csv": BOXES.format("fire/a.png")})
    assert seen(dataset) == {"a.png": ("fire", BOX), "b.png": ("fire",), "c.png": ("neutral",)}


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({"list.csv": "path,label,x,y,w,h\na.png,fire,20,20,60,40"}, "seems to hold boxes"),
        ({"list.csv": "path,label\na.png,fire", "boxes.csv": BOXES.format("z.png")}, "no box is"),
    ],
)
def test_boxes_that_cannot_be_used_are_reported(read, files, note):
    assert note in " ".join(read("a.png", files).notes)
