"""E-mail and chat services, through Apprise."""

import logging
from functools import partial
from pathlib import Path

import apprise

from fedfire.errors import UsageError
from fedfire.watch.config import Apprise
from fedfire.watch.delivery.courier import Destination, Undelivered
from fedfire.watch.events import Event


class AppriseDestination(Destination):
    def __init__(self, config: Apprise, state: Path | None) -> None:
        logging.getLogger("apprise").disabled = True  # Its messages quote addresses.
        self.name = config.name
        self._state = state if config.snapshot else None
        self._service = apprise.Apprise()
        if not self._service.add(config.url.get_secret_value()):
            raise UsageError(f"Apprise does not know the url of {self.name}. See its manual.")

    def send(self, event: Event) -> None:
        snapshot = self._state / event.snapshot if self._state and event.snapshot else None
        grave = apprise.NotifyType.FAILURE if event.is_alarm else apprise.NotifyType.WARNING
        notify = partial(
            self._service.notify,
            title=event.sentence(),
            body=f"{event.sentence()}\nTime: {event.utc}\nEvent: {event.id}",
            notify_type=apprise.NotifyType.INFO if event.event.endswith("_end") else grave,
            body_format=apprise.NotifyFormat.TEXT,
        )
        # A service that turns the picture down still gets the words.
        taken = (snapshot and snapshot.exists() and notify(attach=str(snapshot))) or notify()
        if not taken:  # Apprise does not say why, so no failure is known to be for good.
            raise Undelivered("it cannot be reached, or did not take the message")
