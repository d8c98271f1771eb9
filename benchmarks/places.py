"""Whether a model points at the fire, and what grey, dark or blurred pictures cost it."""

import argparse
from pathlib import Path

import numpy as np
from PIL import ImageEnhance, ImageFilter

from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import in_split
from fedfire.detector.opener import open_model
from fedfire.parallel import parallel_map

CHANGES = {
    "grey": lambda image: image.convert("L").convert("RGB"),
    "dark": lambda image: ImageEnhance.Brightness(image).enhance(0.3),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
}


def inside(x, y, boxes):
    return any(box.x0 <= x <= box.x1 and box.y0 <= y <= box.y1 for box in boxes)


def area(x0, y0, x1, y1):
    return max(0, x1 - x0) * max(0, y1 - y0)


def overlap(a, b):
    """Intersection over union."""
    both = area(max(a.x0, b.x0), max(a.y0, b.y0), min(a.x1, b.x1), min(a.y1, b.y1))
    return both / (area(a.x0, a.y0, a.x1, a.y1) + area(b.x0, b.y0, b.x1, b.y1) - both)


def point(predictor, pictures):
    def judge(picture):
        prediction = predictor.infer(open_picture(picture))
        heat, found = prediction.heat.sum(axis=2), predictor.decide([prediction])
        y, x = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
        best = max(overlap(found.boxes[0], box) for box in picture.boxes) if found.boxes else np.nan
        small = sum(area(b.x0, b.y0, b.x1, b.y1) for b in picture.boxes) < 1 / 16
        return (
            inside(x, y, picture.boxes),
            inside(0.5, 0.5, picture.boxes),
            best,
            small,
            found.alarm,
        )

    hit, centre, overlaps, small, alarm = np.array(list(parallel_map(judge, pictures))).T
    print(f"Of {len(pictures)} pictures with boxes:")
    print(
        f"  the hottest patch is in a true box: {hit.mean():.1%}; the centre: {centre.mean():.1%}"
    )
    print(f"  the first box's median IoU with a true box is {np.nanmedian(overlaps):.2f}")
    print(f"  {small.sum():.0f} with boxes under 1/16 in all alarm: {alarm[small > 0].mean():.1%}")


def withstand(predictor, pictures, name):
    def alarms(picture):
        return predictor.decide(predictor.infer_all(CHANGES[name](open_picture(picture)))).alarm

    alarm = np.array(list(parallel_map(alarms, pictures)))
    event = np.array([picture.label != "neutral" for picture in pictures])
    print(
        f"{name}: ACC {(alarm == event).mean():.1%}, TPR {alarm[event].mean():.1%},"
        f" FPR {alarm[~event].mean():.1%}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--changes", nargs="*", choices=CHANGES, default=list(CHANGES))
    options = parser.parse_args()
    held_out = in_split(load_dataset([options.data]).pictures, options.split)
    opened = open_model(options.model)
    point(opened, [picture for picture in held_out if picture.boxes])
    for change in options.changes:
        withstand(opened, held_out, change)
