"""LabelMe's JSON: a file for each picture, with shapes in pixels and perhaps the picture itself."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from fedfire.data.labels import fold
from fedfire.data.layouts.collector import LabelCollector
from fedfire.data.layouts.documents import number, problem_in, shown
from fedfire.data.layouts.shapes import UNSTATED, Corners, Shape, Size, around, centred, stated_size
from fedfire.data.layouts.tree import FileTree
from fedfire.data.pictures import Skipped
from fedfire.errors import PictureError

LAYOUT = "LabelMe"


@dataclass(frozen=True, slots=True)
class Annotation:
    """One file, without the picture that it may hold."""

    file: Path
    image_path: str
    holds_picture: bool
    shapes: Sequence[Shape] = ()
    size: Size = UNSTATED
    problem: str | None = None
    """Why it gives no label."""


def is_labelme(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and "shapes" in document
        and not document.keys().isdisjoint(("imagepath", "imagedata"))
    )


def annotation_in(file: Path, document: Any, collector: LabelCollector) -> Annotation:
    about = file, str(document.get("imagepath") or ""), bool(document.get("imagedata"))
    try:
        with problem_in("its shapes, flags or size"):
            listed, flags = list(document["shapes"]), document.get("flags") or {}
            if any(is_set not in (True, False, None) for is_set in flags.values()):
                raise ValueError("a flag is neither true nor false")
            tags = [Shape(name.strip()) for name, is_set in flags.items() if is_set]
            size = stated_size(document.get("imagewidth"), document.get("imageheight"))
        shapes = []
        for at, shape in enumerate(listed, 1):
            with problem_in(f"shape {at}"):
                shapes.append(_shape(shape))
    except ValueError as error:
        return Annotation(*about, problem=f"in {file.name}, {error}")
    # Flags also serve for remarks, such as `night`, which say nothing against a class.
    shapes += [tag for tag in tags if collector.sense(tag.name)]
    if not (shapes or tags) and any(collector.sense(name) == "neutral" for name in flags):
        return Annotation(*about, problem=f"in {file.name}, no flag is set and nothing is drawn")
    return Annotation(*about, shapes or tags, size)


def read_labelme(
    annotations: Sequence[Annotation],
    tree: FileTree,
    in_a_class: Collection[Path],
    collector: LabelCollector,
) -> None:
    """`in_a_class` are the folders that label their own pictures where a file cannot."""
    sure = {each.file: found for each in annotations if (found := _sure_picture(each, tree))}
    taken, likely = set(sure.values()), {}
    for each in annotations:
        if each.file not in sure:
            try:
                likely[each.file] = _likely_picture(each, tree, taken)
            except PictureError as error:
                collector.skipped.append(Skipped(each.file, str(error)))
    claims = Counter(likely.values())
    exported = {fold(each.stem): each for each in collector.owners} if likely else {}
    for each in annotations:
        if not (picture := sure.get(each.file) or likely.get(each.file)):
            continue
        if claims[picture] > 1 and each.holds_picture:
            picture = each.file
        copy = exported.get(fold(each.file.stem)) if picture == each.file else None
        if copy and copy.is_relative_to(each.file.parent):
            collector.skipped.append(
                Skipped(each.file, f"it seems to have been exported as {copy}")
            )
        elif claims[picture] > 1:
            tree.contested.add(picture)
            collector.skipped.append(Skipped(each.file, f"another file also labels {picture}"))
        elif picture.parent in in_a_class and (each.problem or _is_unknown(each.shapes, collector)):
            collector.skipped.append(Skipped(each.file, _why_unused(each, collector)))
        elif each.problem:
            collector.leave_out(LAYOUT, picture, each.problem)
        else:
            collector.add(LAYOUT, each.file, picture, each.shapes, each.size)


def _is_unknown(shapes: Sequence[Shape], collector: LabelCollector) -> bool:
    senses = {collector.sense(shape.name) for shape in shapes}
    return None in senses and senses.isdisjoint(("fire", "skip"))


def _why_unused(annotation: Annotation, collector: LabelCollector) -> str:
    unknown = (shape.name for shape in annotation.shapes if not collector.sense(shape.name))
    cause = annotation.problem or f"{shown(next(unknown))} is not a known class"
    return f"{cause}, so the folder labels its picture"


def _sure_picture(annotation: Annotation, tree: FileTree) -> Path | None:
    """The stem outranks imagePath, which goes stale when both files are renamed."""
    file = annotation.file
    written = tree.at(annotation.image_path, file)
    if written and fold(written.stem) == fold(file.stem):
        return written
    try:
        beside = tree.beside(file)
    except PictureError:
        return None
    return beside if beside.parent == file.parent else None


def _likely_picture(annotation: Annotation, tree: FileTree, taken: Collection[Path]) -> Path:
    """A namesake in another folder may be another picture, but the one in the file cannot."""
    file, written = annotation.file, annotation.image_path
    picture = tree.at(written, file)
    if annotation.holds_picture and not (picture or tree.in_label_folder(file)):
        return file
    try:
        try:
            picture = tree.beside(file)
        except PictureError:
            picture = picture or tree.listed(written or file.stem, file)
        if picture in taken:
            raise PictureError(f"the picture {picture.name!r} has a label file of its own")
    except PictureError:
        if annotation.holds_picture:
            return file
        raise
    return picture


def _shape(shape: Any) -> Shape:
    if not (name := str(shape["label"]).strip()) or shape["label"] is None:
        raise ValueError("it has no label")
    return Shape(name, _corners(str(shape.get("shape_type")).lower(), shape["points"]))


def _corners(kind: str, points: Any) -> Corners | None:
    """A mask's points are the corners of its box. Old files name no kind, and mean a polygon."""
    if any(not isinstance(point, list) or len(point) != 2 for point in points):
        raise ValueError("a point is not two numbers")
    if kind in ("point", "points"):
        return None
    if kind != "circle":
        return around(chain.from_iterable(points))
    if len(points) != 2:
        raise ValueError("a circle is not a centre and a point on its edge")
    (x, y), edge = ([number(value) for value in point] for point in points)
    across = 2 * math.dist((x, y), edge)
    return centred(x, y, across, across)
