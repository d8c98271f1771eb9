"""From a file to upright RGB pixels."""

import hashlib
import io
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fedfire.data.pictures import Picture, Skipped
from fedfire.errors import PictureError
from fedfire.parallel import parallel_map
from fedfire.progress import track

MAX_FILE_BYTES = 256 * 2**20
MAX_PIXELS = 80_000_000

# Pillow reads more, but hands some formats to outside programs such as Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
_READABLE = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"}
SUFFIXES = frozenset(_READABLE | {".heic", ".heif", ".avif", ".jxl", ".dng"})
"""Of pictures, readable or not, so that phone photos are never passed over in silence."""


def read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise PictureError("it is not a file")
        if status.st_size > MAX_FILE_BYTES:
            raise PictureError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB; scale it down")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise PictureError(str(getattr(error, "strerror", error)).lower()) from error


def decode(content: bytes) -> Image.Image:
    with _explained():
        return upright_rgb(Image.open(io.BytesIO(content), formats=_FORMATS))


def upright_rgb(image: Image.Image) -> Image.Image:
    with _explained():
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if image.mode in ("F", "I"):
            raise PictureError("it has 32-bit values of no known range; save it with 8 or 16 bits")
        image.load()
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # Pillow would clip these to white, not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode == "P":
            image = image.convert("RGBA")
        return image.convert("RGB")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise PictureError("it is not a JPEG, PNG, WebP, BMP, TIFF or GIF picture") from error
    except Image.DecompressionBombError as error:
        raise PictureError(f"it has over {MAX_PIXELS:,} pixels; scale it down") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise PictureError(f"it is damaged: {error}") from error


def open_picture(picture: Picture) -> Image.Image:
    """The pixels behind `picture.digest`: caches and ledgers rely on their being the same."""
    content = read_bytes(picture.path)
    if hashlib.sha256(content).digest() != picture.digest:
        raise PictureError("it changed while fedfire was running")
    return decode(content)


def unreadable(pictures: Sequence[Picture]) -> list[Skipped]:
    """Decode every picture, and return those that fail."""

    def fault(picture: Picture) -> Skipped | None:
        try:
            open_picture(picture)
        except PictureError as error:
            return Skipped(picture.path, str(error))
        return None

    return list(filter(None, track(parallel_map(fault, pictures), "Checking", len(pictures))))
