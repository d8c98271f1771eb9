"""The watch on the camera trials, each clip under a model that has not seen its camera.

    python -m benchmarks.camera_trials CORPUS WORK MANIFEST... [--without MECHANISM]

WORK is the folder that scripts.make_starter has filled. The clips of each fold go to the command
`fedfire evaluate`. With --without they go to its code, in which one mechanism is turned off, and
the backbone's passes are kept on disk so that the next such run is quick.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

from fedfire.data.clip_manifest import clips_in
from fedfire.model.model_file import Model
from fedfire.parallel import cores
from fedfire.watch.clip_evaluation import ClipScore, summed_up, watch_clip
from fedfire.watch.motion import movement
from fedfire.watch.pipeline import alarm_rule, camera_detector, thresholds
from scripts.starter.cached_backbone import CachedBackbone
from scripts.starter.pictures import fold_of_clip

SWITCHES = {
    "close-ups": (camera_detector, "active_places", lambda *_: []),
    "lowering": (thresholds, "MAX_SHIFT", 0),
    "tiles": (camera_detector, "tiles_at", lambda *_: ()),
    "flicker": (thresholds, "flickers", lambda *_: True),
    "drift": (thresholds, "drift_in", lambda *_: None),
    "newness": (thresholds, "is_newly_lit", lambda *_: False),
    "stillness": (alarm_rule, "BEYOND_DOUBT", float("-inf")),
    "blinking": (movement, "_blinks", lambda *_: False),
}


@cache
def _backbone():
    return CachedBackbone()


def _watch_without(mechanism, model, clips):
    setattr(*SWITCHES[mechanism])
    return [watch_clip(clip, _backbone().predictor(Model.load(model))) for clip in clips]


def _evaluate(model, clips):
    with tempfile.TemporaryDirectory() as folder:
        with (manifest := Path(folder, "clips.csv")).open("w", newline="") as file:
            rows = ((Path(clip.path).resolve(), clip.label, clip.onset_s) for clip in clips)
            csv.writer(file).writerows([("path", "label", "onset_s"), *rows])
        command = [sys.executable, "-m", "fedfire", "evaluate", manifest, "--model", model]
        printed = subprocess.run([*command, "--json"], capture_output=True, check=True).stdout
    return [ClipScore.model_validate(clip) for clip in json.loads(printed)["clips"]]


def _scores(options, manifest, pool):
    by_fold = {}
    for clip in clips_in(manifest, None):
        by_fold.setdefault(fold_of_clip(options.corpus, Path(clip.path)), []).append(clip)
    models = [options.model or options.work / f"fold-{fold}.safetensors" for fold in by_fold]
    watch = partial(_watch_without, options.without) if options.without else _evaluate
    return summed_up([clip for fold in pool.map(watch, models, by_fold.values()) for clip in fold])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--without", choices=SWITCHES)
    parser.add_argument("--model", type=Path, help="one model for every clip")
    options = parser.parse_args()
    with ProcessPoolExecutor(cores()) as pool:
        for manifest in options.manifests:
            scores = _scores(options, manifest, pool)
            print(
                f"{manifest.stem}: caught {scores.caught} of {scores.events}, median delay"
                f" {scores.median_delay_s} s, {scores.early} early; {scores.neutral_alarmed} of"
                f" {scores.neutral} without fire alarm",
                flush=True,
            )
            wrong = [
                c
                for c in scores.clips
                if c.false_alarms or (c.onset_s is not None and c.delay_s is None)
            ]
            print("  wrong:", *(Path(clip.path).stem for clip in wrong), flush=True)


if __name__ == "__main__":
    main()
