"""A file of JSON lines."""

import os

from fedfire.watch.config import JsonLines
from fedfire.watch.delivery.courier import Destination, Undelivered
from fedfire.watch.events import Event


class LinesDestination(Destination):
    """The file is opened for each event, so that it can be rotated."""

    def __init__(self, config: JsonLines) -> None:
        self.name = config.name
        self._path = config.path

    def send(self, event: Event) -> None:
        try:
            with self._path.open("a+b") as file:
                file.seek(max(0, file.tell() - 1))
                torn = file.read(1) not in (b"", b"\n")  # By a full disk or a power cut.
                file.write(b"\n" * torn + event.to_json().encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise Undelivered(f"{self._path} cannot be written ({error.strerror})") from error
