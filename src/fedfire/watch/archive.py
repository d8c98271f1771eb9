"""The state folder. Whatever goes wrong with the disk becomes a fault, and stops no alarm."""

import shutil
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from fedfire.detector.annotation import annotate, as_jpeg
from fedfire.detector.scanner import Detection
from fedfire.errors import ModelError
from fedfire.watch.events import Detail, Event
from fedfire.watch.happening import Happening
from fedfire.watch.media import Media
from fedfire.watch.reel import AFTER_S, Take
from fedfire.watch.sentry import Report
from fedfire.watch.store import Store

_EVENTS_SHARE = 0.15
_MEDIA_SHARE = 0.8
_RESERVE_BYTES = 4 * 2**20
"""Pictures stop this far short of a full disk, so that events can still be stored."""
_SNAPSHOT_PX, _FRAME_PX = 1920, 1280
_MOST_UNSAVED = 10_000


class Archive:
    def __init__(self, folder: Path, quota_bytes: int) -> None:
        self.folder = folder
        self._store = Store(folder, int(_EVENTS_SHARE * quota_bytes))
        self._media = Media(folder, int(_MEDIA_SHARE * quota_bytes))
        self._faults: dict[str, str] = {}
        self._unsaved: deque[tuple[Event, Detail | None]] = deque(maxlen=_MOST_UNSAVED)
        self._filming = ThreadPoolExecutor(1)

    @property
    def fault(self) -> str | None:
        return next(iter(list(self._faults.values())), None)

    def left_over(self) -> tuple[list[tuple[str, Event]], list[Event]]:
        """What destinations are still owed, and the alarms and faults that were left open."""
        with self._guard("events"):
            return self._store.owed(), self._store.left_open()
        return [], []

    def pictures_of(self, report: Report) -> tuple[dict[str, str], Detail | None]:
        """Writes the snapshot and frames now, and the clip soon. Returns their names."""
        names, frames = {}, []
        if report.image:
            with self._guard("media"):
                stem = self._media.next_stem()
                self._write(f"{stem}.jpg", _marked(report.image, report.happening))
                names["snapshot"] = f"{stem}.jpg"
                if report.take and report.take.frames:
                    names["clip"] = f"{stem}.mp4"
                    self._filming.submit(self._film, names["clip"], report.take)
                for at, frame in enumerate(report.frames, 1):
                    self._write(name := f"{stem}.{at}.jpg", as_jpeg(frame, _FRAME_PX))
                    frames.append(name)
        return names, report.detail and report.detail.model_copy(update={"frames": tuple(frames)})

    def keep(
        self,
        event: Event | None,
        owed_to: Callable[[Event], list[str]],
        detail: Detail | None = None,
    ) -> None:
        """Also tries again those that could not be stored before."""
        if event:
            self._unsaved.append((event, detail))
        if self._unsaved:
            with self._guard("events"):
                while self._unsaved:
                    oldest, own = self._unsaved[0]
                    self._store.add(oldest, owed_to(oldest), own)
                    self._unsaved.popleft()
        if "media" in self._faults and not event:
            with self._guard("media"):
                self._check_room(2**20)

    def settle(self, event: Event, destination: str, refused: str | None) -> None:
        """If this fails, the event is delivered again after a restart."""
        with self._guard("events"):
            self._store.settle(event, destination, refused)

    def close(self) -> None:
        self._filming.shutdown()

    def _film(self, name: str, take: Take) -> None:
        take.done.wait(2 * AFTER_S)
        with self._guard("media"):
            self._write(name, take.to_mp4())

    def _write(self, name: str, content: bytes) -> None:
        self._check_room(len(content))
        self._media.write(name, content)

    def _check_room(self, size_bytes: int) -> None:
        if shutil.disk_usage(self.folder).free < size_bytes + _RESERVE_BYTES:
            raise OSError("the disk is full")

    @contextmanager
    def _guard(self, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ModelError) as error:
            why = str(getattr(error, "strerror", None) or error).rstrip(".")
            self._faults[what] = f"alarms go on, but nothing is recorded in {self.folder}: {why}"
        else:
            self._faults.pop(what, None)


def _marked(image: Image.Image, happening: Happening) -> bytes:
    image = image.copy()
    image.thumbnail((_SNAPSHOT_PX, _SNAPSHOT_PX))
    if happening.is_alarm:
        label = "fire" if happening.label == "fire" else "smoke"
        image = annotate(image, Detection(label, True, happening.score or 0, happening.boxes))  # type: ignore[arg-type]
    return as_jpeg(image)
