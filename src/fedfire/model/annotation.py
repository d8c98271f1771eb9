"""A picture with its detection drawn on it."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from fedfire.data.boxes import Box
from fedfire.data.labels import Label
from fedfire.model.predictor import DetectionResult

# Neither is a colour of flame or smoke, so a box stands out from what it marks.
_COLOURS = {"fire": (255, 0, 200), "smoke": (0, 220, 255), "neutral": (225, 225, 225)}


def annotate(
    image: Image.Image, label: Label | None, score: float, boxes: Sequence[Box]
) -> Image.Image:
    """`label` is that of the alarm, or None if there is none."""
    marked = image.copy()
    pen, (width, height) = ImageDraw.Draw(marked), image.size
    line_px = max(2, round(min(image.size) / 200))
    font = ImageFont.load_default(max(12, min(image.size) / 30))

    def tag(text: str, x: float, bottom: float, colour: tuple[int, int, int]) -> None:
        _, _, wide, tall = pen.textbbox((2 * line_px, line_px), text, font)
        x, y = max(0, min(x, width - wide)), max(0, bottom - tall)
        pen.rectangle((x, y, x + wide, y + tall), colour)
        pen.text((x + line_px, y), text, "black", font)

    for box in reversed(boxes):
        corners = (box.x0 * width, box.y0 * height, box.x1 * width, box.y1 * height)
        pen.rectangle(corners, outline=_COLOURS[box.label], width=line_px)
        tag(box.label, corners[0], corners[1], _COLOURS[box.label])
    verdict = f"ALARM {label}" if label else "quiet"
    tag(f"{verdict} {score:.2f}", 0, height, _COLOURS[label or "neutral"])
    return marked


def annotate_result(image: Image.Image, found: DetectionResult) -> Image.Image:
    return annotate(image, found.label if found.alarm else None, found.score, found.boxes)


def as_jpeg(image: Image.Image, long_side_px: int | None = None) -> bytes:
    """It is scaled down to that size, and never up."""
    if long_side_px and max(image.size) > long_side_px:
        image = image.copy()
        image.thumbnail((long_side_px, long_side_px), Image.Resampling.BILINEAR)
    image.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()
