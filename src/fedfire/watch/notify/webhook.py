"""The signed webhook, and the one way in which it and the heartbeat call a web server."""

import asyncio
import hmac
import ssl
import time
from pathlib import Path

import httpx

from fedfire.watch.config.settings import WebhookConfig
from fedfire.watch.events.event import Event
from fedfire.watch.notify.interface import Destination, RefusedForGood, Unavailable, Undelivered

TIMEOUT_S = 10
"""For the whole call, however slowly the server answers."""
# A login or a route that fails now is usually one that is being mended.
_UNAVAILABLE = (401, 403, 404, 408, 425, 429, 502, 503, 504)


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


class WebClient:
    def __init__(self, url: str, ca_file: Path | None = None) -> None:
        self._url = url
        self._trusted = (
            ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()
        )

    def call(
        self, method: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> None:
        try:
            status = asyncio.run(self._status(method, body, headers or {}))
        except TimeoutError:
            raise Undelivered("it does not answer") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
                raise Undelivered("it hangs up without a proper answer") from None
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            why = "its certificate is not trusted" if untrusted else "it cannot be reached"
            raise Unavailable(why) from None
        why = f"it answers with status {status}"
        if status in _UNAVAILABLE or 300 <= status < 400:
            raise Unavailable(why)
        if status >= 400:
            raise (RefusedForGood if status < 500 else Undelivered)(why)

    async def _status(self, method: str, body: bytes | None, headers: dict[str, str]) -> int:
        """httpx limits only each read, so the deadline is asyncio's. The body is never read."""
        headers = {"user-agent": "fedfire", **headers}
        async with (
            asyncio.timeout(TIMEOUT_S),
            httpx.AsyncClient(timeout=None, verify=self._trusted) as http,
            http.stream(method, self._url, content=body, headers=headers) as response,
        ):
            return response.status_code
