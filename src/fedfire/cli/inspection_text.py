"""An inspection as plain text."""

from collections import defaultdict
from collections.abc import Sequence

from rich.cells import cell_len

from fedfire.cli.terminal import printable, say
from fedfire.data.inspection import DuplicateSet, InspectedSource, Inspection, SkippedFile
from fedfire.data.labels import CLASSES, SPLITS
from fedfire.progress import count, some

_MOST = 8
_MAX_ROWS = 30
_WIDEST = 120


def print_inspection(found: Inspection, verbose: bool) -> None:
    for source in found.sources:
        _source(source, verbose)
    _counts(found, verbose)
    _skipped(found.skipped, verbose)
    _duplicates(found.duplicates, verbose)


def _source(source: InspectedSource, verbose: bool) -> None:
    say(f"{source.path}: {', '.join(source.layouts)}")
    rows = [
        [
            name.name if name.number is None else f"{name.number}: {name.name}",
            name.label or "UNKNOWN",
            f"{name.files:,}",
        ]
        for name in source.mapping
    ]
    _columns([["name", "taken as", "files"]], rows, 2, verbose)


def _counts(found: Inspection, verbose: bool) -> None:
    frames = f", {found.frames:,} of them frames of {count(found.clips, 'clip')}" * (
        found.clips > 0
    )
    boxes = " and ".join(f"{number:,} {label}" for label, number in found.boxes.items())
    say(
        f"{count(found.pictures, 'picture')} in {count(found.groups, 'group')}{frames}."
        + f" Boxes: {boxes}." * any(found.boxes.values())
        + " The data names no splits, so these are fedfire's." * (not found.has_own_splits)
    )
    cells = {
        site: [splits[split][label] for split in SPLITS for label in CLASSES]
        for site, splits in found.counts.items()
    }
    lines = list(cells.items())
    if len(lines) > 1:
        lines.insert(0, ("all sites", [sum(c) for c in zip(*cells.values(), strict=True)]))
    heads = [
        ["", *(split * (label == CLASSES[0]) for split in SPLITS for label in CLASSES), ""],
        ["site", *CLASSES * len(SPLITS), "all"],
    ]
    rows = [[site, *(f"{n:,}" for n in (*numbers, sum(numbers)))] for site, numbers in lines]
    _columns(heads, rows, 1, verbose)


def _skipped(skipped: Sequence[SkippedFile], verbose: bool) -> None:
    say(f"Skipped: {len(skipped) or 'nothing'}")
    paths = defaultdict(list)
    for skip in skipped:
        paths[skip.reason].append(skip.path)
    most = len(skipped) if verbose else 2
    _lines([f"{some(named, most)}: {reason}" for reason, named in paths.items()], verbose)


def _duplicates(duplicates: Sequence[DuplicateSet], verbose: bool) -> None:
    crossing = sum(len(copies.splits) > 1 for copies in duplicates)
    disagreeing = sum(len(copies.labels) > 1 for copies in duplicates)
    harm = f"{crossing:,} across splits, {disagreeing:,} with different labels"
    say(
        f"Duplicates: {count(len(duplicates), 'set')}, {harm}" if duplicates else "Duplicates: none"
    )
    lines = [
        f"{'identical' if c.identical else 'alike'}, {' and '.join(c.labels)},"
        f" in {' and '.join(c.splits)}: {some(c.paths, len(c.paths) if verbose else 3)}"
        for c in duplicates
    ]
    _lines(lines, verbose)


def _lines(lines: list[str], verbose: bool, most: int = _MOST) -> None:
    for line in lines if verbose else lines[:most]:
        say(f"  {line}".rstrip())
    if len(lines) > most and not verbose:
        say(f"  and {len(lines) - most:,} more, which --verbose shows")


def _columns(heads: list[list[str]], rows: list[list[str]], words: int, verbose: bool) -> None:
    """The first `words` columns are text, and the rest numbers."""
    table = [[printable(cell[:_WIDEST]) for cell in row] for row in heads + rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join(
            cell + " " * (width - cell_len(cell)) if at < words else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in table
    ]
    _lines(lines, verbose, _MAX_ROWS)
    say()
