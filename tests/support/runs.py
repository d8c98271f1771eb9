"""Pictures, commands and comparisons for tests of whole runs."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.data.labels import CLASSES
from fedfire.data.pictures import Picture, in_split
from fedfire.model.model_file import Model

QUICK_KEYS = {"rsa_bits": 1024, "insecure_paper_parameters": True}
TINY_FEDAVG = {
    "recipe": "fedavg",
    "network": "test_efficientnet",
    "pretrained": False,
    "backbone": None,
    "size": 32,
    "rounds": 3,
    "batch_size": 8,
    "threads": 1,
}
COMMAND = [sys.executable, "-m", "fedfire"]


def flags(**settings):
    words = []
    for name, value in settings.items():
        if value is not None:
            word = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
            words += [word] if isinstance(value, bool) else [word, str(value)]
    return words


def run_cli(*arguments, cwd=None, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | environment,
        timeout=300,
    )


def model_digest(model):
    """What 'the same model' means: the tensors, bit for bit, and the threshold."""
    loaded = Model.load(Path(model))
    tensors = {name: (t.dtype, t.shape, t.tobytes()) for name, t in loaded.tensors.items()}
    return hashlib.sha256(repr(sorted(tensors.items())).encode()).hexdigest(), loaded.card.threshold


def assert_same_heads(one, other):
    ours, theirs = Model.load(Path(one)).tensors, Model.load(Path(other)).tensors
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name])


def write_pictures(root, *names):
    """Small pictures, each different from any with another name."""
    for name in names:
        rng = np.random.default_rng(list(name.encode()))
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(root / name, "PNG")


def write_manifest(file, pictures):
    rows = [f"{p.path},{p.label},{p.site},{p.split},{p.group}" for p in pictures]
    file.write_text("\n".join(["path,label,site,split,group", *rows]), encoding="utf-8")
    return file


def made_up(name, label="fire", split="train", group=None, site="a"):
    """A picture with no file behind it."""
    digest = hashlib.sha256(str(name).encode()).digest()
    return Picture(Path(f"{name}.jpg"), label, site, split, group or str(name), digest)


def new_recipe(settings, pictures):
    trained = len(in_split(pictures, "train"))
    return settings.recipe_entry.create(dict(settings), CLASSES, trained, settings.local)
