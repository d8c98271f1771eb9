"""`fedfire watch --benchmark`."""

import json
import subprocess
from itertools import count

import pytest

from fedfire.watch import capacity
from tests.support.runs import COMMAND
from tests.support.views import FIRE, camera, colour_predictor, film


def test_the_cost_is_cpu_time_over_the_footage_after_it_has_settled(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity.time, "process_time", count(step=1.5).__next__)
    monkeypatch.setattr(capacity, "cores", lambda: 2)
    cost = capacity.cores_for(camera(film(tmp_path / "long.mp4", 40)), colour_predictor())
    assert cost == pytest.approx(1.5 / capacity.MEASURED_S)
    assert capacity.cameras_carried([0.03, 0.1]) == 18


def test_the_command_measures_what_it_can_and_raises_no_alarm(tmp_path, solved, backbone):
    burning = film(tmp_path / "burning.mp4", 8, lambda t: [(FIRE, 0.25, 0.25, 0.5)])
    model = ["--model", solved.model, "--backbone", backbone, "--state", tmp_path / "state"]
    command = [*COMMAND, "watch", burning, film(tmp_path / "short.mp4", 2), "--benchmark", "--json"]
    done = subprocess.run([*command, *model], capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert (done.returncode, list(result["cores_by_camera"])) == (1, ["burning"])
    assert result["cameras"] == capacity.cameras_carried([result["cores_by_camera"]["burning"]])
    assert "short is too short to measure" in done.stderr
    assert not (tmp_path / "state/events.sqlite").exists()
