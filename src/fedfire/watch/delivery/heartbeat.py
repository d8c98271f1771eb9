"""Calling a monitoring service while all is running, so that silence shows a dead watch."""

import threading
from collections.abc import Callable

from fedfire.progress import log
from fedfire.watch.delivery import web
from fedfire.watch.delivery.courier import Undelivered, any_failure_as_undelivered


def beat(url: str, every_s: float, is_well: Callable[[], bool], stopped: threading.Event) -> None:
    told = None
    with web.client() as http:
        while not stopped.is_set():
            try:
                if is_well():
                    with any_failure_as_undelivered():
                        web.call(http, "GET", url)
                told = None
            except Undelivered as error:
                if str(error) != told:
                    log.warning("The heartbeat is not getting through: %s.", error)
                told = str(error)
            stopped.wait(every_s)
