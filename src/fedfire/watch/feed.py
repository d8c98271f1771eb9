"""A thread that decodes one live camera all the time, and reconnects for ever."""

import threading
import time
from collections.abc import Callable

from av import VideoFrame

from fedfire.progress import log
from fedfire.watch.config import Camera
from fedfire.watch.streams import LoginRefused, StreamFault, frames_from

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 5


class Feed:
    def __init__(self, camera: Camera, on_frame: Callable[[VideoFrame, float], None]) -> None:
        """`on_frame` also gets the seconds by which the frame is late."""
        self.cause: str | None = None
        """Why the last connection failed, until a frame comes."""
        self.refused = False
        """The camera refuses the login."""
        self._camera = camera
        self._on_frame = on_frame

    def run(self, stopped: threading.Event) -> None:
        pause_s = _FIRST_PAUSE_S
        while not stopped.is_set():
            began_s, frames = time.monotonic(), 0
            try:
                for frame, lag_s in frames_from(self._camera):
                    self.cause, self.refused, frames = None, False, frames + 1
                    self._on_frame(frame, lag_s)
                    if stopped.is_set():
                        return
                cause = "it closed the connection" if frames else "it sends no video"
            except StreamFault as fault:
                cause, self.refused = str(fault), isinstance(fault, LoginRefused)
            except Exception as error:  # One odd camera must not end the others' watch.
                cause = f"its frames cannot be used ({type(error).__name__})"
            if frames == 1 and self._camera.source.kind == "http":  # A snapshot address.
                pause_s = _FIRST_PAUSE_S
                stopped.wait(began_s + 0.5 / self._camera.rate - time.monotonic())
                continue
            self._note(cause)
            if frames and time.monotonic() - began_s > _LONGEST_PAUSE_S:
                pause_s = _FIRST_PAUSE_S
            stopped.wait(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _note(self, cause: str) -> None:
        if cause != self.cause:
            camera = self._camera
            log.warning("%s at %s: %s. Trying again.", camera.name, camera.source.shown, cause)
        self.cause = cause
