"""How `inspect` and a `solve` from cached features grow from the corpus to ten times its size."""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch


def fill_cache(manifest):
    """With made-up entries of the real size: one picture's tokens, shuffled."""
    import numpy as np

    from fedfire.data.dataset import load_dataset
    from fedfire.data.pictures import in_split
    from fedfire.evaluation.mosaics import mosaic_groups
    from fedfire.model.backbones.dinov2 import Dinov2
    from fedfire.model.self_check import probe
    from fedfire.recipes.entry import LocalOptions
    from fedfire.recipes.solve import features
    from fedfire.recipes.solve.samples import TokenSample, take_sample

    def shuffled(*_):
        return real[rng.permutation(len(real))]

    def made_up_sample(picture, *_):
        return TokenSample(
            shuffled()[:3], shuffled()[:30], np.resize(like[picture.label].labels, 30)
        )

    rng, backbone, image = np.random.default_rng(0), Dinov2(), probe()
    pictures, real = load_dataset([manifest]).pictures, backbone.tokens(image)
    firsts = {picture.label: picture for picture in pictures}
    like = {label: take_sample(picture, image, backbone) for label, picture in firsts.items()}
    with (
        patch.object(Dinov2, "tokens", shuffled),
        patch.multiple(features, take_sample=made_up_sample, open_picture=lambda _: image),
    ):
        cache = features.Features(backbone, LocalOptions().holding(pictures).class_sizes)
        cache.prepare(in_split(pictures, "train"), [p for p in pictures if p.split != "train"])
        cache.prepare_mosaics(mosaic_groups(pictures))


def write_copies(corpus, folder, times):
    """A manifest and YOLO labels for `times` versions of each picture, each tinted differently."""
    from PIL import Image

    boxes = defaultdict(list)
    for box in csv.DictReader(corpus.with_name("boxes.csv").read_text().splitlines()):
        boxes[box["path"]].append([box[key] for key in ("label", "cx", "cy", "w", "h")])
    rows, box_rows = ["path,label,site,split,group"], ["path,label,cx,cy,w,h"]
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    for number, row in enumerate(csv.DictReader(corpus.read_text().splitlines())):
        image, own = Image.open(corpus.parent / row["path"]), boxes[row["path"]]
        whole = [] if row["label"] == "neutral" else [[row["label"], ".5", ".5", "1", "1"]]
        lines = [" ".join([str(int(box[0] == "smoke")), *box[1:]]) for box in own or whole]
        for copy in range(times):
            path = f"images/{number}-{copy}.jpg"
            gains = [1 - 0.2 * (copy // 3**band % 3) for band in range(3)]
            tinted = image.point([round(gain * level) for gain in gains for level in range(256)])
            tinted.save(folder / path, quality=80)
            (folder / f"labels/{number}-{copy}.txt").write_text("\n".join(lines))
            rows.append(f"{path},{row['label']},{row['site']},{row['split']},{row['group']}-{copy}")
            box_rows += [",".join([path, *box]) for box in own]
    (folder / "images.csv").write_text("\n".join(rows))
    (folder / "boxes.csv").write_text("\n".join(box_rows))
    (folder / "data.yaml").write_text("names: [fire, smoke]")


def apart(function, *arguments):
    """A child's peak memory counts its parent's, so the parent must stay small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def measure(*arguments):
    """CPU seconds, wall seconds and peak megabytes of one command."""
    start = time.monotonic()
    command = [sys.executable, "-m", "fedfire", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        said = process.stderr.read().decode()
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, said
    assert "Computing features" not in said, said
    return used.ru_utime + used.ru_stime, time.monotonic() - start, used.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="Its images.csv.")
    parser.add_argument("--times", type=int, default=10, choices=range(2, 28), metavar="N")
    options = parser.parse_args()
    results = defaultdict(list)
    for times in (1, options.times):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["FEDFIRE_CACHE"] = f"{scratch}/cache"
            data = Path(scratch, "data")
            apart(write_copies, options.corpus, data, times)
            apart(fill_cache, data / "images.csv")
            for name, command in {
                "`inspect`, manifest": ["inspect", data / "images.csv"],
                "`inspect`, YOLO": ["inspect", data / "data.yaml"],
                "`solve`, cached": ["train", data / "images.csv", "--out", f"{scratch}/run"],
            }.items():
                results[name].append(measure(*command))
    print(f"| | CPU s, 1× | CPU s, {options.times}× | Ratio | Ratio of wall time | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, ((cpu, wall, _), (more_cpu, more_wall, peak)) in results.items():
        ratios = f"{more_cpu / cpu:.1f} | {more_wall / wall:.1f}"
        print(f"| {name} | {cpu:.1f} | {more_cpu:.1f} | {ratios} | {peak:.0f} |")
