"""The watch's CPU time and catches, beside decoding alone and the study's YOLO-style rival.

    python -m benchmarks.beside_yolo CORPUS WORK MANIFEST...

WORK keeps the rival's training. The rival is a plain loop on one thread. It scores five frames a
second, at the threshold that 1% of the neutral validation pictures reach, and alarms while it has
detections in eight of the last ten. The watch uses the starter, which has seen these cameras.
"""

import sys
import time
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fedfire.data.clip_manifest import clips_in
from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import in_split
from fedfire.detector.opener import open_model
from fedfire.study.context import Study
from fedfire.study.rivals.trained_methods import trained_yolo
from fedfire.study.scales import SCALES
from fedfire.watch.clip_evaluation import ClipScore, summed_up, watch_clip
from fedfire.watch.replay import frames_of

RATE, NEEDED, WINDOW = 5, 8, 10


def rival_detector(corpus, work):
    work.mkdir(parents=True, exist_ok=True)
    pictures = load_dataset([corpus / "images.csv"]).pictures
    study = Study(work, SCALES["cpu"], pictures, [], range(1), "cpu", None, None)
    rival = trained_yolo(study, 0)
    torch.set_num_threads(1)
    neutrals = [p for p in in_split(study.pictures, "val") if p.label == "neutral"]
    threshold = np.quantile(
        [rival.infer(open_picture(p)).logits[:-1].max() for p in neutrals], 0.99
    )
    size_px = rival.card.preprocessing.size_px

    def detects(frame):
        image = frame.to_image(width=size_px, height=size_px, interpolation="AREA")
        return rival.infer(image).logits[:-1].max() >= threshold

    return detects


def plain_loop(detects, clip):
    recent, alarms_s, is_open, looks = deque(maxlen=WINDOW), [], False, 0
    for time_s, frame in frames_of(Path(clip.path)):
        while time_s >= looks / RATE - 1e-3:  # A slower clip's frame counts for each turn it spans.
            if frame:
                is_detection, frame = detects(frame), None
            recent.append(is_detection)
            looks += 1
            if sum(recent) >= NEEDED and not is_open:
                alarms_s.append(time_s)
            is_open = sum(recent) >= NEEDED
    return ClipScore(**clip.model_dump(), seconds=time_s, alarms_s=alarms_s, faults=(), looks=looks)


def main(corpus, work, *manifests):
    starter = open_model(Path("starter"))
    ways = {
        "decoding alone": partial(plain_loop, lambda _: False),
        "the rival": partial(plain_loop, rival_detector(corpus, work)),
        "fedfire": lambda clip: watch_clip(clip, starter),
    }
    for manifest in manifests:
        for name, way in ways.items():
            began_s = time.process_time()
            scores = summed_up([way(clip) for clip in clips_in(manifest, None)])
            cores = (time.process_time() - began_s) / sum(clip.seconds for clip in scores.clips)
            print(
                f"{manifest.stem}, {name}: {cores:.3f} cores, {scores.caught} of {scores.events}"
                f" caught, {scores.neutral_alarmed} of {scores.neutral} without fire alarm",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
