"""The main loop of a live watch: it runs the cameras, and publishes their status."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from fedfire.errors import RunError
from fedfire.model.predictor import Predictor
from fedfire.threads import join_within, start_thread
from fedfire.watch.config.settings import CameraConfig, WatchConfig
from fedfire.watch.downtime import PAUSE_S, DowntimeLog
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.recorder import Recorder
from fedfire.watch.memory.keeper import MemoryKeeper
from fedfire.watch.notify.dispatcher import EventDispatcher
from fedfire.watch.notify.heartbeat import send_heartbeats
from fedfire.watch.notify.interface import CameraState
from fedfire.watch.reloader import ConfigReloader
from fedfire.watch.scheduler import Scheduler
from fedfire.watch.status_writer import StatusWriter

if TYPE_CHECKING:
    from fedfire.watch.metrics import Metrics

_TICK_S = 0.25
_SETTINGS_S = 20
"""The longest that the cameras wait for the state folder's masks and model."""


class MainLoop:
    def __init__(
        self,
        config: WatchConfig,
        reloader: ConfigReloader,
        dispatcher: EventDispatcher,
        recorder: Recorder | None,
        metrics: "Metrics | None",
    ) -> None:
        self._config, self._reloader, self._dispatcher = config, reloader, dispatcher
        self._recorder, self._metrics = recorder, metrics
        on_inference = metrics.record if metrics else lambda stats: None
        self._scheduler = Scheduler(
            reloader.cameras, reloader.predictor, dispatcher.submit, on_inference
        )
        self._statuses: dict[str, CameraState] = {}
        self._published_s = time.monotonic()

    def run(self, stopped: threading.Event) -> None:
        config, scheduler, status_writer = self._config, self._scheduler, None
        with ExitStack() as stack:
            reloading = start_thread(self._reloader.follow, stopped, self._apply_settings)
            stack.callback(join_within, [reloading], 1)
            stack.callback(stopped.set)
            self._reloader.is_current.wait(_SETTINGS_S)
            downtime = DowntimeLog(self._dispatcher.dispatch)
            if self._recorder:
                status_writer = StatusWriter(
                    self._recorder, config.cameras, downtime.note_last_watch
                )
                stack.enter_context(closing(status_writer))
                memories = {
                    c.pipeline.camera.name: c.pipeline.detector.memory for c in scheduler.cameras
                }
                has_ended = threading.Event()
                keeping = start_thread(MemoryKeeper(self._recorder).run, memories, has_ended)
                stack.callback(join_within, [keeping], 2)
                stack.callback(has_ended.set)
            stack.callback(scheduler.stop)
            scheduler.start()
            if config.heartbeat:
                url = config.heartbeat.get_secret_value()
                start_thread(send_heartbeats, url, config.heartbeat_s, self._why_unhealthy, stopped)
            while not stopped.is_set():
                downtime.tick()
                scheduler.tick()
                if not self._dispatcher.is_alive:
                    raise RunError(
                        "Events can no longer be stored or delivered. Start the watch again."
                    )
                if not (reloading.is_alive() or stopped.is_set()):
                    raise RunError(
                        "New masks and models can no longer be loaded. Start the watch again."
                    )
                for transition in self._reloader.transitions(scheduler.now_s()):
                    self._dispatcher.submit(PendingEvent(None, transition))
                self._publish_status(status_writer)
                time.sleep(_TICK_S)

    def _apply_settings(self, cameras: Sequence[CameraConfig], predictor: Predictor) -> None:
        self._scheduler.reconfigure(cameras, predictor)
        if self._recorder:
            self._recorder.write_in_background(self._reloader.keep_for_rollback)

    def _publish_status(self, status_writer: StatusWriter | None) -> None:
        cameras, dispatcher = self._scheduler.cameras, self._dispatcher
        statuses = {
            c.pipeline.camera.name: CameraState(c.pipeline.state.label, c.fault) for c in cameras
        }
        self._statuses, self._published_s = statuses, time.monotonic()
        if status_writer:
            status_writer.publish(cameras, dispatcher.faults, self._scheduler.now_s())
        for worker in dispatcher.workers:
            worker.destination.show(statuses)
        if self._metrics:
            self._metrics.show(statuses, dispatcher.faults, dispatcher.workers)

    def _why_unhealthy(self) -> str | None:
        if time.monotonic() - self._published_s > PAUSE_S:
            return "the watch has hung"
        if all(status.fault for status in self._statuses.values()):
            return "no camera is healthy"
        if fault := self._dispatcher.untold_fault:
            return f"no destination has been told of a fault ({fault.label})"
        return None
