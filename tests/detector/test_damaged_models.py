"""No damaged model goes into use, whatever its format."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from fedfire import Detector
from fedfire.detector.export import export
from fedfire.detector.opener import open_model
from fedfire.errors import ModelError
from fedfire.model import starter
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.model_file import Model
from fedfire.watch.config.model_store import ModelStore, name_of_file, open_checked
from fedfire.watch.config.settings import WatchConfig
from fedfire.watch.reloader import ConfigReloader

FIXTURES = Path(__file__).parents[1] / "fixtures"


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def zeroed(content, at, size):
    return content[:at] + bytes(len(content[at : at + size])) + content[at + size :]


def where(content, place):
    """The offset of a constant's values in an export."""
    return content.rindex(onnx.load_from_string(content).graph.initializer[place].raw_data)


def as_version_1(content):
    model = onnx.load_from_string(content)
    metadata = {entry.key: entry.value for entry in model.metadata_props if entry.key != "sha256"}
    metadata["fedfire"] = metadata["fedfire"].replace('"version":2', '"version":1')
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


PATCH_HEAD, PICTURE_HEAD, PICTURE_BIAS, LEVEL, GAIN = -18, -16, -15, -9, -6


@pytest.fixture
def refusal(tmp_path):
    def refused(content, name="bad.onnx"):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ModelError) as caught:
            Detector(tmp_path / name)
        assert len(str(caught.value).replace(str(tmp_path), "")) < 250
        return str(caught.value)

    return refused


@pytest.fixture(scope="module")
def exported(backbone, tmp_path_factory):
    file = tmp_path_factory.mktemp("exported") / "fire.onnx"
    export(FIXTURES / "v1" / "finished", file, backbone)
    return file.read_bytes()


def test_any_damage_to_an_export_is_noticed(exported, refusal):
    rng, size = np.random.default_rng(0), len(exported)
    for at in [where(exported, PATCH_HEAD), *rng.integers(size, size=100), *range(size - 80, size)]:
        assert "is damaged" in refusal(flipped(exported, at, at % 8))
    for at in range(0, size, 4096):
        assert "is damaged" in refusal(zeroed(exported, at, 4096))
    for kept in (0, 5000, *range(size - 80, size)):
        assert "is damaged" in refusal(exported[:kept])


def test_an_export_that_is_later_foreign_or_miscomputed_is_named_as_such(exported, refusal):
    old = as_version_1(exported)
    assert "later fedfire" in refusal(old.replace(b'"version":1', b'"version":3'))
    model = onnx.load_from_string(old)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            tensor.raw_data = tensor.raw_data[::-1]
    assert "computes wrong features" in refusal(model.SerializeToString())
    del model.metadata_props[:]
    assert "not a fedfire model" in refusal(model.SerializeToString())


def test_an_export_without_a_checksum_is_checked_as_far_as_can_be(refusal, caplog):
    file = FIXTURES / "v1" / "solve.onnx"
    Detector(file)
    assert "has no checksum" in caplog.text
    content = file.read_bytes()
    for damaged in (
        zeroed(content, where(content, PATCH_HEAD) + 100, 256),
        zeroed(content, where(content, PICTURE_HEAD), 384),
        zeroed(content, len(content) // 8, 512),
        flipped(content, where(content, PATCH_HEAD) + 3, 6),
        flipped(content, where(content, PICTURE_BIAS) + 3, 6),
        flipped(content, where(content, LEVEL) + 3, 7),
        flipped(content, where(content, GAIN)),
        content.replace(b'"threshold":0.5', b'"threshold":0.7'),
    ):
        assert "is damaged" in refusal(damaged)


def test_the_starters_export_without_a_checksum_is_compared_exactly(refusal, tmp_path, caplog):
    export(starter.FIRST, tmp_path / "starter.onnx")
    content = as_version_1((tmp_path / "starter.onnx").read_bytes())
    (tmp_path / "starter.onnx").write_bytes(content)
    assert Detector(tmp_path / "starter.onnx").threshold == Model.load(starter.FIRST).card.threshold
    assert "no checksum" not in caplog.text
    for at in (where(content, PATCH_HEAD), len(content) // 2):
        assert "is damaged" in refusal(flipped(content, at))


def test_a_network_without_a_checksum_must_give_its_answer_closely(refusal, tmp_path):
    export(FIXTURES / "v1" / "fedavg.safetensors", tmp_path / "net.onnx")
    model = onnx.load_from_string(as_version_1((tmp_path / "net.onnx").read_bytes()))
    onnx.save(model, tmp_path / "net.onnx")
    Detector(tmp_path / "net.onnx")
    (bias,) = (t for t in model.graph.initializer if t.name.endswith("classifier.bias"))
    bias.raw_data = (numpy_helper.to_array(bias) + np.float32([0, 0, 0.01])).tobytes()
    assert "self-check" in refusal(model.SerializeToString())


@pytest.mark.parametrize(
    ("node", "why"),
    [
        (helper.make_node("ConstantOfShape", ["vast"], ["x"]), "computes a tensor of more than"),
        (helper.make_node("Loop", ["vast"], ["x"]), "loop"),
        (helper.make_node("Identity", ["vast"], ["x"], doc_string="a" * 2**24), "parts"),
    ],
)
def test_an_odd_graph_is_refused_before_it_is_run(exported, refusal, node, why):
    model = onnx.load_from_string(as_version_1(exported))
    model.graph.node.append(node)
    model.graph.initializer.append(numpy_helper.from_array(np.array([2**20, 2**20]), "vast"))
    header = model.metadata_props[-1]
    header.value = header.value.replace('"recipe":"solve"', '"recipe":"fedavg"')
    assert why in refusal(model.SerializeToString())


def test_a_long_header_is_refused_unread(refusal, tmp_path):
    header = b'{"__metadata__":{"fedfire":"[' + b"[]," * 2**21 + b'[]]"}}'
    content = len(header).to_bytes(8, "little") + header
    assert "header is longer than 4 MiB" in refusal(content, "model.safetensors")
    with pytest.raises(ModelError, match="is not safetensors"):
        Detector(backbone=tmp_path)


@pytest.mark.parametrize("name", ["huge.onnx", "huge.safetensors"])
def test_a_huge_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(10**9 + 1)
    for opened in (Detector, name_of_file):
        with pytest.raises(ModelError, match="at most 1,000,000,000"):
            opened(tmp_path / name)


def test_a_watch_keeps_its_model_and_has_a_fault_while_the_file_is_damaged(exported, tmp_path):
    (file := tmp_path / "fire.onnx").write_bytes(exported)
    reloader = ConfigReloader(WatchConfig(model=file), in_use := open_model(file))
    said = []
    for content in (flipped(exported, where(exported, PATCH_HEAD)), exported):
        file.write_bytes(content)
        reloader.refresh()
        said += [(transition.kind, transition.label) for transition in reloader.transitions(0)]
        assert reloader.predictor is in_use
    assert said == [("fault_start", "model"), ("fault_end", "model")]


def test_a_model_that_changed_on_the_shelf_is_refused_and_not_held(tmp_path):
    model_store = ModelStore(tmp_path)
    file = model_store.folder / model_store.put_file(FIXTURES / "v1" / "solve.onnx")
    open_checked(file, None)
    content = file.read_bytes()
    file.write_bytes(flipped(content, where(content, PATCH_HEAD)))
    with pytest.raises(ModelError, match="changed since it was stored"):
        open_checked(file, None)
    assert not model_store.holds(file.name)


def test_opening_and_shelving_a_model_never_wait_for_the_disk(backbone, tmp_path, monkeypatch):
    def blocked(descriptor):
        pytest.fail("This would wait for a disk that may never answer.")

    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "fsync", blocked)
    model, model_store = FIXTURES / "v1" / "finished" / "model.safetensors", ModelStore(tmp_path)
    open_checked(model, backbone)
    assert len(list((tmp_path / "cache").iterdir())) == 1
    name = model_store.put_file(model)
    (model_store.folder / "loaded.json").touch()
    model_store.note(name, name, None)
    assert model_store.loaded().current == name


def test_weights_that_change_after_they_were_hashed_are_not_built_in(
    backbone, tmp_path, monkeypatch
):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))
    dinov2 = Dinov2(shutil.copytree(backbone, tmp_path / "backbone"))
    dinov2.weights.path.write_bytes(flipped(dinov2.weights.path.read_bytes(), -400))
    with pytest.raises(ModelError, match="changed while it was in use"):
        dinov2.answer()
