import io
import random
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedfire.data import decoding
from fedfire.data.dataset import load_dataset
from fedfire.data.scenes import draw_scene
from fedfire.errors import PictureError
from tests.support.forms import FORMS, LOSSY, saved
from tests.support.runs import write_pictures

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
SCENE = draw_scene("forest", "fire", np.random.default_rng(0))


def test_exif_rotation_is_applied_once():
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = decoding.decode(saved(Image.fromarray(np.rot90(PIXELS)), exif=exif))
    assert (np.asarray(upright) == PIXELS).all()
    assert (np.asarray(decoding.upright_rgb(upright)) == PIXELS).all()


def test_sixteen_bits_are_scaled_not_clipped():
    deep = Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257)
    assert (np.asarray(decoding.decode(saved(deep))) == PIXELS[..., :1]).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"])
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
        decoding.decode(saved(Image.fromarray(PIXELS[..., 0] - np.float32(40)), "TIFF"))


@pytest.mark.parametrize("scale", [np.float32(1 / 255), np.int32(1), np.int32(257)])
def test_thirty_two_bits_in_a_usual_range_are_scaled(scale):
    deep = Image.fromarray(PIXELS[..., 0] * scale)
    assert (np.asarray(decoding.decode(saved(deep, "TIFF"))) == PIXELS[..., :1]).all()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_decodes_as_its_plain_twin(form):
    content, twin = FORMS[form](SCENE)
    image = decoding.decode(content)
    assert image.mode == "RGB"
    assert np.abs(np.asarray(image, int) - np.asarray(twin)).mean() <= (2 if form in LOSSY else 0)


def test_a_phone_photo_is_read_and_turned_once():
    file = Path(__file__).parent / "samples" / "sideways.heic"
    assert np.abs(np.asarray(decoding.decode(file.read_bytes()), int) - SCENE).mean() < 2
    assert decoding.size_and_orientation(file) == (SCENE.size, 1)


def test_cmyk_goes_through_its_own_profile():
    # A table of two points an ink, by which every mixture prints as one grey.
    ramp, grey = bytes(range(256)), bytes([137, 128, 128])
    table = (
        b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + struct.pack(">9i", *np.eye(3, dtype=int).flat)
    )
    table += ramp * 4 + grey * 16 + ramp * 3
    header = (
        struct.pack(">I4xI", 144 + len(table), 0x02100000) + b"prtrCMYKLab " + bytes(12) + b"acsp"
    )
    profile = header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    inked = saved(SCENE.convert("CMYK"), "JPEG", icc_profile=profile)
    assert np.ptp(np.asarray(decoding.decode(inked))) <= 2


@pytest.mark.parametrize(
    ("stored", "decoded"),
    [
        ((2559, 1440), (2559, 1440)),
        ((2560, 1439), (2560, 1439)),
        ((2560, 1440), (1280, 720)),
        ((3024, 4032), (1512, 2016)),
        ((5120, 2880), (1280, 720)),
    ],
)
def test_a_large_jpeg_is_halved_while_it_keeps_1280_by_720(stored, decoded):
    assert decoding.decode(saved(Image.new("L", stored), "JPEG")).size == decoded


def test_the_callers_image_is_left_alone():
    image = Image.open(io.BytesIO(FORMS["JPEG, EXIF 6"](SCENE)[0]))
    assert decoding.upright_rgb(image).size == SCENE.size == image.size[::-1]
