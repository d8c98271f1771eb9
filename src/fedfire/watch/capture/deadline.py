"""The deadline for a camera to deliver its next frame."""

import time

from fedfire.watch.capture.errors import StreamError

_FIRST_FRAME = 2.5
"""Times the usual wait, since a new connection may have to wait for a key frame."""
_WHOLE_FRAME = 8
"""Times the usual wait. A decoder can make damaged frames of a codec that is not its own."""


class FrameDeadline:
    def __init__(self, wait_s: float) -> None:
        self.wait_s, self._whole_s = wait_s, time.monotonic()
        self._due_s = self._whole_s + _FIRST_FRAME * wait_s

    def renew(self, is_whole: bool) -> None:
        now_s = time.monotonic()
        self._due_s = now_s + self.wait_s
        if is_whole:
            self._whole_s = now_s
        elif now_s - self._whole_s > _WHOLE_FRAME * self.wait_s:
            raise StreamError("all of its frames arrive damaged")

    def check(self) -> None:
        if time.monotonic() > self._due_s:
            raise StreamError("it sends data, but no frame that can be decoded")
