"""Make the clips on which the watch's settings are chosen: python -m ... CORPUS OUT.

They share no scene and no flame with the laid-in camera trials, which only report. A fire appears
after 3 s. It is a real flame cut out by its colour, or a drawn plume. Sizes are in pixels, because
these scenes are smaller than the trials'. In `neutral-72px`, a still picture of a flame pulses,
as a beacon or a sign does.
"""

import csv
import random
import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image

from fedfire.data.boxes import Box, Region
from fedfire.data.drawn_fire import ASPECT, DrawnFire
from fedfire.data.video import upright
from fedfire.watch.replay import frames_of

RATE, ONSET_S, LENGTH_S = 10, 3, 11
SCENES = """caviar_shop_front freeway_hard_shadows lab_red_chair motorway_curve_cctv
    road_overhead_dusk sbi_highway_long_shadows sbi_lobby_sofas sbi_office_hall
    sbi_people_and_shrub suburban_street_sun trailcam_chimps_pool trailcam_ir_forest_cat
    yellow_crossing_crowd""".split()  # noqa: SIM905
FLAMES = {
    "videos/fire/house_dusk.mp4": Region(0.38, 0.28, 0.55, 0.62),
    "videos/fire/truck_roadside.mp4": Region(0.42, 0.33, 0.67, 0.73),
    "cameras/fires/dark_room.mp4": Region(0.27, 0.25, 0.6, 0.7),
    "cameras/fires/hall_heptane_1.mp4": Region(0.49, 0.5, 0.65, 0.84),
    "videos/fire/living_room_armchair.mp4": Region(0.62, 0.25, 0.92, 0.8),
}


def footage(clip, seconds):
    """At `RATE`, forth and then back."""
    frames = []
    for time_s, frame in frames_of(clip):
        while len(frames) < seconds * RATE and time_s >= len(frames) / RATE - 1e-3:
            frames.append(upright(frame))
    return frames + frames[-2:0:-1]


def paste_flame(image, flame, box):
    left, top, right, bottom = box.pixels(*image.size)
    patch = flame.resize((right - left, bottom - top), Image.Resampling.LANCZOS)
    red, green, blue = np.asarray(patch, float).transpose(2, 0, 1)
    opacity = np.clip((red - 170) / 60, 0, 1) * np.clip(
        np.maximum(red - blue - 40, green - 200) / 40, 0, 1
    )
    fade = (np.clip((1 - np.abs(np.linspace(-1, 1, n))) / 0.25, 0, 1) for n in opacity.shape)
    image.paste(patch, (left, top), Image.fromarray(np.uint8(255 * opacity * np.outer(*fade))))


def write(file, scene, box, flames):
    plume = DrawnFire(box, len(file.name)) if box.label == "smoke" else None
    with av.open(str(file), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast", "threads": "1"})
        stream.width, stream.height = scene[0].size
        for at in range(LENGTH_S * RATE):
            image, since = scene[at % len(scene)].copy(), at - ONSET_S * RATE
            if since >= 0 and box.label == "fire":
                paste_flame(image, flames[since % len(flames)], box)
            elif since >= 0 and box.label == "neutral":
                paste_flame(lit := image.copy(), flames[0], box)
                image = Image.blend(image, lit, min(1, 0.4 + np.sin(4 * since / RATE) ** 2))
            elif since >= 0:
                plume.paste(image, since / RATE)
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def main(corpus, out):
    flames = [[part.of(f) for f in footage(corpus / name, 4)] for name, part in FLAMES.items()]
    out.mkdir(parents=True, exist_ok=True)
    manifests = {}
    for number, name in enumerate(SCENES):
        scene = footage(corpus / f"cameras/quiet/{name}.mp4", LENGTH_S)
        for turn, (label, high_px) in enumerate(
            [("fire", 72), ("fire", 36), ("fire", 18), ("smoke", 120), ("neutral", 72)]
        ):
            trial, (width, height) = f"{label}-{high_px}px", scene[0].size
            file, chance = out / f"{trial}-{name}.mp4", random.Random(f"{trial}{name}")
            wide, high = ASPECT.get(label, ASPECT["fire"]) * high_px / width, high_px / height
            x, y = chance.uniform(0, 1 - wide), chance.uniform(0.2, 1 - high)
            box = Box(label, x, y, x + wide, y + high)
            write(file, scene, box, flames[(number + turn) % len(flames)])
            onset_s = "" if label == "neutral" else ONSET_S
            manifests.setdefault(trial, []).append((file.name, label, onset_s, *box.corners))
    for trial, rows in manifests.items():
        with (out / f"{trial}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [("path", "label", "onset_s", "x0", "y0", "x1", "y1"), *rows]
            )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
