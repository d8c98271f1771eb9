"""A thread that decodes one live camera all the time, and reconnects for ever."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from av import VideoFrame

from fedfire.progress import count, log
from fedfire.watch.capture import lockout
from fedfire.watch.capture.errors import (
    CLOSED,
    ConnectionClosed,
    LoginRefused,
    StreamError,
    WrongPassword,
)
from fedfire.watch.capture.streams import Frames, MaySkip, frames_from
from fedfire.watch.config.settings import CameraConfig

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 5
_UNWANTED_S = 0.1
_REPEAT_S = 600
"""Between two log lines that say the same."""


class _LoginHeld(WrongPassword):
    """Other cameras at this address were refused the same login, so it was not sent."""


class CaptureThread:
    def __init__(
        self,
        camera: CameraConfig,
        on_frame: Callable[[VideoFrame, float], None],
        clock_s: Callable[[], float] = time.monotonic,
        is_wanted: Callable[[], bool] | None = None,
        may_skip: MaySkip = None,
    ) -> None:
        """`on_frame` also gets the seconds by which the frame is late. With `is_wanted`, the
        stream is an optional one, and is connected only while that holds."""
        self.cause: str | None = None
        """Why the last connection failed, until a frame comes."""
        self.refused = False
        """The camera refuses the login."""
        self.camera, self._on_frame, self._clock_s = camera, on_frame, clock_s
        self._is_wanted, self._may_skip = is_wanted or (lambda: True), may_skip
        self._login = lockout.SharedLogin.of(camera.source, is_optional=bool(is_wanted))
        self._frames = self._refusals = 0
        self._has_worked, self._logged = False, ("", 0.0)

    def run(self, stopped: threading.Event) -> None:
        pause_s = _FIRST_PAUSE_S
        while not stopped.is_set():
            if not self._is_wanted():
                stopped.wait(_UNWANTED_S)
                continue
            began_s, failure = self._clock_s(), self._connect(stopped)
            if stopped.is_set():
                self._login.ended(self)
                return
            if self._frames and not self._is_wanted():
                self._login.ended(self)
                continue
            is_snapshot = self._frames == 1 and self.camera.source.kind == "http"
            if is_snapshot and isinstance(failure, ConnectionClosed):
                pause_s = _FIRST_PAUSE_S
                stopped.wait(began_s + 0.5 / self.camera.rate - self._clock_s())
                continue
            self._login.ended(self)
            self.cause, self.refused = str(failure), isinstance(failure, _LoginHeld)
            if self._may_lock_out(failure):
                self._refusals, self.refused = self._refusals + 1, True
                long_pause_s = lockout.pause_s(self._refusals)
                minutes = count(round(long_pause_s / 60), "minute")
                self._log(f"{failure}. Trying again in {minutes}, so as not to be locked out.")
                stopped.wait(long_pause_s)
                continue
            self._log(f"{failure}. Trying again.")
            if self._frames and self._clock_s() - began_s > _LONGEST_PAUSE_S:
                pause_s = _FIRST_PAUSE_S
            stopped.wait(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _connect(self, stopped: threading.Event) -> StreamError:
        """Hands on one connection's frames, and gives the reason why they ended."""
        self._frames = 0
        try:
            with closing(frames_from(self.camera, self._may_skip)) as frames:
                received = self._first_of(frames)
                while received and self._is_wanted() and not stopped.is_set():
                    self.cause, self.refused, self._refusals = None, False, 0
                    self._frames, self._has_worked = self._frames + 1, True
                    self._on_frame(*received)
                    received = next(frames, None)
        except StreamError as failure:
            return failure
        except Exception as error:  # One odd camera must not end the others' watch.
            return StreamError(f"its frames cannot be used ({type(error).__name__})")
        return ConnectionClosed(CLOSED) if self._frames else StreamError("it sends no video")

    def _first_of(self, frames: Frames) -> tuple[VideoFrame, float] | None:
        with self._login.turn():
            if not self._login.may_try(self._clock_s()):
                raise _LoginHeld
            try:
                first = next(frames, None)
            except WrongPassword:
                self._login.ended(self)
                self._login.refused(self._clock_s())
                raise
            if first:
                self._login.accepted(self)
            return first

    def _may_lock_out(self, failure: StreamError) -> bool:
        """A login that has been giving frames gets one more try: the camera may have been busy."""
        if not isinstance(failure, LoginRefused) or isinstance(failure, _LoginHeld):
            return False
        has_worked, self._has_worked = self._has_worked, False
        return self.camera.source.has_login and not has_worked

    def _log(self, text: str) -> None:
        before, when_s = self._logged
        if text != before or self._clock_s() - when_s >= _REPEAT_S:
            log.warning("%s at %s: %s", self.camera.name, self.camera.source.shown, text)
            self._logged = (text, self._clock_s())
