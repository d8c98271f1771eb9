"""The augmented copies of a training picture: plain, shrunken and degraded.

Each is made from that picture alone, with chance seeded by its hash. Stored sums hold rows of such
views, so a change here needs a new feature id.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from fedfire.data.pictures import Picture
from fedfire.model.prediction import Floats

VIEWS = 3
_BICUBIC = Image.Resampling.BICUBIC


@dataclass(frozen=True)
class AugmentedView:
    image: Image.Image
    marks: Image.Image
    """Its three channels are bright in a fire box, in a smoke box, and on the picture itself. In a
    neutral picture, the first is bright where it raised a false alarm."""
    shrunken: bool = False

    def cover(self, side: int) -> Floats:
        """The share of each patch that each mark covers."""
        shares = [
            np.asarray(channel.convert("F").resize((side, side), Image.Resampling.BOX)).ravel()
            for channel in self.marks.split()
        ]
        return np.column_stack(shares).astype(np.float64) / 255


def views_of(
    picture: Picture, image: Image.Image, size_px: int, numbers: Collection[int] = range(VIEWS)
) -> list[AugmentedView]:
    marks = np.zeros((size_px, size_px, 3), np.uint8)
    marks[..., 2] = 255
    for box in picture.boxes:
        x0, y0, x1, y1 = (int(size_px * max(0, edge)) for edge in (box.x0, box.y0, box.x1, box.y1))
        if (box.label == "neutral") == (picture.label == "neutral"):
            marks[y0 : y1 + 1, x0 : x1 + 1, int(box.label == "smoke")] = 255
    plain = AugmentedView(image, Image.fromarray(marks))
    views = [plain] if 0 in numbers else []
    if changes := {n: change for n, change in ((1, _shrunken), (2, _degraded)) if n in numbers}:
        small = AugmentedView(image.resize((size_px, size_px), _BICUBIC), plain.marks)
        for number, change in changes.items():
            rng = np.random.default_rng([number, *picture.digest])
            views.append(change(_flipped(small, rng), rng))
    return views


def _flipped(view: AugmentedView, rng: np.random.Generator) -> AugmentedView:
    if rng.random() < 0.5:
        return view
    return AugmentedView(ImageOps.mirror(view.image), ImageOps.mirror(view.marks))


def _degraded(view: AugmentedView, rng: np.random.Generator) -> AugmentedView:
    """As a poor or a night camera might show it. Never hazy, for that is what smoke does."""
    image = view.image
    if rng.random() < 0.6:
        image = image.convert("L").convert("RGB")
    if rng.random() < 0.5:
        image = ImageEnhance.Brightness(image).enhance(2 ** rng.uniform(-1.5, 1.2))
    if rng.random() < 0.4:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.6, 1.6)))
    return AugmentedView(image, view.marks)


def _shrunken(view: AugmentedView, rng: np.random.Generator) -> AugmentedView:
    """Neutral pictures are shrunk just as events are, so that a paste in itself tells nothing."""
    size_px = view.image.width
    image, marks = _backdrop(size_px, rng), Image.new("RGB", view.marks.size)
    side = int(size_px * np.exp(rng.uniform(np.log(0.25), np.log(0.6))))
    x, y = rng.integers(size_px - side + 1, size=2).tolist()
    opacity = None
    if rng.random() < 0.5:
        fade = ((1 - np.abs(np.linspace(-1, 1, side))) / 0.4).clip(0, 1)
        opacity = Image.fromarray((255 * np.outer(fade, fade)).astype(np.uint8))
    image.paste(view.image.resize((side, side), _BICUBIC), (x, y), opacity)
    marks.paste(view.marks.resize((side, side), Image.Resampling.BILINEAR), (x, y), opacity)
    return AugmentedView(image, marks, shrunken=True)


def _backdrop(size_px: int, rng: np.random.Generator) -> Image.Image:
    """Overlapping shapes of every size, which have about the edges that a real scene has."""
    shapes = 90
    colours = rng.uniform(20, 220, (shapes + 1, 1)) + rng.normal(0, 22, (shapes + 1, 3))
    ground, *fills = map(tuple, colours.clip(0, 255).astype(int).tolist())
    image = Image.new("RGB", (size_px, size_px), ground)
    pen = ImageDraw.Draw(image)
    radii = 3 / np.sort(rng.uniform(0.03, 1, shapes))
    draws = rng.uniform((0, 0, 0.4, 0), (size_px, size_px, 1.6, 1), (shapes, 4)).tolist()
    for radius, fill, (x, y, stretch, form) in zip(radii.tolist(), fills, draws, strict=True):
        wide, tall = radius * stretch, radius / stretch
        (pen.rectangle if form < 0.7 else pen.ellipse)(
            (x - wide, y - tall, x + wide, y + tall), fill
        )
    return image
