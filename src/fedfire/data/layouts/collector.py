"""Collecting the labels that the layouts' readers find, and turning their names into classes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fedfire.data.boxes import Box
from fedfire.data.class_map import ClassMap
from fedfire.data.labels import CLASSES, LONGEST_NAME, Label, Split
from fedfire.data.layouts.documents import shown
from fedfire.data.layouts.shapes import Shape, Size, boxes_of
from fedfire.data.layouts.written_paths import FolderCache
from fedfire.data.pictures import ListedPicture, NameMapping, Skipped
from fedfire.errors import DataError, PictureError
from fedfire.progress import count, some

NO_SHAPE = "(nothing marked)"


@dataclass(frozen=True, slots=True)
class CollectedLabel:
    entry: ListedPicture
    layout: str
    by: Path
    """The file or folder that gave the label."""
    home: str = ""
    """The folders above its set, which name its site if nothing else does."""


@dataclass
class LabelCollector:
    sense: ClassMap
    found: list[CollectedLabel] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    used: set[Path] = field(default_factory=set)
    """The files that were read as labels, or that go with them."""
    problems: list[DataError] = field(default_factory=list)
    """Why files that may hold labels could not be read."""
    hints: list[DataError] = field(default_factory=list)
    """Why other files were not taken for labels."""
    owners: dict[Path, str] = field(default_factory=dict)
    """The layout that speaks for each picture, even if only to say that it has no label."""
    unread: str | None = None
    """The warning about files that look like labels and were not understood."""
    listings: FolderCache = field(default_factory=FolderCache)
    _outranked: set[tuple[str, str]] = field(default_factory=set)
    _met: Counter[tuple[str, int | None]] = field(default_factory=Counter)
    _boxes_lost: list[Path] = field(default_factory=list)

    def claim(self, layout: str, picture: Path) -> bool:
        """Whether the picture is this layout's to label: the first to ask has it."""
        owner = self.owners.setdefault(picture, layout)
        if owner != layout:
            self._outranked.add((owner, layout))
        return owner == layout

    def take(self, trial: "LabelCollector") -> None:
        """Add what a reader found on trial."""
        self.found += [each for each in trial.found if self.claim(each.layout, each.entry.path)]
        for picture, layout in trial.owners.items():
            self.owners.setdefault(picture, layout)
        self.skipped += trial.skipped
        self.notes += trial.notes
        self.used |= trial.used
        self._met.update(trial._met)
        self._boxes_lost += trial._boxes_lost

    def add(
        self,
        layout: str,
        by: Path,
        picture: Path,
        shapes: Sequence[Shape],
        pixels: Size | None = None,
        split: Split | None = None,
        group: str | None = None,
    ) -> None:
        if not self.claim(layout, picture):
            return
        try:
            label = self.label_of(shapes)
        except PictureError as error:
            self.skipped.append(Skipped(picture, str(error)))
            return
        entry = ListedPicture(
            picture, label, None, split, group, self.boxes(picture, shapes, pixels)
        )
        self.found.append(CollectedLabel(entry, layout, by))

    def leave_out(self, layout: str, picture: Path, reason: str) -> None:
        if self.claim(layout, picture):
            self.skipped.append(Skipped(picture, reason))

    def cannot_read(self, file: Path, error: DataError) -> None:
        self.used.add(file)
        self.problems.append(error)
        self.skipped.append(Skipped(file, reason_in(error, file)))

    def label_of(self, shapes: Sequence[Shape]) -> Label:
        """Any flame makes fire. Short of that, an unknown name might be a flame or smoke."""
        self.meet(shapes or [Shape(NO_SHAPE)])
        senses = {shape.name: self.sense(shape.name) for shape in shapes}
        said = set(senses.values())
        for name, sense in senses.items():
            if sense == "skip":
                raise PictureError(f"--class-map says to skip {shown(name)}")
            if sense is None and "fire" not in said:
                raise PictureError(f"{shown(name)} is not a known class")
        return "fire" if "fire" in said else "smoke" if "smoke" in said else "neutral"

    def boxes(
        self, picture: Path, shapes: Sequence[Shape], pixels: Size | None, of_mistakes: bool = False
    ) -> tuple[Box, ...]:
        """A neutral box is kept only where it is known to mark a false alarm."""
        drawn = [
            (sense, shape.corners)
            for shape in shapes
            if shape.corners
            and (sense := self.sense(shape.name)) in CLASSES
            and (sense == "neutral") == of_mistakes
        ]
        boxes = boxes_of(picture, drawn, pixels) if drawn else ()
        if len(boxes) < len(drawn):
            self._boxes_lost.append(picture)
        return boxes

    def meet(self, shapes: Iterable[Shape], files: int = 1) -> None:
        for name in {(shape.name[:LONGEST_NAME], shape.number) for shape in shapes}:
            self._met[name] += files

    def meanings(self) -> list[NameMapping]:
        return [
            NameMapping(name, number, "neutral" if name == NO_SHAPE else self.sense(name), files)
            for (name, number), files in sorted(
                self._met.items(),
                key=lambda met: (met[0][0] == NO_SHAPE, met[0][1] or 0, met[0][0]),
            )
        ]

    def remarks(self, source: Path) -> list[str]:
        notes = [self.unread, *self.notes] if self.unread else list(self.notes)
        if unknown := sorted({m.name for m in self.meanings() if m.label is None}):
            # The advice will be pasted into a shell.
            example = unknown[0] if re.fullmatch(r"\w[\w .-]{0,40}", unknown[0]) else "NAME"
            notes.append(
                f"{source} has names that are not known classes: {some(map(shown, unknown))}."
                " Pictures whose"
                f' class rests on one are left out. Add --class-map "{example}=CLASS", where'
                " CLASS is fire, smoke, neutral or skip."
            )
        if {name for name, _ in self._met} == {NO_SHAPE}:
            notes.append(
                f"Nothing is marked in any picture of {source}, so all count as neutral. If they"
                " were tagged, not boxed, export them in a format that keeps tags."
            )
        if self._boxes_lost:
            notes.append(
                f"Boxes with no area inside the picture were dropped from"
                f" {count(len(self._boxes_lost), 'picture')}, such as {self._boxes_lost[0]}."
                " The class is kept."
            )
        notes += [
            f"Pictures of {source} are labelled both as {first} and as {second}. {first} is used."
            for first, second in sorted(self._outranked)
        ]
        return notes


def reason_in(error: DataError, file: Path) -> str:
    """A message about a file, as the reason for skipping that file."""
    text = str(error).rstrip(".").replace(f"{file}, line", "line")
    return text.replace(str(file), "it").replace("Cannot read it: ", "")
