"""`fedfire drill`, with a scorer that takes orange for fire and grey for smoke."""

import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from fedfire.cli.app import app
from fedfire.errors import DataError
from fedfire.model.prediction import Prediction
from fedfire.model.predictor import Predictor
from fedfire.watch.client import DrillLog, ModelStore, camera_key
from fedfire.watch.config import drawn_masks
from fedfire.watch.config.masks import polygons
from fedfire.watch.drill import cameras, run
from fedfire.watch.drill.run import Drill
from tests.support.console import logged_in, post_status, served_console
from tests.support.served_watch import served_watch
from tests.support.services import WebServer, eventually
from tests.support.views import CARD, camera, film, jpeg


class ByWarmth:
    def infer(self, image):
        red, green, blue = np.moveaxis(np.asarray(image.resize((8, 8), 4), float), 2, 0)
        heat = np.dstack([(red - blue) / 150, 1.2 * (blue > 110) - abs(green - blue) / 40]).clip(
            0, 1
        )
        return Prediction(np.append(12 * (heat.max(axis=(0, 1)) - 0.6), 0), heat)


PREDICTOR = Predictor(CARD, ByWarmth())


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(cameras, "open_model", lambda *_: PREDICTOR)
    monkeypatch.setattr(run, "_ALLOWED_S", 2)
    monkeypatch.setattr(run, "SIZES", {"fire": (1 / 32, 1 / 8), "smoke": (1 / 4, 1 / 2)})


def test_it_maps_the_blind_areas_and_leaves_no_event(tmp_path):
    (state := tmp_path / "state").mkdir()
    clip = film(tmp_path / "yard.mp4", 3, fps=4)
    (config := tmp_path / "watch.toml").write_text(
        f"[[camera]]\nsource = '{clip}'\npersist_s = 1\nmasks = '0,0 1,0 1,0.4 0,0.4'\n"
        "[[jsonl]]\npath = 'events.jsonl'\n"
    )
    drawn_masks.save(state, "yard", polygons("0,0.4 0.33,0.4 0.33,0.66 0,0.66"), "flame_masks")
    arguments = ["drill", "--config", config, "--out", tmp_path / "maps", "--json"]
    found = json.loads(CliRunner().invoke(app, list(map(str, arguments))).stdout)
    assert (found["camera"], found["smallest_flame"]) == ("yard", 1 / 8)
    assert [area["flame"] for area in found["areas"]] == [None] * 4 + [1 / 8] * 5
    assert found["areas"][0]["smoke"] is None is not found["areas"][3]["smoke"]
    with Image.open(found["map"]) as drawn:
        blind, seen = (drawn.getpixel((20, y)) for y in (20, 700))
    assert blind[0] > blind[1] + 20 > seen[0] - seen[1] + blind[1]
    assert [file.name for file in state.iterdir()] == ["masks.json"]
    assert not (tmp_path / "events.jsonl").exists()


def test_one_that_is_asked_for_in_the_console_shows_its_result_and_its_map(tmp_path, monkeypatch):
    class InThisProcess:
        def __init__(self, *arguments):
            self.wait = lambda: CliRunner().invoke(app, list(map(str, arguments)))
            self.stop = lambda: None

    monkeypatch.setattr("fedfire.console.drill_runner.BackgroundCommand", InThisProcess)
    state, clip = tmp_path / "state", film(tmp_path / "yard.mp4", 3, fps=4)
    (config := tmp_path / "watch.toml").write_text(f"[[camera]]\nsource = '{clip}'\npersist_s = 1")
    with served_watch(state):  # A drill is recorded only if it used the watch's model.
        eventually(lambda: DrillLog(state).exists and ModelStore(state).loaded())
    post_status(state)
    page = f"/cameras/{camera_key('yard')}"
    with served_console(state, config_file=config) as url, logged_in(url) as client:
        assert client.get(f"{page}/drill.jpg").status_code == 404
        assert client.post(f"{page}/drill").status_code == 303
        eventually(lambda: "drill.jpg" in client.get(page).text)
        assert client.get(f"{page}/drill.jpg").content.startswith(b"\xff\xd8")
    assert DrillLog(state).latest("yard").smallest_flame == 1 / 8


def test_a_camera_that_alarms_by_itself_is_not_credited_with_a_catch(tmp_path):
    clip = film(tmp_path / "lamp.mp4", 3, lambda t: [((255, 150, 0), 0.25, 0.25, 0.5)], fps=2)
    with pytest.raises(DataError, match="with nothing drawn into it"):
        Drill.on_footage(camera(clip), PREDICTOR, []).run()


def test_a_snapshot_camera_is_drilled_at_its_own_rate(monkeypatch):
    monkeypatch.setattr(run, "_FOOTAGE_S", 1)
    with WebServer(lambda request: request.reply(200, jpeg())) as server:
        drill = Drill.on_footage(camera(f"http://{server.place}/"), PREDICTOR, [])
    assert drill.gap_s >= 0.5
    assert drill.frames[0].size == (160, 120)
