"""One camera's pipeline on a made-up clock."""

import av
import numpy as np

from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from tests.support.views import camera, colour_predictor, frame


def score_newest(pipeline, time_s, spare_tiles=0):
    job = pipeline.next_job(time_s, spare_tiles)
    return pipeline.update(job.detect(), job.image)


def drive(pipeline, picture_at, until_s, from_s=0, fps=3, spare_tiles=0):
    """`picture_at` takes a time and a frame's number, and gives pixels, a frame or None."""
    reports = []
    for number in range(round(from_s * fps), round(until_s * fps)):
        time_s = number / fps
        if (picture := picture_at(time_s, number)) is not None:
            is_frame = isinstance(picture, av.VideoFrame)
            reports += pipeline.add_frame(picture if is_frame else frame(picture), time_s)
        reports += pipeline.tick(time_s, None)
        if pipeline.urgency(time_s) >= 1:
            reports += score_newest(pipeline, time_s, spare_tiles)
    return [report.transition for report in reports]


def play(picture_at, seconds, predictor=None, spare_tiles=0, fps=3, **settings):
    pipeline = CameraPipeline(camera(**settings), predictor or colour_predictor())
    return drive(pipeline, picture_at, seconds, 0, fps, spare_tiles)


def kinds(said):
    return [(each.kind, each.label) for each in said]


def turned(pixels):
    """The view of a camera that has been turned by a third of its width."""
    return np.roll(pixels, pixels.shape[1] // 3, axis=1)


def h264_packets(pixels_at, seconds, fps, key_every=6):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = pixels_at(0, 0).shape[:2]
    encoder.pix_fmt, encoder.framerate, encoder.thread_count = "yuv420p", fps, 1
    encoder.gop_size = key_every
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "crf": "23"}
    packets = []
    for number in range(seconds * fps):
        picture = frame(pixels_at(number / fps, number)).reformat(format="yuv420p")
        picture.pts, picture.time_base = number, 1 / encoder.framerate
        packets += map(bytes, encoder.encode(picture))
    return packets


def through_h264(pixels_at, seconds, fps):
    decoder = av.CodecContext.create("h264", "r")
    packets = h264_packets(pixels_at, seconds, fps)
    frames = [each for packet in packets for each in decoder.decode(av.Packet(packet))]
    frames += decoder.decode(None)
    return lambda time_s, number: frames[number]
