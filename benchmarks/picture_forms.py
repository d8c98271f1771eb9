"""How far a picture's score moves in each form: python -m benchmarks.picture_forms."""

import argparse
import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import fedfire
from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import in_split
from fedfire.parallel import parallel_map
from tests.support.forms import FINE, FORMS, LOSSY, saved, sideways


def large(image):
    """Its twin is the same file decoded whole."""
    content = saved(image.resize((4032, 3024), Image.Resampling.BILINEAR), "JPEG", **FINE)
    return content, Image.open(io.BytesIO(content)).convert("RGB")


def heic(image):
    import pillow_heif  # fedfire's own library for HEIC only reads.

    pillow_heif.register_heif_opener()
    return sideways(image, 6, "HEIF", quality=90), image


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--pictures", type=int, default=20)
    parser.add_argument("--only", default="", help="Part of the names of the forms to try.")
    options = parser.parse_args()
    detector = fedfire.Detector(options.model)
    held = sorted(in_split(load_dataset([options.data]).pictures, "val"), key=lambda p: p.digest)
    images = [open_picture(picture) for picture in held[: options.pictures]]
    scores = {}

    def compare(image, make):
        content, twin = make(image)
        key = hash(twin.tobytes())
        if key not in scores:
            scores[key] = detector.detect(twin)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "picture.JPG").write_bytes(content)
            found = detector.detect(Path(scratch, "picture.JPG"))
        return abs(found.score - scores[key].score), found.alarm != scores[key].alarm

    print("| Form | Lossy | Mean change | Largest | Alarms changed |\n|---|---|--:|--:|--:|")
    for name, make in (FORMS | {"JPEG, 12 megapixels": large, "HEIC, turned": heic}).items():
        if options.only not in name:
            continue
        moved, flipped = np.array(list(parallel_map(lambda i, m=make: compare(i, m), images))).T
        lossy = "yes" if name in LOSSY or name not in FORMS else "no"
        print(
            f"| {name} | {lossy} | {moved.mean():.4f} | {moved.max():.4f} | {flipped.sum():.0f} |"
        )
