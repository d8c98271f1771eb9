"""Shares the cores among live cameras: the most overdue is scored first, on its newest frame."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from fedfire.model.predictor import Predictor
from fedfire.model.tiles import TILES
from fedfire.parallel import cores
from fedfire.progress import some
from fedfire.threads import join_within, start_thread
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.cpu_saving import CpuSaving
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.transition import FaultTimer
from fedfire.watch.live_camera import LiveCamera
from fedfire.watch.pipeline.alarm_rule import FrameDetections
from fedfire.watch.pipeline.detection_job import DetectionJob

_NAP_S = 0.04
_LOAD_S = 4
_BUSY_SHARE = 0.5
"""Spare tiles fill the workers' time up to this. The rest is for decoding, and for busy spells."""
_LONG_WAIT_S, _WAITING_SHARE = 0.05, 0.1
"""When this share of the cameras wait so long to be analysed, the cores are full."""
_LATE = 2
"""Jobs that come at over this many times their interval mean overload."""
_SAMPLE_GAP_S = 0.2
"""So do frames that wait this long to be analysed, since that halves a busy camera's samples."""
_NOTICEABLY_LATE = 1.5
_OVERLOAD_S = 20
_STOPPING_S = 2


@dataclass(frozen=True)
class InferenceStats:
    camera: str
    """Its id."""
    age_s: float
    """Of the frame, when its score was in."""
    gap_s: float | None
    """Since this camera's last job."""
    detections: FrameDetections


class Scheduler:
    def __init__(
        self,
        cameras: Sequence[CameraConfig],
        predictor: Predictor,
        on_event: Callable[[PendingEvent], None],
        on_inference: Callable[[InferenceStats], None] = lambda stats: None,
    ) -> None:
        self._began_s = time.monotonic()
        self._on_event, self._on_inference = on_event, on_inference
        self.cameras = [LiveCamera(camera, predictor, on_event, self.now_s) for camera in cameras]
        self._wanted = (cameras, predictor)
        self._in_force: object = self._wanted
        self._workers = 0
        self._choosing, self._stopped = threading.Lock(), threading.Event()
        self._work: deque[tuple[float, float]] = deque()
        """When recent jobs ended, and how long each took."""
        self._lateness = 1.0
        self._overload = FaultTimer("overload", _OVERLOAD_S, _OVERLOAD_S)
        self._saving = CpuSaving(cores())
        self._crash: BaseException | None = None
        self._threads: list[threading.Thread] = []

    def now_s(self) -> float:
        return time.monotonic() - self._began_s

    def start(self) -> None:
        self._began_s = time.monotonic()
        for camera in self.cameras:
            camera.connect(self._start)
        self._take_up_settings()
        self._start_workers()

    def tick(self) -> None:
        """Call it about twice a second. A thread that has died is raised here, never hidden."""
        if self._crash:
            raise self._crash
        self._take_up_settings()
        for camera in self.cameras:
            camera.tick()
        self._start_workers()
        waits_s = [camera.waited_s for camera in self.cameras if not camera.capture.cause]
        is_overloaded = self._lateness > _LATE or median(waits_s or [0]) > _SAMPLE_GAP_S
        saves_cpu = self._saving.update(self.now_s(), time.process_time(), is_overloaded)
        for camera in self.cameras:
            camera.saves_cpu = saves_cpu
        reason = self._what_is_lost() if is_overloaded else None
        for transition in self._overload.note(is_overloaded, self.now_s(), reason):
            self._on_event(PendingEvent(None, transition))

    def reconfigure(self, cameras: Sequence[CameraConfig], predictor: Predictor) -> None:
        """From any thread. The next tick takes it up, and disturbs no camera that is unchanged."""
        self._wanted = (cameras, predictor)

    def stop(self) -> None:
        self._stopped.set()
        for camera in self.cameras:
            camera.disconnect()
        join_within(self._threads, _STOPPING_S)
        for camera in self.cameras:
            camera.stop()

    @property
    def _usual_workers(self) -> int:
        return min(cores(), len(self.cameras))

    def _take_up_settings(self) -> None:
        """A camera that is no longer wanted stays until its alarm is over."""
        cameras, predictor = wanted = self._wanted
        if wanted is self._in_force and len(self.cameras) == len(cameras):
            return
        running, staying = {camera.id: camera for camera in self.cameras}, []
        for camera in cameras:
            if not (live := running.pop(camera.id, None)):
                live = LiveCamera(camera, predictor, self._on_event, self.now_s, self.now_s())
                live.connect(self._start)
            elif wanted is not self._in_force and live.reconfigure(camera, predictor):
                live.connect(self._start)
            staying.append(live)
        self.cameras = staying + [live for live in running.values() if not live.remove()]
        self._in_force = wanted

    def _what_is_lost(self) -> str:
        slowed = {
            each.pipeline.camera.name: max(each.lateness, 1 + each.waited_s / _SAMPLE_GAP_S)
            for each in self.cameras
        }
        by_lateness = sorted(slowed.items(), key=lambda pair: -pair[1])
        late = [pair for pair in by_lateness if pair[1] >= _NOTICEABLY_LATE] or by_lateness[:1]
        cameras = some(f"{name} {lateness:.1f} times" for name, lateness in late)
        return (
            f"cameras are scored less often than they should be ({cameras}), so their alarms come"
            " that much later and a brief fire may be missed; use fewer cameras, a lower rate or"
            " smaller streams"
        )

    def _start(self, task: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                task()
            except BaseException as error:
                self._crash = error

        self._threads = [
            *(each for each in self._threads if each.is_alive()),
            start_thread(guarded),
        ]

    def _workers_wanted(self) -> int:
        """A worker that hangs on one camera's frame is replaced for as long as it does."""
        return self._usual_workers + sum(camera.holds_a_worker for camera in self.cameras)

    def _start_workers(self) -> None:
        with self._choosing:
            while self._workers < self._workers_wanted():
                self._workers += 1
                self._start(self._work_on)

    def _work_on(self) -> None:
        while not self._stopped.is_set():
            with self._choosing:
                if self._workers > self._workers_wanted():
                    self._workers -= 1
                    return
                chosen = self._choose()
            if chosen:
                self._run_job(*chosen)
            else:
                self._stopped.wait(_NAP_S)

    def _run_job(self, camera: LiveCamera, job: DetectionJob, gap_s: float | None) -> None:
        began_s, lag_s = self.now_s(), camera.lag_s
        found, now_s = camera.run(job), self.now_s()
        with self._choosing:
            self._work.append((now_s, now_s - began_s))
        if found:
            age_s = now_s - job.time_s + lag_s
            self._on_inference(InferenceStats(camera.id, age_s, gap_s, found))

    def _choose(self) -> tuple[LiveCamera, DetectionJob, float | None] | None:
        """Going by urgency stretches every camera's interval by one factor under overload."""
        if self._must_leave_a_core():
            return None
        now_s = self.now_s()
        due = [(camera.urgency(now_s), camera) for camera in self.cameras]
        due = sorted((pair for pair in due if pair[0] >= 1), key=lambda pair: -pair[0])
        # How overdue the next in line is: a slow camera is late too, but waits for nobody.
        self._lateness += 0.1 * (min(due[1][0] if len(due) > 1 else 1, 100) - self._lateness)
        for urgency, camera in due:
            before_s = camera.pipeline.detector.last_job_s
            spare_tiles = self._spare_tiles(now_s, len(due) - 1)
            if job := camera.next_job(spare_tiles, min(self._lateness, urgency - 1e-6)):
                if before_s is not None:
                    camera.lateness += 0.3 * (urgency - camera.lateness)
                return camera, job, None if before_s is None else now_s - before_s
        return None

    def _must_leave_a_core(self) -> bool:
        """Decoding and the analysis of movement come first, since they tell what to score."""
        waiting = sum(camera.waited_s > _LONG_WAIT_S for camera in self.cameras)
        scoring = sum(camera.is_being_scored for camera in self.cameras)
        return waiting > _WAITING_SHARE * len(self.cameras) and scoring >= max(1, cores() - 1)

    def _spare_tiles(self, now_s: float, waiting: int) -> int:
        while self._work and self._work[0][0] < now_s - _LOAD_S:
            self._work.popleft()
        load = sum(took_s for _, took_s in self._work) / (_LOAD_S * cores())
        if waiting > self._usual_workers or load >= _BUSY_SHARE:
            return 0
        return len(TILES) if load < _BUSY_SHARE * 2 / 3 and not waiting else 1
