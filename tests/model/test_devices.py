"""Choosing a device. The CPU's own provider stands in for an accelerator."""

import numpy as np
import pytest

import fedfire
from fedfire.consortium.recipe_factory import RecipeFactory
from fedfire.consortium.settings import SiteSettings
from fedfire.errors import ModelError, UsageError
from fedfire.model.backbones import dinov2
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.model_file import Model
from fedfire.model.onnx import runtime
from fedfire.model.self_check import probe
from fedfire.storage.cache import cache_path


def use_provider(monkeypatch, provider):
    monkeypatch.setitem(runtime.ACCELERATORS, "cuda", runtime._Accelerator(provider, "its-package"))


def test_a_missing_provider_and_an_unknown_device_are_named(monkeypatch, real_backbone):
    use_provider(monkeypatch, "AbsentExecutionProvider")
    with pytest.raises(UsageError, match=r"no provider for cuda.*pip install its-package"):
        fedfire.Detector(device="CUDA")
    with pytest.raises(UsageError, match=r"cannot be 'gpu'\. Choose one of: auto, cpu, cuda"):
        fedfire.Detector(device="gpu")


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_not_quietly_replaced(monkeypatch, backbone):
    use_provider(monkeypatch, "CUDAExecutionProvider")
    monkeypatch.setitem(runtime.ACCELERATORS["cuda"].options, "device_id", "999")
    monkeypatch.setattr(runtime, "has_provider", lambda device: True)
    with pytest.raises(UsageError, match="Cannot run the model on cuda"):
        Dinov2(backbone, "cuda").self_check()


def test_cuda_loads_the_libraries_from_pip_once_and_quietly(monkeypatch, backbone, capsys):
    use_provider(monkeypatch, "CPUExecutionProvider")
    loads = []
    monkeypatch.setattr(runtime._onnxruntime(), "preload_dlls", lambda: loads.append(print("No")))
    runtime._load_cuda_libraries.cache_clear()
    Dinov2(backbone, "cpu").tokens(probe())
    assert not loads
    Dinov2(backbone, "cuda").self_check()
    runtime._load_cuda_libraries.cache_clear()
    assert (len(loads), capsys.readouterr().out) == (1, "")


def test_a_site_whose_device_is_for_another_recipe_solves_on_the_cpu(monkeypatch, backbone, caplog):
    use_provider(monkeypatch, "AbsentExecutionProvider")
    RecipeFactory(SiteSettings(address="127.0.0.1:1", backbone=backbone, device="cuda"))
    assert "solve cannot use cuda on this machine" in caplog.text


def test_an_accelerator_trains_a_model_for_any_device(monkeypatch, scenes, backbone, tmp_path):
    use_provider(monkeypatch, "CPUExecutionProvider")
    run = fedfire.train(scenes, out=tmp_path, backbone=backbone, device="cuda", scheme="plain")
    feature_id = Model.load(run.model).card.feature_id
    assert (cache_path() / f"features-{feature_id}-cuda.sqlite").exists()
    fire = next(scenes.glob("*/fire/*"))
    on_cpu, on_cuda = (
        fedfire.Detector(run.model, backbone=backbone, device=name).detect(fire)
        for name in ("cpu", "cuda")
    )
    assert on_cpu.score != on_cuda.score == pytest.approx(on_cpu.score, abs=0.1)


@pytest.mark.parametrize("size_px", [112, 224])
def test_the_self_check_guards_an_accelerator_at_each_size(monkeypatch, real_backbone, size_px):
    use_provider(monkeypatch, "CPUExecutionProvider")
    sound = dinov2._run

    def run(session, image):
        return np.roll(sound(session, image), int(image.width == size_px), axis=-1)

    monkeypatch.setattr(dinov2, "_run", run)
    with pytest.raises(ModelError, match="computes wrong features"):
        fedfire.Detector(device="cuda")
