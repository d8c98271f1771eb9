"""Marks make a better model: python -m scripts.closed_loop CORPUS [CLIP=SENSITIVITY...]

The first half of each neutral clip is watched, and its alarms are marked false through a real
console. `fedfire train STATE --base starter` must then keep the second half quiet, cost at most
one point of test TPR, and lose no event clip.
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

from fedfire.data.clip_manifest import clips_in
from fedfire.data.video import opened, stated_length_s
from fedfire.detector.opener import open_model
from fedfire.watch.clip_evaluation import summed_up, watch_clip
from tests.support import services
from tests.support.console import logged_in, running_console
from tests.support.runs import run_cli

corpus = Path(sys.argv[1])
clips = dict(word.split("=") for word in sys.argv[2:] or ["boiling_pot_steam=0"])


def fedfire(*arguments):
    done = run_cli(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def alarms(file, name, *flags):
    events = fedfire("watch", file, "--name", name, "--sensitivity", clips[name], *flags)
    return sum(event["event"] == "alarm_start" for event in events)


with tempfile.TemporaryDirectory() as scratch:
    videos, corpus = corpus.resolve() / "videos", corpus.resolve()
    os.chdir(scratch)
    for name in clips:
        with opened(source := videos / "neutral" / f"{name}.mp4") as container:
            half_s = stated_length_s(container) / 2
        services.ffmpeg("-i", source, "-t", half_s, "-crf", 16, f"{name}-first.mp4")
        services.ffmpeg("-ss", half_s, "-i", source, "-crf", 16, f"{name}-later.mp4")
        print(f"{name}: {alarms(f'{name}-first.mp4', name, '--state', 'state')} in the first half")
    with running_console(Path("state")) as url, logged_in(url) as client:
        for incident in set(re.findall(r'action="(/alarms/\w+/mark)"', client.get("/alarms").text)):
            assert client.post(incident, data={"mark": "neutral"}).status_code == 303
    fedfire("train", "state", "--base", "starter", "--out", "run")

    failed = False
    for name in clips:
        before, after = (
            alarms(f"{name}-later.mp4", name, "--model", m) for m in ("starter", "run")
        )
        print(f"{name}: in the later half, {before} with the starter and {after} now", flush=True)
        failed |= after > 0
    (old,), (new,) = (
        fedfire("evaluate", corpus / "images.csv", "--model", m) for m in ("starter", "run")
    )
    for rate in ("tpr", "fpr"):
        print(f"Test {rate.upper()}: from {old[rate]:.1%} to {new[rate]:.1%}", flush=True)
    predictor = open_model(Path("run"))
    events = [clip for clip in clips_in(corpus / "videos.csv", None) if clip.onset_s is not None]
    watched = summed_up([watch_clip(clip, predictor) for clip in events])
    print(f"Event clips: {watched.caught} of {watched.events}, median {watched.median_delay_s} s")
    print(
        [(Path(clip.path).stem, clip.delay_s) for clip in watched.clips if (clip.delay_s or 99) > 4]
    )
sys.exit(failed or old["tpr"] - new["tpr"] > 0.01 or watched.caught < watched.events)
