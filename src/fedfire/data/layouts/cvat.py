"""CVAT's own XML: images with shapes and tags, or tracks through a video's frames."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from fedfire.data.labels import split_named
from fedfire.data.layouts.documents import number
from fedfire.data.layouts.findings import Findings
from fedfire.data.layouts.marks import Corners, Mark, Size, around, centred, stated_size, turned
from fedfire.data.layouts.tree import Tree
from fedfire.data.pictures import Skipped
from fedfire.errors import PictureError

LAYOUT = "CVAT"
_MAX_FRAMES = 2**19


@dataclass(frozen=True)
class _Image:
    name: str
    marks: list[Mark]
    size: Size
    subset: str
    video: str | None


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations"


def read_cvat(file: Path, root: Element, tree: Tree, findings: Findings) -> None:
    tasks = [*root.iterfind("meta/task"), *root.iterfind("meta/job")]
    tasks += root.iterfind("meta/project/tasks/task")
    images = list(_images(root, tasks) if root.find("track") is None else _frames(root, tasks))
    # Where annotators only tag, a picture without a tag is one that they have not come to.
    has_shapes = any(mark.corners for image in images for mark in image.marks)
    for image in images:
        split = split_named(image.subset)
        name = image.name if "/" in image.name else f"{image.subset}/{image.name}"
        try:
            picture = tree.listed(name, file, split)
        except PictureError as error:
            findings.skipped.append(Skipped(file, str(error)))
            continue
        if image.marks or has_shapes:
            findings.add(LAYOUT, file, picture, image.marks, image.size, split, image.video)
        else:
            findings.leave_out(LAYOUT, picture, "nobody has annotated it")


def _images(root: Element, tasks: list[Element]) -> Iterator[_Image]:
    videos = {task.findtext("id"): _video(task) for task in tasks}
    alone = _video(tasks[0]) if len(tasks) == 1 else None
    for image in root.iterfind("image"):
        yield _Image(
            image.attrib["name"],
            [Mark(s.attrib["label"].strip(), _corners(s)) for s in image if "label" in s.attrib],
            stated_size(image.get("width"), image.get("height")),
            image.get("subset", ""),
            videos.get(image.get("task_id"), alone),
        )


def _frames(root: Element, tasks: list[Element]) -> Iterator[_Image]:
    if len(tasks) != 1:
        raise ValueError("it has tracks but not one task, so choose 'CVAT for images'")
    (task,) = tasks
    marks = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if "frame" in shape.attrib and shape.get("outside") != "1":
                mark = Mark(track.attrib["label"].strip(), _corners(shape))
                marks[int(shape.attrib["frame"])].append(mark)
    first = int(task.findtext("start_frame") or 0)
    step = int(re.sub(r"\D", "", task.findtext("frame_filter") or "") or 1)
    frames = int(task.findtext("size") or 0)
    if frames > _MAX_FRAMES:
        raise ValueError(f"it claims over {_MAX_FRAMES:,} frames")
    size = stated_size(*(root.findtext(f".//original_size/{side}") for side in ("width", "height")))
    for frame in sorted({*range(first, first + frames * step, step), *marks}):
        yield _Image(f"frame_{frame:06}", marks[frame], size, "", _video(task) or "video")


def _video(task: Element) -> str | None:
    if task.findtext("mode") != "interpolation":
        return None
    return f"video {task.findtext('id')} {task.findtext('source') or task.findtext('name')}"


def _corners(shape: Element) -> Corners | None:
    def values(*names: str) -> list[float]:
        return [number(shape.get(name)) for name in names]

    if shape.tag == "box":
        box = around(values("xtl", "ytl", "xbr", "ybr"))
    elif shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        box = centred(x, y, 2 * across, 2 * down)
    elif shape.tag == "mask":
        x, y, width, height = values("left", "top", "width", "height")
        box = x, y, x + width, y + height
    elif shape.tag in ("polygon", "polyline"):
        box = around(re.split("[,;]", shape.attrib["points"].strip(" ;")))
    else:
        return None
    middle = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return turned(box, number(shape.get("rotation", 0)), *middle)
