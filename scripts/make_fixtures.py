"""Write a sample of every stored format: python -m scripts.make_fixtures DIR.

Run it into a new folder when a format's version rises. The older samples stay as they are.
"""

import os
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np

import fedfire
from fedfire.data.labels import CLASSES
from fedfire.data.scenes import SITES, draw_scene
from fedfire.detector.export import export
from tests.support.backbone import write_tiny_dinov2
from tests.support.runs import QUICK_KEYS, TINY_FEDAVG

folder = Path(sys.argv[1]).resolve()
folder.mkdir(parents=True)
with tempfile.TemporaryDirectory() as scratch, chdir(folder):
    os.environ["FEDFIRE_CACHE"] = "cache"
    rng = np.random.default_rng(0)
    for site in SITES[:3]:
        for split in ("train", "test"):
            for label in CLASSES:
                Path("data", site, split, label).mkdir(parents=True)
                draw_scene(site, label, rng).resize((12, 9)).save(
                    f"data/{site}/{split}/{label}/0.png"
                )
    tiny = {"backbone": write_tiny_dinov2(Path(scratch)), **QUICK_KEYS}
    fedfire.train(["data/forest", "data/harbour"], out="finished", **tiny)
    export(Path("finished"), Path("solve.onnx"), tiny["backbone"])
    for scheme in ("threshold", "masked"):
        with suppress(fedfire.FedfireError):  # With this seed one site of three vanishes.
            fedfire.train(
                "data", out=f"stalled-{scheme}", scheme=scheme, dropout=0.3, seed=0, **tiny
            )
    averaged = fedfire.train("data", out=Path(scratch, "run"), **TINY_FEDAVG, **QUICK_KEYS)
    Path("fedavg.safetensors").write_bytes(averaged.model.read_bytes())
    Path("finished/report.html").unlink()
    for run in Path().glob("*/settings.json"):
        run.write_text(run.read_text().replace(f"{folder}/", "").replace(scratch, "backbone"))
        run.with_name(".lock").unlink(missing_ok=True)
