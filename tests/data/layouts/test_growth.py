"""Files that are quick to read in linear time, and would take from minutes to days in quadratic."""

import json
import signal

import pytest

from fedfire.errors import DataError
from tests.support.sets import seen

YOLO = {"a.txt": "0 .5 .5 .2 .2"}
MAX_CPU_S = 20


@pytest.fixture(autouse=True)
def cpu_limit():
    """The timer runs only while this process computes, however busy the machine is."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("This system has no timer of CPU time.")
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("It computes without end."))
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CPU_S)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


def test_blank_lines_in_data_yaml(read):
    dataset = read("a.png", YOLO | {"data.yaml": "\n" * 100_000 + "names: [fire]"})
    assert dataset.pictures[0].label == "fire"


def test_blank_lines_in_another_yaml_file(read):
    dataset = read("a.png", YOLO | {"classes.txt": "fire", "args.yaml": "\n" * 300_000})
    assert dataset.pictures[0].label == "fire"


def test_a_long_path_in_data_yaml(read):
    dataset = read("a.png", YOLO | {"data.yaml": f"names: [fire]\nval: {'a/' * 30_000}"})
    assert dataset.pictures[0].label == "fire"


def test_many_unknown_names_before_a_fire(read):
    names = [*(f"n{number}" for number in range(40_000)), "fire"]
    task = {"data": {"image": "a.png"}, "annotations": [{"result": [{"choices": names}]}]}
    assert seen(read("a.png", {"tasks.json": json.dumps([task])})) == {"a.png": ("fire",)}


def test_many_columns_above_many_short_rows(read):
    header = ",".join(["path", "fire", *(f"c{number}" for number in range(16_000))])
    assert seen(read("a.png", {"list.csv": header + "\na.png,1" * 5000})) == {"a.png": ("fire",)}


@pytest.mark.parametrize(
    "path",
    ["C:/" + "a/" * 60_000, "WEB00001" + "_" * 120_000, "a" + "\u0301\u0316" * 60_000],
    ids=["folders", "underscores", "accents"],
)
def test_a_long_path_in_a_manifest(read, path):
    dataset = read("a.png", {"list.csv": f"path,label\na.png,fire\n{path}x,fire"})
    assert (len(dataset.pictures), len(dataset.skipped)) == (1, 1)


def test_many_pictures_of_one_name(read):
    images = [{"id": n, "file_name": f"camera-{n}/images/1.jpg"} for n in range(1000)]
    boxes = [{"image_id": 7, "category_id": 0}]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 0, "name": "fire"}]}
    files = {image["file_name"]: image["file_name"] for image in images}
    pictures = read("", files | {"labels.json": json.dumps(coco)}).pictures
    assert len(pictures) == 1000
    assert [p.path.parts[-3] for p in pictures if p.label == "fire"] == ["camera-7"]


def test_a_few_bytes_cannot_claim_half_a_million_frames(read):
    text = '<annotations><meta><task><size>500000</size></task></meta><track label="fire"/>'
    with pytest.raises(DataError, match="of its 500,000 frames"):
        read("a.png", {"annotations.xml": f"{text}</annotations>"})
