"""COCO's JSON: lists of images, categories and annotations, with boxes in pixels."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from fedfire.data.layouts.documents import number
from fedfire.data.layouts.findings import Findings
from fedfire.data.layouts.marks import UNSTATED, Corners, Mark, around, stated_size
from fedfire.data.layouts.tree import Tree
from fedfire.data.pictures import Skipped
from fedfire.errors import DataError, PictureError
from fedfire.progress import count

LAYOUT = "COCO"


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "categories"} <= document.keys()


def read_coco(file: Path, document: Any, tree: Tree, findings: Findings) -> None:
    if "annotations" not in document:
        findings.cannot_read(file, DataError(f"{file} lists pictures but has no 'annotations'."))
        return
    images = _by_id(file, document["images"], "images")
    marks = _marks(file, document)
    if strays := marks.keys() - images.keys():
        fault = f"{file} has annotations for {count(len(strays), 'image')} that it does not list"
        if len(strays) == len(marks):
            raise DataError(f"{fault}, and none for any that it lists. Export it again.")
        findings.notes.append(f"{fault}.")
    # Label Studio states the size before the EXIF turn, but gives boxes after it.
    sizes_hold = "Label Studio" not in str(document.get("info"))
    for key, image in images.items():
        try:
            picture = tree.listed(str(image["file_name"]), file)
        except PictureError as error:
            findings.skipped.append(Skipped(file, str(error)))
            continue
        size = stated_size(image.get("width"), image.get("height")) if sizes_hold else UNSTATED
        findings.add(LAYOUT, file, picture, marks.get(key, []), size)


def _marks(file: Path, document: Any) -> dict[str, list[Mark]]:
    categories = _by_id(file, document["categories"], "categories")
    marks = defaultdict(list)
    for annotation in document["annotations"]:
        key = _key(annotation["category_id"])
        if key not in categories:
            raise DataError(
                f"{file} uses the category {key}, which it does not name. The numbers may all be"
                " off by one: mend 'categories'."
            )
        name = str(categories[key]["name"]).strip()
        mark = Mark(name, _corners(annotation), int(key) if key.isdecimal() else None)
        marks[_key(annotation["image_id"])].append(mark)
    return marks


def _corners(annotation: Any) -> Corners | None:
    if box := annotation.get("bbox"):
        if not isinstance(box, list) or len(box) != 4:
            raise ValueError(f"the bbox {box!r:.40} is not four numbers")
        x, y, width, height = map(number, box)
        return x, y, x + width, y + height
    outlines = annotation.get("segmentation")
    if outlines and isinstance(outlines, list):
        return around([value for outline in outlines for value in outline])
    return None


def _by_id(file: Path, items: Any, what: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for item in items:
        if found.setdefault(_key(item["id"]), item) != item:
            raise DataError(
                f"{file} gives the id {item['id']!r:.40} to two {what}. Give each its own."
            )
    return found


def _key(value: object) -> str:
    """Tools write one id as 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")
