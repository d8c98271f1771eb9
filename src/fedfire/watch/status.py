"""The files in which a running watch publishes its status, and each camera's latest frame."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fedfire.data.boxes import Box
from fedfire.storage.atomic import PRIVATE
from fedfire.storage.records import Record, load_record
from fedfire.watch.config.masks import MaskKind, Polygon
from fedfire.watch.config.settings import NamedCamera

LIVE_FOLDER = "live"
"""In the state folder. No backup takes it, so none brings back an old status or an ended login."""
STALE_S = 6
"""A status that is older says nothing of the cameras."""


class MasksInForce(Record):
    fixed: tuple[Polygon, ...] = ()
    """From the config file."""
    drawn: tuple[Polygon, ...] = ()
    """In the console."""


class CameraStatus(NamedCamera):
    alarm: str | None
    fault: str | None
    boxes: tuple[Box, ...]
    frame_utc_s: float | None
    """When its newest frame came."""
    masks: tuple[Polygon, ...]
    drawn: tuple[Polygon, ...]
    """The masks in force: those of the config file, and those that were drawn in the console."""
    flame_masks: MasksInForce = MasksInForce()
    smoke_masks: MasksInForce = MasksInForce()

    def in_force(self, kind: MaskKind) -> MasksInForce:
        if kind == "masks":
            return MasksInForce(fixed=self.masks, drawn=self.drawn)
        return self.flame_masks if kind == "flame_masks" else self.smoke_masks


class WatchStatus(Record):
    format: Literal["status"] = "status"
    version: Literal[1, 2, 3] = 3
    """Version 1 has no masks for flame or smoke alone, and version 2 no ids."""
    utc_s: float
    running: bool
    cameras: tuple[CameraStatus, ...]
    faults: dict[str, str] = {}  # noqa: RUF012
    """Of the watch as a whole. They are told here, since the stored events may be what failed."""

    def is_current(self, utc_s: float) -> bool:
        return self.running and abs(utc_s - self.utc_s) < STALE_S


def camera_key(camera_id: str) -> str:
    """For files and addresses, since an id may be any text."""
    return hashlib.sha256(camera_id.encode()).hexdigest()[:16]


class StatusFiles:
    def __init__(self, state: Path) -> None:
        self.folder = state / LIVE_FOLDER
        self.status_file, self.wanted_file = self.folder / "status.json", self.folder / "wanted"
        self.failure_file = self.folder / "failure.txt"
        """Why a watch that `fedfire serve` started has ended."""

    @property
    def is_used(self) -> bool:
        """Whether a live watch has ever run in this state folder."""
        return self.status_file.exists()

    def frame_file(self, key: str) -> Path:
        return self.folder / f"{key}.jpg"

    def status(self) -> WatchStatus | None:
        if not self.status_file.exists():
            return None
        return load_record(WatchStatus, self.status_file, "A running watch writes it anew.")

    def want_frames(self) -> None:
        with suppress(OSError):
            self.wanted_file.touch(PRIVATE)
