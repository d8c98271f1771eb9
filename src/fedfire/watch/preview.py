"""`fedfire watch --preview`: one of a camera's frames, with its masks drawn on it."""

from contextlib import closing
from pathlib import Path

from PIL import Image, ImageDraw

from fedfire.data.video import upright
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.footage import footage_of
from fedfire.watch.output_files import output_file

_COLOURS = {"masks": (40, 90, 255), "flame_masks": (255, 120, 0), "smoke_masks": (0, 200, 140)}


def preview(camera: CameraConfig, folder: Path) -> Path:
    with closing(footage_of(camera)) as footage:
        _, frame = next(footage)
    target = output_file(folder, camera, ".jpg")
    image = upright(frame)
    for kind, colour in _COLOURS.items():
        image = CameraMask(getattr(camera, kind)).tinted(image, colour)
    _draw_tenths(image)
    image.save(target, quality=92)
    return target


def _draw_tenths(image: Image.Image) -> None:
    """To read a mask's corners from."""
    pen = ImageDraw.Draw(image)
    for tenth in range(1, 10):
        x, y = tenth * image.width / 10, tenth * image.height / 10
        pen.line((x, 0, x, image.height), "yellow")
        pen.line((0, y, image.width, y), "yellow")
        for place in ((x + 3, 2), (3, y + 2)):
            pen.text(place, f"0.{tenth}", "yellow", stroke_width=2, stroke_fill="black")
