"""Class folders: `[site/][split/]class/[group/]picture`."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from fedfire.data.class_map import Sense
from fedfire.data.labels import Label, bare, split_named
from fedfire.data.layouts.collector import CollectedLabel, LabelCollector
from fedfire.data.layouts.manifest import ROW_A_PICTURE
from fedfire.data.layouts.public_sets import DURHAM_FRAMES, DURHAM_PATCHES
from fedfire.data.layouts.shapes import Shape
from fedfire.data.layouts.tree import FileTree, is_fitting
from fedfire.data.pictures import ListedPicture, Skipped
from fedfire.errors import DataError
from fedfire.progress import count, some

LAYOUT = "class folders"


def class_folders(tree: FileTree, collector: LabelCollector) -> dict[Path, Sense]:
    """Less any that stands alone and names the set, as fire_dataset or CVAT's `default` does."""
    senses = {f: sense for f in tree.folders[1:] if (sense := collector.sense(f.name))}
    inside: dict[Path, set[Sense]] = defaultdict(set)
    siblings: dict[Path, set[Sense]] = defaultdict(set)
    for folder, sense in senses.items():
        siblings[folder.parent].add(sense)
        for above in tree.upwards(folder)[1:]:
            inside[above].add(sense)
    among_classes = {bare(folder.name) for folder in senses if len(siblings[folder.parent]) > 1}
    parents = {folder.parent for folder in tree.folders[1:]}

    def names_a_set(folder: Path) -> bool:
        name = bare(folder.name)
        if len(siblings[folder.parent]) > 1:
            return False
        if len(inside[folder]) > 1 or senses[folder] in inside[folder]:
            return True
        return name not in among_classes and (
            name == "default" or (name.endswith("dataset") and folder in parents)
        )

    return {folder: sense for folder, sense in senses.items() if not names_a_set(folder)}


def sorted_by_hand(senses: dict[Path, Sense], collector: LabelCollector) -> set[Path]:
    """Class folders side by side label their own files, though only some of those have boxes.

    Not so under a table, from which a row may have been struck on purpose.
    """
    siblings: dict[Path, set[Sense]] = defaultdict(set)
    for folder, sense in senses.items():
        siblings[folder.parent].add(sense)
    tabled = {p.parts[:-1] for p, layout in collector.owners.items() if layout in ROW_A_PICTURE}
    return {f for f in senses if len(siblings[f.parent]) > 1 and f.parts not in tabled}


def read_class_folders(
    tree: FileTree, senses: dict[Path, Sense], collector: LabelCollector
) -> None:
    """Label the pictures and clips that no label file speaks of, and name those left over."""
    held: dict[Path, list[Path]] = defaultdict(list)
    for file in sorted([*tree.pictures, *tree.clips], key=lambda file: file.parts):
        held[file.parent].append(file)
    strays: dict[Path, list[Path]] = defaultdict(list)
    for file in tree.others:
        if file not in collector.used:
            strays[file.parent].append(file)
    annotated = {folder for folder, files in held.items() if collector.owners.keys() & files}
    annotated = {above for folder in annotated for above in tree.upwards(folder)}
    patches = {f.with_name(DURHAM_PATCHES) for f in tree.folders[1:] if f.name == DURHAM_FRAMES}
    trusted = sorted_by_hand(senses, collector)
    found: list[CollectedLabel] = []
    for folder in tree.folders:
        above = tree.upwards(folder)[::-1]
        files = [file for file in held.get(folder, []) if file not in collector.owners]
        classes = [up for up in above if up in senses]
        if patches.intersection(above):
            if folder in patches:
                collector.skipped.append(Skipped(folder, "it holds cut-out patches, not pictures"))
        elif folder not in trusted and annotated.intersection(classes or held.keys() & [folder]):
            # Beside labelled pictures, a folder's name is too weak a sign: it may name the set.
            collector.skipped += [Skipped(file, "no label file mentions it") for file in files]
        elif classes:
            if files:
                found += _in_class(files, tree, {up: senses[up] for up in classes}, collector)
            collector.skipped += [
                Skipped(file, "it is neither a picture nor a clip") for file in strays[folder]
            ]
        elif files:
            if folder != tree.root and not (
                is_fitting(folder.name) or collector.sense(folder.name)
            ):
                collector.meet([Shape(folder.name)], len(files))
            reason = (
                f"it has {count(len(files), 'file')} with no label, and its name is not a class"
            )
            collector.skipped.append(Skipped(folder, reason))
    filled = {above for folder in held for above in tree.upwards(folder)}
    collector.notes += [
        f"The class folder {folder} holds no pictures." for folder in senses if folder not in filled
    ]
    found = _drop_lone_groups(found)
    if groups := {(f.home, f.entry.group) for f in found if f.entry.group}:
        collector.notes.append(
            f"{count(len(groups), 'folder')} inside the class folders of {tree.root}: each is taken"
            " as one scene, and kept whole in one split."
        )
    collector.found += found


def _in_class(
    files: list[Path], tree: FileTree, classes: dict[Path, Sense], collector: LabelCollector
) -> list[CollectedLabel]:
    """What a folder's path says of the files in it."""
    folder = files[0].parent
    parts = tree.parts(folder)
    senses = {len(tree.parts(up)) - 1: sense for up, sense in classes.items()}
    splits = {i: split for i, part in enumerate(parts) if (split := split_named(part))}
    at = min(senses)
    label = senses[at]
    if label == "skip" or "skip" in senses.values():
        name = next(parts[i] for i, sense in senses.items() if sense == "skip")
        collector.meet([Shape(name)], len(files))
        collector.skipped.append(Skipped(folder, f"--class-map says to skip {name!r}"))
        return []
    for kind, named in (("class", senses), ("split", splits)):
        if len(set(named.values())) > 1:
            raise DataError(
                f"The path {folder} names more than one {kind}: {some(parts[i] for i in named)}."
                " Rename one of those folders, or pass the folder that holds the class folders."
            )
    collector.meet([Shape(parts[at])], len(files))
    rest = {i: part for i, part in enumerate(parts) if i not in senses and i not in splits}
    site = "/".join(part for i, part in rest.items() if i < at)
    group = "/".join(part for i, part in rest.items() if i > at) or None
    split = next(iter(splits.values()), None)
    return [
        CollectedLabel(ListedPicture(file, label, None, split, group), LAYOUT, folder, site)
        for file in files
    ]


def _drop_lone_groups(found: list[CollectedLabel]) -> list[CollectedLabel]:
    """A folder that holds the whole of a class, such as fire/images, is no scene."""
    groups: dict[tuple[str, Label], set[str | None]] = defaultdict(set)
    for each in found:
        groups[each.home, each.entry.label].add(each.entry.group)
    return [
        replace(each, entry=replace(each.entry, group=None))
        if each.entry.group and len(groups[each.home, each.entry.label]) == 1
        else each
        for each in found
    ]
