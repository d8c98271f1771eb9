"""From a file to upright RGB pixels."""

import base64
import hashlib
import io
import json
import re
import stat
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError, features

from fedfire.data.frame_store import read_frame
from fedfire.data.pictures import Picture, Skipped
from fedfire.errors import PictureError
from fedfire.parallel import parallel_map
from fedfire.progress import track

MAX_FILE_BYTES = 256 * 2**20
MAX_PIXELS = 80_000_000
MAX_COSTLY_PIXELS = 51_000_000
"""Of a WebP or a 32-bit TIFF, of which decoding makes several copies."""
MAX_SIDE_PX = 65_500
"""A JPEG's own limit. Scaling takes memory for each row and column, however few the pixels."""
MAX_READS = 4_000_000
"""Pillow keeps a record of each chunk or marker, and a file can consist of nothing else."""
# Features of stored sums rest on these: a JPEG is halved only while it keeps this many pixels.
KEPT_LONG_PX, KEPT_SHORT_PX = 1280, 720

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
# Pillow reads more, but hands some formats to outside programs such as Ghostscript.
_AVIF = ["AVIF"] if features.check("avif") else []
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", *_AVIF, "HEIF")
_STARTS = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*|GIF8[79]a"
    rb"|....ftyp(hei[cx]|mif1|avif)",
    re.DOTALL,
)
_IMAGE_DATA = re.compile(rb'(?i)"imageData"\s*:\s*("[^"]+")')
_LARGE_PIXELS = 20_000_000
_one_large = threading.Lock()
"""Decoding takes up to 16 bytes a pixel, so large pictures take turns however many cores work."""
_READABLE = ".jpg .jpeg .jpe .jfif .png .webp .bmp .tif .tiff .gif .heic .heif .hif .avif"
_RAW = (".dng", ".cr2", ".nef", ".arw")
SUFFIXES = frozenset([*_READABLE.split(), *_RAW, ".jxl"])
"""Of pictures, readable or not, so that photos are never passed over in silence."""


def read_bytes(path: Path) -> bytes:
    with reading(path) as size:
        if size > MAX_FILE_BYTES:
            raise PictureError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB; scale it down")
        if path.suffix.lower() in _RAW:  # These pass for a TIFF of their thumbnail.
            raise PictureError("it is a camera's raw file; export it as a JPEG")
        content = path.read_bytes()
    return _embedded(content) if _is_json(path) and not _STARTS.match(content) else content


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _embedded(document: bytes) -> bytes:
    """The picture that LabelMe keeps inside its label file."""
    if not (found := _IMAGE_DATA.search(document)):
        raise PictureError("it is not a picture, and does not hold one")
    try:
        return base64.b64decode(json.loads(found[1]))
    except ValueError as error:
        raise PictureError("the picture in its imageData is damaged") from error


@contextmanager
def reading(path: Path) -> Iterator[int]:
    """Gives the size of a file that can be opened without waiting, as a pipe cannot."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise PictureError("it is not a file")
        yield status.st_size
    except (OSError, ValueError) as error:
        raise PictureError(str(getattr(error, "strerror", None) or error).lower()) from error


def starts_as_picture(path: Path) -> bool:
    with suppress(PictureError), reading(path), path.open("rb") as file:
        return bool(_STARTS.match(file.read(12)))
    return False


def decode(content: bytes) -> Image.Image:
    with _explained():
        image = Image.open(_Counted(io.BytesIO(content)), formats=_FORMATS)
        _check_size(image)
        long, short = max(image.size), min(image.size)
        most = min(long // KEPT_LONG_PX, short // KEPT_SHORT_PX)
        if most >= 2 and image.format in ("JPEG", "MPO"):
            image.draft(None, (image.width // most, image.height // most))
        # A progressive JPEG is held whole, at whatever size it is decoded.
        pixels = long * short if image.info.get("progressive") else image.width * image.height
        with _one_large if pixels > _LARGE_PIXELS else nullcontext():
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _rgb(image)


def upright_rgb(image: Image.Image) -> Image.Image:
    """A copy: the caller's image stays as it is."""
    with _explained():
        _check_size(image)
        image.load()
        return _rgb(ImageOps.exif_transpose(image))


def size_and_orientation(path: Path) -> tuple[tuple[int, int], int]:
    """The upright size and the EXIF orientation, from the file's header alone."""
    with (
        reading(path),
        _Counted(io.BytesIO(read_bytes(path)) if _is_json(path) else io.FileIO(path)) as file,
        _explained(),
    ):
        image = Image.open(file, formats=_FORMATS)
        # A PNG's own getexif would decode the pixels in search of a tag behind them.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        sideways = orientation in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow turns these.
        return (image.height, image.width) if sideways else image.size, orientation


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    is_costly = image.format == "WEBP" or image.mode in ("F", "I")
    if is_costly and image.width * image.height > MAX_COSTLY_PIXELS:
        raise PictureError(f"it has over {MAX_COSTLY_PIXELS:,} pixels; save it as a JPEG or PNG")
    if max(image.size) > MAX_SIDE_PX:
        raise PictureError(
            f"it is {image.width:,} by {image.height:,} pixels, and no side may be over"
            f" {MAX_SIDE_PX:,}; crop it or scale it down"
        )


class _Counted(io.BufferedReader):
    _reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self._reads += 1
        if self._reads > MAX_READS:
            raise PictureError("it is made of millions of tiny parts; save it again as a JPEG")
        return super().read(size)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip these to white, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("F", "I"):
        image = _eight_bits(image)
    elif image.mode == "P":
        image = image.convert("RGBA")
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        # Real inks are far from ideal ones, which serve only if the profile cannot be used.
        with suppress(ImageCms.PyCMSError):
            screen = ImageCms.createProfile("sRGB")
            inks = io.BytesIO(profile)
            image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    for white in (1,) if image.mode == "F" else (255, 65535):
        if values.min() >= 0 and values.max() <= white:
            return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    raise PictureError("it has 32-bit values of no known range; save it with 8 or 16 bits")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise PictureError(
            "it is not a JPEG, PNG, WebP, BMP, TIFF, GIF, HEIC or AVIF picture"
        ) from error
    except Image.DecompressionBombError as error:
        raise PictureError(f"it has over {MAX_PIXELS:,} pixels; scale it down") from error
    except MemoryError as error:
        raise PictureError("it needs more memory than there is; scale it down") from error
    except (
        OSError,
        ValueError,
        SyntaxError,
        EOFError,
        RuntimeError,
        TypeError,
        struct.error,
    ) as error:
        raise PictureError(f"it is damaged: {str(error).strip()}") from error


def open_picture(picture: Picture) -> Image.Image:
    """The pixels behind `picture.digest`: caches and ledgers rely on their being the same."""
    if picture.frame:
        return decode(read_frame(picture.frame))
    content = read_bytes(picture.path)
    if hashlib.sha256(content).digest() != picture.digest:
        raise PictureError("it changed while fedfire was running")
    return decode(content)


def unreadable(pictures: Sequence[Picture]) -> list[Skipped]:
    """Decode every picture, and return those that fail."""

    def problem(picture: Picture) -> Skipped | None:
        try:
            open_picture(picture)
        except PictureError as error:
            return Skipped(picture.path, str(error))
        return None

    return list(filter(None, track(parallel_map(problem, pictures), "Checking", len(pictures))))
