from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fedfire.data.boxes import Box
from fedfire.data.labels import NEUTRAL
from fedfire.evaluation.mosaics import MAX_PER_SITE, mosaic_groups
from fedfire.model.backbones.interface import LAYERS
from fedfire.recipes.solve.samples import MAX_ROWS, take_sample
from fedfire.recipes.solve.views import views_of
from tests.support.runs import made_up

BOX = Box("fire", 0.0, 0.25, 0.5, 0.75)
IMAGE = Image.new("RGB", (320, 160))
IMAGE.paste((255, 255, 255), (0, 40, 160, 120))


class Brightness:
    """A backbone whose token for a patch is that patch's brightness."""

    side, width = 16, 1

    class preprocessing:
        size_px = 224

    def tokens(self, image):
        patches = np.asarray(image.convert("L").resize((16, 16), Image.Resampling.BOX)).ravel()
        return np.tile((np.r_[2, patches] // 2).astype(np.int8)[:, None, None], (1, LAYERS, 1))


def test_a_box_follows_what_it_marks_through_every_view():
    for name in range(30):
        for view in views_of(replace(made_up(name), boxes=(BOX,)), IMAGE, 224):
            fire, smoke, own = view.cover(56).T
            small = view.image.convert("L").resize((56, 56), Image.Resampling.BOX)
            light = np.asarray(small).ravel()
            assert light[fire > 0.9].mean() > light[(fire == 0) & (own > 0.9)].mean() + 25
            assert not smoke.any()


def test_views_depend_on_the_picture_alone_and_not_on_its_label():
    def pixels(picture):
        return [view.image.tobytes() for view in views_of(picture, IMAGE, 224)]

    assert pixels(made_up(1)) == pixels(made_up(1, "neutral", site="b")) != pixels(made_up(2))


def test_patches_are_labelled_by_the_boxes():
    sample = take_sample(replace(made_up(1), boxes=(BOX,)), IMAGE, Brightness())
    assert len(sample.labels) == MAX_ROWS
    plain = slice(MAX_ROWS // 3)
    pairs = set(zip(sample.labels[plain], sample.patches[plain, 0, 0], strict=True))
    assert pairs == {(0, 127), (NEUTRAL, 0)}


@pytest.mark.parametrize(
    ("label", "boxes", "taught"),
    [
        ("neutral", (), {2}),
        ("neutral", (BOX,), {2}),
        ("smoke", (), {1, 2}),
        ("fire", (Box("fire", 0.5, 0.5, 0.501, 0.501),), {0, 2}),
        ("fire", (Box("fire", -0.1, -0.1, 1.2, 1.2),), {0, 2}),
    ],
)
def test_any_picture_teaches_the_patch_head(label, boxes, taught):
    sample = take_sample(replace(made_up(1, label), boxes=boxes), IMAGE, Brightness())
    assert set(sample.labels) == taught
    assert len(sample.labels) <= MAX_ROWS


def test_a_mosaic_holds_neutral_validation_pictures_of_one_site():
    wanted = [made_up(n, "neutral", "val", site="ab"[n < 9]) for n in range(3000)]
    others = [made_up("x", "fire", "val"), made_up("y", "neutral", "test")]
    groups = mosaic_groups(wanted + others)
    assert groups == mosaic_groups(wanted[::-1])
    assert 200 < len(groups) <= 9 + MAX_PER_SITE
    assert all(len(set(four)) == 4 and len({p.site for p in four}) == 1 for four in groups)
