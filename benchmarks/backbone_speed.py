"""One pass on one thread beside PyTorch's, what int8 costs in accuracy, and `detect`'s start-up.

It needs transformers. The contenders take turns on each picture, so that load falls on all alike.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import Dinov2Model

from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import in_split
from fedfire.model import starter
from fedfire.model.backbones.dinov2 import DINOV2_SMALL, Dinov2
from fedfire.model.model_file import Model
from fedfire.model.predictor import Predictor
from fedfire.parallel import parallel_map
from fedfire.recipes.solve.classifier import RidgeClassifier


def passes(model, images):
    torch.set_num_threads(1)
    peer = Dinov2Model.from_pretrained(DINOV2_SMALL.repository, revision=DINOV2_SMALL.revision)
    int8, float32 = Dinov2(), Dinov2(int8=False)

    @torch.inference_mode()
    def pytorch(image):
        return peer(torch.from_numpy(int8.preprocessing(image)[None]))

    contenders = {
        "PyTorch, through transformers": pytorch,
        "fedfire's graph in float32": float32.tokens,
        "fedfire's graph in int8": int8.tokens,
        "and both heads": RidgeClassifier(model, int8).infer,
    }
    seconds = {name: [] for name in contenders}
    for image in images:
        for name, run in contenders.items():
            started = time.process_time()
            run(image)
            seconds[name].append(time.process_time() - started)
    medians = {name: np.median(taken) for name, taken in seconds.items()}
    print("| One pass | CPU ms | Times as fast |\n|---|--:|--:|")
    for name, median in medians.items():
        print(f"| {name} | {1000 * median:.0f} | {next(iter(medians.values())) / median:.2f} |")


def start_up(image):
    print("| fedfire detect | Wall s | CPU s |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for size in ((320, 240), (1920, 1080), (4032, 3024)):
            image.resize(size, Image.Resampling.BICUBIC).save(f"{folder}/photo.jpg")
            taken = [timed("detect", f"{folder}/photo.jpg") for _ in range(5)]
            wall, cpu = np.median(taken, axis=0)
            print(f"| {size[0]} × {size[1]} | {wall:.2f} | {cpu:.2f} |", flush=True)


def timed(*arguments):
    def clocks():
        return np.array([time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])

    started = clocks()
    subprocess.run([sys.executable, "-m", "fedfire", *arguments], check=True, capture_output=True)
    return clocks() - started


def accuracy(model, pictures, int8):
    predictor = Predictor(model.card, RidgeClassifier(model, Dinov2(int8=int8)))

    def right(picture):
        alarm = predictor.detect(open_picture(picture)).alarm
        return alarm == (picture.label != "neutral")

    return np.mean(list(parallel_map(right, pictures)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["passes", "start-up", "accuracy"])
    options = parser.parse_args()
    test = in_split(load_dataset([options.data]).pictures, "test")
    shipped = Model.load(starter.FOLDER)
    if "passes" in options.parts:
        passes(shipped, [open_picture(picture) for picture in test[:40]])
    if "start-up" in options.parts:
        start_up(open_picture(test[0]))
    if "accuracy" in options.parts:
        rates = (accuracy(shipped, test, int8) for int8 in (True, False))
        print("Test ACC: {:.1%} in int8, {:.1%} in float32".format(*rates))
