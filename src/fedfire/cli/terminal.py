"""Where the commands' text goes: results to standard output, all else to standard error."""

import logging
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fedfire.progress import console, log
from fedfire.threads import join_within, start_thread

Later = Callable[[Callable[[], None]], None]
_MAX_WAITING = 10_000


def printable(text: str) -> str:
    """A file's or site's name must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(line: str = "") -> None:
    """A line of the result. Characters that the terminal's encoding lacks are spelt out."""
    encoding = sys.stdout.encoding
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def print_error(message: str) -> None:
    console.print(f"Error: {printable(message)}", style="red")


class _Handler(logging.Handler):
    def __init__(self, later: Later = lambda write: write()) -> None:
        super().__init__()
        self._later = later

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        self._later(lambda: console.print(printable(record.getMessage()), style=style))


@contextmanager
def background_output() -> Iterator[Later]:
    """Messages, and whatever is passed to the function that this gives, are written by a thread of
    their own. A full disk or a stalled terminal then loses output, and holds up no alarm."""
    waiting: deque[Callable[[], None]] = deque(maxlen=_MAX_WAITING)
    done = threading.Event()

    def write() -> None:
        while waiting or not done.wait(0.05) or waiting:
            if waiting:
                with suppress(OSError, SystemExit):  # Rich exits on a broken pipe.
                    waiting.popleft()()

    writer, usual = start_thread(write), log.handlers
    log.handlers = [_Handler(waiting.append)]
    try:
        yield waiting.append
    finally:
        done.set()
        join_within([writer], 5)
        log.handlers = usual


def show_messages(verbose: bool = False) -> None:
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # It would print each of its retries.
    log.handlers = [_Handler()]
    log.propagate = False
    log.setLevel(logging.DEBUG if verbose else logging.INFO)


def end_on_signals() -> None:
    """A service manager's SIGTERM tidies up as Ctrl-C does. A script's `&` would ignore SIGINT."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
