"""Giving each labelled picture its site, its split and its group."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from fedfire.data.class_map import Sense
from fedfire.data.labels import Split, split_of_file
from fedfire.data.layouts import labelme, yolo
from fedfire.data.layouts.collector import CollectedLabel, LabelCollector
from fedfire.data.layouts.public_sets import group_of, label_in_name, origin_of
from fedfire.data.layouts.split_lists import folder_splits, listed_splits
from fedfire.data.layouts.tree import FileTree, is_fitting, split_in
from fedfire.data.layouts.yolo_names import ClassNames
from fedfire.data.pictures import ListedPicture, Skipped


def place(tree: FileTree, names: list[ClassNames], collector: LabelCollector) -> None:
    """Give each annotated picture the split and the site that its set's files and folders imply."""
    if not collector.found:
        return
    listed, folders = listed_splits(tree, names, collector), folder_splits(tree, names)

    @lru_cache(4096)
    def implied(parts: tuple[str, ...], file: Path, layout: str) -> tuple[Split | None, str]:
        """The split and the home of the pictures in one folder that one file labels."""
        folder, by = Path(*parts), tree.parts(file)[:-1]
        own = tree.parts(folder) if folder.is_relative_to(tree.root) else by
        suffix = file.suffix.lower()
        is_list = suffix in (".json", ".csv", ".tsv") and layout != labelme.LAYOUT
        is_own_file = suffix in (".txt", ".xml") or layout == labelme.LAYOUT
        above = (folder, *folder.parents) if folders else ()
        split = (
            (split_of_file(file.stem) if is_list else None)
            or split_in(own)
            or split_in(by)
            or next(filter(None, map(folders.get, above)), None)
        )
        shared = (a for a, b in takewhile(lambda ab: ab[0] == ab[1], zip(own, by, strict=False)))
        home = list(takewhile(lambda part: not is_fitting(part), shared))
        while home and is_own_file and collector.sense(home[-1]):
            home.pop()
        return split, "/".join(home)

    for at, found in enumerate(collector.found):
        entry = found.entry
        split, home = implied(entry.path.parts[:-1], found.by, found.layout)
        split = entry.split or listed.get(entry.path) or split
        entry = entry if split == entry.split else replace(entry, split=split)
        collector.found[at] = CollectedLabel(entry, found.layout, found.by, home)


def check_against_folders(senses: dict[Path, Sense], collector: LabelCollector) -> None:
    """Where pictures are also sorted by class, a swap in either shows as a contradiction."""
    if len(set(senses.values())) < 2:
        return
    agreeing = []
    for found in collector.found:
        path, label = found.entry.path, found.entry.label
        said = senses.get(path.parent, label)
        # Sets that know only fire and no fire put smoke with either.
        if said == label or (label == "smoke" and "smoke" not in senses.values()):
            agreeing.append(found)
        else:
            reason = f"its folder says {said}, but {found.layout} says {label}"
            collector.skipped.append(Skipped(path, reason))
    collector.found = agreeing


def name_sites(collector: LabelCollector) -> None:
    """Folders above the sets name sites, less the wrapping folders that all of them share."""
    paths = {found.home: found.home.split("/") for found in collector.found if not found.entry.site}
    levels = zip(*paths.values(), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    sites = {home: "/".join(parts[shared:]) for home, parts in paths.items()}
    collector.found = [
        replace(found, entry=replace(found.entry, site=site))
        if not found.entry.site and (site := sites[found.home])
        else found
        for found in collector.found
    ]


def settled(collector: LabelCollector) -> tuple[list[ListedPicture], list[str]]:
    """Each entry once, with what its file's name adds; and the layouts, the commonest first."""
    entries: dict[tuple[object, ...], ListedPicture] = {}
    layouts = Counter[str]()
    # A file that lists everything must not pull the pictures of test.json into training.
    in_a_split = {found.entry.path for found in collector.found if found.entry.split}
    for found in collector.found:
        entry = found.entry
        if not entry.split and entry.path in in_a_split:
            continue
        said = label_in_name(entry.path) if found.layout == yolo.LAYOUT else None
        if said not in (None, entry.label):
            reason = f"its name says {said}, but its label file says {entry.label}"
            collector.skipped.append(Skipped(entry.path, reason))
            continue
        if (key := (entry.path, entry.label, entry.site, entry.split)) in entries:
            continue
        origin = origin_of(entry.path)
        if not entry.group and (group := group_of(entry.path, origin)):
            entry = replace(entry, group=group)
        entries[key] = entry
        layouts[f"{found.layout} ({origin})" if origin else found.layout] += 1
    return list(entries.values()), [layout for layout, _ in layouts.most_common()]
