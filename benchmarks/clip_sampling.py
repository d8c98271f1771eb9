"""What becomes of an hour of quiet footage in which something passes three times."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture

SIZE, RATE, SECONDS = (640, 360), 2, 3600
EVENTS_S = (600, 1800, 3000)


def write_hour(still, file):
    """The still under sensor noise and a clock. Each event is a lamp that moves for 6 s."""
    rng = np.random.default_rng(0)
    view = np.asarray(Image.open(still).convert("RGB").resize(SIZE))
    noisy = [(view + rng.normal(0, 5, view.shape)).clip(0, 255).astype(np.uint8) for _ in range(7)]
    with av.open(file, "w") as container:
        stream = container.add_stream("mpeg4", RATE, bit_rate=300_000, options={"g": str(2 * RATE)})
        stream.width, stream.height = SIZE
        for at in range(RATE * SECONDS):
            image, now_s = Image.fromarray(noisy[at % len(noisy)]), at / RATE
            pen = ImageDraw.Draw(image)
            pen.text((8, 8), time.strftime("%H:%M:%S", time.gmtime(now_s)))
            for number, start_s in enumerate(EVENTS_S):
                if 0 <= now_s - start_s < 6:
                    pen.circle((100 + 80 * (now_s - start_s), 150 + 60 * number), 22, "orange")
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("still", help="Any picture.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEDFIRE_CACHE"] = f"{scratch}/cache"
        clip = Path(scratch, "data", "neutral", "hour.mp4")
        clip.parent.mkdir(parents=True)
        write_hour(options.still, clip)
        with av.open(clip) as container:
            _, whole_s = timed(lambda: sum(1 for _ in container.decode(video=0)))
        frames, first_s = timed(lambda: load_dataset([clip.parents[1]]).pictures)
        _, second_s = timed(lambda: load_dataset([clip.parents[1]]))
        _, open_s = timed(lambda: [open_picture(frame) for frame in frames])
    print("Frames kept, at seconds:", *(frame.frame.time_ms // 1000 for frame in frames))
    print(f"CPU: first load {first_s:.1f} s, {first_s / whole_s:.1f} times a bare decoding;")
    print(f"second load {1000 * second_s:.0f} ms; a frame {1000 * open_s / len(frames):.0f} ms")
