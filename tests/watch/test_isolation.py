"""One camera's frames fail or hang in the scorer, and the other cameras carry on."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from fedfire.errors import ModelError
from fedfire.model.predictor import Predictor
from fedfire.watch.live_camera import LiveCamera
from tests.support.live import watching
from tests.support.services import eventually
from tests.support.views import CARD, SMOKE, ByColour, camera, colour_predictor, frame, jpeg, view
from tests.support.watch_process import Cameras, drawn_picture

STUCK_IN_ONNX_RUNTIME = """
import sys
from onnx import helper, TensorProto
from onnxruntime import InferenceSession
import numpy as np
from fedfire.threads import exiting_past_abandoned_threads, join_within, start_thread

x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [64, 64]) for name in "xy")
graph = helper.make_graph([helper.make_node("MatMul", ["x", "x"], ["y"])], "g", [x], [y])
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
session = InferenceSession(model.SerializeToString())

def work():
    while True:
        session.run(None, {"x": np.ones((64, 64), np.float32)})

with exiting_past_abandoned_threads():
    join_within([start_thread(work)], 0.2)
    sys.exit(3)
"""


def with_a_blue_corner(name, is_burning, number):
    is_odd = name == "odd" and not is_burning
    return jpeg((SMOKE, 0, 0, 0.2)) if is_odd else drawn_picture(name, is_burning, number)


@pytest.mark.parametrize("hangs", [False, True])
def test_a_camera_that_cannot_be_scored_is_its_own_fault_until_it_can(monkeypatch, caplog, hangs):
    monkeypatch.setattr("fedfire.watch.scheduler.cores", lambda: 1)
    monkeypatch.setattr("fedfire.watch.live_camera.HUNG_S", 1)
    monkeypatch.setattr("fedfire.watch.live_camera._SOUND_S", 0.5)
    has_met, is_mended = threading.Event(), threading.Event()

    class Choking(ByColour):
        def infer(self, image):
            if np.asarray(image)[2, 2, 2] > 200:
                has_met.set()
                if not hangs:
                    raise MemoryError
                is_mended.wait()
            return super().infer(image)

    def kinds(name, label):
        return [each.kind for each in said(name) if each.label == label]

    with Cameras(with_a_blue_corner) as server:
        cameras = [camera(f"http://{server.place}/{n}", n, persist_s=0.5) for n in ("odd", "yard")]
        with watching(cameras, Predictor(CARD, Choking())) as (said, _):
            eventually(has_met.is_set)
            server.burning.add("yard")
            eventually(lambda: kinds("yard", "fire") and kinds("odd", "failed"))
            server.burning.add("odd")
            is_mended.set()
            eventually(lambda: kinds("odd", "fire") and kinds("odd", "failed")[-1] == "fault_end")
    assert hangs or "odd: its frames cannot be processed (MemoryError)" in caplog.text


def test_a_model_that_fails_is_named_as_the_cause_and_the_camera_is_not():
    class Failing:
        def infer(self, image):
            raise ModelError("Mend its tokens().")

    live = LiveCamera(camera(), Predictor(CARD, Failing()), print, lambda: 0)
    live._add_frame(frame(view()), 0)
    assert not live.run(live.next_job(0))
    live.tick()
    assert live.open_faults == {"failed": "the model cannot score its frames. Mend its tokens()"}


def test_a_worker_that_is_left_inside_onnx_runtime_does_not_abort_the_exit():
    done = subprocess.run([sys.executable, "-c", STUCK_IN_ONNX_RUNTIME], capture_output=True)
    assert (done.returncode, done.stderr) == (3, b"")


def test_the_last_frames_of_cameras_that_went_down_wait_behind_a_live_one():
    now_s = [0.0]
    down, live = (LiveCamera(camera(), colour_predictor(), print, lambda: now_s[0]) for _ in "ab")
    for each in (down, live):
        each.pipeline.add_frame(frame(view(seed=0)), 0)
        each.run(each.next_job(0))
        each.pipeline.add_frame(frame(view(seed=1) // 2), 1)
        now_s[0] += 10
    assert down.urgency(20) > live.urgency(20) > 1
    down.capture.cause = "it closed the connection"
    assert live.urgency(20) > down.urgency(20) >= 1
