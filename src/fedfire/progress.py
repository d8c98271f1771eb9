"""Messages and progress bars, both on standard error."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

_FIRST_LINE_S, _BETWEEN_LINES_S = 10, 30

log = logging.getLogger("fedfire")
progress_log = log.getChild("progress")
"""For how a run is getting on. A filter on `log` can silence all else and leave these."""
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield `items` under a bar or, with no terminal, with a line now and then, unless quiet."""
    if not (total and log.isEnabledFor(logging.INFO)):
        yield from items
        return
    if not console.is_terminal:
        yield from _with_lines(items, label, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        yield from bars.track(items, total=total, description=label)


def _with_lines(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    started_s = time.monotonic()
    due_s = started_s + _FIRST_LINE_S
    for done, item in enumerate(items, 1):
        yield item
        if done < total and (now_s := time.monotonic()) >= due_s:
            left = duration((now_s - started_s) * (total - done) / done)
            progress_log.info(
                "%s: %s of %s, about %s left.", label, f"{done:,}", f"{total:,}", left
            )
            due_s = now_s + _BETWEEN_LINES_S


def duration(seconds: float) -> str:
    """'40 seconds', '3 minutes', '2 hours'."""
    for unit_s, unit in ((3600, "hour"), (60, "minute")):
        if seconds >= 2 * unit_s:
            return count(round(seconds / unit_s), unit)
    return count(max(1, round(seconds)), "second")


def count(number: int, noun: str) -> str:
    """'1 site', '2,000 sites'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 8) -> str:
    """A list that stays one line long however many names there are."""
    listed = list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
