"""An alarm ends as `clear` only when the fire is seen to be gone."""

from dataclasses import replace

import numpy as np
import pytest

from fedfire.model.predictor import Predictor
from fedfire.watch.events.event import Event
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from tests.support.pipelines import drive, score_newest, turned
from tests.support.views import CARD, ByColour, camera, colour_predictor, frame, view

EMBERS = ((190, 0, 0), 0.1, 0.4, 0.2)
OVER_IT, BESIDE_IT = "0,0 0.5,0 0.5,1 0,1", "0.6,0 1,0 1,1 0.6,1"


class Altered(ByColour):
    def __init__(self, logits):
        super().__init__()
        self._logits = np.array(logits)

    def infer(self, image):
        return replace(super().infer(image), logits=self._logits)


def burning(t, n):
    return view(EMBERS, seed=n)


def goes_out(t, n):
    return burning(t, n) if t < 9 else view(seed=n)


def ends(then, predictor=None, gives_places=True, before=None, **settings):
    """A fire alarms, and at 5 s the camera is given other settings and perhaps another model."""
    first = colour_predictor(gives_places=gives_places)
    pipeline = CameraPipeline(camera(clear_s=4, **before or {}), first)
    assert [each.kind for each in drive(pipeline, burning, 5, fps=2)] == ["alarm_start"]
    pipeline.reconfigure(camera(clear_s=4, **settings), predictor or first)
    said = drive(pipeline, then, 16, from_s=5, fps=2)
    return [each.reason for each in said if each.kind == "alarm_end"]


@pytest.mark.parametrize("gives_places", [True, False])
def test_an_alarm_that_a_mask_ends_is_not_clear(gives_places):
    assert ends(burning, gives_places=gives_places, masks=OVER_IT) == ["masked"]


def test_an_alarm_that_another_model_ends_is_not_clear():
    assert ends(burning, Predictor(CARD, Altered([-9.0, -9, 0]))) == ["model changed"]


def test_an_alarm_that_a_lower_sensitivity_ends_is_not_clear():
    assert ends(burning, sensitivity=-3) == ["settings changed"]


def test_an_alarm_that_the_lower_sensitivity_of_night_ends_is_not_clear():
    pipeline = CameraPipeline(
        camera(clear_s=4, night_sensitivity=-3), predictor := colour_predictor()
    )
    drive(pipeline, burning, 5, fps=2)
    predictor.classifier.infer = Altered([1.0, -9, 0]).infer
    (end,) = drive(pipeline, lambda t, n: burning(t, n)[..., 1:2].repeat(3, 2), 12, from_s=5, fps=2)
    assert (end.kind, end.reason) == ("alarm_end", "settings changed")


def test_an_alarm_whose_scores_are_no_longer_numbers_is_not_clear():
    assert ends(burning, Predictor(CARD, Altered([np.nan] * 3))) == ["camera blind"]


@pytest.mark.parametrize("settings", [{}, {"moves": True}])
def test_an_alarm_from_which_the_camera_turns_away_is_not_clear(settings):
    assert ends(lambda t, n: turned(view(seed=n)), before=settings, **settings) == ["camera moved"]


def test_an_alarm_that_fades_in_damaged_frames_is_not_clear():
    pipeline = CameraPipeline(camera(clear_s=1), colour_predictor())
    drive(pipeline, burning, 5, fps=2)
    said = []
    for time_s in (5, 6):
        pipeline.add_frame(frame(view(seed=time_s)), time_s, True)
        said += score_newest(pipeline, time_s)
    assert [report.transition.reason for report in said] == ["camera blind"]


@pytest.mark.parametrize(
    "change",
    [{}, {"masks": BESIDE_IT}, {"sensitivity": -0.5}, {"predictor": colour_predictor()}],
    ids=["nothing", "a mask elsewhere", "a sensitivity that sees it", "a model that sees it"],
)
def test_a_fire_that_is_seen_to_go_out_after_a_change_is_clear(change):
    assert ends(goes_out, **change) == ["clear"]


@pytest.mark.parametrize(
    "reason", ["masked", "model changed", "settings changed", "camera moved", "camera blind"]
)
def test_the_sentence_of_such_an_end_says_why_it_is_unknown(reason):
    fields = {"id": "b", "incident": "a", "utc": "", "camera": "yard", "time_s": 0}
    event = Event(event="alarm_end", label="fire", reason=reason, **fields)
    assert event.sentence().startswith("yard: the fire alarm is UNKNOWN, since ")
