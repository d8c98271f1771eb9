"""Real footage made faulty, for `scripts.camera_health`. Clips that are already made are kept."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.data.video import upright
from fedfire.watch.replay import frames_of
from tests.support import services

FPS, LENGTH_S, ONSET_S = 5, 60, 8
_H264 = "-c:v libx264 -preset veryfast"
ENCODERS = {
    "H.264": f"{_H264} -crf 23 -g 10 -bf 0",
    "H.264 at low quality": f"{_H264} -crf 32 -g 50",
    "H.264 at a fixed rate": f"{_H264} -b:v 200k -maxrate 200k -bufsize 400k -g 20"
    " -tune zerolatency",
    "H.265": "-c:v libx265 -preset ultrafast -tune zerolatency -crf 28 -g 20"
    " -x265-params log-level=none:pools=none",
    "MJPEG": "-c:v mjpeg -q:v 6",
}
_HOLD = "tpad=stop=-1:stop_mode=clone"
_SCENES = {
    "live": "null",
    "frozen": f"trim=end={ONSET_S},{_HOLD}",
    "still": f"trim=end_frame=1,{_HOLD},noise=alls=3:allf=t",  # About one grey level.
}
_CORNERS = ("x=8:y=8", "x=w-tw-8:y=8", "x=8:y=h-th-8", "x=w-tw-8:y=h-th-8")
_CLOCK_HEIGHTS = (0.03, 0.06, 0.12)


def under_clock(source: Path, scene: str, encoder: str, number: int, cache: Path) -> Path:
    """Twelve numbers in a row give a clock in every corner at every size."""
    is_mjpeg, is_picture = encoder == "MJPEG", source.suffix == ".jpg"
    name = f"{source.parent.name}-{source.stem}-{scene}-{encoder}.{'mkv' if is_mjpeg else 'ts'}"
    if not (target := cache / name).exists():
        clock = (
            r"drawtext=text='%{pts\:gmtime\:1700000000\:%T}':fontcolor=white:borderw=1"
            f":fontsize=h*{_CLOCK_HEIGHTS[number % 3]}:{_CORNERS[number % 4]}"
        )
        pixels = "yuvj420p" if is_mjpeg else "yuv420p"
        chain = f"fps={FPS},scale='min(480,iw)':-2,format={pixels},{_SCENES[scene]},{clock}"
        read = (*("-loop", 1) * is_picture, "-threads", 1, "-i", source, "-filter_threads", 1)
        how = ("-t", LENGTH_S, "-an", "-threads", 1, *ENCODERS[encoder].split())
        services.ffmpeg(*read, "-vf", chain, *how, partial := cache / f"partial-{name}")
        partial.rename(target)
    return target


def with_bad_bytes(clip: Path, every_bytes: int, target: Path) -> Path:
    """The headers at the start stay whole, or the clip would not open at all."""
    data, chance = bytearray(clip.read_bytes()), random.Random(clip.name)
    at = 2000
    while (at := at + 1 + int(chance.expovariate(1 / every_bytes))) < len(data):
        data[at] ^= chance.randrange(1, 256)
    target.write_bytes(data)
    return target


def pictures(source: Path, cache: Path) -> list[Image.Image]:
    """One for each second of a clip, or for each file of a folder."""
    if not (kept := cache / f"{source.parent.name}-{source.stem}.npy").exists():
        small = (each.convert("RGB").resize((320, 240), 4) for each in _pictures(source))
        np.save(kept, np.stack([np.asarray(each) for each in small]))
    return [Image.fromarray(each) for each in np.load(kept)]


def _pictures(source: Path) -> Iterator[Image.Image]:
    if source.is_dir():
        yield from map(Image.open, sorted(source.glob("*.jpg")))
        return
    next_s = 0
    for time_s, frame in frames_of(source):
        if time_s >= next_s:
            next_s = int(time_s) + 1
            yield upright(frame)


def part_of(picture: Image.Image, left: float, top: float = 0.1, side: float = 0.7) -> Image.Image:
    """Moving the part is like turning the camera."""
    width, height = picture.size
    return picture.crop((left * width, top * height, (left + side) * width, (top + side) * height))
