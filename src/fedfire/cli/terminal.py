"""Where the commands' text goes: results to standard output, all else to standard error."""

import logging
import os
import signal
import sys

from fedfire.progress import console, log


def printable(text: str) -> str:
    """A file's or site's name must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(line: str = "") -> None:
    """A line of the result. Characters that the terminal's encoding lacks are spelt out."""
    encoding = sys.stdout.encoding
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def complain(message: str) -> None:
    console.print(f"Error: {printable(message)}", style="red")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        console.print(printable(record.getMessage()), style="yellow" if warning else None)


def show_messages(verbose: bool = False) -> None:
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # It would print each of its retries.
    log.handlers = [_Handler()]
    log.propagate = False
    log.setLevel(logging.DEBUG if verbose else logging.INFO)


def end_on_signals() -> None:
    """A service manager's SIGTERM tidies up as Ctrl-C does. A script's `&` would ignore SIGINT."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
