"""How often a picture alarms when it is a small part of a neutral frame, at default settings.

`mosaic` pastes each picture of a split at 160 × 120 into a 640 × 480 mosaic of four of the split's
neutral pictures. `blended` shares none of that geometry: it fades the picture, a sixth to two
fifths as wide as the frame, into a single neutral picture of 960 × 540. Neutral pictures are pasted
in the same ways, so a model that alarms at the paste itself shows in the last column.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import in_split
from fedfire.detector.opener import open_model
from fedfire.parallel import parallel_map

BICUBIC = Image.Resampling.BICUBIC


def mosaic(image, neutrals, rng):
    frame = Image.new("RGB", (640, 480))
    for at, drawn in enumerate(rng.choice(len(neutrals), 4, replace=False)):
        quarter = open_picture(neutrals[drawn]).resize((320, 240), BICUBIC)
        frame.paste(quarter, (at % 2 * 320, at // 2 * 240))
    return paste(frame, image.resize((160, 120), BICUBIC), None, rng)


def blended(image, neutrals, rng):
    frame = open_picture(neutrals[rng.integers(len(neutrals))]).resize((960, 540), BICUBIC)
    width = int(rng.integers(160, 385))
    size = (width, min(400, round(width * image.height / image.width)))
    across, down = ((1 - np.abs(np.linspace(-1, 1, side))) / 0.3 for side in size)
    opacity = np.outer(down.clip(0, 1), across.clip(0, 1))
    mask = Image.fromarray((255 * opacity).astype(np.uint8))
    return paste(frame, image.resize(size, BICUBIC), mask, rng)


def paste(frame, small, mask, rng):
    """The frame, and where the paste lies in fractions of it."""
    x, y = (int(rng.integers(room + 1)) for room in np.subtract(frame.size, small.size))
    frame.paste(small, (x, y), mask)
    return frame, np.divide((x, y, x + small.width, y + small.height), frame.size * 2)


def measure(predictor, pictures, scene, seed):
    neutrals = [picture for picture in pictures if picture.label == "neutral"]

    def judge(picture):
        rng = np.random.default_rng([seed, *picture.digest])
        frame, (x0, y0, x1, y1) = scene(open_picture(picture), neutrals, rng)
        predictions = predictor.infer_all(frame)
        found = predictor.decide(predictions)
        on_paste = any(
            x0 <= (box.x0 + box.x1) / 2 <= x1 and y0 <= (box.y0 + box.y1) / 2 <= y1
            for box in found.boxes[:1]
        )
        return predictor.decide(predictions[:1]).alarm, found.alarm, on_paste

    frame, tiled, on_paste = 100 * np.array(list(parallel_map(judge, pictures))).T
    event = np.array([picture.label != "neutral" for picture in pictures])
    print(
        f"| {scene.__name__} | {frame[event].mean():.1f} | {frame[~event].mean():.1f}"
        f" | {tiled[event].mean():.1f} | {on_paste[event & (tiled > 0)].mean():.1f}"
        f" | {tiled[~event].mean():.1f} |",
        flush=True,
    )


if __name__ == "__main__":
    scenes = {scene.__name__: scene for scene in (mosaic, blended)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--scenes", nargs="+", choices=scenes, default=list(scenes))
    parser.add_argument("--most", type=int, help="Use only so many of the split's pictures.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    held_out = in_split(load_dataset([options.data]).pictures, options.split)
    held_out.sort(key=lambda picture: picture.digest)
    print(
        "| Scene | Frame alone: events | neutrals | With tiles: events | of those, well boxed"
        " | neutrals |\n|---|--:|--:|--:|--:|--:|"
    )
    for name in options.scenes:
        measure(open_model(options.model), held_out[: options.most], scenes[name], options.seed)
