"""Training pictures like the watch's close-ups: small, soft, and with one thing in the middle."""

import io
from functools import cache
from itertools import islice

import numpy as np
from PIL import Image, ImageFilter

from fedfire.data.boxes import Box
from fedfire.data.video import upright
from fedfire.watch.drill.drawn_fire import ASPECT, DrawnFire
from fedfire.watch.motion.active_places import active_places
from fedfire.watch.motion.history import MotionHistory
from fedfire.watch.pipeline.close_ups import CloseUp
from fedfire.watch.replay import frames_of

_WORK_PX = 160
_CLIP_SAMPLES = 150


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def choose(rng, options):
    return options[rng.integers(len(options))]


def active_crops(clip, most, rng):
    """The close-ups that the watch would take of a quiet clip, each with its place."""
    history, crops = MotionHistory(), []
    sampled = (frame for time_s, frame in frames_of(clip) if history.add(frame, time_s))
    for frame in islice(sampled, 0, _CLIP_SAMPLES, 4):
        motion, image = history.now(), upright(frame)
        for place in active_places(motion, np.zeros(motion.colours.shape[1:], bool))[:3]:
            crops.append(CloseUp.around(place.box, image.size).of(image))
    return [crops[at] for at in rng.permutation(len(crops))[:most]]


def window(image, x, y, side):
    side = round(min(side, *image.size))
    left, top = (
        round(np.clip(at - side / 2, 0, end - side))
        for at, end in zip((x, y), image.size, strict=True)
    )
    return left, top, left + side, top + side


def any_crop(image, side, rng):
    return image.crop(window(image, *(rng.random(2) * image.size), side))


def glowing_crop(image, side, rng):
    """Round a spot that is brighter and warmer than what lies about it, such as a lamp."""
    red, green, blue = np.asarray(image.reduce(4), float).transpose(2, 0, 1)
    glow = np.maximum(red - blue, 0) * (red > green - 5) + red / 2
    around = Image.fromarray(np.uint8(glow.clip(0, 255))).filter(ImageFilter.BoxBlur(6))
    glow += rng.gumbel(0, 8, glow.shape) - 0.7 * np.asarray(around)
    y, x = np.unravel_index(glow.argmax(), glow.shape)
    return image.crop(window(image, 4 * x + 2, 4 * y + 2, side))


def softened(image, side_px, rng):
    """As a camera's codec leaves it."""
    small = image.resize((side_px, side_px), Image.Resampling.LANCZOS)
    small.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(35, 90)))
    return Image.open(file).convert("RGB")


def middle_box(label, rng):
    high = rng.uniform(0.5, 0.95) if label == "smoke" else rng.uniform(0.3, 0.75)
    wide = min(
        0.95, high * ASPECT["smoke" if label == "smoke" else "fire"] * log_uniform(rng, 0.6, 1.5)
    )
    x, y = 0.5 + rng.uniform(-0.1, 0.1, 2)
    return Box(
        label, *np.clip([x - wide / 2, y - high / 2, x + wide / 2, y + high / 2], 0, 1).tolist()
    )


def with_cut_out(scene, light, label, rng):
    """The scene with the glowing part of `light` in it, or None if too little or too much glows.

    Lamps are cut out just as flames are, so that being cut out tells nothing.
    """
    image, box = (
        scene.resize((_WORK_PX, _WORK_PX), Image.Resampling.BICUBIC),
        middle_box(label, rng),
    )
    left, top, right, bottom = box.pixels(*image.size)
    patch = light.resize((right - left, bottom - top), Image.Resampling.BICUBIC)
    red, green, blue = np.asarray(patch, float).transpose(2, 0, 1)
    opacity = np.clip((red + green - rng.uniform(200, 320)) / 90, 0, 1)
    opacity *= np.clip(np.maximum(red - blue - 20, green - 225) / 30, 0, 1)
    opacity *= np.outer(
        *(np.clip((1 - np.abs(np.linspace(-1, 1, n))) / 0.2, 0, 1) for n in red.shape)
    )
    if not 0.15 < opacity.mean() < 0.55:
        return None
    image.paste(patch, (left, top), Image.fromarray(np.uint8(255 * opacity)))
    return softened(image, min(scene.width, _WORK_PX), rng), box


def with_plume(scene, rng):
    """Thin or thick."""
    clear = scene.resize((_WORK_PX, _WORK_PX), Image.Resampling.BICUBIC)
    image, box = clear.copy(), middle_box("smoke", rng)
    seed, age_s = int(rng.integers(2**32)), rng.uniform(2, 20)
    for _ in range(rng.integers(1, 4)):
        DrawnFire(box, seed).paste(image, age_s)
    return softened(
        Image.blend(clear, image, rng.uniform(0.7, 1)), min(scene.width, _WORK_PX), rng
    ), box


@cache
def opened(path):
    return Image.open(path).convert("RGB")


def boxed_flame(pictures, rng):
    """A real flame, from within its source's box."""
    while True:
        picture = choose(rng, pictures)
        box = choose(rng, [box for box in picture.boxes if box.label == "fire"])
        image = opened(picture.path)
        flame = image.crop(box.pixels(*image.size))
        if min(flame.size) >= 16 and 0.5 <= flame.height / flame.width <= 3:
            return flame


def close_ups_of(scenes, active, flames, lamps, count, rng):
    """One camera's pictures, each with its label and its box, if any. `scenes` are its frames.

    About `count` of them have a flame, and the other kinds are in proportion to that.
    """

    def scene(low_px, high_px):
        return any_crop(choose(rng, scenes), log_uniform(rng, low_px, high_px), rng)

    def cut_out(light, label):
        while not (made := with_cut_out(scene(32, 140), light(), label, rng)):
            pass
        return made

    def lamp():
        return glowing_crop(opened(choose(rng, lamps).path), log_uniform(rng, 16, 80), rng)

    for _ in range(count):
        yield cut_out(lambda: boxed_flame(flames, rng), "fire")
    for _ in range(round(0.6 * count)):
        yield with_plume(scene(80, 300), rng)
    for _ in range(round(0.3 * count)):
        yield cut_out(lamp, "neutral")
    for crop in active:
        yield crop, None
    for _ in range(max(1, count - len(active))):
        crop = glowing_crop(choose(rng, scenes), log_uniform(rng, 32, 200), rng)
        yield softened(crop, crop.width, rng), None
