"""`fedfire watch`: opens the model, the state folder and the destinations, and starts watching."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from fedfire.detector.opener import open_model
from fedfire.errors import DataError, RunError, UsageError, needs_extra
from fedfire.model.predictor import Predictor
from fedfire.progress import count, log
from fedfire.watch.annotated_video import write_annotated
from fedfire.watch.config.settings import (
    WatchConfig,
)
from fedfire.watch.events.event import Event
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.recorder import Recorder
from fedfire.watch.events.snapshots import Snapshots
from fedfire.watch.main_loop import MainLoop
from fedfire.watch.memory.keeper import MemoryKeeper
from fedfire.watch.notify.destinations import open_destination
from fedfire.watch.notify.dispatcher import EventDispatcher
from fedfire.watch.output_files import output_file
from fedfire.watch.reloader import ConfigReloader
from fedfire.watch.replay import replay
from fedfire.watch.status import StatusFiles

_LAST_DELIVERIES_S = {True: 3, False: 30}
"""After a live watch, and after files."""


class WatchService:
    def __init__(self, config: WatchConfig, predictor: Predictor) -> None:
        self.config, self.reloader = config, ConfigReloader(config, predictor)

    @classmethod
    def open(cls, config: WatchConfig) -> Self:
        kinds = {camera.source.is_live for camera in config.cameras}
        if not kinds:
            raise UsageError(
                "There is nothing to watch. Name a source, or a [[camera]] in --config."
            )
        if len(kinds) > 1:
            raise UsageError(
                "Files and live cameras cannot be watched together. Start one watch for each kind."
            )
        predictor = open_model(config.model, config.backbone, config.device)
        predictor.card.log_warnings()
        return cls(config, predictor)

    @property
    def is_live(self) -> bool:
        return self.config.cameras[0].source.is_live

    @property
    def predictor(self) -> Predictor:
        return self.reloader.predictor

    def watch_files(self, show: Callable[[Event], None], annotate: Path | None) -> bool:
        """Whether every file was read, and every event stored and delivered."""
        failed = False
        with self._dispatching(show) as (dispatcher, recorder):
            self.reloader.refresh()
            if recorder:
                recorder.write_in_background(self.reloader.keep_for_rollback)
                recorder.flush(_LAST_DELIVERIES_S[False])  # What the last watch left comes first.
            for transition in self.reloader.transitions(0):
                dispatcher.dispatch(PendingEvent(None, transition))
            keeper = MemoryKeeper(recorder) if recorder else None
            for camera in self.reloader.cameras:
                try:
                    replayed = replay(camera, self.predictor, dispatcher.dispatch, keeper)
                except DataError as error:
                    log.error("%s", error)
                    failed = True
                    continue
                top = max(seen.score for seen, _ in replayed.scored)
                log.info(
                    "%s: %.1f s watched. The highest score was %.2f.",
                    camera.name,
                    replayed.length_s,
                    top,
                )
                if annotate:
                    target = output_file(annotate, camera, ".mp4")
                    write_annotated(target, camera, replayed, self.predictor.card.threshold)
                    log.info("Wrote %s.", target)
        return not failed and dispatcher.is_done

    def watch_live(self, show: Callable[[Event], None], stopped: threading.Event) -> None:
        config, metrics = self.config, None
        with ExitStack() as stack:
            if config.metrics:
                with needs_extra("alerts"):
                    from fedfire.watch.metrics import Metrics
                metrics = stack.enter_context(closing(Metrics(config.metrics)))
            dispatcher, recorder = stack.enter_context(self._dispatching(show))
            kept = (
                f"Events are kept in {config.state}."
                if config.state
                else "--state DIR keeps the events."
            )
            log.info(
                "Watching %s. %s This is not a certified fire alarm.",
                count(len(config.cameras), "camera"),
                kept,
            )
            MainLoop(config, self.reloader, dispatcher, recorder, metrics).run(stopped)

    @contextmanager
    def _dispatching(
        self, show: Callable[[Event], None]
    ) -> Iterator[tuple[EventDispatcher, Recorder | None]]:
        config, recorder, snapshots = self.config, None, Snapshots(self.config.state)
        with ExitStack() as stack:
            if config.state:
                recorder = Recorder(config.state, config.quota_mb * 10**6)
                self._open(stack.enter_context(closing(recorder)))
            destinations = [
                open_destination(each, snapshots, self.is_live) for each in config.destinations
            ]
            # What a live watch left is for the next live one, which has its destinations.
            takes_over = self.is_live or not (recorder and StatusFiles(recorder.folder).is_used)
            dispatcher = EventDispatcher(show, recorder, destinations, snapshots, takes_over)
            stack.callback(dispatcher.close, _LAST_DELIVERIES_S[self.is_live])
            yield dispatcher, recorder

    def _open(self, recorder: Recorder) -> None:
        try:
            recorder.open()
        except RunError:
            if self.is_live:
                raise
            raise RunError(
                f"Another fedfire is using {recorder.folder}. To watch a recording beside it, give"
                " another folder as --state."
            ) from None
