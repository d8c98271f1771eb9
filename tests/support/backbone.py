"""A DINOv2 of the real shape but a thousandth of the size, with random weights."""

import numpy as np
from safetensors.numpy import save_file

WIDTH = 32


def write_tiny_dinov2(folder, seed=0):
    rng = np.random.RandomState(seed)  # Its stream is frozen, and stored fixtures depend on it.
    weights = {
        "embeddings.cls_token": 0.02 * rng.randn(1, 1, WIDTH),
        "embeddings.position_embeddings": 0.02 * rng.randn(1, 1 + 5 * 5, WIDTH),
    }

    def layer(name, *shape):
        spread = np.prod(shape[1:]) ** -0.5
        weights[f"{name}.weight"] = rng.randn(*shape) * spread if shape[1:] else np.ones(shape)
        weights[f"{name}.bias"] = 0.02 * rng.randn(shape[0])

    layer("embeddings.patch_embeddings.projection", WIDTH, 3, 14, 14)
    layer("layernorm", WIDTH)
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layer(f"{block}.attention.{part}", WIDTH, WIDTH)
        layer(f"{block}.mlp.fc1", WIDTH, WIDTH)
        layer(f"{block}.mlp.fc2", WIDTH, WIDTH)
        for i in (1, 2):
            layer(f"{block}.norm{i}", WIDTH)
            weights[f"{block}.layer_scale{i}.lambda1"] = 0.5 + rng.rand(WIDTH)
    folder.mkdir(exist_ok=True)
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return folder
