"""From the settings to destinations, and trying each of them."""

import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from fedfire.errors import needs_extra
from fedfire.watch.clerk import utc_text
from fedfire.watch.config import Address, Config, JsonLines, Mqtt, Webhook
from fedfire.watch.delivery import web
from fedfire.watch.delivery.courier import Destination, Undelivered, any_failure_as_undelivered
from fedfire.watch.delivery.lines import LinesDestination
from fedfire.watch.events import Event


def open_destination(address: Address, state: Path | None, live: bool) -> Destination:
    if isinstance(address, JsonLines):
        return LinesDestination(address)
    if isinstance(address, Webhook):
        return web.WebhookDestination(address)
    with needs_extra("alerts"):
        if isinstance(address, Mqtt):
            from fedfire.watch.delivery.mqtt import MqttDestination

            return MqttDestination(address, keeps_state=live)
        from fedfire.watch.delivery.services import AppriseDestination

        return AppriseDestination(address, state)


def try_each(config: Config) -> Iterator[tuple[str, str | None]]:
    """Each destination's name, and why a test alarm did not reach it."""
    id = uuid.uuid4().hex
    event = Event(
        event="alarm_start",
        id=id,
        incident=id,
        utc=utc_text(time.time()),
        camera="test",
        time_s=0,
        label="test",
        reason="test",
    )
    for address in config.destinations:
        destination = open_destination(address, None, live=False)
        try:
            with any_failure_as_undelivered():
                destination.send(event)
            yield destination.name, None
        except Undelivered as error:
            yield destination.name, str(error)
        finally:
            destination.close()
