"""One camera's detector alone: frames and times in, detections out."""

import pytest
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.data.boxes import WHOLE, Box
from fedfire.detector.opener import open_model
from fedfire.model.tiles import TILES
from fedfire.watch.pipeline.alarm_rule import AlarmState, Track
from fedfire.watch.pipeline.camera_detector import WHOLE_S, CameraDetector
from fedfire.watch.pipeline.close_ups import CloseUp
from fedfire.watch.pipeline.thumbnail import Thumbnail
from tests.support.pipelines import play
from tests.support.views import FIRE, camera, colour_predictor, frame, view

QUIET = AlarmState()


def show(detector, pixels, time_s):
    picture = frame(pixels)
    detector.add_frame(picture, time_s, Thumbnail.of(picture, VideoReformatter()))


def detections(detector, time_s, spare_tiles=0):
    return detector.next_job(time_s, QUIET, False, spare_tiles).detect()


def test_it_returns_the_newest_frames_detections_with_that_frames_time():
    detector = CameraDetector(camera(), colour_predictor())
    show(detector, view(), 1)
    show(detector, view((FIRE, 0.25, 0.5, 0.25)), 2)
    found = detections(detector, 2.5)
    (fire,) = found.detections
    assert (found.time_s, fire.box.label, fire.region, fire.margin > 0) == (2, "fire", WHOLE, True)
    assert fire.box.corners == pytest.approx((0.25, 0.5, 0.5, 0.75), abs=0.02)


def test_cameras_that_share_a_model_keep_their_own_state():
    predictor = colour_predictor()
    still, busy = (CameraDetector(camera(), predictor) for _ in "ab")
    for detector, later in ((still, view()), (busy, view(((0, 0, 0), 0.5, 0.5, 0.3)))):
        show(detector, view(), 0)
        detections(detector, 0)
        assert detector.urgency(9, QUIET) == 0
        show(detector, later, 1)
    assert still.urgency(1, QUIET) < 1 <= busy.urgency(1, QUIET)
    assert still.urgency(WHOLE_S, QUIET) >= 1


def test_the_tiles_take_turns():
    detector, seen_in = CameraDetector(camera(), colour_predictor()), []
    for time_s in range(5):
        show(detector, view((FIRE, 0.45, 0.45, 0.1), size=(480, 360)), time_s)
        seen_in += {each.region for each in detections(detector, time_s, 1).detections} - {WHOLE}
    assert seen_in == [*TILES, TILES[0]]


def test_the_look_that_could_raise_the_alarm_comes_as_soon_as_persist_s_is_over():
    (start,) = play(lambda t, n: view((FIRE, 0.25, 0.25, 0.25), seed=n), 4, fps=7)
    assert start.time_s == pytest.approx(2)


@pytest.mark.parametrize("is_open", [False, True])
def test_a_track_that_moved_to_a_close_up_keeps_its_first_view_until_it_alarms(is_open):
    detector, box = CameraDetector(camera(), colour_predictor()), Box("smoke", 0.8, 0.8, 0.9, 0.9)
    show(detector, view(size=(480, 360)), 0)
    detections(detector, 0, 4)
    crop = CloseUp.around(box, (480, 360))
    track = Track(box, crop, 0, 0, is_open=is_open, first_region=TILES[3])
    job = detector.next_job(0.5, AlarmState((track,)), False, 0)
    assert (job.places, TILES[3] in job.regions) == ((box,), not is_open)


def test_a_prediction_keeps_the_backbones_tokens_for_a_camera_to_remember(solved, backbone):
    predictor, image = open_model(solved.model, backbone), Image.fromarray(view())
    assert (predictor.infer(image).tokens == predictor.classifier.backbone.tokens(image)).all()
