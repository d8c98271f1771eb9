"""Hold the layouts against other people's readers and writers, on a slice of the corpus.

    pip install supervision pycocotools datumaro label-studio-sdk
    python -m scripts.check_layouts CORPUS/images.csv

Their readers must see the slice in what the tests' writers make, and fedfire must see it in that
and in what their writers make.
"""

import hashlib
import io
import logging
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import datumaro
import supervision
from label_studio_sdk.converter import Converter
from pycocotools.coco import COCO

from fedfire.data.dataset import load_dataset
from tests.support import layouts
from tests.support.samples import corpus_slice, gap

CONFIG = """<View><Image name="image" value="$image"/><RectangleLabels name="label" toName="image">
<Label value="smoke"/><Label value="fire"/></RectangleLabels></View>"""


def digest(file):
    return hashlib.sha256(Path(file).read_bytes()).digest()


def report(what, seen, samples):
    """`seen` has the boxes, in fractions, of each picture's digest."""
    assert seen.keys() == {digest(s.file) for s in samples}, f"{what}: {len(seen)} pictures"
    worst = max(gap(seen[digest(s.file)], s.boxes) * max(s.size) for s in samples)
    assert worst < 3, f"{what}: {worst}"  # Label Studio rounds a corner and a width down for VOC.
    print(f"{what:58} {len(seen)} pictures, boxes within {worst:.2f} px")


def fractions(named, width, height):
    return [
        (name.lower(), x0 / width, y0 / height, x1 / width, y1 / height)
        for name, (x0, y0, x1, y1) in named
        if name != "default"
    ]


def by_fedfire(what, source, samples, has_boxes=True):
    # Their VOC writers make no file for a picture without boxes.
    dataset = load_dataset([source], "no label file=neutral" if "'s voc" in what.lower() else None)
    labels = {p.digest: p.label for p in dataset.pictures}
    for s in samples:
        merged = what == "durham" and s.label == "smoke"
        assert labels[digest(s.file)] == ("neutral" if merged else s.label), what
    if has_boxes:
        report(f"fedfire reads {what}", {p.digest: p.boxes for p in dataset.pictures}, samples)
    else:
        print(f"{'fedfire reads ' + what:58} {len(labels)} pictures")


def by_supervision(sets):
    seen = {}
    for held in sets:
        for path, image, found in held:
            named = zip((held.classes[n] for n in found.class_id), found.xyxy.tolist(), strict=True)
            seen[digest(path)] = fractions(named, image.shape[1], image.shape[0])
    return seen


def by_pycocotools(files, root):
    seen = {}
    for file in files:
        with redirect_stdout(io.StringIO()):
            coco = COCO(file)
        for key, image in coco.imgs.items():
            boxes = [(coco.cats[a["category_id"]]["name"], a["bbox"]) for a in coco.imgToAnns[key]]
            named = [(name, (x, y, x + w, y + h)) for name, (x, y, w, h) in boxes]
            picture = next(root.rglob(image["file_name"]))
            seen[digest(picture)] = fractions(named, image["width"], image["height"])
    return seen


def by_datumaro(root, form):
    held = datumaro.Dataset.import_from(str(root), form)
    names, seen = held.categories()[datumaro.AnnotationType.label], {}
    for item in held:
        boxes = [a for a in item.annotations if a.type == datumaro.AnnotationType.bbox]
        height, width = item.media.size
        named = [(names[box.label].name, box.points) for box in boxes]
        seen[digest(item.media.path)] = fractions(named, width, height)
    return seen


def their_readers(root, samples):
    sets, folders = supervision.DetectionDataset, layouts.ROBOFLOW.values()
    plain, exported, dfire = root / "yolo", root / "roboflow_yolo", root / "d_fire"
    fasdd = root / "fasdd_yolo" / "FASDD_CV"
    smoke_first = layouts.put(root / "d-fire.yaml", "names: [smoke, fire]")
    fire_first = layouts.put(root / "fasdd.yaml", "names: [fire, smoke]")
    yolo = {
        "yolo": [
            (plain / "images" / s, plain / "labels" / s, plain / "data.yaml")
            for s in layouts.SPLITS
        ],
        "roboflow_yolo": [
            (exported / f / "images", exported / f / "labels", exported / "data.yaml")
            for f in folders
        ],
        "d_fire": [
            (dfire / s / "images", dfire / s / "labels", smoke_first) for s in layouts.SPLITS
        ],
        "fasdd_yolo": [(fasdd / "images", fasdd / "annotations/YOLO_CV/labels", fire_first)],
    }
    for name, places in yolo.items():
        seen = by_supervision(sets.from_yolo(*map(str, place)) for place in places)
        report(f"supervision reads {name}", seen, samples)
    for name in ("coco", "roboflow_coco", "fasdd"):
        seen = by_pycocotools((root / name).rglob("*.json"), root / name)
        report(f"pycocotools reads {name}", seen, samples)
    for name, form in {
        "voc": "voc_detection",
        "cvat": "cvat",
        "cvat_yolo": "yolo",
        "roboflow_voc": "roboflow_voc",
    }.items():
        report(f"Datumaro reads {name}", by_datumaro(root / name, form), samples)
    name = "roboflow_classes"
    held = datumaro.Dataset.import_from(str(root / name), "roboflow_multiclass")
    names = held.categories()[datumaro.AnnotationType.label]
    seen = {
        digest(item.media.path): {names[a.label].name.lower() for a in item.annotations}
        for item in held
    }
    assert seen == {digest(s.file): {box[0] for box in s.boxes} for s in samples}
    print(f"{'Datumaro reads ' + name:58} {len(seen)} pictures")


def their_writers(root, samples):
    held = datumaro.Dataset.import_from(str(root / "cvat"), "cvat")
    for form in ("cvat", "coco_instances", "voc", "yolo", "yolo_ultralytics"):
        held.export(str(root / "theirs" / form), form, save_media=True)
        by_fedfire(f"Datumaro's {form}", root / "theirs" / form, samples)
    (tasks,) = (root / "label_studio").glob("*.json")
    uploads = root / "uploads" / "1"
    uploads.mkdir(parents=True)
    for number, sample in enumerate(samples, 1):
        layouts.copy(sample, uploads / f"{number:08x}-{sample.file.name}")
    for form in ("COCO", "YOLO", "VOC", "JSON_MIN"):
        out = root / "theirs" / f"label-studio-{form}"
        converter = Converter(CONFIG, str(root), upload_dir=str(uploads.parent))
        converter.convert(str(tasks), str(out), form, is_dir=False)
        shutil.copytree(uploads, out / "images", dirs_exist_ok=True)
        by_fedfire(f"Label Studio's {form} of label_studio", out, samples)


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    chosen = corpus_slice(Path(sys.argv[1]), 8)
    print(f"{len(chosen)} pictures with {sum(len(sample.boxes) for sample in chosen)} boxes")
    with tempfile.TemporaryDirectory() as scratch:
        for write in layouts.WRITERS:
            folder = Path(scratch, write.__name__)
            write(chosen, folder)
            by_fedfire(write.__name__, folder, chosen, write not in layouts.WITHOUT_BOXES)
        their_readers(Path(scratch), chosen)
        their_writers(Path(scratch), chosen)
