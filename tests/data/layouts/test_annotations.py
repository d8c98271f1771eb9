"""COCO, Pascal VOC, CVAT and Label Studio, beyond their plainest forms."""

import json

import numpy as np
import pytest
from PIL import Image

from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.errors import DataError
from tests.support.forms import STORED_AS, sideways
from tests.support.layouts import put
from tests.support.samples import gap

BOX = ("fire", 0.1, 0.2, 0.4, 0.6)
COCO = """{"images": [{"id": 1, "file_name": "pics/a.png", "width": 200, "height": 100},
{"id": 2, "file_name": "pics/b.png", "width": 200, "height": 100}],
"categories": [{"id": 0, "name": "smoke"}, {"id": 5, "name": "fire"}],
"annotations": [{"image_id": 1, "category_id": 5, "bbox": [20, 20, 60, 40]}]}"""
VOC = """<?xml version="1.0" encoding="utf-8"?>
<annotation><filename>a.png</filename><size><width>200</width><height>100</height></size>
<object><name>fire</name>
<bndbox><xmin>20</xmin><ymin>20</ymin><xmax>80</xmax><ymax>60</ymax></bndbox></object>
</annotation>"""


@pytest.fixture
def read(tmp_path):
    def load(name, text, pictures=("pics/a.png", "pics/b.png")):
        for shade, picture in enumerate(pictures):
            Image.new("L", (200, 100), shade).save(put(tmp_path / picture, ""))
        put(tmp_path / name, text)
        return load_dataset([tmp_path])

    return load


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff\r\n" + COCO.replace("\n", "\r\n\r\n"),
        COCO.upper(),
        COCO.replace("pics/", "C:\\\\Users\\\\Li\\\\pics\\\\"),
        COCO.replace("pics/", "").replace(".png", ".jpg"),
        COCO.replace('"image_id": 1', '"image_id": "1"').replace('_id": 5', '_id": 5.0'),
        COCO.replace(', "width": 200, "height": 100', ""),
        COCO.replace("200", "400").replace("20, 20, 60, 40", '"40", "20,0", 120, 40'),
        COCO.replace('"bbox": [20, 20, 60, 40]', '"segmentation": [[20, 30, 50, 20, 80, 60]]'),
    ],
)
def test_a_coco_file_as_people_save_it(read, saved):
    fire, neutral = read("labels.JSON", saved).pictures
    assert (fire.path.name, fire.label, neutral.label) == ("a.png", "fire", "neutral")
    assert gap(fire.boxes, [BOX]) < 1e-6


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("Our labels\n" + COCO, "not valid JSON.*line 1"),
        (COCO[:-9], "not valid JSON"),
        (COCO.encode("utf-16"), "not UTF-8"),
        (COCO.replace('_id": 5', '_id": 6'), "category 6, which it does not name"),
        (COCO.replace('"id": 0', '"id": 5'), "id 5 to two categories"),
        (COCO.replace('"id": 2', '"id": 1'), "id 1 to two images"),
        (COCO.replace('"image_id": 1', '"image_id": 9'), "none for any that it lists"),
        (COCO.replace("file_name", "name"), "lacks 'file_name'"),
        (COCO.replace(", 40]", "]"), "not four numbers"),
        (COCO.replace('"annotations"', '"notes"'), "has no 'annotations'"),
        (COCO.replace('[{"image_id', '[7, {"image_id'), "wrong kind"),
        (COCO.replace("a.png", "c.png").replace("b.png", "d.png"), "'c.png' is not there"),
    ],
)
def test_a_coco_file_in_doubt_is_refused_with_the_cause(read, saved, cause):
    with pytest.raises(DataError, match=cause):
        read("labels.json", saved)


def test_a_file_of_all_pictures_does_not_move_the_test_ones_into_training(read):
    read("all.json", COCO)
    assert [picture.split for picture in read("test.json", COCO).pictures] == ["test", "test"]


def test_a_label_never_goes_to_a_namesake_in_another_folder(read):
    dataset = read("labels.json", COCO, ("pics/b.png", "other/a.png"))
    assert [picture.path.name for picture in dataset.pictures] == ["b.png"]
    dataset = read("labels.json", COCO.replace("pics/", ""), ("more/a.png",))
    assert "could mean" in dataset.skipped[0].reason


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + VOC.replace("\n", "\r\n\r\n"),
        "\n\n" + VOC,
        VOC.replace("utf-8", "utf-16").encode("utf-16"),
        VOC.partition("\n")[2].upper(),
        VOC.replace("a.png", "C:\\old\\b.png"),
        VOC.replace(">20<", "> 20,0 <").replace(">fire<", ">\n Flame\n<"),
        VOC.replace(">200<", ">0<"),
        VOC.replace("<annotation>", '<annotation xmlns="urn:voc" verified="yes">'),
        VOC.replace("<xmin>20", "<xmin>80").replace("<xmax>80", "<xmax>20"),
    ],
)
def test_a_voc_file_as_people_save_it(read, saved):
    dataset = read("Annotations/A.XML", saved)
    assert [picture.path.name for picture in dataset.pictures] == ["a.png"]
    assert gap(dataset.pictures[0].boxes, [BOX]) < 1e-6
    assert [(s.path.name, s.reason) for s in dataset.skipped] == [
        ("b.png", "no label file mentions it")
    ]


def test_a_voc_file_of_another_name_goes_by_its_filename(read):
    assert read("Annotations/0001.xml", VOC).pictures[0].path.name == "a.png"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (VOC.replace("a.png", "R&D.png"), "not valid XML.*line 2"),
        (VOC.replace("utf-8", "GBK"), "not valid XML.*UTF-8"),
        (VOC.replace("<name>fire</name>", ""), "an object has no name"),
        (VOC.replace("<ymax>60</ymax>", ""), "a number is missing"),
    ],
)
def test_a_voc_file_in_doubt_is_named_with_the_cause(read, saved, cause):
    with pytest.raises(DataError, match=cause):
        read("pics/a.xml", saved)


@pytest.mark.parametrize("format", ["JPEG", "TIFF", "PNG"])
@pytest.mark.parametrize(
    ("orientation", "tool_turns"),
    [*((o, True) for o in (3, 6)), *((o, False) for o in range(5, 9))],
)
def test_a_box_stays_on_its_flame_whether_or_not_the_tool_obeyed_exif(
    read, tmp_path, format, orientation, tool_turns
):
    upright = Image.new("L", (200, 100))
    upright.paste(255, (20, 20, 80, 60))
    put(tmp_path / "a.png", sideways(upright, orientation, format))
    seen = upright if tool_turns else upright.transpose(STORED_AS[orientation])
    x0, y0, x1, y1 = seen.getbbox()
    image = {"id": 1, "file_name": "a.png", "width": seen.width, "height": seen.height}
    document = json.loads(COCO) | {"images": [image]}
    document["annotations"][0]["bbox"] = [x0, y0, x1 - x0, y1 - y0]
    (picture,) = read("labels.json", json.dumps(document), ()).pictures
    assert gap(picture.boxes, [BOX]) < 1e-6
    assert np.asarray(open_picture(picture))[20:60, 20:80].mean() > 250


def test_label_studio_states_the_stored_size_in_coco_but_means_the_upright_one(read, tmp_path):
    put(tmp_path / "pics/a.png", sideways(Image.new("L", (200, 100)), 6, "JPEG"))
    text = COCO.replace('200, "height": 100', '100, "height": 200')
    text = text.replace("{", '{"info": {"contributor": "Label Studio"},', 1)
    assert gap(read("result.json", text, ()).pictures[0].boxes, [BOX]) < 1e-6


def cvat(shapes):
    size = 'width="200" height="100"'
    images = f'<image name="pics/a.png" {size}>{shapes}</image><image name="pics/b.png" {size}/>'
    return f"<annotations><version>1.1</version>{images}</annotations>"


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="fire" xtl="30" ytl="10" xbr="70" ybr="70" rotation="90.00"/>',
        '<polygon label="fire" points="20.0,30.0;50.0,20.0;80.0,60.0"/>',
        '<ellipse label="fire" cx="50" cy="40" rx="30" ry="20"/>',
        '<mask label="fire" rle="0, 2400" left="20" top="20" width="60" height="40"/>',
    ],
)
def test_cvat_shapes_give_their_envelope(read, shape):
    fire, neutral = read("annotations.xml", cvat(shape)).pictures
    assert gap(fire.boxes, [BOX]) < 1e-6
    assert neutral.label == "neutral"


def test_where_cvat_only_tags_no_tag_is_no_label(read):
    dataset = read("annotations.xml", cvat('<tag label="Smoke"/>'))
    assert [picture.label for picture in dataset.pictures] == ["smoke"]
    assert dataset.skipped[0].reason == "nobody has annotated it"


def test_cvat_tracks_label_the_frames_of_one_group(read):
    box = 'xtl="20" ytl="20" xbr="80" ybr="60"'
    text = f"""<annotations><meta><task><id>4</id><size>3</size><mode>interpolation</mode>
    <original_size><width>200</width><height>100</height></original_size></task></meta>
    <track label="fire"><box frame="1" outside="0" {box}/><box frame="2" outside="1" {box}/></track>
    </annotations>"""
    pictures = read(
        "annotations.xml", text, [f"images/frame_00000{n}.PNG" for n in range(3)]
    ).pictures
    assert [picture.label for picture in pictures] == ["neutral", "fire", "neutral"]
    assert gap(pictures[1].boxes, [BOX]) < 1e-6
    assert len({picture.group for picture in pictures}) == 1


def region(name="fire", **value):
    value = value or {"x": 10, "y": 20, "width": 30, "height": 40}
    kind = "polygonlabels" if "points" in value else "rectanglelabels"
    size = {"original_width": 200, "original_height": 100}
    return {"type": kind, "value": value | {kind: [name]}} | size


def tasks(*annotations, image="/data/local-files/?d=old%20pics/a.png"):
    other = {"data": {"image": "b.png"}, "annotations": [{"result": [region("smoke")]}]}
    task = {"id": 1, "data": {"image": image}, "predictions": [{"result": [region()]}]}
    return json.dumps([task | {"annotations": annotations}, other])


@pytest.mark.parametrize(
    "saved",
    [
        tasks({"result": [region()]}, image="https://example.org/x/a.png?signature=1"),
        tasks({"result": [region(x=40, y=20, width=20, height=60, rotation=90)]}),
        tasks({"result": [region(points=[[10, 30], [25, 20], [40, 60]])]}),
        tasks({"result": [], "was_cancelled": True}, {"result": [region()]}),
        tasks({"result": [region()], "ground_truth": True}, {"result": [region("smoke")]}),
        json.dumps([{"id": 1, "annotation_id": 1, "image": "a.png", "tag": [region()["value"]]}]),
    ],
)
def test_label_studio_regions(read, saved):
    assert gap(read("export.json", saved).pictures[0].boxes, [BOX]) < 1e-6


@pytest.mark.parametrize(
    ("annotations", "outcome"),
    [
        ([], "nobody has annotated it"),
        ([{"result": [], "was_cancelled": True}], "nobody has annotated it"),
        ([{"result": [region()]}, {"result": []}], "its annotators disagree on its class"),
        (
            [{"result": [{"value": region()["value"] | {"rectanglelabels": []}}]}],
            "not a known class",
        ),
        ([{"result": []}], "neutral"),
        ([{"result": [{"type": "choices", "value": {"choices": ["Fire"]}}]}], "fire"),
    ],
)
def test_label_studio_takes_only_what_people_agree_on(read, annotations, outcome):
    dataset = read("export.json", tasks(*annotations))
    assert outcome in (dataset.skipped[0].reason if dataset.skipped else dataset.pictures[0].label)


def test_a_damaged_label_file_does_not_leave_the_label_to_the_sets_own_name(read):
    with pytest.raises(DataError, match="not valid JSON"):
        read("fire/labels.json", COCO[:-9], ["fire/pics/a.png"])


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("a.zip", "Unpack it"),
        ("a.xlsx", "CSV UTF-8"),
        ("a.mp4", "folder named fire"),
        ("a.json", "not from COCO"),
    ],
)
def test_other_files_as_data_get_advice(tmp_path, name, advice):
    with pytest.raises(DataError, match=advice):
        load_dataset([put(tmp_path / name, "{}")])
