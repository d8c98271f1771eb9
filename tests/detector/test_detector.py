from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import fedfire
from fedfire.data.dataset import load_dataset
from fedfire.data.pictures import in_split
from fedfire.detector.batch import detect_all
from fedfire.errors import ModelError, PictureError, UsageError
from fedfire.model.model_file import Model
from tests.support.backbone import write_tiny_dinov2
from tests.support.runs import write_pictures


@pytest.fixture(scope="module")
def detector(solved, backbone):
    return fedfire.Detector(solved.model.parent, backbone=backbone)


def test_a_file_an_image_and_an_array_score_alike(detector, scenes):
    file = scenes / "town" / "fire" / "000.jpg"
    with Image.open(file) as image:
        found = {detector.detect(form) for form in (file, str(file), image, np.asarray(image))}
        grey = image.convert("L")
    assert len(found) == 1
    assert detector.detect(np.asarray(grey)) == detector.detect(grey)


def test_it_alarms_on_just_the_pictures_that_the_evaluation_counted(detector, solved, scenes):
    pictures = in_split(load_dataset([scenes]).pictures, "test")
    found = [detector.detect(picture.path) for picture in pictures]
    right = [f.alarm == (p.label != "neutral") for f, p in zip(found, pictures, strict=True)]
    assert sum(right) / len(right) == solved.test.acc


def test_an_alarm_is_never_labelled_neutral(solved, backbone, scenes, tmp_path):
    model = Model.load(solved.model)
    replace(model, card=model.card.model_copy(update={"threshold": 1e-9})).save(tmp_path / "keen")
    keen = fedfire.Detector(tmp_path / "keen", backbone=backbone)
    found = [keen.detect(file) for file in (scenes / "town" / "neutral").iterdir()]
    assert all(f.alarm and f.label != "neutral" for f in found)
    assert min(f.score for f in found) < 0.5


@pytest.mark.parametrize(
    "array", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8), np.uint8)]
)
def test_an_array_that_is_no_picture(detector, array):
    with pytest.raises(PictureError, match="uint8"):
        detector.detect(array)


def test_any_damage_to_a_model_file_is_noticed(solved, tmp_path):
    content = solved.model.read_bytes()
    spoilt = [content[:size] for size in (0, 7, 200, len(content) - 1)]
    spoilt += [
        content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for at in range(0, len(content), 7)
    ]
    for damaged in spoilt:
        (tmp_path / "model").write_bytes(damaged)
        with pytest.raises(ModelError):
            Model.load(tmp_path / "model")


def test_a_file_of_another_kind_or_a_later_version_is_named_as_such(solved, tmp_path):
    save_file({"a": np.zeros(1)}, tmp_path / "other")
    with pytest.raises(ModelError, match="not a fedfire model"):
        Model.load(tmp_path / "other")
    (tmp_path / "later").write_bytes(
        solved.model.read_bytes().replace(b'version\\": 1', b'version\\": 9')
    )
    with pytest.raises(ModelError, match="Upgrade"):
        Model.load(tmp_path / "later")


def test_a_model_refuses_another_backbone(solved, tmp_path):
    with pytest.raises(ModelError, match="--backbone"):
        fedfire.Detector(solved.model, backbone=write_tiny_dinov2(tmp_path, seed=1))


def test_a_model_file_cannot_name_a_network_to_fetch(solved, tmp_path):
    model = Model.load(solved.model)
    backbone = model.card.backbone.model_copy(update={"name": "local-dir:somewhere/resnet18"})
    card = model.card.model_copy(update={"recipe": "fedavg", "backbone": backbone})
    replace(model, card=card).save(tmp_path / "model")
    with pytest.raises(UsageError, match="no network"):
        fedfire.Detector(tmp_path / "model")


def test_whatever_else_is_no_picture_is_a_picture_error(detector, scenes, tmp_path):
    (tmp_path / "cut.jpg").write_bytes((scenes / "town/fire/000.jpg").read_bytes()[:900])
    with Image.open(tmp_path / "cut.jpg") as cut:
        for wrong in (None, cut):
            with pytest.raises(PictureError):
                detector.detect(wrong)


def test_a_phone_photo_that_cannot_be_read_is_not_passed_over(detector, tmp_path):
    (tmp_path / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (finding,) = detect_all(detector, [tmp_path])
    assert "IMG_1.HEIC: it is not a JPEG" in finding.found


def test_a_model_whose_known_answer_this_machine_misses_is_refused(
    solved, backbone, scenes, monkeypatch, tmp_path
):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path))
    monkeypatch.setattr("fedfire.model.backbones.dinov2_graph._WEIGHT_MAX", 400)
    with pytest.raises(ModelError, match="computes wrong features"):
        fedfire.Detector(solved.model, backbone=backbone)
    with pytest.raises(ModelError, match="computes wrong features"):
        fedfire.evaluate(scenes, model=solved.model, backbone=backbone)


def test_globs_find_pictures_and_say_when_they_find_none(detector, tmp_path):
    write_pictures(tmp_path, "a/1.png", "a/deep/2.png", "b/3.png", "odd[1].png")
    (tmp_path / "a" / "notes.txt").touch()

    def names(pattern):
        return [finding.path.name for finding in detect_all(detector, [tmp_path / pattern])]

    assert names("*/?.png") == ["1.png", "3.png"]
    assert names("a/**") == ["1.png", "2.png"]
    assert names("odd[1].png") == ["odd[1].png"]
    (nothing,) = detect_all(detector, [tmp_path / "*.jpg"])
    assert "No picture matches" in nothing.found


def test_annotated_copies_replace_neither_originals_nor_each_other(detector, tmp_path):
    write_pictures(tmp_path, "1.jpg", "a/1.jpg", "b/1.PNG", "b/1-2.png")
    original = (tmp_path / "1.jpg").read_bytes()
    for _ in range(2):
        copies = [finding.annotated for finding in detect_all(detector, [tmp_path], tmp_path)]
        assert len(copies) == 4
        assert set(copies) == set(tmp_path.glob("*.detected.jpg"))
        assert len(set(copies)) == 4
    assert (tmp_path / "1.jpg").read_bytes() == original
