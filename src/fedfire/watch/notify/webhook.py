"""The destination that posts each event, signed, to a web server."""

import hmac
import time

from fedfire.watch.config.settings import WebhookConfig
from fedfire.watch.events.event import Event
from fedfire.watch.notify.interface import Destination
from fedfire.watch.notify.web_client import WebClient


class WebhookDestination(Destination):
    def __init__(self, config: WebhookConfig) -> None:
        self.name = config.name
        self._config = config
        self._client = WebClient(config.url.get_secret_value(), config.ca_file)

    def send(self, event: Event) -> None:
        body, sent = event.to_json().encode(), str(int(time.time()))
        key = self._config.secret.get_secret_value().encode()
        headers = {
            "content-type": "application/json",
            "fedfire-id": event.id,
            "fedfire-timestamp": sent,
            "fedfire-signature": hmac.new(key, f"{sent}.".encode() + body, "sha256").hexdigest(),
        }
        self._client.call("POST", body, headers)
