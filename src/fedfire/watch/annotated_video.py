"""A file's video with its alarms drawn on it, above a timeline of the scores."""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from av import VideoFrame
from PIL import Image, ImageDraw

from fedfire.data.video import upright
from fedfire.model.annotation import annotate
from fedfire.model.prediction import logit, sigmoid
from fedfire.watch.capture.clip_buffer import TimedFrame, fitted, write_mp4
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.pipeline.alarm_rule import boxes_of
from fedfire.watch.replay import ReplayResult, frames_of

_LONG_SIDE_PX = 1280
_TIMELINE_PX = 64


def write_annotated(
    target: Path, camera: CameraConfig, replayed: ReplayResult, threshold: float
) -> None:
    level = float(sigmoid(np.array(logit(threshold) - (camera.sensitivity or 0))))
    with target.open("wb") as file:
        write_mp4(file, _drawn(camera, replayed, level))


def _drawn(camera: CameraConfig, replayed: ReplayResult, threshold: float) -> Iterator[TimedFrame]:
    times, mask = [seen.time_s for seen, _ in replayed.scored], CameraMask(camera.masks)
    canvas = timeline = None
    for time_s, frame in frames_of(Path(camera.source.target), camera.fps):
        image = upright(frame)
        if canvas is None or timeline is None:
            width, height = fitted(*image.size, _LONG_SIDE_PX)
            canvas = Image.new("RGB", (width, height + _TIMELINE_PX))
            timeline = _timeline(width, replayed, threshold)
        seen, state = replayed.scored[max(0, bisect_right(times, time_s) - 1)]
        image = image.resize((width, height))
        canvas.paste(
            annotate(
                Image.blend(image, mask.over(image), 0.5), state.label, seen.score, boxes_of(state)
            )
        )
        canvas.paste(timeline, (0, height))
        x = (width - 1) * time_s / (replayed.length_s or 1)
        ImageDraw.Draw(canvas).line((x, height, x, canvas.height), "white", 2)
        yield time_s, VideoFrame.from_ndarray(np.asarray(canvas), format="rgb24")


def _timeline(width: int, replayed: ReplayResult, threshold: float) -> Image.Image:
    image = Image.new("RGB", (width, _TIMELINE_PX), (25, 25, 25))
    pen, length_s = ImageDraw.Draw(image), replayed.length_s or 1

    def point(time_s: float, score: float) -> tuple[float, float]:
        return (width - 1) * time_s / length_s, 4 + (1 - score) * (_TIMELINE_PX - 9)

    ends = [seen.time_s for seen, _ in replayed.scored[1:]] + [length_s]
    for (seen, state), end_s in zip(replayed.scored, ends, strict=True):
        if state.label:
            pen.rectangle(
                (point(seen.time_s, 0)[0], 0, point(end_s, 0)[0], _TIMELINE_PX), (120, 20, 30)
            )
    pen.line((point(0, threshold), point(length_s, threshold)), (150, 150, 150))
    pen.line([point(seen.time_s, seen.score) for seen, _ in replayed.scored], (255, 210, 60), 2)
    pen.text((4, point(0, threshold)[1] + 1), "threshold", (200, 200, 200))
    return image
