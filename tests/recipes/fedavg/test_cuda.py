import numpy as np
import pytest
import torch

from fedfire.data.dataset import load_dataset
from fedfire.recipes.interface import LocalWork
from fedfire.runs.settings import resolve
from tests.support.runs import TINY_FEDAVG, model_digest, new_recipe

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def test_cuda_trains_in_mixed_precision_and_stays_near_the_cpu(scenes):
    pictures, types = load_dataset([scenes]).pictures, {}

    def change(device):
        settings = resolve({**TINY_FEDAVG, "device": device, "optimiser": "sgd"})
        recipe = new_recipe(settings, pictures)
        recipe._network.get_classifier().register_forward_hook(
            lambda layer, inputs, output: types.update({device: output.dtype})
        )
        arrays = recipe.contribute(LocalWork(1, "a", pictures[::8], recipe.initial_state()))
        return arrays["classifier.bias"]

    on_gpu, on_cpu = change("cuda"), change("cpu")
    assert np.linalg.norm(on_gpu - on_cpu) < 0.2 * np.linalg.norm(on_cpu)
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    assert types == {"cpu": torch.float32, "cuda": torch.bfloat16 if native else torch.float32}


def test_a_run_on_cuda_repeats_itself_under_another_scheme(train, scenes, tmp_path):
    masked, threshold = (
        model_digest(
            train(scenes, tmp_path / name, **TINY_FEDAVG, device="cuda", scheme=name).model
        )
        for name in ("masked", "threshold")
    )
    assert masked == threshold
