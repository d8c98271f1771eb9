"""Raw video that states no frame rate."""

import json
from pathlib import Path

import pytest

from fedfire.watch.clip_evaluation import evaluate_clips
from fedfire.watch.replay import replay
from tests.support.runs import run_cli
from tests.support.services import ffmpeg
from tests.support.views import FIRE, camera, colour_predictor, film

UNTIMED = Path(__file__).parents[1] / "data" / "samples" / "untimed.h265"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    film(folder / "fire.mp4", 7, lambda t: [(FIRE, 0.25, 0.25, 0.25)], fps=6)
    how = "log-level=none:pools=none:vui-timing-info=0"
    ffmpeg("-i", folder / "fire.mp4", "-c:v", "libx265", "-x265-params", how, folder / "fire.h265")
    return folder / "fire.mp4"


def watched(file, **settings):
    reports = []
    replayed = replay(camera(file, **settings), colour_predictor(), reports.append)
    return replayed.length_s, [report.transition.kind for report in reports]


def test_a_guess_is_named_and_a_fire_that_it_cuts_short_too(clip, caplog):
    assert watched(clip.with_suffix(".h265"))[1] == []
    assert "25 frames a second is a guess" in caplog.text
    assert "may show fire or smoke" in caplog.text


@pytest.mark.parametrize(("suffix", "fps"), [(".h265", 6), (".mp4", None), (".mp4", 50)])
def test_a_given_rate_is_used_unless_the_file_has_timestamps(clip, caplog, suffix, fps):
    length_s, kinds = watched(clip.with_suffix(suffix), fps=fps)
    assert (length_s, kinds[0]) == (pytest.approx(41 / 6, abs=0.01), "alarm_start")
    assert "guess" not in caplog.text


def test_scores_say_which_clips_rest_on_a_guess(clip):
    manifest = clip.with_name("clips.csv")
    manifest.write_text("path,label,onset_s\nfire.h265,fire,0\nfire.mp4,fire,0\n")
    for fps, guessed in [(None, [True, False]), (6, [False, False])]:
        scores = evaluate_clips(manifest, colour_predictor(), None, fps)
        assert [each.fps_guessed for each in scores.clips] == guessed
        assert [not each.alarms_s for each in scores.clips] == guessed


def test_the_command_takes_the_rate(solved, backbone):
    model = ("--model", solved.model, "--backbone", backbone, "--sensitivity", -5)
    done = run_cli("watch", UNTIMED, "--fps", 6, "--json", *model)
    assert (done.returncode, "6.8 s watched" in done.stderr) == (0, True), done.stderr
    assert "fault_start" not in [json.loads(line)["event"] for line in done.stdout.splitlines()]
