"""The destination that appends events to a file of JSON lines."""

import os
import threading

from fedfire.watch.config.settings import JsonLinesConfig
from fedfire.watch.events.event import Event
from fedfire.watch.notify.interface import Destination, Unavailable


class JsonLinesDestination(Destination):
    """The file is opened for each event, so that it can be rotated."""

    is_local = True

    def __init__(self, config: JsonLinesConfig) -> None:
        self.name = config.name
        self._path, self._writing = config.path, threading.Lock()

    def send(self, event: Event) -> None:
        try:
            with self._path.open("a+b") as file:
                with self._writing:
                    file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
                    torn = file.read(1) not in (b"", b"\n")  # By a full disk or a power cut.
                    file.write(b"\n" * torn + event.to_json().encode() + b"\n")
                    file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise Unavailable(f"{self._path} cannot be written ({error.strerror})") from error
