"""Writing an event's snapshot, frames and clip, away from the thread that delivers it."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedfire.heap import release_freed_memory
from fedfire.model.annotation import as_jpeg
from fedfire.progress import log
from fedfire.storage.atomic import make_durable
from fedfire.threads import JobQueue
from fedfire.watch.capture.clip_buffer import AFTER_S, PendingClip
from fedfire.watch.events.media import MediaFolder
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.storage_monitor import StorageMonitor

_FRAME_PX = 1280
_MAX_WAITING = 512


@dataclass(frozen=True)
class Evidence:
    """Paths from the state folder."""

    snapshot: str | None = None
    clip: str | None = None
    frames: tuple[str, ...] = ()


class EvidenceWriter:
    """Only what is encoded waits for the disk, so a stalled disk costs little memory."""

    def __init__(self, state: Path, quota_bytes: int, monitor: StorageMonitor) -> None:
        self._media, self._monitor = MediaFolder(state, quota_bytes), monitor
        self.queues = [JobQueue(_MAX_WAITING) for _ in range(4)]
        self._frames, self._clips, self._writes, self._syncs = self.queues
        self._last_written: Future[bool] | None = None

    def write(self, pending: PendingEvent, snapshot: bytes, timeout_s: float) -> Evidence:
        """Waits that long for the snapshot, so that whoever gets the event can find its file."""
        stem, written = self._media.next_stem(), Future[bool]()
        name = f"{stem}.jpg"
        keeps_up = not self._last_written or self._last_written.done()
        if not self._writes.submit(lambda: written.set_result(self._write(name, snapshot))):
            return Evidence()
        self._last_written = written
        with suppress(TimeoutError):
            if not written.result(timeout_s if keeps_up else 0):
                return Evidence()
        clip, footage = f"{stem}.mp4", pending.clip
        has_clip = (
            footage
            and footage.frames
            and self._later(self._clips, clip, partial(_encode_clip, footage))
        )
        frames = {
            f"{stem}.{at}.jpg": partial(as_jpeg, frame, _FRAME_PX)
            for at, frame in enumerate(pending.frames, 1)
        }
        taken = (each for each, encode in frames.items() if self._later(self._frames, each, encode))
        return Evidence(name, clip if has_clip else None, tuple(taken))

    def probe(self) -> None:
        if self._syncs.is_idle:
            self._syncs.submit(self._probe)

    def _probe(self) -> None:
        with self._monitor.guard("pictures"):
            self._media.probe()

    def _later(self, jobs: JobQueue, name: str, encode: Callable[[], bytes]) -> bool:
        def job() -> None:
            try:
                self._writes.submit(partial(self._write, name, encode()))
            except Exception as error:  # One camera's odd frames say nothing of the disk.
                log.warning("%s cannot be made from the frames (%s).", name, type(error).__name__)

        return jobs.submit(job)

    def _write(self, name: str, content: bytes) -> bool:
        file = None
        with self._monitor.guard("pictures", mends=False):
            file = self._media.write(name, content)
            self._syncs.submit(partial(self._sync, file))
        return file is not None

    def _sync(self, file: Path) -> None:
        with self._monitor.guard("pictures", mends=False), suppress(FileNotFoundError):
            make_durable(file)


def _encode_clip(footage: PendingClip) -> bytes:
    footage.done.wait(2 * AFTER_S)
    content = footage.to_mp4()
    release_freed_memory()
    return content
