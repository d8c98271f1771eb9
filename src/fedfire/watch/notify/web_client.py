"""Calling a web server within a deadline, for the webhook and the heartbeat."""

import asyncio
import ssl
from pathlib import Path

import httpx

from fedfire.errors import UsageError
from fedfire.proxy import proxy_for
from fedfire.watch.notify.interface import RefusedForGood, Unavailable, Undelivered

TIMEOUT_S = 10
"""For the whole call, however slowly the server answers."""
# A login or a route that fails now is usually one that is being mended.
_UNAVAILABLE = (401, 403, 404, 408, 425, 429, 502, 503, 504)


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
        except UsageError:
            raise Unavailable("its SOCKS proxy needs the package socksio") from None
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
        headers, proxy = {"user-agent": "fedfire", **headers}, proxy_for(self._url)
        async with (
            asyncio.timeout(TIMEOUT_S),
            httpx.AsyncClient(
                timeout=None, verify=self._trusted, proxy=proxy, trust_env=False
            ) as http,
            http.stream(method, self._url, content=body, headers=headers) as response,
        ):
            return response.status_code
