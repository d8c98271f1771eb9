"""Telling which layouts a DATA argument is in, and putting together what their readers find."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedfire.data.class_map import ClassMap
from fedfire.data.clips import is_clip
from fedfire.data.folders import is_picture
from fedfire.data.labels import bare, fold
from fedfire.data.layouts import (
    assignment,
    class_folders,
    coco,
    cvat,
    label_studio,
    labelme,
    manifest,
    voc,
    yolo,
)
from fedfire.data.layouts.collector import LabelCollector, reason_in
from fedfire.data.layouts.contradictions import contradictions
from fedfire.data.layouts.documents import MALFORMED, cause_of, read_json
from fedfire.data.layouts.shapes import Shape
from fedfire.data.layouts.split_lists import find_place
from fedfire.data.layouts.tables import NoHeaderError
from fedfire.data.layouts.tree import LABEL_FOLDERS, FileTree, is_fitting
from fedfire.data.layouts.unread_files import WORKBOOKS, report_unread, unread_labels
from fedfire.data.layouts.xml_document import read_xml
from fedfire.data.layouts.yolo_names import YAML, ClassNames, read_names
from fedfire.data.pictures import Listing, Skipped, SourceSummary
from fedfire.errors import DataError, PictureError
from fedfire.progress import count, some, track

NO_FILE = "no label file"
EVENTS = "events.sqlite"
"""It tells a watch's state folder, whose other pictures and clips have no labels."""
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


def read_source(source: Path, sense: ClassMap) -> Listing:
    collector = LabelCollector(sense)
    if (source / EVENTS).is_file():
        if not (source / manifest.MARKS).is_file():
            raise DataError(
                f"{source} is a watch's state folder, in which no alarm is marked. Mark some with"
                " fedfire console."
            )
        manifest.read_manifest(source / manifest.MARKS, collector)
    elif source.is_dir():
        _read_folder(FileTree(source), collector)
    elif source.is_file():
        _read_file(source, collector)
    else:
        raise DataError(f"There is no folder or manifest at {source}. Check the path.")
    entries, layouts = assignment.settled(collector)
    if not entries:
        raise _nothing_found(source, collector)
    reading = SourceSummary(source, layouts, collector.meanings())
    notes = collector.remarks(source) + contradictions(source, entries, sense)
    return Listing(entries, collector.skipped, notes, reading)


def _read_folder(tree: FileTree, collector: LabelCollector) -> None:
    """Label files come first, since a whole annotated set may lie in a folder named `fire`."""
    collector.skipped += tree.skipped
    tables = tree.files(".csv", ".tsv")
    tabled = set()
    for file in sorted(tables, key=lambda file: file.name.lower() == manifest.BOXES):
        if file.name.lower() != manifest.BOXES or file.parent not in tabled:
            _try_table(file, tree, collector)
        if file in collector.used:
            tabled.add(file.parent)
    senses = class_folders.class_folders(tree, collector)
    in_a_class = class_folders.sorted_by_hand(senses, collector)
    drawn = _read_json(tree.files(".json"), tree, collector)
    _read_xml(tree.files(".xml"), tree, collector)
    names = yolo.read_yolo(tree, collector)
    # LabelMe's files are often left beside the finished set that was made from them.
    labelme.read_labelme(drawn, tree, in_a_class, collector)
    _without_label_file(tree, collector, in_a_class)
    assignment.place(tree, names, collector)
    assignment.check_against_folders(senses, collector)
    labelled = len(collector.found)
    class_folders.read_class_folders(tree, senses, collector)
    if collector.problems and not labelled and len(set(senses.values())) < 2:
        raise collector.problems[0]
    report_unread(unread_labels(tree, collector), tree, collector)
    assignment.name_sites(collector)


def _read_file(file: Path, collector: LabelCollector) -> None:
    suffix = file.suffix.lower()
    if suffix in _ARCHIVES:
        raise DataError(f"{file} is an archive. Unpack it, and pass the folder.")
    if suffix in WORKBOOKS:
        raise DataError(f"{file} is a workbook. Save its sheet as 'CSV UTF-8', and pass that.")
    if is_clip(file) or is_picture(file):
        raise DataError(
            f"{file} has no label. Put it in a folder named fire, smoke or neutral, and pass the"
            " folder above that."
        )
    if suffix in YAML:
        if not (names := read_names(file)):
            raise DataError(f"{file} has no 'names'. Add them, as in names: [fire, smoke].")
        tree = FileTree(_root_of_yolo(names))
        yolo.read_yolo(tree, collector, names)
        _without_label_file(tree, collector, set())
        assignment.place(tree, [names], collector)
        collector.skipped += [
            Skipped(picture, "no label file mentions it")
            for picture in tree.pictures
            if picture not in collector.owners
        ]
    elif suffix in (".json", ".xml"):
        file = file.absolute()
        labels = [up for up in file.parents[:3] if bare(up.name) in LABEL_FOLDERS]
        tree = FileTree((labels[-1] if labels else file).parent)
        if suffix == ".json":
            labelme.read_labelme(_read_json([file], tree, collector), tree, (), collector)
        else:
            _read_xml([file], tree, collector)
        if file not in collector.used:
            raise DataError(f"{file} is not from COCO, LabelMe, Label Studio, CVAT or Pascal VOC.")
        assignment.place(tree, [], collector)
    else:
        manifest.read_manifest(file, collector)
        return
    assignment.name_sites(collector)


def _without_label_file(tree: FileTree, collector: LabelCollector, in_a_class: set[Path]) -> None:
    """Some tools write no file for a picture that shows nothing. Only the user can know that."""
    last = {found.entry.path.parts[:-1]: found for found in collector.found}
    neighbours = {Path(*parts): found for parts, found in last.items()}
    neighbours = {folder: neighbours[folder] for folder in neighbours.keys() - in_a_class}
    unowned = (p for p in tree.pictures if p not in collector.owners and p not in tree.contested)
    bare_ones = [picture for picture in unowned if picture.parent in neighbours]
    if bare_ones:  # A label file that was not understood is still a label file.
        unread = {fold(file.stem) for file in unread_labels(tree, collector)}
        bare_ones = [p for p in bare_ones if unread.isdisjoint(map(fold, (p.stem, p.name)))]
    if not bare_ones or collector.problems:
        return
    if not collector.sense(NO_FILE):
        collector.notes.append(
            f"No label file mentions {count(len(bare_ones), 'picture')} in {tree.root}. If you are"
            f' sure that they show no fire or smoke, add --class-map "{NO_FILE}=neutral".'
        )
        return
    for picture in bare_ones:
        beside = neighbours[picture.parent]
        collector.add(beside.layout, beside.by, picture, [Shape(NO_FILE)])


def _root_of_yolo(names: ClassNames) -> Path:
    """The file's own folder, unless the pictures that it points to lie elsewhere."""
    places = [place for _, written in names.places if (place := find_place(names, written))]
    if all(place.is_relative_to(names.file.parent.resolve()) for place in places):
        return names.file.parent
    root = Path(os.path.commonpath([p if p.is_dir() else p.parent for p in places]))
    while is_fitting(root.name):
        root = root.parent
    return root


def _try_table(file: Path, tree: FileTree, collector: LabelCollector) -> None:
    """A CSV file that merely lies in the folder may be about anything."""
    trial = LabelCollector(collector.sense, listings=collector.listings)
    try:
        manifest.read_manifest(file, trial)
    except NoHeaderError as error:
        if not tree.parts(file)[1:]:
            collector.hints.append(error)
    except DataError as error:
        collector.cannot_read(file, error)
    else:
        if any(map(os.path.lexists, trial.owners)):
            collector.take(trial)
            collector.used.add(file)
        else:
            collector.cannot_read(
                file, DataError(f"{file} lists pictures, but none of them exists.")
            )


def _read_json(
    files: list[Path], tree: FileTree, collector: LabelCollector
) -> list[labelme.Annotation]:
    each = (_read_one_json(file, tree, collector) for file in files)
    return list(filter(None, track(each, "Reading labels", len(files))))


def _read_one_json(
    file: Path, tree: FileTree, collector: LabelCollector
) -> labelme.Annotation | None:
    """LabelMe's files are returned, since which picture one means may depend on the others."""
    try:
        document = read_json(file)
    except DataError as error:
        collector.cannot_read(file, error)
        return None
    if labelme.is_labelme(document):
        collector.used.add(file)
        return labelme.annotation_in(file, document, collector)
    for layout, fits, read in (
        (coco.LAYOUT, coco.is_coco, coco.read_coco),
        (label_studio.LAYOUT, label_studio.is_label_studio, label_studio.read_label_studio),
    ):
        if fits(document):
            collector.used.add(file)
            with _well_formed(file, layout):
                read(file, document, tree, collector)
    return None


def _read_xml(files: list[Path], tree: FileTree, collector: LabelCollector) -> None:
    unmatched = []
    for file in track(files, "Reading labels", len(files)):
        try:
            picture = tree.beside(file)
        except PictureError:
            unmatched.append(file)
            continue
        try:
            _read_own_xml(file, picture, collector)
        except DataError as error:
            collector.used.add(file)
            collector.leave_out(voc.LAYOUT, picture, f"in {file.name}, {reason_in(error, file)}")
    for file in unmatched:
        _read_other_xml(file, tree, collector)


def _read_own_xml(file: Path, picture: Path, collector: LabelCollector) -> None:
    if voc.is_voc(root := read_xml(file)):
        collector.used.add(file)
        voc.read_voc(file, root, picture, collector)


def _read_other_xml(file: Path, tree: FileTree, collector: LabelCollector) -> None:
    try:
        root = read_xml(file)
    except DataError as error:
        collector.cannot_read(file, error)
        return
    if cvat.is_cvat(root):
        collector.used.add(file)
        with _well_formed(file, cvat.LAYOUT):
            cvat.read_cvat(file, root, tree, collector)
    elif voc.is_voc(root):
        collector.used.add(file)
        voc.read_renamed(file, root, tree, collector)


@contextmanager
def _well_formed(file: Path, layout: str) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise DataError(
            f"{file} is not a valid {layout} file: {cause_of(error)}. Mend or export it again."
        ) from error


def _nothing_found(source: Path, collector: LabelCollector) -> DataError:
    if collector.problems:
        return collector.problems[0]
    seen = some((f"{skip.path}: {skip.reason}" for skip in collector.skipped), 2)
    if any(meaning.label is None for meaning in collector.meanings()):
        advice = " ".join(collector.remarks(source))
    elif collector.unread:
        advice = collector.unread
    elif collector.used or source.is_file():
        advice = "Check that the pictures were exported too, and lie beside the labels or below."
    else:
        advice = (
            "Put pictures in folders named fire, smoke and neutral and pass the folder above them,"
            " or pass the whole folder of an export with its label files."
        )
    causes = [*map(str, collector.hints[:1]), *[f"Passed over {seen}."] * bool(seen)]
    return DataError(" ".join([f"No labelled pictures in {source}.", *causes, advice]))
