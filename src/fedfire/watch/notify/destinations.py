"""From the settings to destinations, and trying each of them."""

import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import assert_never

from PIL import Image, ImageDraw

from fedfire.errors import needs_extra
from fedfire.model.annotation import as_jpeg
from fedfire.progress import log
from fedfire.threads import start_thread
from fedfire.watch.config.settings import (
    AppriseConfig,
    DestinationConfig,
    JsonLinesConfig,
    MqttConfig,
    WatchConfig,
    WebhookConfig,
)
from fedfire.watch.events.event import Event, utc_text
from fedfire.watch.events.snapshots import Snapshots
from fedfire.watch.notify.interface import Destination, Undelivered, any_failure_as_undelivered
from fedfire.watch.notify.jsonl import JsonLinesDestination
from fedfire.watch.notify.webhook import WebhookDestination
from fedfire.watch.notify.worker import CALL_S, NO_ANSWER


def open_destination(address: DestinationConfig, snapshots: Snapshots, live: bool) -> Destination:
    if isinstance(address, JsonLinesConfig):
        return JsonLinesDestination(address)
    if isinstance(address, WebhookConfig):
        return WebhookDestination(address)
    with needs_extra("alerts"):
        if isinstance(address, MqttConfig):
            from fedfire.watch.notify.mqtt import MqttDestination

            return MqttDestination(address, keeps_state=live)
        if isinstance(address, AppriseConfig):
            from fedfire.watch.notify.apprise_services import AppriseDestination

            return AppriseDestination(address, snapshots)
    assert_never(address)


def try_each(config: WatchConfig) -> Iterator[tuple[str, str | None]]:
    """Each destination's name, and why a test alarm, sent as a real one is, did not reach it."""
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
    with tempfile.TemporaryDirectory() as folder:
        pictured = event.model_copy(update={"snapshot": "test.jpg"})
        Path(folder, "test.jpg").write_bytes(_test_card(event))
        for address in config.destinations:
            destination = open_destination(address, Snapshots(Path(folder)), live=False)
            sent, outcome = pictured if address.kind == "apprise" else event, Future[str | None]()
            start_thread(_try, destination, sent, outcome)
            if isinstance(address, MqttConfig) and address.version != "5":
                log.warning(
                    "%s: MQTT 3.1.1 drops a refused message in silence, so check that it arrived.",
                    address.name,
                )
            with closing(destination):
                try:
                    yield destination.name, outcome.result(CALL_S)
                except TimeoutError:
                    yield destination.name, NO_ANSWER


def _try(destination: Destination, event: Event, outcome: Future[str | None]) -> None:
    try:
        with any_failure_as_undelivered():
            destination.send(event)
        outcome.set_result(None)
    except Undelivered as error:
        outcome.set_result(str(error))


def _test_card(event: Event) -> bytes:
    """It is drawn, so that a test shows nothing that a camera saw."""
    card = Image.new("RGB", (640, 360), "white")
    ImageDraw.Draw(card).text((320, 180), event.sentence(), "black", anchor="mm", font_size=28)
    return as_jpeg(card)
