"""Telling which layouts a DATA argument is in, and putting together what their readers find."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedfire.data.class_map import ClassMap
from fedfire.data.clips import is_clip
from fedfire.data.folders import is_picture
from fedfire.data.labels import bare
from fedfire.data.layouts import (
    class_folders,
    coco,
    cvat,
    label_studio,
    manifest,
    placing,
    voc,
    yolo,
)
from fedfire.data.layouts.documents import read_json, read_xml
from fedfire.data.layouts.findings import Findings, reason_in
from fedfire.data.layouts.marks import Mark
from fedfire.data.layouts.split_lists import find_place
from fedfire.data.layouts.tables import NoHeaderError
from fedfire.data.layouts.tree import LABEL_FOLDERS, Tree, is_fitting
from fedfire.data.layouts.yolo_names import YAML, Names, read_names
from fedfire.data.pictures import Listing, Reading, Skipped
from fedfire.errors import DataError, PictureError
from fedfire.progress import count, some, track

NO_FILE = "no label file"
EVENTS = "events.sqlite"
"""It tells a watch's state folder, whose other pictures and clips have no labels."""
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


def read_source(source: Path, sense: ClassMap) -> Listing:
    findings = Findings(sense)
    if (source / EVENTS).is_file():
        if not (source / manifest.MARKS).is_file():
            raise DataError(
                f"{source} is a watch's state folder, in which no alarm is marked. Mark some with"
                " fedfire console."
            )
        manifest.read_manifest(source / manifest.MARKS, findings)
    elif source.is_dir():
        _read_folder(Tree(source), findings)
    elif source.is_file():
        _read_file(source, findings)
    else:
        raise DataError(f"There is no folder or manifest at {source}. Check the path.")
    entries, layouts = placing.settled(findings)
    if not entries:
        raise _nothing_found(source, findings)
    reading = Reading(source, layouts, findings.meanings())
    return Listing(entries, findings.skipped, findings.remarks(source), reading)


def _read_folder(tree: Tree, findings: Findings) -> None:
    """Label files come first, since a whole annotated set may lie in a folder named `fire`."""
    findings.skipped += tree.skipped
    tables = tree.files(".csv", ".tsv")
    for file in sorted(tables, key=lambda file: file.name.lower() == manifest.BOXES):
        beside = (other for other in findings.used if other.parent == file.parent)
        if file.name.lower() != manifest.BOXES or not any(beside):
            _try_table(file, tree, findings)
    for file in tree.files(".json"):
        _read_json(file, tree, findings)
    _read_xml(tree.files(".xml"), tree, findings)
    names = yolo.read_yolo(tree, findings)
    senses = class_folders.class_folders(tree, findings)
    _without_label_file(tree, findings, class_folders.sorted_by_hand(senses, findings))
    placing.place(tree, names, findings)
    placing.check_against_folders(senses, findings)
    labelled = len(findings.found)
    class_folders.read_class_folders(tree, senses, findings)
    if findings.faults and not labelled and len(set(senses.values())) < 2:
        raise findings.faults[0]
    placing.name_sites(findings)


def _read_file(file: Path, findings: Findings) -> None:
    suffix = file.suffix.lower()
    if suffix in _ARCHIVES:
        raise DataError(f"{file} is an archive. Unpack it, and pass the folder.")
    if suffix in _WORKBOOKS:
        raise DataError(f"{file} is a workbook. Save its sheet as 'CSV UTF-8', and pass that.")
    if is_clip(file) or is_picture(file):
        raise DataError(
            f"{file} has no label. Put it in a folder named fire, smoke or neutral, and pass the"
            " folder above that."
        )
    if suffix in YAML:
        if not (names := read_names(file)):
            raise DataError(f"{file} has no 'names'. Add them, as in names: [fire, smoke].")
        tree = Tree(_root_of_yolo(names))
        yolo.read_yolo(tree, findings, names)
        _without_label_file(tree, findings, set())
        placing.place(tree, [names], findings)
        findings.skipped += [
            Skipped(picture, "no label file speaks of it")
            for picture in tree.pictures
            if picture not in findings.owners
        ]
    elif suffix in (".json", ".xml"):
        file = file.absolute()
        labels = [up for up in file.parents[:3] if bare(up.name) in LABEL_FOLDERS]
        tree = Tree((labels[-1] if labels else file).parent)
        if suffix == ".json":
            _read_json(file, tree, findings)
        else:
            _read_xml([file], tree, findings)
        if file not in findings.used:
            raise DataError(f"{file} is not from COCO, Label Studio, CVAT or Pascal VOC.")
        placing.place(tree, [], findings)
    else:
        manifest.read_manifest(file, findings)
        return
    placing.name_sites(findings)


def _without_label_file(tree: Tree, findings: Findings, in_a_class: set[Path]) -> None:
    """Some tools write no file for a picture that shows nothing. Only the user can know that."""
    neighbours = {found.entry.path.parent: found for found in findings.found}
    neighbours = {folder: neighbours[folder] for folder in neighbours.keys() - in_a_class}
    spoken_of = findings.owners.keys() | tree.contested
    bare_ones = [p for p in tree.pictures if p.parent in neighbours and p not in spoken_of]
    if not bare_ones or findings.faults:
        return
    if not findings.sense(NO_FILE):
        findings.notes.append(
            f"No label file speaks of {count(len(bare_ones), 'picture')} in {tree.root}. If you are"
            f' sure that they show no fire or smoke, add --class-map "{NO_FILE}=neutral".'
        )
        return
    for picture in bare_ones:
        beside = neighbours[picture.parent]
        findings.add(beside.layout, beside.by, picture, [Mark(NO_FILE)])


def _root_of_yolo(names: Names) -> Path:
    """The file's own folder, unless the pictures that it points to lie elsewhere."""
    places = [place for _, written in names.places if (place := find_place(names, written))]
    if all(place.is_relative_to(names.file.parent.resolve()) for place in places):
        return names.file.parent
    root = Path(os.path.commonpath([p if p.is_dir() else p.parent for p in places]))
    while is_fitting(root.name):
        root = root.parent
    return root


def _try_table(file: Path, tree: Tree, findings: Findings) -> None:
    """A CSV file that merely lies in the folder may be about anything."""
    trial = Findings(findings.sense)
    try:
        manifest.read_manifest(file, trial)
    except NoHeaderError as error:
        if not tree.parts(file)[1:]:
            findings.hints.append(error)
    except DataError as error:
        findings.cannot_read(file, error)
    else:
        if any(map(os.path.lexists, trial.owners)):
            findings.take(trial)
            findings.used.add(file)
        else:
            findings.cannot_read(file, DataError(f"{file} lists no picture that is there."))


def _read_json(file: Path, tree: Tree, findings: Findings) -> None:
    try:
        document = read_json(file)
    except DataError as error:
        findings.cannot_read(file, error)
        return
    for layout, fits, read in (
        (coco.LAYOUT, coco.is_coco, coco.read_coco),
        (label_studio.LAYOUT, label_studio.is_label_studio, label_studio.read_label_studio),
    ):
        if fits(document):
            findings.used.add(file)
            with _well_formed(file, layout):
                read(file, document, tree, findings)


def _read_xml(files: list[Path], tree: Tree, findings: Findings) -> None:
    unmatched = []
    for file in track(files, "Reading labels", len(files)):
        try:
            picture = tree.beside(file)
        except PictureError:
            unmatched.append(file)
            continue
        try:
            if voc.is_voc(root := read_xml(file)):
                findings.used.add(file)
                voc.read_voc(file, root, picture, findings)
        except DataError as error:
            findings.used.add(file)
            findings.leave_out(voc.LAYOUT, picture, f"in {file.name}, {reason_in(error, file)}")
    for file in unmatched:
        try:
            root = read_xml(file)
        except DataError as error:
            findings.cannot_read(file, error)
            continue
        if cvat.is_cvat(root):
            findings.used.add(file)
            with _well_formed(file, cvat.LAYOUT):
                cvat.read_cvat(file, root, tree, findings)
        elif voc.is_voc(root):
            findings.used.add(file)
            voc.read_renamed(file, root, tree, findings)


@contextmanager
def _well_formed(file: Path, layout: str) -> Iterator[None]:
    start = f"{file} is not a sound {layout} file"
    try:
        yield
    except KeyError as error:
        raise DataError(f"{start}: an entry lacks {error}. Export it again.") from error
    except ValueError as error:
        raise DataError(f"{start}: {error}. Export it again.") from error
    except (TypeError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise DataError(f"{start}: a value is of the wrong kind. Export it again.") from error


def _nothing_found(source: Path, findings: Findings) -> DataError:
    if findings.faults:
        return findings.faults[0]
    seen = some((f"{skip.path}: {skip.reason}" for skip in findings.skipped), 2)
    if any(meaning.label is None for meaning in findings.meanings()):
        advice = " ".join(findings.remarks(source))
    elif findings.used or source.is_file():
        advice = "Check that the pictures were exported too, and lie beside the labels or below."
    else:
        advice = (
            "Put pictures in folders named fire, smoke and neutral and pass the folder above them,"
            " or pass the whole folder of an export with its label files."
        )
    causes = [*map(str, findings.hints[:1]), *[f"Passed over {seen}."] * bool(seen)]
    return DataError(" ".join([f"No labelled pictures in {source}.", *causes, advice]))
