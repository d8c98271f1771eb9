"""The colour and motion rules, on examples worked by hand."""

import numpy as np
import pytest

from fedfire.data.clip_manifest import LabelledClip
from fedfire.study.rivals import colour
from fedfire.study.rivals.colour import Blob, HanColour, KhalilColour
from fedfire.study.rivals.motion import MovingFlame, follow
from fedfire.study.rivals.tuning import ScoreSeries, left_out_in_turn

FLAME, DARK = (255, 170, 40), (30, 40, 50)
HAN, KHALIL = HanColour(125, 40), KhalilColour(0, 0)


def frame(*squares, fill=FLAME):
    pixels = np.full((100, 200, 3), DARK, np.uint8)
    for x, y, side in squares:
        pixels[y : y + side, x : x + side] = fill
    return pixels


@pytest.mark.parametrize(
    ("rule", "rgb", "is_flame"),
    [
        (colour.rgb_hsi, (200, 150, 100), True),  # S = 33.3, and (255 - 200) × 60 / 125 = 26.4.
        (colour.rgb_hsi, (200, 160, 130), False),  # S = 20.4.
        (colour.rgb_hsi, (125, 60, 0), False),
        (colour.rgb_hsi, (250, 251, 0), False),
        (colour.rgb_hsi, (255, 100, 100), False),
        (colour.rgb_hsi, (250, 250, 200), True),  # The sum of these would wrap round in a byte.
        (colour.ycbcr, FLAME, True),  # Y 181, Cb 49, Cr 181.
        (colour.ycbcr, (220, 200, 180), False),  # Cr - Cb = 140 - 115.
        (colour.ycbcr, (120, 20, 0), False),  # Y 48 is below Cb 101.
        (colour.ycbcr, (40, 170, 255), False),
        (colour.lab, FLAME, True),  # a 21, b 72.
        (colour.lab, (255, 0, 60), False),  # a 81 is above b 43.
        (colour.lab, (120, 255, 0), False),  # a is below the mean.
    ],
)
def test_a_pixel_on_a_dark_ground(rule, rgb, is_flame):
    mask = rule(frame((0, 0, 10), fill=rgb))
    assert (mask[:10, :10] == is_flame).all()
    assert not mask[10:].any()


def test_a_still_scores_its_largest_region_or_all_of_them_and_no_speck():
    pixels = frame((10, 10, 20), (100, 50, 10), (150, 5, 2))
    assert colour.still_score(HAN, pixels) == 400 / 20_000
    assert colour.still_score(KHALIL, pixels) == 500 / 20_000
    assert colour.still_score(HAN, frame()) == 0


def scores(rule, frames):
    flame = MovingFlame(rule)
    return [flame(pixels, n / 10) for n, pixels in enumerate(frames)]


@pytest.mark.parametrize("rule", [HAN, KHALIL])
def test_a_lamp_is_background_and_a_new_flame_is_not(rule):
    assert not any(scores(rule, [frame((10, 10, 20))] * 20))
    assert scores(rule, [frame()] * 100 + [frame((10, 10, 20))] * 3)[-1] == 400 / 20_000


def test_only_the_tracking_rival_drops_a_light_that_travels():
    passing = [frame()] * 100 + [frame((10 + 4 * n, 10, 20)) for n in range(12)]
    assert scores(HAN, passing)[-1] > 0
    assert scores(KHALIL, passing)[-1] == 0


def test_a_region_travels_once_it_has_moved_its_own_width_in_a_second():
    def after(step_px):
        regions = []
        for n in range(30):
            regions = follow(regions, [Blob(round(step_px * n), 0, 20, 20, 100 + 10 * n)], n / 8)
        return regions[0]

    assert (after(2.5).travels, after(2.75).travels) == (False, True)
    assert after(0).growth == 390 / 310


def test_a_clip_has_no_say_in_its_own_threshold():
    def timeline(label, area):
        clip = LabelledClip(path="", label=label, onset_s=0 if label == "fire" else None)
        return ScoreSeries(clip=clip, frames=[(n / 10, area, 1) for n in range(50)], cpu_s=0)

    usual = [timeline("fire", 0.05), timeline("neutral", 0.0001)] * 2
    *others, faint = left_out_in_turn([*usual, timeline("fire", 0.0003)])
    assert [bool(clip.alarms_s) for clip in others] == [True, False, True, False]
    assert faint.alarms_s == ()
