"""A live watch as a whole: it runs the cameras, and tells everyone who asks how they stand."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from fedfire.errors import RunError
from fedfire.model.predictor import Scanner
from fedfire.threads import join_within, start_thread
from fedfire.watch.config.settings import Camera, Config
from fedfire.watch.downtime import PAUSE_S, DowntimeLog
from fedfire.watch.events.recorder import Recorder
from fedfire.watch.notify.dispatcher import EventDispatcher
from fedfire.watch.notify.heartbeat import beat
from fedfire.watch.notify.interface import Status
from fedfire.watch.pipeline.camera_pipeline import Report
from fedfire.watch.reloader import Outfit
from fedfire.watch.scheduler import Live
from fedfire.watch.status import Poster

if TYPE_CHECKING:
    from fedfire.watch.metrics import Metrics

_TICK_S = 0.25
_SETTINGS_S = 20
"""The longest that the cameras wait for the state folder's masks and model."""


class LiveWatch:
    def __init__(
        self,
        config: Config,
        outfit: Outfit,
        dispatcher: EventDispatcher,
        recorder: Recorder | None,
        metrics: "Metrics | None",
    ) -> None:
        self._config, self._outfit, self._dispatcher = config, outfit, dispatcher
        self._recorder, self._metrics = recorder, metrics
        on_look = metrics.looked if metrics else lambda looked: None
        self._live = Live(outfit.cameras, outfit.scanner, dispatcher.report, on_look)
        self._statuses: dict[str, Status] = {}
        self._shown_s = time.monotonic()

    def run(self, stopped: threading.Event) -> None:
        config, live, poster = self._config, self._live, None
        with ExitStack() as stack:
            follower = start_thread(self._outfit.follow, stopped, self._take_up)
            stack.callback(join_within, [follower], 1)
            stack.callback(stopped.set)
            self._outfit.is_current.wait(_SETTINGS_S)
            downtime = DowntimeLog(self._dispatcher.dispatch)
            if self._recorder:
                poster = Poster(self._recorder, config.cameras, downtime.note_last_watch)
                stack.enter_context(closing(poster))
            stack.callback(live.stop)
            live.start()
            if config.heartbeat:
                url = config.heartbeat.get_secret_value()
                start_thread(beat, url, config.heartbeat_s, self._why_not_well, stopped)
            while not stopped.is_set():
                downtime.tick()
                live.tick()
                if not self._dispatcher.is_alive:
                    raise RunError("Events can no longer be stored or delivered. Start it again.")
                if not (follower.is_alive() or stopped.is_set()):
                    raise RunError("New masks and models are no longer taken up. Start it again.")
                for happening in self._outfit.happenings(live.now_s()):
                    self._dispatcher.report(Report(None, happening))
                self._show(poster)
                time.sleep(_TICK_S)

    def _take_up(self, cameras: Sequence[Camera], scanner: Scanner) -> None:
        self._live.retune(cameras, scanner)
        if self._recorder:
            self._recorder.write_aside(self._outfit.shelve)

    def _show(self, poster: Poster | None) -> None:
        cameras, dispatcher = self._live.cameras, self._dispatcher
        statuses = {c.sentry.camera.name: Status(c.sentry.state.label, c.fault) for c in cameras}
        self._statuses, self._shown_s = statuses, time.monotonic()
        if poster:
            poster.show(cameras, dispatcher.faults, self._live.now_s())
        for worker in dispatcher.workers:
            worker.destination.show(statuses)
        if self._metrics:
            self._metrics.show(statuses, dispatcher.faults, dispatcher.workers)

    def _why_not_well(self) -> str | None:
        if time.monotonic() - self._shown_s > PAUSE_S:
            return "the watch has hung"
        if all(status.fault for status in self._statuses.values()):
            return "no camera is well"
        if fault := self._dispatcher.untold_fault:
            return f"no destination has been told of a fault ({fault.label})"
        return None
