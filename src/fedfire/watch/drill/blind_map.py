"""A drill's map: the camera's view, with the smallest flame and plume caught in each area."""

from PIL import Image, ImageDraw, ImageFont

from fedfire.data.labels import Label
from fedfire.watch.drill.run import AREAS, DrillResult

_WIDTH_PX = 960
_WORDS: dict[Label, str] = {"fire": "flame", "smoke": "smoke"}
_BLIND, _HALF_BLIND = (220, 0, 0, 120), (255, 190, 0, 100)


def size_in_words(size: float | None) -> str:
    return f"1/{round(1 / size)}" if size else "missed"


def draw_map(result: DrillResult) -> Image.Image:
    """An area is red if both were missed at every size, and amber if one was."""
    width, height = result.frame.size
    image = result.frame.resize((_WIDTH_PX, max(round(_WIDTH_PX * height / width), 240)))
    pen, font = ImageDraw.Draw(image, "RGBA"), ImageFont.load_default(22)
    for at, area in enumerate(AREAS):
        sizes = {label: found[at] for label, found in result.smallest.items()}
        left, top, right, bottom = edges = area.pixels(*image.size)
        pen.rectangle(edges, (None, _HALF_BLIND, _BLIND)[list(sizes.values()).count(None)], "white")
        text = "\n".join(f"{_WORDS[label]}: {size_in_words(size)}" for label, size in sizes.items())
        middle = ((left + right) / 2, (top + bottom) / 2)
        pen.text(middle, text, "white", font, "mm", stroke_width=3, stroke_fill="black")
    return image
