"""Label Studio's JSON and JSON-MIN: a list of tasks, with regions in percent."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fedfire.data.decoding import SUFFIXES
from fedfire.data.layouts.collector import LabelCollector
from fedfire.data.layouts.documents import number, problem_in, shown
from fedfire.data.layouts.limits import MAX_PICTURES, check_count
from fedfire.data.layouts.shapes import Corners, Shape, around, centred, turned
from fedfire.data.layouts.tree import FileTree, NoSuchPicture
from fedfire.data.pictures import Skipped
from fedfire.errors import PictureError

LAYOUT = "Label Studio"
_LONGEST_PATH = 4096
_CHOICES = ("choice", "choices", "label", "class")


def is_label_studio(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and (
        isinstance(first.get("data"), dict) or {"id", "annotation_id"} <= first.keys()
    )


def read_label_studio(file: Path, tasks: Any, tree: FileTree, collector: LabelCollector) -> None:
    opinions: dict[Path, list[list[Shape]]] = {}
    unsure = {}
    check_count(file, len(tasks), MAX_PICTURES, "tasks")
    choices = _choice_keys(tasks, collector)
    for at, task in enumerate(tasks):
        tasks[at] = None  # The marks take the tasks' place in memory.
        try:
            with problem_in(_task(at, task)):
                picture = _picture(task.get("data", task), file, tree)
                own = _opinions(task, choices)
        except PictureError as error:
            collector.skipped.append(Skipped(file, f"{_task(at, task)}: {error}"))
            continue
        opinions.setdefault(picture, []).extend(own)
        if own and not any(_verdict(shapes, collector) != "neutral" for shapes in own):
            for key, value in _loose_classes(task, collector).items():
                if key not in choices and collector.sense(value) != "neutral":
                    unsure[picture] = f"{key!r} says {value!r}"
    has_regions = any(m.corners for each in opinions.values() for shapes in each for m in shapes)
    for picture, each in opinions.items():
        # Where annotators only choose a class, an empty answer is none, not an all-clear.
        given = [shapes for shapes in each if shapes or has_regions]
        if picture in unsure:
            reason = f"{unsure[picture]}, which may be a label: export as JSON, not as JSON-MIN"
            collector.leave_out(LAYOUT, picture, reason)
        elif not given:
            collector.leave_out(LAYOUT, picture, "nobody has annotated it")
        elif len({_verdict(shapes, collector) for shapes in given}) > 1:
            collector.leave_out(LAYOUT, picture, "its annotators disagree on its class")
        else:
            collector.add(LAYOUT, file, picture, given[-1])


def _task(at: int, task: Any) -> str:
    has_id = isinstance(task, dict) and task.get("id") is not None
    return f"task {shown(task['id'])}" if has_id else f"task number {at + 1:,}"


def _loose_classes(task: dict[str, Any], collector: LabelCollector) -> dict[str, str]:
    """JSON-MIN does not tell an annotator's choice from a field that came with the picture."""
    if "data" in task:
        return {}
    return {
        key: text for key, text in task.items() if isinstance(text, str) and collector.sense(text)
    }


def _choice_keys(tasks: Any, collector: LabelCollector) -> Collection[str]:
    """A project names its own question. If only one field has answers, that is the one."""
    for at, task in enumerate(tasks):
        with problem_in(_task(at, task)):
            if any(_opinions(task, _CHOICES)):
                return _CHOICES
    keys = {key for task in tasks for key in _loose_classes(task, collector)}
    return keys if len(keys) == 1 else _CHOICES


def _verdict(shapes: list[Shape], collector: LabelCollector) -> str | None:
    senses = {collector.sense(shape.name) for shape in shapes}
    return next((sense for sense in ("skip", "fire", None, "smoke") if sense in senses), "neutral")


def _picture(data: dict[str, Any], file: Path, tree: FileTree) -> Path:
    for address in [data.get("image"), *data.values()]:
        if not isinstance(address, str):
            continue
        path = (address.partition("?d=")[2] or address.partition("?")[0])[-_LONGEST_PATH:]
        if address is data.get("image") or Path(path).suffix.lower() in SUFFIXES:
            break
    else:
        raise PictureError("it names no picture")
    # An upload is stored under eight hexadecimal digits, a hyphen and its own name.
    uploaded = re.sub(r"^.*/[0-9a-f]{8}-(?=[^/]+$)", "", unquote(path))
    for written in (unquote(path), path):
        try:
            return tree.listed(written, file)
        except NoSuchPicture:
            continue
    return tree.listed(uploaded, file)


def _opinions(task: dict[str, Any], choices: Collection[str]) -> list[list[Shape]]:
    """Each annotator's marks. A model's predictions are nobody's opinion."""
    if "data" not in task:
        return [_minimal(task, choices)] if task.get("annotation_id") else []
    given = task.get("annotations") or task.get("completions") or []
    given = [a for a in given if not (a.get("was_cancelled") or a.get("skipped"))]
    trusted = [a for a in given if a.get("ground_truth")] or given
    return [_full(annotation.get("result") or []) for annotation in trusted]


def _full(results: list[dict[str, Any]]) -> list[Shape]:
    # A plain Rectangle gets its name from a second result with the same id.
    named_apart = {r["id"] for r in results if r.get("type") == "labels" and "id" in r}
    return [shape for r in results for shape in _shapes(r | r.get("value", {}), named_apart)]


def _minimal(task: dict[str, Any], choices: Collection[str]) -> list[Shape]:
    shapes = []
    for key, value in task.items():
        if isinstance(value, str) and key in choices and value:
            shapes.append(Shape(value))
        for region in value if isinstance(value, list) else [value]:
            if isinstance(region, dict):
                shapes += _shapes(region)
    return shapes


def _shapes(region: dict[str, Any], named_apart: Collection[str] = ()) -> list[Shape]:
    names = [
        name[-1] if isinstance(name, list) else name
        for key, value in region.items()
        if key.endswith(("labels", "choices", "taxonomy"))
        for name in value or []
    ]
    corners = _corners(region)
    if corners and not names and region.get("id") not in named_apart:
        names = [region.get("from_name", "(no label)")]
    return [Shape(name.strip(), corners) for name in dict.fromkeys(map(str, names))]


def _corners(region: dict[str, Any]) -> Corners | None:
    if "points" in region:
        return around(number(value) / 100 for point in region["points"] for value in point)
    if not {"height", "radiusx"} & region.keys() or "x" not in region:
        return None
    # A turn is true to angles only in pixels.
    across, down = (number(region.get(f"original_{side}") or 1) for side in ("width", "height"))
    x, y = number(region["x"]) * across, number(region["y"]) * down
    if "radiusx" in region:
        box = centred(
            x, y, 2 * number(region["radiusx"]) * across, 2 * number(region["radiusy"]) * down
        )
    else:
        box = x, y, x + number(region["width"]) * across, y + number(region["height"]) * down
    x0, y0, x1, y1 = turned(box, number(region.get("rotation") or 0), x, y)
    return x0 / across / 100, y0 / down / 100, x1 / across / 100, y1 / down / 100
