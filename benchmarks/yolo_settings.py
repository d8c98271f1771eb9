"""The YOLO-style rival at the `cpu` scale under other settings, on the validation split alone.

    python benchmarks/yolo_settings.py DATA DIR "" lr=0.0003 lr=0.003,epochs=10 ...

Each setting changes the plan in `study/scales.py`, and the empty one leaves it as it is. DIR keeps
each epoch, so a rerun goes on. It serves one DATA.
"""

import argparse
import ast
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import in_split
from fedfire.study.comparison import best_threshold
from fedfire.study.context import Study
from fedfire.study.rivals.trained_methods import precisions, trained_yolo
from fedfire.study.scales import SCALES


def changes(text):
    return {
        k.arg: ast.literal_eval(k.value) for k in ast.parse(f"f({text})").body[0].value.keywords
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("settings", nargs="+", type=changes)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--network-weights", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    pictures, where = load_dataset([options.data]).pictures, (options.device, None)
    if not any(picture.boxes for picture in in_split(pictures, "train")):
        parser.error(f"{options.data} has no boxes to learn from.")
    for changed in options.settings:
        scale = replace(SCALES["cpu"], yolo=replace(SCALES["cpu"].yolo, **changed))
        study = Study(
            options.folder, scale, pictures, [], range(1), *where, options.network_weights
        )
        classifier, held = trained_yolo(study, 0), in_split(study.pictures, "val")
        scores = np.array([classifier.infer(open_picture(p)).logits[:-1].max() for p in held])
        found = precisions(classifier, held).items()
        print(
            f"{changed}: ACC {best_threshold(held, scores)[1]:.1%}",
            *(f"AP of {kind} {ap:.3f}" for kind, ap in found if ap is not None),
            sep=", ",
            flush=True,
        )
