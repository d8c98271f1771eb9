import io
import random

import numpy as np
import pytest
from PIL import Image

from fedfire.data import decoding
from fedfire.data.dataset import load_dataset
from fedfire.errors import PictureError
from tests.support.runs import write_pictures

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def test_exif_rotation_is_applied_once():
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = decoding.decode(saved(Image.fromarray(np.rot90(PIXELS)), exif=exif))
    assert (np.asarray(upright) == PIXELS).all()
    assert (np.asarray(decoding.upright_rgb(upright)) == PIXELS).all()


def test_sixteen_bits_are_scaled_not_clipped():
    deep = Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257)
    assert (np.asarray(decoding.decode(saved(deep))) == PIXELS[..., :1]).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF"])
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_picture_error_or_a_picture(format):
    content, chance = saved(Image.fromarray(PIXELS), format), random.Random(0)
    with pytest.raises(PictureError):
        decoding.decode(content[: len(content) // 2])
    for _ in range(300):
        damaged = bytearray(content)
        damaged[chance.randrange(min(200, len(content)))] = chance.randrange(256)
        try:
            image = decoding.decode(bytes(damaged))
        except PictureError:
            continue
        assert image.mode == "RGB"


def test_too_many_pixels_are_refused():
    with pytest.raises(PictureError, match="pixels"):
        decoding.decode(saved(Image.new("1", (9000, 9000))))


def test_a_file_that_changes_during_a_run_is_not_used(tmp_path):
    write_pictures(tmp_path, "fire/a.png", "other.png")
    (picture,) = load_dataset([tmp_path]).pictures
    (tmp_path / "other.png").replace(picture.path)
    assert "changed" in decoding.unreadable([picture])[0].reason


def test_values_of_no_known_range_are_refused_not_clipped():
    with pytest.raises(PictureError, match="32-bit"):
        decoding.decode(saved(Image.fromarray(PIXELS[..., 0] / np.float32(255)), "TIFF"))
