"""COCO's JSON: lists of images, categories and annotations, with boxes in pixels."""

from collections import defaultdict
from collections.abc import Container
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from fedfire.data.layouts.collector import LabelCollector
from fedfire.data.layouts.documents import MALFORMED, cause_of, number, problem_in, shown
from fedfire.data.layouts.limits import MAX_PICTURES, check_count
from fedfire.data.layouts.shapes import UNSTATED, Corners, Shape, around, stated_size
from fedfire.data.layouts.tree import FileTree
from fedfire.data.pictures import Skipped
from fedfire.errors import DataError, PictureError
from fedfire.progress import count

LAYOUT = "COCO"


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "categories"} <= document.keys()


def read_coco(file: Path, document: Any, tree: FileTree, collector: LabelCollector) -> None:
    if "annotations" not in document:
        collector.cannot_read(file, DataError(f"{file} lists pictures but has no 'annotations'."))
        return
    images = _by_id(file, document["images"], "images")
    shapes, first = _shapes(file, document, images)
    if strays := shapes.keys() - images.keys():
        problem = f"{file} has annotations for {count(len(strays), 'image')} that it does not list"
        if len(strays) == len(shapes):
            raise DataError(
                f"{problem}, and none for any that it lists. The first is {first}. Export it again."
            )
        collector.notes.append(f"{problem}. The first is {first}.")
    # Label Studio states the size before the EXIF turn, but gives boxes after it.
    sizes_hold = "Label Studio" not in str(document.get("info"))
    for key, image in images.items():
        try:
            with problem_in(f"image {key:.40}"):
                name = image["file_name"]
                stated = image.get("width"), image.get("height")
                size = stated_size(*stated) if sizes_hold else UNSTATED
            picture = tree.listed(str(name), file)
        except PictureError as error:
            collector.skipped.append(Skipped(file, str(error)))
            continue
        collector.add(LAYOUT, file, picture, shapes.pop(key, []), size)


def _shapes(
    file: Path, document: Any, images: Container[str]
) -> tuple[dict[str, list[Shape]], str | None]:
    """The marks on each image, and the first annotation of an image that is not listed."""
    categories = _by_id(file, document["categories"], "categories")
    shapes, stray, annotations = defaultdict(list), None, document["annotations"]
    if not isinstance(annotations, list):
        raise ValueError("its 'annotations' are not a list")
    named = lru_cache(1024)(lambda key: _category(key, categories))
    for at, annotation in enumerate(annotations):
        annotations[at] = None  # The marks take the annotations' place in memory.
        try:
            name, number = named(_key(annotation["category_id"]))
            image = _key(annotation["image_id"])
            shapes[image].append(Shape(name, _corners(annotation), number))
        except MALFORMED as error:
            raise ValueError(f"{_annotation(at, annotation)}: {cause_of(error)}") from error
        if image not in images and not stray:
            stray = _annotation(at, annotation)
    return shapes, stray


def _category(key: str, categories: dict[str, Any]) -> tuple[str, int | None]:
    if key not in categories:
        advice = ". The numbers may all be off by one: check 'categories'" * key.isdecimal()
        raise ValueError(f"the file uses the category {key:.40}, which it does not name{advice}")
    with problem_in(f"the category {key:.40}"):
        if (name := categories[key]["name"]) is None:
            raise ValueError("its name is null")
    return str(name).strip(), int(key) if key.isdecimal() else None


def _annotation(at: int, annotation: Any) -> str:
    """By what a user can search the file for, and by its place, since ids are often repeated."""
    known = annotation if isinstance(annotation, dict) else {}
    own = f"annotation {_key(known['id']):.40}" if "id" in known else "an annotation"
    image = f", with image_id {_key(known['image_id']):.40}" if "image_id" in known else ""
    return f"{own} (number {at + 1:,} in the list{image})"


def _corners(annotation: Any) -> Corners | None:
    if box := annotation.get("bbox"):
        if not isinstance(box, list) or len(box) != 4:
            raise ValueError(f"the bbox {shown(box)} is not four numbers")
        x, y, width, height = map(number, box)
        return x, y, x + width, y + height
    outlines = annotation.get("segmentation")
    if outlines and isinstance(outlines, list):
        return around(chain.from_iterable(outlines))
    return None


def _by_id(file: Path, items: Any, what: str) -> dict[str, Any]:
    if not isinstance(items, list):
        raise ValueError(f"its '{what}' are not a list")
    check_count(file, len(items), MAX_PICTURES, what)
    found: dict[str, Any] = {}
    for at, item in enumerate(items, 1):
        if not isinstance(item, dict) or "id" not in item:
            raise ValueError(f"number {at:,} of its '{what}' lacks 'id'")
        if found.setdefault(_key(item["id"]), item) != item:
            raise DataError(
                f"{file} gives the id {shown(item['id'])} to two {what}. Give each its own."
            )
    return found


def _key(value: object) -> str:
    """Tools write one id as 7, 7.0 and "7"."""
    return "null" if value is None else str(value).strip().removesuffix(".0")
