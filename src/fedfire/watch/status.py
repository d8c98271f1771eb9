"""What a running watch shows to the console: a status file, and each camera's latest frame."""

import hashlib
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from av import VideoFrame

from fedfire.data.video import upright
from fedfire.model.annotation import as_jpeg
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.records import Record, load_record
from fedfire.threads import join_within, start_thread
from fedfire.watch.config.masks import Polygon
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.events.event import Area
from fedfire.watch.events.recorder import Recorder
from fedfire.watch.live_camera import LiveCamera
from fedfire.watch.pipeline.alarm_rule import boxes_of

STALE_S = 6
"""A status that is older says nothing of the cameras."""
_WRITE_S = 1
_UNSEEN_S = 60
"""Between frames while no console is open, which spares the CPU and the disk."""
_WANTED_S = 10
_FRAME_PX = 1280


class CameraStatus(Record):
    name: str
    alarm: str | None
    fault: str | None
    boxes: tuple[Area, ...]
    frame_utc_s: float | None
    """When its newest frame came."""
    masks: tuple[Polygon, ...]
    drawn: tuple[Polygon, ...]
    """The masks in force: those of the config file, and those that were drawn in the console."""


class WatchStatus(Record):
    format: Literal["status"] = "status"
    version: Literal[1] = 1
    utc_s: float
    running: bool
    cameras: tuple[CameraStatus, ...]
    faults: dict[str, str] = {}  # noqa: RUF012
    """Of the watch as a whole. They are told here, since the stored events may be what failed."""

    def is_current(self, utc_s: float) -> bool:
        return self.running and abs(utc_s - self.utc_s) < STALE_S


def camera_key(camera: str) -> str:
    """For files and addresses, since a name may be any text."""
    return hashlib.sha256(camera.encode()).hexdigest()[:16]


class StatusFiles:
    def __init__(self, state: Path) -> None:
        self.folder = state / "live"
        self.status_file, self.wanted_file = self.folder / "status.json", self.folder / "wanted"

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


class StatusWriter:
    """Writes on a thread of its own, and only what it is handed. So a slow disk holds up no
    alarm, and a watch that has hung looks stopped."""

    def __init__(
        self,
        recorder: Recorder,
        configured: Sequence[CameraConfig],
        on_first: Callable[[StatusFiles], None],
    ) -> None:
        """`on_first` gets the board while that still shows the last watch."""
        self._recorder, self._status_files = recorder, StatusFiles(recorder.folder)
        self._configured = {camera.name: len(camera.masks) for camera in configured}
        self._on_first: Callable[[StatusFiles], None] | None = on_first
        self._latest: tuple[WatchStatus, dict[str, tuple[float, VideoFrame]]] | None = None
        self._written: dict[str, float] = {}
        """The time of the frame that is on the disk."""
        self._stopped = threading.Event()
        self._thread = start_thread(self._run)

    def show(self, live: Sequence[LiveCamera], faults: dict[str, str], now_s: float) -> None:
        utc_s, pipelines = time.time(), [camera.pipeline for camera in live]
        frames = {s.camera.name: s.newest for s in pipelines if s.newest}
        cameras = tuple(
            _status_of(c, utc_s - now_s, self._configured[c.pipeline.camera.name]) for c in live
        )
        self._latest = (
            WatchStatus(utc_s=utc_s, running=True, cameras=cameras, faults=faults),
            frames,
        )

    def close(self) -> None:
        self._stopped.set()
        join_within([self._thread], 2)

    def _run(self) -> None:
        is_running = True
        while is_running:
            is_running = not self._stopped.is_set()
            if self._recorder.may_write:
                with self._recorder.monitor.guard("status"):
                    self._post(is_running)
            self._stopped.wait(_WRITE_S)

    def _post(self, running: bool) -> None:
        status_files = self._status_files
        if self._on_first:
            self._on_first(status_files)
            self._on_first = None
        elif self._latest:
            status, frames = self._latest
            status_files.folder.mkdir(mode=0o700, exist_ok=True)
            content = status.model_copy(update={"running": running}).model_dump_json().encode()
            write_atomically(status_files.status_file, content, PRIVATE, durable=False)
            wanted = status_files.wanted_file
            seen = wanted.exists() and abs(time.time() - wanted.stat().st_mtime) < _WANTED_S
            self._post_frames(frames, 0 if seen or not running else _UNSEEN_S)

    def _post_frames(self, frames: Mapping[str, tuple[float, VideoFrame]], gap_s: float) -> None:
        """The longest unwritten go first, for as long as leaves the next status on time."""
        began_s = time.monotonic()
        for name in sorted(frames, key=lambda name: self._written.get(name, -math.inf)):
            time_s, frame = frames[name]
            is_due = time_s - self._written.get(name, -math.inf) > gap_s
            if is_due and time.monotonic() - began_s < _WRITE_S / 2:
                try:
                    content = as_jpeg(upright(frame), _FRAME_PX)
                except Exception:  # The camera has a fault of its own, and the disk has none.
                    continue
                write_atomically(
                    self._status_files.frame_file(camera_key(name)), content, PRIVATE, durable=False
                )
                self._written[name] = time_s


def _status_of(camera: LiveCamera, began_utc_s: float, configured: int) -> CameraStatus:
    pipeline, state = camera.pipeline, camera.pipeline.state
    return CameraStatus(
        name=pipeline.camera.name,
        alarm=state.label,
        fault=camera.fault,
        boxes=tuple(map(Area.of, boxes_of(state, 0))),
        frame_utc_s=began_utc_s + pipeline.newest[0] if pipeline.newest else None,
        masks=pipeline.camera.masks[:configured],
        drawn=pipeline.camera.masks[configured:],
    )
