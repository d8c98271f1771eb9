"""Training pictures like the watch's close-ups: small, soft, and with one thing in the middle."""

import io
from functools import cache
from itertools import islice

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from fedfire.data.boxes import WHOLE, Box
from fedfire.data.drawn_fire import ASPECT, DrawnFire
from fedfire.data.video import upright
from fedfire.parallel import parallel_map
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


def dazzling(picture, rng):
    """A fire in the dark as a security camera shows it: burnt out to white, in a halo."""
    image = opened(picture.path)
    box = max((box for box in picture.boxes if box.label == "fire"), key=lambda box: box.area)
    left, top, right, bottom = box.pixels(*image.size)
    side = max(right - left, bottom - top) * log_uniform(rng, 1.5, 4)
    x, y, end, _ = part_px = window(image, (left + right) / 2, (top + bottom) / 2, side)
    part, side = image.crop(part_px).resize((_WORK_PX, _WORK_PX)), end - x
    light = (np.asarray(part) / 255) ** 3
    glow = Image.fromarray(np.uint8(255 * light.mean(axis=2)))
    halo = np.asarray(glow.filter(ImageFilter.GaussianBlur(rng.uniform(3, 12))))[..., None] / 255
    light = light + 0.4 * light.mean(axis=2, keepdims=True) + halo * (1, 0.7, rng.uniform(0.3, 0.7))
    shown = np.uint8(255 * (light * log_uniform(rng, 1.5, 6)).clip(0, 1) ** (1 / 2.2))
    edges = np.array([left - x, top - y, right - x, bottom - y]) / side
    edges = edges.clip(0, 1).tolist()
    return softened(Image.fromarray(shown), int(log_uniform(rng, 48, _WORK_PX)), rng), Box(
        "fire", *edges
    )


def hardest_crops(scenes, predictor, tried, most, rng):
    """Of crops at random and round lights, those that look most like fire or smoke."""
    crops = [
        (glowing_crop if at % 2 else any_crop)(choose(rng, scenes), log_uniform(rng, 32, 160), rng)
        for at in range(tried)
    ]
    scores = list(parallel_map(lambda crop: predictor.infer_close_up(crop, WHOLE).score, crops))
    return [crops[at] for at in np.argsort(scores)[::-1][:most]]


def with_sign(scene, rng):
    """A drawn lamp, letter or warning sign in the colours of a flame."""
    image = scene.resize((_WORK_PX, _WORK_PX), Image.Resampling.BICUBIC)
    box, shape = middle_box("neutral", rng), Image.new("L", (100, 100))
    pen, line_px = ImageDraw.Draw(shape), int(rng.integers(5, 18))
    fill = choose(rng, (255, None))
    match rng.integers(4):
        case 0:
            pen.ellipse((10, 10, 90, 90), fill, 255, line_px)
        case 1:
            pen.regular_polygon(
                (50, 50, 46), int(rng.integers(3, 7)), rng.uniform(0, 90), fill, 255, line_px
            )
        case 2:
            letter = chr(rng.integers(ord("0"), ord("Z")))
            pen.text(
                (50, 50), letter, 255, ImageFont.load_default(110), "mm", stroke_width=line_px // 4
            )
        case _:
            pen.line(rng.uniform(5, 95, 2 * rng.integers(3, 8)).tolist(), 255, line_px)
    left, top, right, bottom = box.pixels(*image.size)
    opacity = Image.new("L", image.size)
    opacity.paste(shape.resize((right - left, bottom - top)), (left, top))
    green = rng.uniform(40, 220)
    image.paste(
        (255, int(green), int(green * rng.uniform(0, 0.5))),
        opacity.filter(ImageFilter.GaussianBlur(log_uniform(rng, 0.5, 10))),
    )
    if rng.random() < 0.4:  # Its middle is burnt out.
        image.paste(
            (255, 245, 200),
            opacity.filter(ImageFilter.MinFilter(7)).filter(ImageFilter.GaussianBlur(3)),
        )
    return softened(image, min(scene.width, _WORK_PX), rng), box


def decoys_of(scenes, count, rng):
    """Signs, and the kind of view that the plumes are drawn into, without one."""
    for _ in range(count):
        yield with_sign(any_crop(choose(rng, scenes), log_uniform(rng, 32, 140), rng), rng)
        crop = any_crop(choose(rng, scenes), log_uniform(rng, 80, 300), rng)
        yield softened(crop, min(crop.width, _WORK_PX), rng), None
