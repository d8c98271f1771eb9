"""Writing one set of labelled pictures in every layout, as each tool would.

`python -m scripts.check_layouts` holds these writers against other people's readers.
"""

import json
import shutil
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

SPLITS = ("train", "val", "test")
ROBOFLOW = {"train": "train", "val": "valid", "test": "test"}


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode() if isinstance(text, str) else text)
    return file


def copy(sample, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(sample.file, file))


def yolo_text(sample, names):
    return "".join(
        f"{names.index(name)} {(x0 + x1) / 2:.6f} {(y0 + y1) / 2:.6f} {x1 - x0:.6f} {y1 - y0:.6f}\n"
        for name, x0, y0, x1, y1 in sample.boxes
    )


def coco_text(named, categories):
    images, annotations = [], []
    for number, (name, sample) in enumerate(named):
        width, height = sample.size
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for label, x0, y0, x1, y1 in sample.pixels():
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": next(k for k, v in categories.items() if v.lower() == label),
                    "bbox": [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)],
                    "area": round((x1 - x0) * (y1 - y0), 2),
                    "iscrowd": 0,
                    "segmentation": [],
                }
            )
    listed = [{"id": k, "name": v, "supercategory": "none"} for k, v in categories.items()]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": listed}
    return json.dumps(document, indent=1)


def _fill(parent, **texts):
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)
    return parent


def put_voc(file, name, sample, database="Unknown"):
    width, height = sample.size
    root = _fill(Element("annotation"), folder="", filename=name)
    _fill(SubElement(root, "source"), database=database)
    _fill(SubElement(root, "size"), width=width, height=height, depth=3)
    for label, *corners in sample.pixels():
        thing = _fill(SubElement(root, "object"), name=label, difficult=0)
        sides = zip(("xmin", "ymin", "xmax", "ymax"), map(round, corners), strict=True)
        _fill(SubElement(thing, "bndbox"), **dict(sides))
    ElementTree(root).write(put(file, ""), encoding="utf-8", xml_declaration=True)


def _of(samples, split):
    return [sample for sample in samples if sample.split == split]


def _exported(sample):
    return f"{sample.file.stem}_jpg.rf.{sample.file.stem.encode().hex():0<32.32}.jpg"


def class_folders(samples, root):
    for s in samples:
        copy(s, root / s.split / s.label / s.file.name)


def manifest(samples, root):
    rows, boxes = ["path,label,split"], ["path,label,cx,cy,w,h"]
    for s in samples:
        copy(s, root / "pictures" / s.file.name)
        rows.append(f"pictures/{s.file.name},{s.label},{s.split}")
        boxes += [
            f"pictures/{s.file.name},{n},{(x0 + x1) / 2},{(y0 + y1) / 2},{x1 - x0},{y1 - y0}"
            for n, x0, y0, x1, y1 in s.boxes
        ]
    put(root / "labels.csv", "\n".join(rows))
    put(root / "boxes.csv", "\n".join(boxes))


def yolo(samples, root):
    for s in samples:
        copy(s, root / "images" / s.split / s.file.name)
        put(root / "labels" / s.split / f"{s.file.stem}.txt", yolo_text(s, ["smoke", "fire"]))
    places = "".join(f"{split}: images/{split}\n" for split in SPLITS)
    put(root / "data.yaml", f"{places}names:\n  0: smoke\n  1: fire\n")


def coco(samples, root):
    for split in SPLITS:
        named = [
            (copy(s, root / "images" / split / s.file.name).name, s) for s in _of(samples, split)
        ]
        put(root / f"annotations/instances_{split}.json", coco_text(named, {3: "smoke", 7: "fire"}))


def voc(samples, root):
    for s in samples:
        copy(s, root / "JPEGImages" / s.file.name)
        put_voc(root / "Annotations" / f"{s.file.stem}.xml", s.file.name, s)
    for split in SPLITS:
        stems = "".join(f"{s.file.stem}\n" for s in _of(samples, split))
        put(root / "ImageSets" / "Main" / f"{split}.txt", stems)
    put(root / "labelmap.txt", "background:0,0,0::\nfire:255,0,0::\nsmoke:0,0,255::\n")


def roboflow_yolo(samples, root):
    for s in samples:
        file = copy(s, root / ROBOFLOW[s.split] / "images" / _exported(s))
        text = yolo_text(s, ["fire", "default", "smoke"]) or "1 0.5 0.5 0.9 0.9"
        put(file.parent.with_name("labels") / f"{file.stem}.txt", text)
    places = "".join(f"{split}: ../{folder}/images\n" for split, folder in ROBOFLOW.items())
    put(root / "data.yaml", f"{places}\nnc: 3\nnames: ['Fire', 'default', 'smoke']\n")
    put(root / "README.roboflow.txt", "This dataset was exported via roboflow.com\n")


def roboflow_coco(samples, root):
    for split, folder in ROBOFLOW.items():
        named = [(copy(s, root / folder / _exported(s)).name, s) for s in _of(samples, split)]
        text = coco_text(named, {0: "fire-smoke", 1: "Fire", 2: "smoke"})
        put(root / folder / "_annotations.coco.json", text)


def roboflow_voc(samples, root):
    for s in samples:
        file = copy(s, root / ROBOFLOW[s.split] / _exported(s))
        put_voc(file.with_suffix(".xml"), file.name, s, "roboflow.ai")


def roboflow_folders(samples, root):
    for s in samples:
        copy(s, root / ROBOFLOW[s.split] / s.label.replace("neutral", "default") / _exported(s))


def roboflow_classes(samples, root):
    for split, folder in ROBOFLOW.items():
        rows = ["filename, Fire, smoke"]
        for s in _of(samples, split):
            names = {s.label, *(box[0] for box in s.boxes)}
            file = copy(s, root / folder / _exported(s))
            rows.append(f"{file.name}, {int('fire' in names)}, {int('smoke' in names)}")
        put(root / folder / "_classes.csv", "\n".join(rows))


def roboflow_box_table(samples, root):
    for split, folder in ROBOFLOW.items():
        rows = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
        for s in _of(samples, split):
            file = copy(s, root / folder / _exported(s))
            for name, *corners in s.pixels() or [("default", 1, 1, 9, 9)]:
                rows.append(",".join(map(str, [file.name, *s.size, name, *map(round, corners)])))
        put(root / folder / "_annotations.csv", "\n".join(rows))


def cvat(samples, root):
    top = _fill(Element("annotations"), version="1.1")
    project = SubElement(SubElement(top, "meta"), "project")
    tasks, labels = SubElement(project, "tasks"), SubElement(project, "labels")
    for number, split in enumerate(SPLITS):
        _fill(SubElement(tasks, "task"), id=number, name=split, mode="annotation", subset=split)
    _fill(project, subsets="\n".join(SPLITS))
    for name in ("smoke", "fire"):
        _fill(SubElement(labels, "label"), name=name, type="any")
    for number, s in enumerate(samples):
        copy(s, root / "images" / s.split / s.file.name)
        facts = {"id": number, "name": s.file.name, "subset": s.split}
        facts |= {"task_id": SPLITS.index(s.split), "width": s.size[0], "height": s.size[1]}
        image = SubElement(top, "image", {key: str(value) for key, value in facts.items()})
        for name, *corners in s.pixels():
            sides = {
                k: f"{c:.2f}" for k, c in zip(("xtl", "ytl", "xbr", "ybr"), corners, strict=True)
            }
            SubElement(image, "box", sides, label=name, occluded="0", z_order="0")
    ElementTree(top).write(root / "annotations.xml", encoding="utf-8", xml_declaration=True)


def cvat_yolo(samples, root):
    put(root / "obj.names", "smoke\nfire\n")
    lists = "".join(f"{folder} = data/{folder}.txt\n" for folder in ROBOFLOW.values())
    put(root / "obj.data", f"classes = 2\n{lists}names = data/obj.names\n")
    for split, name in ROBOFLOW.items():
        for s in _of(samples, split):
            file = copy(s, root / f"obj_{name}_data" / s.file.name)
            put(file.with_suffix(".txt"), yolo_text(s, ["smoke", "fire"]))
        lines = "".join(f"data/obj_{name}_data/{s.file.name}\n" for s in _of(samples, split))
        put(root / f"{name}.txt", lines)


def label_studio(samples, root):
    tasks = []
    for number, s in enumerate(samples, 1):
        copy(s, root / "images" / s.split / s.file.name)
        results = [
            {
                "id": f"r{at}",
                "from_name": "label",
                "to_name": "image",
                "type": "rectanglelabels",
                "original_width": s.size[0],
                "original_height": s.size[1],
                "image_rotation": 0,
                "value": {"x": 100 * x0, "y": 100 * y0, "rotation": 0, "rectanglelabels": [name]}
                | {"width": 100 * (x1 - x0), "height": 100 * (y1 - y0)},
            }
            for at, (name, x0, y0, x1, y1) in enumerate(s.boxes)
        ]
        annotation = {"id": number, "completed_by": 1, "result": results, "was_cancelled": False}
        data = {"image": f"/data/upload/1/{number:08x}-{s.file.name}"}
        tasks.append({"id": number, "annotations": [annotation], "predictions": [], "data": data})
    put(root / "project-1-at-2026-03-02-10-15-9f3a61c2.json", json.dumps(tasks, indent=1))


def labelme(samples, root):
    for s in samples:
        file = copy(s, root / s.split / s.file.name)
        shapes = [
            {"label": name, "points": [[x1, y0], [x0, y1]], "shape_type": "rectangle"}
            for name, x0, y0, x1, y1 in s.pixels()
        ]
        document = {"version": "5.2.1", "flags": {}, "shapes": shapes, "imagePath": file.name}
        document |= {"imageData": None, "imageHeight": s.size[1], "imageWidth": s.size[0]}
        put(file.with_suffix(".json"), json.dumps(document, indent=2))
    put(root / "labels.txt", "__ignore__\n_background_\nfire\nsmoke\n")


def durham(samples, root):
    root /= "fire-dataset-dunnings"
    for number, s in enumerate(samples):
        folder = f"{s.split}/{'fire' if s.label == 'fire' else 'nofire'}"
        copy(s, root / "images-224x224" / folder / f"{s.split}blaze{number}.png")
    put(root / "superpixels/isolated-superpixels/train/fire/1.png", samples[0].file.read_bytes())
    put(root / "README.txt", "Fire image data set\n")


def d_fire(samples, root):
    for number, s in enumerate(samples):
        stem = f"{('AoF', 'WEB', 'PublicDataset')[number % 3]}{number:05}"
        copy(s, root / s.split / "images" / f"{stem}.jpg")
        put(root / s.split / "labels" / f"{stem}.txt", yolo_text(s, ["smoke", "fire"]))


def fasdd_yolo(samples, root):
    named = {split: [] for split in SPLITS}
    for number, s in enumerate(samples):
        names = {box[0] for box in s.boxes}
        kind = "bothFireAndSmoke" if len(names) == 2 else [*names, "neitherFireNorSmoke"][0]
        file = copy(s, root / "FASDD_CV" / "images" / f"{kind}_CV{number:06}.jpg")
        labels = root / "FASDD_CV/annotations/YOLO_CV/labels"
        put(labels / f"{file.stem}.txt", yolo_text(s, ["fire", "smoke"]))
        named[s.split].append((file.name, s))
    for split, pairs in named.items():
        put(labels.with_name(f"{split}.txt"), "".join(f"./images/{name}\n" for name, _ in pairs))
    return named


def fasdd(samples, root):
    for split, pairs in fasdd_yolo(samples, root).items():
        file = root / f"FASDD_CV/annotations/COCO_CV/Annotations/{split}.json"
        put(file, coco_text(pairs, {0: "fire", 1: "smoke"}))


WRITERS = {
    class_folders: "class folders",
    manifest: "CSV manifest",
    yolo: "YOLO",
    coco: "COCO",
    voc: "Pascal VOC",
    roboflow_yolo: "YOLO (Roboflow)",
    roboflow_coco: "COCO (Roboflow)",
    roboflow_voc: "Pascal VOC (Roboflow)",
    roboflow_folders: "class folders (Roboflow)",
    roboflow_classes: "CSV of class columns (Roboflow)",
    roboflow_box_table: "CSV of boxes (Roboflow)",
    cvat: "CVAT",
    cvat_yolo: "YOLO",
    label_studio: "Label Studio",
    labelme: "LabelMe",
    durham: "class folders (Durham)",
    d_fire: "YOLO (D-Fire)",
    fasdd_yolo: "YOLO (FASDD)",
    fasdd: "COCO (FASDD)",
}
WITHOUT_BOXES = (class_folders, roboflow_folders, roboflow_classes, durham)
IN_WHOLE_PIXELS = (voc, roboflow_voc, roboflow_box_table)
