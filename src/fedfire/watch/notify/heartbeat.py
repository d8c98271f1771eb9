"""The heartbeat: calling a monitoring service for as long as the watch is healthy."""

import threading
from collections.abc import Callable

from fedfire.progress import log
from fedfire.watch.notify.interface import Undelivered, any_failure_as_undelivered
from fedfire.watch.notify.web_client import WebClient

_POLL_S = 0.25
_QUIET_S = 30
"""A heartbeat that is held back for less, as it is at every start, is not worth a message."""


def send_heartbeats(
    url: str, every_s: float, why_not: Callable[[], str | None], stopped: threading.Event
) -> None:
    """`why_not` says what holds the heartbeat back. It goes again as soon as nothing does."""
    client, told, held_s = WebClient(url), None, 0.0
    while not stopped.is_set():
        if why := why_not():
            held_s, pause_s = held_s + _POLL_S, _POLL_S
            trouble = f"has stopped, since {why}" if held_s >= _QUIET_S else None
        else:
            held_s, pause_s, trouble = 0, every_s, None
            try:
                with any_failure_as_undelivered():
                    client.call("GET")
            except Undelivered as error:
                trouble = f"is not getting through: {error}"
        if trouble and trouble != told:
            log.warning("The heartbeat %s.", trouble)
        told = trouble
        stopped.wait(pause_s)
