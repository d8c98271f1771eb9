import hashlib
import re

import numpy as np
import pytest
from PIL import Image

from fedfire.data.dataset import load_dataset
from tests.support import layouts
from tests.support.samples import Sample, corpus_slice, gap

BOXES = {
    "fire": (("fire", 0.1, 0.55, 0.35, 0.9), ("smoke", 0.0, 0.05, 0.7, 0.5)),
    "smoke": (("smoke", 0.6, 0.2, 1.0, 0.45),),
    "neutral": (),
}


@pytest.fixture(scope="module", params=["drawn", "corpus"])
def samples(request, tmp_path_factory):
    if request.param == "corpus":
        return corpus_slice(request.getfixturevalue("corpus"), 1)
    folder, rng, drawn = tmp_path_factory.mktemp("drawn"), np.random.default_rng(0), []
    for split in layouts.SPLITS:
        for label, boxes in BOXES.items():
            file = folder / f"{len(drawn)}.jpg"
            Image.fromarray(rng.integers(0, 256, (200, 300, 3), np.uint8)).save(file)
            drawn.append(Sample(file, label, split, boxes))
    return drawn


def check(dataset, samples, write):
    read = {picture.digest: picture for picture in dataset.pictures}
    assert len(dataset.pictures) == len(samples)
    for sample in samples:
        picture = read[hashlib.sha256(sample.file.read_bytes()).digest()]
        label = (
            sample.label.replace("smoke", "neutral") if write is layouts.durham else sample.label
        )
        assert (picture.label, picture.split) == (label, sample.split)
        boxes = () if write in layouts.WITHOUT_BOXES else sample.boxes
        most = 0.501 / min(sample.size) if write in layouts.IN_WHOLE_PIXELS else 1e-4
        assert gap(picture.boxes, boxes) <= most


@pytest.mark.parametrize("write", layouts.WRITERS)
def test_every_layout_gives_the_same_labels_splits_and_boxes(samples, write, tmp_path):
    write(samples, tmp_path / "bank")
    dataset = load_dataset([tmp_path / "bank"])
    check(dataset, samples, write)
    assert dataset.readings[0].layouts == [layouts.WRITERS[write]]
    assert {picture.site for picture in dataset.pictures} == {"bank"}
    assert [skip.path.name for skip in dataset.skipped] == ["superpixels"] * (
        write is layouts.durham
    )
    assert not [note for note in dataset.notes if re.search("contradicts|not understood", note)]


@pytest.mark.parametrize("samples", ["drawn"], indirect=True)
class TestPlaces:
    @pytest.mark.parametrize("write", layouts.WRITERS)
    def test_a_set_may_lie_in_a_folder_named_as_a_class(self, samples, write, tmp_path):
        write(samples, tmp_path / "fire")
        check(load_dataset([tmp_path]), samples, write)

    @pytest.mark.parametrize("write", layouts.WRITERS)
    def test_data_may_be_the_working_folder(self, samples, write, tmp_path, monkeypatch):
        write(samples, tmp_path)
        monkeypatch.chdir(tmp_path)
        check(load_dataset([tmp_path.relative_to(tmp_path)]), samples, write)

    @pytest.mark.parametrize(
        ("write", "file"),
        [
            (layouts.yolo, "data.yaml"),
            (layouts.roboflow_yolo, "data.yaml"),
            (layouts.cvat, "annotations.xml"),
            (layouts.label_studio, "project-*.json"),
            (layouts.manifest, "labels.csv"),
        ],
    )
    def test_data_may_be_the_label_file(self, samples, write, file, tmp_path):
        write(samples, tmp_path)
        check(load_dataset(list(tmp_path.glob(file))), samples, write)

    @pytest.mark.parametrize(
        ("write", "part"),
        [(layouts.coco, "annotations/instances_test.json"), (layouts.roboflow_yolo, "test")],
    )
    def test_data_may_be_one_split(self, samples, write, part, tmp_path):
        write(samples, tmp_path)
        pictures = load_dataset([tmp_path / part]).pictures
        assert [p.label for p in pictures] == [s.label for s in samples if s.split == "test"]

    def test_sites_keep_their_own_layouts_and_class_numbers(self, samples, tmp_path):
        writers = (layouts.yolo, layouts.roboflow_yolo, layouts.coco, layouts.class_folders)
        for write in writers:
            write(samples, tmp_path / "all" / write.__name__)
        pictures = load_dataset([tmp_path]).pictures
        for write in writers:
            held = sorted(p.label for p in pictures if p.site == write.__name__)
            assert held == sorted(sample.label for sample in samples)
