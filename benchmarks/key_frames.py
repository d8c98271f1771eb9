"""What it costs in fires, delay and false alarms to decode a still view only at its key frames.

    python -m benchmarks.key_frames CORPUS WORK

Each webcam's first still is held under sensor noise, and after 28 to 30 s a real flame or a drawn
plume appears in it. The stills that look most like fire are held for 45 s with no fire. Each clip
is H.264 at 10 frames/s with a key frame every 2 s. It is kept in WORK, and watched in both ways. To
show how much is chance, it is also watched in full without its first three frames.
"""

import csv
import random
import statistics
import sys
import time
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks.tuning_clips import FLAMES, RATE, footage, paste_flame
from fedfire.data.boxes import Box
from fedfire.data.drawn_fire import ASPECT, DrawnFire
from fedfire.data.video import opened, timed
from fedfire.detector.opener import open_model
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.config.source import CameraSource
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline

FIRES = (("fire", 16), ("fire", 32), ("smoke", 4))
"""Each with the frame's height over its own."""
QUIET_S, FIRE_S, NO_FIRE_S = 28, 16, 45
SIZE, NOISE_LEVELS = (640, 480), 3
WAYS = {"Every frame": (False, 0), "From the fourth": (False, 3), "Key frames alone": (True, 0)}


def write(file, still, length_s, paste=lambda image, number: None):
    scene = Image.open(still).convert("RGB").resize(SIZE)
    chance = np.random.default_rng(0)
    noise = chance.normal(0, NOISE_LEVELS, (2 * SIZE[1], 2 * SIZE[0], 1)).round().astype(np.int16)
    options = {"preset": "veryfast", "threads": "1", "g": str(2 * RATE), "bf": "0"}
    with av.open(str(file), "w") as container:
        stream = container.add_stream("libx264", RATE, options | {"sc_threshold": "0"})
        stream.width, stream.height, stream.bit_rate = *SIZE, 700_000
        for number in range(round(length_s * RATE)):
            paste(image := scene.copy(), number)
            x, y = chance.integers(SIZE)
            pixels = (image + noise[y : y + SIZE[1], x : x + SIZE[0]]).clip(0, 255)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8))))
        container.mux(stream.encode())


def paster(box, onset, flames):
    plume = DrawnFire(box, onset)

    def paste(image, number):
        if number >= onset and box.label == "fire":
            paste_flame(image, flames[(number - onset) % len(flames)], box)
        elif number >= onset:
            plume.paste(image, (number - onset) / RATE)

    return paste


def clips(corpus, work):
    """Each with the time at which its fire appears, if one does."""
    flames = [[part.of(f) for f in footage(corpus / name, 4)] for name, part in FLAMES.items()]
    for number, camera in enumerate(sorted((corpus / "cameras/stills").iterdir())):
        chance, (label, times) = random.Random(camera.name), FIRES[number % len(FIRES)]
        wide, high = ASPECT[label] / times * SIZE[1] / SIZE[0], 1 / times
        x, y = chance.uniform(0, 1 - wide), chance.uniform(0.2, 1 - high)
        onset = QUIET_S * RATE + chance.randrange(2 * RATE)
        if not (file := work / f"{label}-{times}-{camera.name}.ts").exists():
            paste = paster(
                Box(label, x, y, x + wide, y + high), onset, flames[number % len(flames)]
            )
            write(file, min(camera.iterdir()), onset / RATE + FIRE_S, paste)
        yield file, onset / RATE
    with (corpus / "cameras/hard_stills.csv").open() as listing:
        for number, row in enumerate(csv.DictReader(listing)):
            if not (file := work / f"neutral-{number}.ts").exists():
                write(file, corpus / "cameras" / row["path"], NO_FIRE_S)
            yield file, None


def watch(file, predictor, skips, first):
    """The times of its alarms, its faults, how many frames were decoded, and the CPU time."""
    camera = CameraConfig(name="clip", source=CameraSource.parse(str(file)))
    pipeline, said, decoded = CameraPipeline(camera, predictor), [], 0
    began_s = time.process_time()
    with opened(file) as container:
        frames = timed(container, may_skip=lambda: skips and pipeline.is_still)
        for time_ms, frame in islice(frames, first, None):
            said += [event.transition for event in pipeline.process(frame, time_ms / 1000)[0]]
            decoded += 1
    alarms_s = [each.time_s for each in said if each.kind == "alarm_start"]
    faults = [each.label for each in said if each.kind == "fault_start"]
    return alarms_s, faults, decoded, time.process_time() - began_s


def main(corpus, work):
    work.mkdir(parents=True, exist_ok=True)
    predictor, results = open_model(), {way: [] for way in WAYS}
    for file, onset_s in clips(corpus, work):
        for way, rows in results.items():
            rows.append((onset_s, *watch(file, predictor, *WAYS[way])))
        print(file.stem, onset_s, *(rows[-1][1:4] for rows in results.values()), file=sys.stderr)
    for way, rows in results.items():
        fires = [(onset_s, alarms_s) for onset_s, alarms_s, *_ in rows if onset_s]
        delays_s = [min(late) for on, at in fires if (late := [t - on for t in at if t >= on])]
        quiet = [row for row in rows if not row[0]]
        print(
            f"{way}: caught {len(delays_s)} of {len(fires)},"
            f" after {statistics.median(delays_s):.1f} s (at most {max(delays_s):.1f});"
            f" {sum(min(at, default=on) < on for on, at in fires)} early;"
            f" {sum(bool(row[1]) for row in quiet)} of {len(quiet)} without fire alarm;"
            f" {sum(bool(row[2]) for row in rows)} with a fault;"
            f" {sum(row[3] for row in rows)} frames; {sum(row[4] for row in rows):.0f} CPU s"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
