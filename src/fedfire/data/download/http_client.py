"""The HTTP client for downloads. It takes its proxy and its authorities from where pip does."""

import os
import ssl
from contextlib import suppress
from functools import cache
from netrc import NetrcParseError
from pathlib import Path

import httpx

from fedfire.errors import UsageError
from fedfire.proxy import proxy_for

_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
"""Behind a proxy that inspects TLS, one of these variables names the firm's authority."""


def new_client(address: str) -> httpx.Client:
    login = None
    if not httpx.URL(address).userinfo:
        with suppress(OSError, NetrcParseError):
            login = httpx.NetRCAuth()
    return httpx.Client(transport=_Transport(), auth=login, follow_redirects=True, trust_env=False)


class _Transport(httpx.BaseTransport):
    """The proxy is chosen for each request, since a redirect may lead to another host."""

    def __init__(self) -> None:
        self._through = cache(_new_transport)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        transport = self._through(proxy_for(str(request.url)), request.url.scheme == "https")
        return transport.handle_request(request)


def _new_transport(proxy: str | None, is_secure: bool) -> httpx.HTTPTransport:
    trusted = _named_authorities() if is_secure else None
    return httpx.HTTPTransport(verify=trusted or True, proxy=proxy, trust_env=False)


def _named_authorities() -> ssl.SSLContext | None:
    if not (name := next(filter(os.environ.get, _BUNDLES), None)):
        return None
    try:
        if (path := Path(os.environ[name])).is_dir():
            return ssl.create_default_context(capath=path)
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        raise UsageError(
            f"{name} names {path}, which holds no certificates ({error.strerror}). Correct or"
            " unset that variable."
        ) from error
