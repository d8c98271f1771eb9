"""Pascal VOC: an XML file for each picture, with boxes in pixels."""

from pathlib import Path
from xml.etree.ElementTree import Element

from fedfire.data.layouts.collector import LabelCollector
from fedfire.data.layouts.documents import problem_in
from fedfire.data.layouts.shapes import Shape, around, stated_size
from fedfire.data.layouts.tree import FileTree
from fedfire.data.pictures import Skipped
from fedfire.errors import PictureError

LAYOUT = "Pascal VOC"


def is_voc(root: Element) -> bool:
    return root.tag == "annotation"


def read_voc(file: Path, root: Element, picture: Path, collector: LabelCollector) -> None:
    try:
        shapes = []
        for at, thing in enumerate(root.iter("object"), 1):
            if _text(thing, "deleted") != "1":
                with problem_in(f"object {at}"):
                    shapes.append(_shape(thing))
        with problem_in("its size"):
            size = stated_size(_text(root, "size/width"), _text(root, "size/height"))
    except ValueError as error:
        collector.leave_out(LAYOUT, picture, f"in {file.name}, {error}")
    else:
        collector.add(LAYOUT, file, picture, shapes, size)


def read_renamed(file: Path, root: Element, tree: FileTree, collector: LabelCollector) -> None:
    """For a file that has no picture's stem. <filename> comes second since it is often stale."""
    try:
        picture = tree.listed(_text(root, "filename") or file.stem, file)
        if collector.owners.get(picture) == LAYOUT:
            raise PictureError(f"the picture {picture.name!r} has a label file of its own")
    except PictureError as error:
        collector.skipped.append(Skipped(file, str(error)))
    else:
        read_voc(file, root, picture, collector)


def _shape(thing: Element) -> Shape:
    if not (name := _text(thing, "name")):
        raise ValueError("an object has no name")
    if (box := thing.find("bndbox")) is None:
        # LabelMe's XML has the same root, and draws boxes as polygons.
        points = [_text(point, axis) for point in thing.iterfind("polygon/pt") for axis in "xy"]
        return Shape(name, around(points) if points else None)
    sides = ("xmin", "ymin", "xmax", "ymax")
    return Shape(name, around([_text(box, side) for side in sides]))


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()
