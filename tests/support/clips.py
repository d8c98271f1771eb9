"""Small video clips."""

import av
import numpy as np


def write_clip(file, frames, rate=2, codec="mpeg4", **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as out, av.open(out, "w", format=options.pop("format", None)) as container:
        stream = container.add_stream(codec, rate, bit_rate=2_000_000, **options)
        for at, pixels in enumerate(frames):
            if at == 0:
                stream.height, stream.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return file


def view(seed):
    """Coloured blocks, 128 by 72."""
    blocks = np.random.default_rng(seed).integers(30, 220, (9, 16, 3), np.uint8)
    return blocks.repeat(8, axis=0).repeat(8, axis=1)
