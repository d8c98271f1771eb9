"""Pictures with known labels and boxes, against which what a reader sees is compared."""

import csv
from collections import defaultdict
from dataclasses import astuple, dataclass
from pathlib import Path

from PIL import Image


@dataclass(frozen=True)
class Sample:
    file: Path
    label: str
    split: str
    boxes: tuple
    """Each is (label, x0, y0, x1, y1) in fractions."""

    @property
    def size(self):
        with Image.open(self.file) as image:
            return image.size

    def pixels(self):
        w, h = self.size
        return [(name, x0 * w, y0 * h, x1 * w, y1 * h) for name, x0, y0, x1, y1 in self.boxes]


def corpus_slice(manifest, each):
    """`each` pictures for every class and split of the sites with boxes, read without fedfire."""
    boxes, kinds = defaultdict(list), defaultdict(list)
    for row in csv.DictReader(manifest.with_name("boxes.csv").read_text().splitlines()):
        x, y, w, h = (float(row[key]) for key in ("cx", "cy", "w", "h"))
        corners = (min(1, max(0, c)) for c in (x - w / 2, y - h / 2, x + w / 2, y + h / 2))
        boxes[row["path"]].append((row["label"], *corners))
    for row in csv.DictReader(manifest.read_text().splitlines()):
        if row["site"] in ("cctv-clips", "dfs-web", "hpwren-towers"):
            file, own = manifest.parent / row["path"], tuple(boxes[row["path"]])
            kinds[row["site"], row["label"], row["split"]].append(
                Sample(file, row["label"], row["split"], own)
            )
    return [sample for kind in kinds.values() for sample in kind[:each]]


def gap(boxes, others):
    """The largest difference between the corners of two sets of boxes with the same names."""
    boxes, others = (
        [b if isinstance(b, tuple) else astuple(b) for b in s] for s in (boxes, others)
    )
    assert sorted(box[0] for box in boxes) == sorted(box[0] for box in others)
    return max(
        (
            min(
                max(abs(a - b) for a, b in zip(box[1:], other[1:], strict=True))
                for other in others
                if other[0] == box[0]
            )
            for box in boxes
        ),
        default=0,
    )
