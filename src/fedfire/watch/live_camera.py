"""One live camera. Whatever fails or hangs in it becomes its own fault, and stops no other."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from av import VideoFrame

from fedfire.errors import ModelError
from fedfire.model.predictor import Predictor
from fedfire.parallel import cores
from fedfire.progress import log
from fedfire.threads import ExpiringSemaphore
from fedfire.watch.capture.capture_thread import CaptureThread
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.config.silences import Silence
from fedfire.watch.events.event import SILENCE_LABEL
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.transition import FaultTimer, Transition
from fedfire.watch.large_stream import LargeStream
from fedfire.watch.pipeline.alarm_rule import FrameDetections
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.pipeline.detection_job import DetectionJob

HUNG_S = 10
_BRIEF_S = 0.05
"""The longest that a thread which serves all cameras waits for this one."""
_SLOW_S = 0.5
_SOUND_S = 5
"""A camera that failed is well again once it has been scored this long after."""
_STALE_S = 2
"""A wait or a job from longer ago than this says nothing of the load now."""
_ANALYSING = ExpiringSemaphore(max(1, cores() // 4), _SLOW_S)
"""Many threads in small NumPy calls spend as long in passing Python's lock as in their work."""


class LiveCamera:
    def __init__(
        self,
        camera: CameraConfig,
        predictor: Predictor,
        on_event: Callable[[PendingEvent], None],
        now_s: Callable[[], float],
        started_s: float = 0,
    ) -> None:
        self.id, self.pipeline = camera.id, CameraPipeline(camera, predictor, started_s)
        self._on_event, self._now_s = on_event, now_s
        self.saves_cpu = False
        """While this holds and the view is still, only key frames are decoded."""
        self._make_streams(camera)
        self.lag_s = self._waited_s = self._analysed_s = 0.0
        self.lateness = 1.0
        """The time between its jobs, over what it should be."""
        self.silences: tuple[Silence, ...] = ()
        """Those that should be in force. The next tick takes them up."""
        self.open_faults: dict[str, str] = {}
        """The reason for each, by its label."""
        self._lock = threading.Lock()
        self._locked_s: float | None = None
        self._job_s: float | None = None
        self._failed = FaultTimer("failed")
        self._failure: tuple[float, str] | None = None
        self._wanted = self._in_force = (camera, predictor)
        self._is_stopped = False

    @property
    def fault(self) -> str | None:
        failed = self._failed.label if self._failed.is_open else None
        silenced = SILENCE_LABEL if self.pipeline.silences else None
        return self.pipeline.health.fault or failed or self.pipeline.fault or silenced

    @property
    def holds_a_worker(self) -> bool:
        return self._since(self._job_s) > HUNG_S

    @property
    def is_being_scored(self) -> bool:
        """By a job that seems to be getting on."""
        return self._job_s is not None and self._since(self._job_s) < _STALE_S

    @property
    def waited_s(self) -> float:
        """How long the last frame that was analysed had to wait for its turn."""
        return self._waited_s if self._since(self._analysed_s) < _STALE_S + self._waited_s else 0

    def urgency(self, time_s: float) -> float:
        """The last frame of a broken connection can begin no alarm, so it waits for all others."""
        is_free = self._job_s is None and self._since(self._locked_s) < _SLOW_S
        urgency = self.pipeline.urgency(time_s) if is_free else 0
        return min(urgency, 1) if self.capture.cause and not self.pipeline.state.tracks else urgency

    def connect(self, start: Callable[[Callable[[], None]], None]) -> None:
        """`start` runs a task on a thread of its own."""
        start(partial(self.capture.run, self._disconnected))
        if self.large_stream:
            start(partial(self.large_stream.capture.run, self._disconnected))

    def disconnect(self) -> None:
        self._disconnected.set()

    def reconfigure(self, camera: CameraConfig, predictor: Predictor) -> bool:
        """True if it must `connect` again. Its pipeline stays, and so does an open alarm."""
        has_moved = camera.connection != self._wanted[0].connection
        self._wanted = (camera, predictor)
        if has_moved:
            self.disconnect()
            self._make_streams(camera)
        self.capture.camera = camera
        return has_moved

    def tick(self) -> None:
        if (locked_s := self._since(self._locked_s)) > HUNG_S or self.holds_a_worker:
            self._failure = (self._now_s(), "the work on one of its frames does not end")
        if locked_s < _SLOW_S:
            with self._turn(_BRIEF_S) as has_turn:
                if has_turn:
                    self._take_up_settings()
                    self._emit(self.pipeline.silence(self.silences, self._now_s()))
                    self._emit(
                        self.pipeline.tick(self._now_s(), self.capture.cause, self.capture.refused)
                    )
        failure = self._failure
        transitions = self._failed.note(
            bool(failure), self._now_s(), failure[1] if failure else None
        )
        self._emit(map(self.pipeline.bare_event, transitions))

    def next_job(self, spare_tiles: int, lateness: float = 1) -> DetectionJob | None:
        job = None
        with self._turn(_BRIEF_S) as has_turn:
            if has_turn:
                self._take_up_settings()
                job = self.pipeline.next_job(now_s := self._now_s(), spare_tiles, lateness)
                if self.large_stream:
                    job = replace(job, large_frame=self.large_stream.frame())
                self._job_s = now_s
        return job

    def run(self, job: DetectionJob) -> FrameDetections | None:
        """None if it failed."""
        found = None
        with self._guard():
            detections = job.detect()
            with self._turn():
                if not self._is_stopped:
                    events = self.pipeline.update(detections, job.image)
                    self._emit(_with_large_snapshot(event, job) for event in events)
                    self._open_large_stream_if_needed()
                found = detections
        if found and self._failure and job.time_s - self._failure[0] >= _SOUND_S:
            self._failure = None
        self._job_s = None
        return found

    def stop(self) -> None:
        self._is_stopped = True
        with self._turn(_SLOW_S), self._guard():  # Its alarm must end even if it has hung.
            self._emit(self.pipeline.stop(self._now_s(), "watch stopped"))

    def remove(self) -> bool:
        """Stops it for good and ends its faults, unless it has an open alarm."""
        with self._turn(_BRIEF_S) as has_turn:
            if not self.pipeline.alarm.label and (has_turn or self._failed.is_open):
                self._is_stopped = True
                self.disconnect()
                self._emit(self.pipeline.stop(now_s := self._now_s(), "removed"))
                ends = [
                    Transition("fault_end", each, now_s, "removed") for each in self.open_faults
                ]
                self._emit(map(self.pipeline.bare_event, ends))
        return self._is_stopped

    def _make_streams(self, camera: CameraConfig) -> None:
        self._disconnected = threading.Event()
        self.capture = CaptureThread(
            camera, self._add_frame, may_skip=lambda: self.saves_cpu and self.pipeline.is_still
        )
        self.large_stream = (
            LargeStream(camera, lambda: self.pipeline.detector.thumbnail, self._now_s)
            if camera.large_source
            else None
        )

    def _add_frame(self, frame: VideoFrame, lag_s: float) -> None:
        """A frame's time is taken after its wait, so those that queued behind it pass quickly."""
        is_due = self.pipeline.is_analysis_due(came_s := self._now_s())
        with _ANALYSING if is_due else nullcontext(), self._turn():
            if not self._is_stopped:
                self.lag_s, now_s = lag_s, self._now_s()
                if is_due:
                    self._waited_s, self._analysed_s = now_s - came_s, now_s
                self._emit(self.pipeline.add_frame(frame, now_s, waited_s=now_s - came_s))

    def _open_large_stream_if_needed(self) -> None:
        pipeline = self.pipeline
        is_needed = pipeline.detector.has_near_close_up or pipeline.state.is_suspicious
        if self.large_stream and (is_needed or pipeline.state.label):
            self.large_stream.want()

    def _take_up_settings(self) -> None:
        if (wanted := self._wanted) is not self._in_force:
            self.pipeline.reconfigure(*wanted)
            self._in_force = wanted

    @contextmanager
    def _turn(self, timeout_s: float = -1) -> Iterator[bool]:
        """The pipeline's methods take turns. Gives False if the turn did not come in time."""
        if not self._lock.acquire(timeout=timeout_s):
            yield False
            return
        self._locked_s = self._now_s()
        try:
            with self._guard():
                yield True
        finally:
            self._locked_s = None
            self._lock.release()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            why = f"its frames cannot be processed ({type(error).__name__}); try another codec"
            if isinstance(error, ModelError):
                why = f"the model cannot score its frames. {error}".rstrip(".")
            if not self._failure:
                log.warning("%s: %s.", self.pipeline.camera.name, why)
                log.debug("%r", error)
            self._failure = (self._now_s(), why)

    def _since(self, time_s: float | None) -> float:
        return 0 if time_s is None else self._now_s() - time_s

    def _emit(self, events: Iterable[PendingEvent]) -> None:
        for event in events:
            if (transition := event.transition).kind == "fault_start":
                self.open_faults[transition.label] = transition.reason or ""
            elif transition.kind == "fault_end":
                self.open_faults.pop(transition.label, None)
            self._on_event(event)


def _with_large_snapshot(event: PendingEvent, job: DetectionJob) -> PendingEvent:
    if event.image and event.transition.is_of_fire:
        with suppress(Exception):  # An alarm must go, even with the small picture.
            return replace(event, image=job.large_image or event.image)
    return event
