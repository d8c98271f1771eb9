from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image

from fedfire.data.boxes import WHOLE
from fedfire.model.annotation import annotate_result
from fedfire.model.heat_maps import MAX_BOXES, find_boxes
from fedfire.model.model_file import BackboneId, Card
from fedfire.model.prediction import Prediction
from fedfire.model.predictor import Predictor
from fedfire.model.preprocessing import Preprocessing
from fedfire.model.tiles import MIN_SIDE_PX

EVENTS = ("fire", "smoke")


class Redness:
    """Red is fire, and the more of the picture it fills the surer."""

    def infer(self, image):
        red = np.asarray(image.resize((16, 16), Image.Resampling.BOX))[..., 0] / 255
        return Prediction(np.array([100 * red.mean(), 0, 2]), np.dstack([red, 0 * red]))


def predictor(tile_threshold):
    card = Card(
        recipe="solve",
        classes=(*EVENTS, "neutral"),
        preprocessing=Preprocessing(),
        backbone=BackboneId(name="toy", sha256=None),
        tile_threshold=tile_threshold,
    )
    return Predictor(card, Redness())


def frame(size=(800, 600)):
    """A hundredth of it is red: too little for the frame, and a score of 0.685 in a tile."""
    image = Image.new("RGB", (800, 600))
    image.paste((255, 0, 0), (640, 60, 720, 120))
    return image.resize(size)


def detect(predictor, image):
    return predictor.detect(image)


def test_a_tile_finds_what_the_frame_misses_and_places_it_in_the_frame():
    whole, *tiles = predictor(0.6).infer_all(frame())
    assert not predictor(0.6).decide([whole]).alarm
    assert [tile.score > 0.5 for tile in tiles] == [False, True, False, False]
    (box,) = detect(predictor(0.6), frame()).boxes
    assert box.label == "fire"
    assert astuple(box)[1:5] == pytest.approx((0.8, 0.1, 0.9, 0.2), abs=0.02)


def test_a_tile_alarms_at_its_own_threshold():
    keen, wary = (detect(predictor(threshold), frame()) for threshold in (0.67, 0.7))
    assert (keen.alarm, wary.alarm, wary.boxes) == (True, False, ())
    assert wary.score < 0.5 <= keen.score


def test_small_pictures_and_models_without_a_tile_threshold_take_one_look():
    assert len(predictor(None).infer_all(frame())) == 1
    assert len(predictor(0.6).infer_all(frame((2000, MIN_SIDE_PX - 1)))) == 1
    assert len(predictor(0.6).infer_all(frame((MIN_SIDE_PX, MIN_SIDE_PX)))) == 5


def test_places_are_apart_labelled_and_hottest_first():
    heat = np.zeros((16, 16, 2))
    heat[2:6, 1:4, 0], heat[8:14, 8:16, 1], heat[14:, :2, 0] = 0.85, 0.9, 0.3
    smoke, fire = find_boxes([(WHOLE, heat)], EVENTS)
    assert astuple(smoke) == ("smoke", 0.5, 0.5, 1.0, 0.875, 0.9)
    assert astuple(fire) == ("fire", 1 / 16, 2 / 16, 4 / 16, 6 / 16, 0.85)


def test_a_speck_inside_a_hotter_box_gets_its_own_only_if_it_is_of_another_kind():
    for kind, expected in ((0, ["smoke", "fire"]), (1, ["smoke"])):
        heat = np.zeros((16, 16, 2))
        heat[:3, :, 1] = heat[:, :3, 1] = 1
        heat[8:11, 8:11, kind] = 0.9
        assert [place.label for place in find_boxes([(WHOLE, heat)], EVENTS)] == expected


def test_a_cold_map_has_no_places_and_a_speckled_one_only_a_few():
    heat = np.full((16, 16, 2), -0.1)
    assert find_boxes([(WHOLE, heat)], EVENTS) == find_boxes([], EVENTS) == ()
    heat[::2, ::2] = 1
    assert len(find_boxes([(WHOLE, heat)], EVENTS)) == MAX_BOXES


def test_an_annotation_outlines_the_box_and_leaves_the_fire_in_view():
    image = frame()
    found = detect(predictor(0.6), image)
    changed = (np.asarray(annotate_result(image, found)) != np.asarray(image)).any(axis=2)
    assert changed[90, round(found.boxes[0].x0 * 800) + 1]
    assert not changed[75:105, 660:700].any()
    assert not changed[150:500].any()
