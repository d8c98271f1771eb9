"""Live cameras sharing one model: the most overdue goes first, always on its newest frame."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from av import VideoFrame

from fedfire.detector.scanner import Scanner
from fedfire.detector.tiles import TILES
from fedfire.parallel import cores
from fedfire.watch.alarm import Observation
from fedfire.watch.config import Camera
from fedfire.watch.feed import Feed
from fedfire.watch.happening import Fault
from fedfire.watch.sentry import Job, Report, Sentry

_NAP_S = 0.04
_LOAD_S = 4
_BUSY_SHARE = 0.5
"""Tiles fill the workers' time up to this. The rest is for decoding, and for when things stir."""
_LATE = 2
"""Looks that come at over this many times their interval mean overload."""
_OVERLOAD_S = 20


@dataclass(frozen=True)
class Looked:
    camera: str
    age_s: float
    """Of the frame, when its verdict was in."""
    gap_s: float | None
    """Since this camera's last look."""
    passes: int
    seen: Observation


@dataclass
class _Post:
    sentry: Sentry
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_busy: bool = False
    lag_s: float = 0


class Live:
    def __init__(
        self,
        cameras: Sequence[Camera],
        scanner: Scanner,
        report: Callable[[Report], None],
        on_look: Callable[[Looked], None] = lambda looked: None,
    ) -> None:
        self._began_s = time.monotonic()
        self._report, self._on_look = report, on_look
        self._posts = [_Post(Sentry(camera, scanner)) for camera in cameras]
        self._feeds = [Feed(p.sentry.camera, partial(self._see, p)) for p in self._posts]
        self._workers = min(cores(), len(cameras))
        self._choosing, self._stopped = threading.Lock(), threading.Event()
        self._work: deque[tuple[float, float]] = deque()
        """When recent looks ended, and how long each took."""
        self._lateness = 1.0
        self._overload = Fault("overload", _OVERLOAD_S, _OVERLOAD_S)
        self._crash: BaseException | None = None
        self._threads: list[threading.Thread] = []

    @property
    def sentries(self) -> list[Sentry]:
        return [post.sentry for post in self._posts]

    @property
    def is_scoring(self) -> bool:
        """False if a look has hung, so that the heartbeat stops."""
        return not any(sentry.health.unscored.is_open for sentry in self.sentries)

    def now_s(self) -> float:
        return time.monotonic() - self._began_s

    def start(self) -> None:
        tasks = [
            *[self._work_on] * self._workers,
            *(partial(f.run, self._stopped) for f in self._feeds),
        ]
        self._threads = [
            threading.Thread(target=self._guarded, args=[t], daemon=True) for t in tasks
        ]
        for thread in self._threads:
            thread.start()

    def tick(self) -> None:
        """Call it about twice a second. A thread that has died is raised here, never hidden."""
        if self._crash:
            raise self._crash
        for post, feed in zip(self._posts, self._feeds, strict=True):
            with post.lock:
                self._tell(post.sentry.tick(self.now_s(), feed.cause))
        reason = (
            f"every camera is scored {self._lateness:.0f} times less often than it should be; use"
            " fewer cameras, a lower rate or smaller streams"
        )
        said = self._overload.note(self._lateness > _LATE, self.now_s(), reason)
        self._tell(Report(None, happening) for happening in said)

    def retune(self, cameras: Sequence[Camera], scanner: Scanner) -> None:
        for post, camera in zip(self._posts, cameras, strict=True):
            with post.lock:
                post.sentry.retune(camera, scanner)

    def stop(self) -> None:
        self._stopped.set()
        deadline_s = time.monotonic() + 2
        for thread in self._threads:
            thread.join(max(0, deadline_s - time.monotonic()))
        for post in self._posts:
            with post.lock:
                self._tell(post.sentry.stop(self.now_s(), "watch stopped"))

    def _guarded(self, task: Callable[[], None]) -> None:
        try:
            task()
        except BaseException as error:
            self._crash = error

    def _see(self, post: _Post, frame: VideoFrame, lag_s: float) -> None:
        with post.lock:
            post.lag_s = lag_s
            self._tell(post.sentry.see(frame, self.now_s()))

    def _work_on(self) -> None:
        while not self._stopped.is_set():
            if not (chosen := self._choose()):
                self._stopped.wait(_NAP_S)
                continue
            post, job, gap_s = chosen
            began_s, lag_s = self.now_s(), post.lag_s
            seen, image, passes = post.sentry.look(job)
            with post.lock:
                if not self._stopped.is_set():
                    self._tell(post.sentry.conclude(seen, image))
            now_s, post.is_busy = self.now_s(), False
            with self._choosing:
                self._work.append((now_s, now_s - began_s))
            age_s = now_s - job.time_s + lag_s
            self._on_look(Looked(post.sentry.camera.name, age_s, gap_s, passes, seen))

    def _choose(self) -> tuple[_Post, Job, float | None] | None:
        """Going by urgency stretches every camera's interval by one factor under overload."""
        with self._choosing:
            now_s = self.now_s()
            due = [(p.sentry.urgency(now_s), p) for p in self._posts if not p.is_busy]
            due = [(urgency, post) for urgency, post in due if urgency >= 1]
            # How overdue the next in line is: a slow camera is late too, but waits for nobody.
            waiting = sorted(urgency for urgency, _ in due)[:-1]
            self._lateness += 0.1 * (min(max(waiting, default=1), 100) - self._lateness)
            if not due:
                return None
            post = max(due, key=lambda pair: pair[0])[1]
            with post.lock:
                before_s, post.is_busy = post.sentry.looked_s, True
                job = post.sentry.begin(now_s, self._spare_tiles(now_s, len(waiting)))
            return post, job, None if before_s is None else now_s - before_s

    def _spare_tiles(self, now_s: float, waiting: int) -> int:
        while self._work and self._work[0][0] < now_s - _LOAD_S:
            self._work.popleft()
        load = sum(took_s for _, took_s in self._work) / (_LOAD_S * cores())
        if waiting > self._workers or load >= _BUSY_SHARE:
            return 0
        return len(TILES) if load < _BUSY_SHARE * 2 / 3 and not waiting else 1

    def _tell(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self._report(report)
