"""The signed webhook, and the heartbeat."""

import hmac
import ssl
import time
from pathlib import Path

import httpx

from fedfire.watch.config import Webhook
from fedfire.watch.delivery.courier import Destination, RefusedForGood, Undelivered
from fedfire.watch.events import Event

_TIMEOUT_S = 10
# A login or a route that fails now is usually one that is being mended.
_MAY_PASS = (401, 403, 404, 408, 425, 429)


class WebhookDestination(Destination):
    def __init__(self, config: Webhook) -> None:
        self.name = config.name
        self._config = config
        self._http = client(config.ca_file)

    def send(self, event: Event) -> None:
        body, sent = event.to_json().encode(), str(int(time.time()))
        key = self._config.secret.get_secret_value().encode()
        headers = {
            "content-type": "application/json",
            "fedfire-id": event.id,
            "fedfire-timestamp": sent,
            "fedfire-signature": hmac.new(key, f"{sent}.".encode() + body, "sha256").hexdigest(),
        }
        call(self._http, "POST", self._config.url.get_secret_value(), body, headers)


def client(ca_file: Path | None = None) -> httpx.Client:
    trusted = ssl.create_default_context(cafile=ca_file) if ca_file else True
    return httpx.Client(timeout=_TIMEOUT_S, verify=trusted, headers={"user-agent": "fedfire"})


def call(
    http: httpx.Client,
    method: str,
    url: str,
    body: bytes | None = None,
    headers: dict[str, str] | None = None,
) -> None:
    """The response's body is never read, so it cannot be endless."""
    try:
        with http.stream(method, url, content=body, headers=headers) as response:
            status = response.status_code
    except httpx.TimeoutException:
        raise Undelivered("it does not answer") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        why = "its certificate is not trusted" if untrusted else "it cannot be reached"
        raise Undelivered(why) from None
    if status >= 300:
        for_good = 400 <= status < 500 and status not in _MAY_PASS
        raise (RefusedForGood if for_good else Undelivered)(f"it answers with status {status}")
