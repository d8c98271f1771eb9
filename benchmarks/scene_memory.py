"""The scene memory and slow fires, on a simulated clock: python -m ... CORPUS WORK.

WORK is the folder that scripts.make_starter has filled. Each camera gets a model that has not
seen it.
"""

import csv
import sys
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from av import VideoFrame
from PIL import Image

from fedfire.data.boxes import Box
from fedfire.data.drawn_fire import DrawnFire
from fedfire.data.video import upright
from fedfire.model.model_file import Model
from fedfire.parallel import parallel_map
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.config.source import CameraSource
from fedfire.watch.memory.scene import LEARNT_AFTER_S
from fedfire.watch.pipeline.alarm_rule import AlarmState
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.replay import frames_of
from scripts.starter.cached_backbone import CachedBackbone
from scripts.starter.close_ups import opened
from scripts.starter.pictures import fold_of

APART_S, HELD_S, FPS = 4 * 3600, 6, 4
BACKBONE = CachedBackbone()


def pipeline_for(name):
    model = Model.load(WORK / f"fold-{fold_of(CORPUS, name) or 0}.safetensors")
    camera = CameraConfig(name="camera", source=CameraSource.parse("clip.mp4"), frozen_s=1e6)
    return CameraPipeline(camera, BACKBONE.predictor(model))


def show(pipeline, picture_at, from_s, seconds, fps):
    """Gives the starts and ends of alarms, with their times."""
    said = []
    for number in range(round(seconds * fps)):
        frame = VideoFrame.from_ndarray(np.asarray(picture_at(number / fps)), format="rgb24")
        events, _ = pipeline.process(frame, from_s + number / fps)
        said += [each.transition for each in events if each.transition.is_alarm]
    return [(each.kind, round(each.time_s)) for each in said if each.kind != "alarm_update"]


def with_fire(image, box, age_s):
    DrawnFire(box, seed=0).paste(image := image.copy(), age_s)
    return image


def snapshots(folder, learns, marks):
    """A camera of one frame a second, which gives no evidence of movement, sees each still in
    turn. Gives its alarms, and then whether it catches a drawn flame and plume where it last saw
    something."""
    pipeline, alarms, last = pipeline_for(folder.name), 0, None
    memory = pipeline.detector.memory
    for at, file in enumerate(sorted(folder.glob("*.jpg"))):
        alarms += bool(show(pipeline, lambda _, file=file: opened(file), at * APART_S, HELD_S, 1))
        pipeline.state = AlarmState()
        memory.tick((at + 1) * APART_S - 1)
        news = list(memory.news())
        marked = [each.place for each in news if each.has_alarmed and marks]
        memory.restore((*memory.places, *marked) if learns else (), drops_waiting=False)
        last = (opened(file), news[-1].place.seen.box) if news else last
    caught = []
    for number, (label, wide, high) in enumerate(
        (("fire", 0.13, 0.25), ("smoke", 0.22, 0.5)) if last else ()
    ):
        image, place = last
        x, y = np.clip(
            [(place.x0 + place.x1 - wide) / 2, (place.y0 + place.y1 - high) / 2],
            0,
            (1 - wide, 1 - high),
        )
        lit = with_fire(image, Box(label, x, y, x + wide, y + high), 5)
        caught.append(
            bool(show(pipeline, lambda _, lit=lit: lit, (at + 1 + number) * APART_S, HELD_S, 1))
        )
        pipeline.state = AlarmState()
    return alarms, caught


def noisy(image):
    """The same picture under a sensor's noise, at any time."""
    rng, pixels = np.random.default_rng(0), np.minimum(np.asarray(image), 249)
    frames = [
        Image.fromarray(pixels + rng.integers(0, 7, (*pixels.shape[:2], 1), np.uint8))
        for _ in range(7)
    ]
    return lambda time_s: frames[round(time_s * FPS) % 7]


def videos(folder, learns):
    """Each still in turn as 20 s of video, which nobody marks. Gives the alarms and near misses."""
    pipeline, alarms, near_misses = pipeline_for(folder.name), 0, 0
    memory = pipeline.detector.memory
    for at, file in enumerate(sorted(folder.glob("*.jpg"))):
        alarms += bool(show(pipeline, noisy(opened(file)), at * APART_S, 20, FPS))
        pipeline.state = AlarmState()
        memory.tick((at + 1) * APART_S - 1)
        near_misses += sum(bool(each.frame) for each in memory.news())
        memory.restore(memory.places if learns else (), drops_waiting=False)
    return alarms, near_misses


def slow_smoke():
    """A plume with no movement of its own grows a little every ten seconds, and then stays."""
    name, said = "pets_campus_path", []
    pipeline = pipeline_for(name)
    view = upright(next(frames_of(CORPUS / f"cameras/quiet/{name}.mp4"))[1]).resize((448, 336))
    for time_s in range(0, 1500, 10):
        grown = min(time_s / 1200, 1)
        box = Box("smoke", 0.5 - 0.2 * grown, 0.85 - 0.75 * grown, 0.51 + 0.2 * grown, 0.86)
        picture = Image.blend(view, with_fire(view, box, 5), min(1, 2 * grown))
        said += show(pipeline, noisy(picture), time_s, 10, FPS)
    return f"Smoke that grows for 1200 s, watched for 1500 s: {said}"


def hours_of(pipeline, picture_at, from_s):
    """Twenty seconds in every ten minutes, for longer than the memory takes to learn."""
    starts_s = range(from_s, from_s + LEARNT_AFTER_S + 1800, 600)
    return [each for start_s in starts_s for each in show(pipeline, picture_at, start_s, 20, FPS)]


def fire_at_start_up():
    clip = frames_of(CORPUS / "videos/fire/house_dusk.mp4")
    frames, pipeline = [upright(frame) for _, frame in islice(clip, 0, None, 4)], pipeline_for("")
    said = hours_of(pipeline, lambda time_s: frames[round(time_s * FPS) % len(frames)], 0)
    places = len(pipeline.detector.memory.places)
    return f"A fire that burns from the start for 3.5 hours: {said}, {places} places remembered"


def flame_before_a_lamp():
    name = "amos_orange_street"
    pipeline, night = pipeline_for(name), noisy(opened(CORPUS / f"cameras/stills/{name}/028.jpg"))
    memory, first = pipeline.detector.memory, show(pipeline, night, 0, 60, FPS)
    memory.tick(APART_S - 1)
    pipeline.state = AlarmState()
    before = show(pipeline, night, APART_S, 60, FPS)
    place = max((each.seen.box for each in memory.places), key=lambda box: box.area)
    x, y = (place.x0 + place.x1) / 2, (place.y0 + place.y1) / 2
    flame = Box("fire", x - 0.04, y - 0.07, x + 0.04, y + 0.07)
    said = show(pipeline, lambda t: with_fire(night(t), flame, t % 5), APART_S + 60, 300, FPS)
    return f"A lit street: {first}, and four hours later: {before}. A flame before it: {said}"


if __name__ == "__main__":
    CORPUS, WORK = map(Path, sys.argv[1:])
    for line in parallel_map(
        lambda job: job(), (slow_smoke, fire_at_start_up, flame_before_a_lamp)
    ):
        print(line, flush=True)
    folders = sorted(CORPUS.glob("cameras/stills/*"))
    for title, how in (("no memory", (0, 0)), ("learning", (1, 0)), ("learning and marks", (1, 1))):
        results = list(parallel_map(lambda folder, how=how: snapshots(folder, *how), folders))
        fires = [each for _, caught in results for each in caught]
        print(
            f"With {title}: {sum(alarms for alarms, _ in results)} stills alarm, and"
            f" {sum(fires)} of {len(fires)} drawn fires are caught.",
            flush=True,
        )
    with (CORPUS / "cameras/hard_stills.csv").open() as file:
        hard = sorted({(CORPUS / "cameras" / row["path"]).parent for row in csv.DictReader(file)})
    for learns in (False, True):
        alarms, near_misses = np.sum(list(parallel_map(partial(videos, learns=learns), hard)), 0)
        print(
            f"As video at {len(hard)} hard cameras, {'with' if learns else 'without'} learning:"
            f" {alarms} alarms and {near_misses} near misses.",
            flush=True,
        )
