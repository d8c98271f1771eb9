"""YOLO: a text file for each picture, with a line `class cx cy w h` for each box, in fractions."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fedfire.data.labels import label_named, split_named
from fedfire.data.layouts.collector import LabelCollector, reason_in
from fedfire.data.layouts.documents import number, read_text
from fedfire.data.layouts.limits import MAX_YOLO_BYTES
from fedfire.data.layouts.public_sets import known_numbers
from fedfire.data.layouts.shapes import Shape, around, centred
from fedfire.data.layouts.tree import FileTree, NoSuchPicture, is_fitting
from fedfire.data.layouts.yolo_names import ClassNames, agreed, may_hold_names, read_names
from fedfire.data.pictures import Skipped
from fedfire.errors import DataError, PictureError
from fedfire.progress import some, track

LAYOUT = "YOLO"
_MOST = 1.5
"""Of a fraction. Boxes often reach a little past the picture's edge."""

_Labelled = list[tuple[Path, Path, list[Shape]]]


def read_yolo(
    tree: FileTree, collector: LabelCollector, chosen: ClassNames | None = None
) -> list[ClassNames]:
    """Returns the files of names that were used. `chosen` stands in for those in the tree."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    for file in tree.files(".txt"):
        if not (may_hold_names(file) or split_named(file.stem) or file in collector.used):
            folders[file.parent].append(file)
    read, box_lengths = {}, set[int]()
    for folder, files in folders.items():
        if labelled := _read_folder(files, tree, collector, box_lengths):
            read[folder] = labelled
    if not read:
        return []
    candidates = [chosen] if chosen else _names_in(tree, collector)
    by_file = {names.file: names for names in candidates}
    naming = _naming(list(by_file), tree)
    sets: dict[tuple[Path, ...], _Labelled] = defaultdict(list)
    for folder, labelled in read.items():
        sets[tuple(by_file) if chosen else naming(folder)] += labelled
    for sources, labelled in sets.items():
        _add(labelled, [by_file[file] for file in sources], tree, collector, box_lengths)
    return candidates


def _read_folder(
    files: list[Path], tree: FileTree, collector: LabelCollector, box_lengths: set[int]
) -> _Labelled:
    """Nothing, if the folder's text files are notes or captions."""
    labelled: _Labelled = []
    unmatched = set()
    strays, problems, holds_labels = [], [], tree.in_label_folder(files[0])
    for file in track(files, "Reading labels", len(files)):
        try:
            picture = tree.beside(file)
        except PictureError as error:
            if not isinstance(error, NoSuchPicture) or holds_labels:
                strays.append(Skipped(file, str(error)))
            else:
                unmatched.add(file)
            continue
        if picture in collector.owners and not collector.claim(LAYOUT, picture):
            collector.used.add(file)
            continue
        try:
            labelled.append((file, picture, _shapes(file, box_lengths)))
        except DataError as error:
            problems.append((picture, f"in {file.name}, {reason_in(error, file)}"))
    drawn = any(shapes for _, _, shapes in labelled)
    if not (drawn or holds_labels or (labelled and not problems)):
        return []
    collector.used.update(set(files) - unmatched)
    collector.skipped += strays
    for picture, reason in problems:
        collector.leave_out(LAYOUT, picture, reason)
    return labelled


def _shapes(file: Path, box_lengths: set[int], is_pose: bool = False) -> list[Shape]:
    """`box_lengths` gathers the counts of numbers that some line has shown to be no polygon."""
    shapes = []
    for at, line in enumerate(read_text(file, MAX_YOLO_BYTES).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                shapes.append(_shape(line, box_lengths, is_pose))
            except ValueError as error:
                raise DataError(f"line {at} is not 'class cx cy w h': {error}") from error
    return shapes


def _shape(line: str, box_lengths: set[int], is_pose: bool) -> Shape:
    words = [word.strip(",") for word in line.replace(";", " ").split()]
    name, *rest = words if len(words) >= 5 else line.replace(",", " ").split() or [""]
    values = [number(word) for word in rest]
    if len(values) < 4:
        raise ValueError("it is too short")
    if is_pose or len(values) in box_lengths or _is_box_and_more(values):
        if len(values) % 2 == 0 and max(values[4:], default=0) > _MOST >= max(values[:4]):
            box_lengths.add(len(values))
        values = values[:4]
    elif len(values) % 2 and len(values) > 6 and (0 <= values[-1] <= 1 or values[-1].is_integer()):
        values.pop()  # A model's confidence in its polygon, or a track's number.
    if max(map(abs, values[:4])) > _MOST:
        raise ValueError("it is in pixels, not in fractions of the picture")
    if beyond := next((value for value in values if abs(value) > _MOST), None):
        raise ValueError(f"its box or polygon goes on with {beyond:g}, which is not a fraction")
    corners = centred(*values) if len(values) == 4 else around(values)
    whole = re.fullmatch(r"(\d{1,6})([.,]0*(e\+00)?)?", name)
    return Shape(whole[1], corners, int(whole[1])) if whole else Shape(name, corners)


def _is_box_and_more(values: list[float]) -> bool:
    """After a box may come a model's confidence, a track's number, or keypoints.

    A keypoint is x, y and a visibility of 0, 1 or 2. With no 2, an even count may be a polygon.
    """
    more = values[4:]
    if len(more) < 2 or (len(more) == 2 and more[1] > _MOST and more[1].is_integer()):
        return True
    visible = set(more[2::3])
    return len(more) % 3 == 0 and visible <= {0, 1, 2} and (2 in visible or len(more) % 2 == 1)


def _names_in(tree: FileTree, collector: LabelCollector) -> list[ClassNames]:
    files = [file for file in tree.others if may_hold_names(file)]
    folder = tree.root.resolve()
    while is_fitting(folder.name):  # DATA is one split of an export.
        folder = folder.parent
        files += sorted(file for file in folder.iterdir() if may_hold_names(file))
    found = [n for file in files if file.name[0] != "." and (n := read_names(file)) and n.by_number]
    collector.used.update(names.file for names in found)
    return found


def _naming(files: Sequence[Path], tree: FileTree) -> Callable[[Path], tuple[Path, ...]]:
    """A folder of labels takes the names above it or, failing that, elsewhere in its set."""
    by_folder, by_set = defaultdict(list), defaultdict(list)
    for file in files:
        by_folder[file.parent if file.is_relative_to(tree.root) else tree.root].append(file)
        by_set[_set_of(file, tree)].append(file)

    def naming(folder: Path) -> tuple[Path, ...]:
        above = tree.upwards(folder)
        near = [file for up in above for file in by_folder[up]]
        return tuple(near or (file for up in above for file in by_set[up]))

    return naming


def _set_of(file: Path, tree: FileTree) -> Path:
    folder = tree.scope(file)
    while folder != tree.root and is_fitting(folder.name):
        folder = folder.parent
    return folder


def _add(
    labelled: _Labelled,
    sources: list[ClassNames],
    tree: FileTree,
    collector: LabelCollector,
    box_lengths: set[int],
) -> None:
    used = {m.number for _, _, shapes in labelled for m in shapes if m.number is not None}
    names = agreed(sources, collector.sense)
    for source in sources:
        _check_first_line(source, used, collector)
    if used and not sources:
        names = _without_names(labelled, used, tree, collector)
        if not names:
            return
    if beyond := used - names.keys():
        file = next(f for f, _, shapes in labelled if any(m.number in beyond for m in shapes))
        raise DataError(
            f"{file} uses a class that has no name: the labels use {some(map(str, sorted(used)))},"
            f" and the names are {some(f'{n} {name}' for n, name in names.items())}. The numbers"
            " may all be off by one, so mend the names or the labels."
        )
    home = next((s.file for s in sources if s.file.is_relative_to(tree.root)), None)
    is_pose = any(source.is_pose for source in sources)
    for file, picture, shapes in labelled:
        shapes = _shapes(file, box_lengths, is_pose) if is_pose or box_lengths else shapes
        # An empty file in a class folder, with no sign of YOLO about it, says nothing.
        if shapes or names or not _in_class_folder(picture):
            named = [m if m.number is None else replace(m, name=names[m.number]) for m in shapes]
            collector.add(LAYOUT, home or file, picture, named)


def _in_class_folder(picture: Path) -> bool:
    return label_named(picture.parent.name) is not None


def _check_first_line(source: ClassNames, used: set[int], collector: LabelCollector) -> None:
    names = source.by_number
    if (
        source.by_position
        and len(names) > 1
        and collector.sense(names[0]) is None
        and len(names) - 1 not in used
        and 0 in used
    ):
        raise DataError(
            f"{source.file} starts with {names[0]!r}, which is not a known class, and its last name"
            " is never used. If that line is a title, remove it: it shifts every class. If it is a"
            " class, say with --class-map what it means."
        )


def _without_names(
    labelled: _Labelled, used: set[int], tree: FileTree, collector: LabelCollector
) -> dict[int, str]:
    if collector.sense.has_numbers:
        return {number: str(number) for number in used}
    pictures = [picture for _, picture, _ in labelled]
    if known := known_numbers(pictures):
        title, names = known
        collector.notes.append(
            f"No file names the classes. The pictures are {title}'s by their names, so 0 is taken"
            f" as {names[0]} and 1 as {names[1]}. fedfire inspect --sheet shows if that is right."
        )
        return names
    problem = (
        f"The YOLO labels in {labelled[0][0].parent} use {some(map(str, sorted(used)))}, and no"
        " data.yaml, classes.txt or obj.names says what that means. Data sets disagree, so add"
        ' such a file, or say it with --class-map, as in "0=fire,1=smoke".'
    )
    sorted_by_class = len({label_named(p.parent.name) for p in tree.pictures} - {None}) > 1
    if not (sorted_by_class and all(map(_in_class_folder, pictures))):
        raise DataError(problem)
    collector.notes.append(f"{problem} Until then the folders give the classes, with no boxes.")
    return {}
