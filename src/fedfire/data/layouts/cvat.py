"""CVAT's own XML: images with shapes and tags, or tracks through a video's frames."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from fedfire.data.labels import split_named
from fedfire.data.layouts.collector import LabelCollector
from fedfire.data.layouts.documents import number, problem_in, shown
from fedfire.data.layouts.limits import MAX_PICTURES, check_count
from fedfire.data.layouts.shapes import Corners, Shape, Size, around, centred, stated_size, turned
from fedfire.data.layouts.tree import FileTree
from fedfire.data.pictures import Skipped
from fedfire.errors import PictureError

LAYOUT = "CVAT"
_MAX_FRAMES = 2**19
_FRAME = re.compile(r"(?i)frame_(\d{6})")


@dataclass(frozen=True, slots=True)
class _Image:
    name: str
    shapes: list[Shape]
    size: Size
    subset: str
    video: str | None


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations"


def read_cvat(file: Path, root: Element, tree: FileTree, collector: LabelCollector) -> None:
    tasks = [*root.iterfind("meta/task"), *root.iterfind("meta/job")]
    tasks += root.iterfind("meta/project/tasks/task")
    check_count(file, len(root.findall("image")), MAX_PICTURES, "images")
    if root.find("track") is None:
        images = list(_images(root, tasks))
    else:
        images = list(_frames(file, root, tasks, tree, collector))
    # Where annotators only tag, a picture without a tag is one that they have not come to.
    has_shapes = any(shape.corners for image in images for shape in image.shapes)
    for image in images:
        split = split_named(image.subset)
        name = image.name if "/" in image.name else f"{image.subset}/{image.name}"
        try:
            picture = tree.listed(name, file, split)
        except PictureError as error:
            collector.skipped.append(Skipped(file, str(error)))
            continue
        if image.shapes or has_shapes:
            collector.add(LAYOUT, file, picture, image.shapes, image.size, split, image.video)
        else:
            collector.leave_out(LAYOUT, picture, "nobody has annotated it")


def _images(root: Element, tasks: list[Element]) -> Iterator[_Image]:
    videos = {task.findtext("id"): _video(task) for task in tasks}
    alone = _video(tasks[0]) if len(tasks) == 1 else None
    for at, image in enumerate(root.iterfind("image"), 1):
        with problem_in(f"image {shown(image.get('name', at))}"):
            name, size = image.attrib["name"], stated_size(image.get("width"), image.get("height"))
            labelled = (element for element in image if "label" in element.attrib)
            shapes = [Shape(each.attrib["label"].strip(), _corners(each)) for each in labelled]
        video = videos.get(image.get("task_id"), alone)
        yield _Image(name, shapes, size, image.get("subset", ""), video)
        image.clear()  # What is yielded takes its place in memory.


def _frames(
    file: Path, root: Element, tasks: list[Element], tree: FileTree, collector: LabelCollector
) -> Iterator[_Image]:
    if len(tasks) != 1:
        raise ValueError("it has tracks but not one task, so choose 'CVAT for images'")
    (task,) = tasks
    shapes = defaultdict(list)
    for track in root.iterfind("track"):
        for element in track:
            if "frame" in element.attrib and element.get("outside") != "1":
                place = f"track {track.get('id', '?'):.40}, frame {element.get('frame'):.40}"
                with problem_in(place):
                    shape = Shape(track.attrib["label"].strip(), _corners(element))
                    shapes[int(element.attrib["frame"])].append(shape)
        track.clear()
    first = int(task.findtext("start_frame") or 0)
    step = int(re.sub(r"\D", "", task.findtext("frame_filter") or "") or 1)
    frames = int(task.findtext("size") or 0)
    if frames > _MAX_FRAMES:
        raise ValueError(f"it claims over {_MAX_FRAMES:,} frames")
    size = stated_size(*(root.findtext(f".//original_size/{side}") for side in ("width", "height")))
    video = _video(task) or "video"
    claimed: Collection[int] = range(first, first + frames * step, step)
    # A few bytes may claim any number of frames, so the work goes by the pictures that are there.
    if len(pictures := tree.spoken_of_by(file)) < frames:
        numbered = (_FRAME.fullmatch(picture.stem) for picture in pictures)
        claimed = {int(n[1]) for n in numbered if n and int(n[1]) in claimed}
        reason = f"only {len(claimed):,} of its {frames:,} frames are there as pictures"
        collector.skipped.append(Skipped(file, reason))
    for frame in sorted({*claimed, *shapes}):
        yield _Image(f"frame_{frame:06}", shapes[frame], size, "", video)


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
