"""The costliest files that each limit lets through, and ordinary ones of about that size.

Each function fills a folder in which a.png is the only picture, so all the cost is the file's.
"""

import base64
import json
import math

import numpy as np
from PIL import Image

from fedfire.data import decoding
from fedfire.data.layouts import limits
from tests.support.bombs import labelled
from tests.support.forms import saved, sideways
from tests.support.layouts import put

PICTURES = limits.MAX_PICTURES - 1
ROOM = limits.MAX_BYTES - 1000
SIDE = 8940
"""Of a square with just under the most pixels."""
COSTLY = (math.isqrt(decoding.MAX_COSTLY_PIXELS),) * 2
COCO_END = (
    '],"categories":[{"id":1,"name":"fire"}]}',
    '{"id":0,"file_name":"a.png","width":8,"height":8}',
)


def write(root, name, start, pieces, end=""):
    put(root / "a.png", saved(Image.new("L", (8, 8))))
    with (root / name).open("w", encoding="utf-8") as file:
        file.write(start)
        file.writelines(pieces)
        file.write(end)


def most_json(piece, character_bytes=1):
    """How often a piece of JSON may stand in one file."""
    each = limits.json_memory(piece) + character_bytes * len(piece)
    return min(ROOM // len(piece), (limits.MAX_JSON_MEMORY - 10**5) // each)


def manifest_of_long_rows(root):
    folder = "d/" * 28 + "e" * 50
    rows = (f"{folder}/{n:07}.jpg,fire,site-{n % 9999},train,{n:032}\n" for n in range(PICTURES))
    write(root, "labels.csv", "path,label,site,split,group\na.png,fire,a,train,a\n", rows)


def manifest_of_one_picture(root):
    write(root, "labels.csv", "path,label\n", ["a.png,fire\n"] * PICTURES)


def manifest_of_empty_cells(root):
    row = "," * (limits.MAX_COLUMNS - 1) + "\n"
    write(root, "labels.csv", "path,label\na.png,fire\n", [row] * (ROOM // len(row)))


def table_of_many_classes(root):
    names = ",".join(f"c{n}" for n in range(limits.MAX_COLUMNS - 2))
    write(root, "labels.csv", f"path,fire,{names}\n", ["a.png,1\n"] * PICTURES)


def table_of_boxes(root):
    rows = (f"{n % PICTURES:07}.jpg,fire,.5,.5,.25,.25\n" for n in range(limits.MAX_LINES - 2))
    write(root, "boxes.csv", "path,label,cx,cy,w,h\na.png,fire,.5,.5,.25,.25\n", rows)


def coco_of_boxes(root, pictures=400_000, boxes=900_000):
    image = ',{{"id":{0},"file_name":"{0:07}.jpg","width":640,"height":480}}'
    box = (
        '{{"id":{0},"image_id":{1},"category_id":1,"bbox":[1.5,2.5,300,400],"area":1200.5,'
        '"iscrowd":0}}'
    )
    images = "".join(map(image.format, range(1, pictures)))
    annotations = ",".join(box.format(n, n % pictures) for n in range(boxes))
    start = f'{{"images":[{COCO_END[1]}{images}],"annotations":['
    write(root, "labels.json", start, [annotations], COCO_END[0])


def coco_of_one_picture(root):
    box = '{"image_id":0,"category_id":1,"bbox":[1.5,1.5,4.5,4.5]},'
    start = f'{{"images":[{COCO_END[1]}],"annotations":['
    write(root, "labels.json", start, [box] * (most_json(box) - 1), box[:-1] + COCO_END[0])


def coco_of_one_polygon(root):
    start = f'{{"images":[{COCO_END[1]}],"annotations":[{{"image_id":0,"category_id":1,'
    points = ["1.5,1.5,"] * most_json("1.5,1.5,")
    write(root, "labels.json", start + '"segmentation":[[', points, "7,7]]}" + COCO_END[0])


def label_studio_tasks(root):
    result = [{"value": {"choices": ["fire"]}}]
    task = json.dumps({"data": {"image": "@@@@@@@.png"}, "annotations": [{"result": result}]}) + ","
    tasks = (task.replace("@" * 7, f"{n:07}") for n in range(min(most_json(task) - 1, PICTURES)))
    write(root, "tasks.json", "[", tasks, task[:-1].replace("@" * 7, "a") + "]")


def labelme_with_its_picture(root):
    noise = np.random.default_rng(0).integers(0, 256, (5750, 5750, 3), np.uint8)
    data = base64.b64encode(saved(Image.fromarray(noise), "BMP")).decode()
    shapes = [{"label": "fire", "points": [[1, 1], [99, 99]], "shape_type": "rectangle"}]
    put(root / "b.json", json.dumps({"shapes": shapes, "imagePath": "b.bmp", "imageData": data}))


def _other_json(root, piece):
    labelled(root, names=True)
    write(root, "other.json", '["🔥",', [piece] * most_json(piece, 4), "0]")


def json_of_strings(root):
    _other_json(root, '"ab",')


def json_of_lists(root):
    _other_json(root, "[[[[1.5]]]],")


def json_of_objects(root):
    _other_json(root, '{"a":{"a":{"a":1.5}}},')


def json_of_keys(root):
    labelled(root, names=True)
    keys = (f'"K{n:07}":1.5,' for n in range(most_json('"K0000000":1.5,')))
    write(root, "other.json", "{", keys, '"a":0}')


def xml_of_elements(root):
    labelled(root, names=True)
    element = '<b c="ab" d="ab" e="ab" f="ab">some</b>more of it'
    write(root, "other.xml", "<a>", [element] * (limits.MAX_ELEMENTS - 1), "</a>")


def cvat_of_boxes(root):
    box = '<box label="fire" xtl="1.5" ytl="1.5" xbr="6.5" ybr="6.5"/>'
    image = f'<image name="{{:07}}.jpg" width="8" height="8">{box * 2}</image>'
    images = min(limits.MAX_ELEMENTS // 3, limits.MAX_ATTRIBUTES // 13) - 2
    start = f'<annotations><image name="a.png">{box}</image>'
    write(root, "annotations.xml", start, map(image.format, range(images)), "</annotations>")


def voc_of_boxes(root):
    sides = "<xmin>1</xmin><ymin>1</ymin><xmax>6</xmax><ymax>6</ymax>"
    thing = f"<object><name>fire</name><bndbox>{sides}</bndbox></object>"
    things = [thing] * (limits.MAX_ELEMENTS // 7 - 1)
    write(root, "a.xml", "<annotation>", things, "</annotation>")


def yaml_of_blank_lines(root):
    labelled(root)
    put(root / "data.yaml", "\n" * (limits.MAX_YAML_BYTES - 20) + "names: [fire]")


def yaml_of_names(root):
    labelled(root)
    put(root / "data.yaml", "names: [fire" + ",a" * (limits.MAX_YAML_BYTES // 2 - 10) + "]")


def yolo_of_boxes(root):
    labelled(root, names=True)
    put(root / "labels/a.txt", "0 1 1 1 1\n" * (limits.MAX_YOLO_BYTES // 10))


def list_of_a_split(root):
    labelled(root, names=True)
    write(root, "train.txt", "", (f"images/{n:055}.jpg\n" for n in range(limits.MAX_LINES)))


def _pictures(root, content, suffix):
    """Several, since each core decodes one."""
    for name in "abcd":
        put(root / "fire" / f"{name}.{suffix}", content + name.encode())


def turned_palette_png(root):
    _pictures(root, sideways(Image.new("P", (SIDE, SIDE)), 6, "PNG"), "png")


def progressive_jpeg(root):
    _pictures(root, saved(Image.new("CMYK", (SIDE, SIDE)), "JPEG", progressive=True), "jpg")


def float_tiff(root):
    _pictures(root, saved(Image.new("F", COSTLY, 0.5), "TIFF", compression="tiff_lzw"), "tif")


def plain_bmp(root):
    _pictures(root, saved(Image.new("RGB", (SIDE, SIDE)), "BMP"), "bmp")


def webp(root):
    image = Image.new("RGBA", COSTLY, (9, 9, 9, 9))
    _pictures(root, saved(image, "WEBP", lossless=True, method=0), "webp")


def avif(root):
    content = saved(Image.new("RGB", (SIDE, SIDE)), "AVIF", speed=10, subsampling="4:4:4")
    put(root / "fire/a.avif", content)


def widest_and_tallest(root):
    size = decoding.MAX_SIDE_PX, decoding.MAX_PIXELS // decoding.MAX_SIDE_PX
    for name, own in {"a": size, "b": size[::-1], "c": (size[0], 1), "d": (1, size[0])}.items():
        put(root / "fire" / f"{name}.png", saved(Image.new("1", own)))


CASES = [
    *(manifest_of_long_rows, manifest_of_one_picture, manifest_of_empty_cells),
    *(table_of_many_classes, table_of_boxes),
    *(coco_of_boxes, coco_of_one_picture, coco_of_one_polygon, label_studio_tasks),
    labelme_with_its_picture,
    *(json_of_strings, json_of_lists, json_of_objects, json_of_keys),
    *(xml_of_elements, cvat_of_boxes, voc_of_boxes),
    *(yaml_of_blank_lines, yaml_of_names, yolo_of_boxes, list_of_a_split),
    *(turned_palette_png, progressive_jpeg, float_tiff, plain_bmp, webp, avif, widest_and_tallest),
]
