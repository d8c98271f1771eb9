"""Fetching what the gateway shows to any enrolled site, even one that has no roster yet."""

import time
from http import HTTPStatus

import httpx

from fedfire.errors import RunError
from fedfire.network import connection_errors, credentials
from fedfire.network.credentials import Rejection
from fedfire.privacy.keys import Keys
from fedfire.proxy import proxy_for
from fedfire.web.address import Address
from fedfire.web.certificates import trusting

_SILENCE_S = 5


def https_client(address: Address, authority_pem: str, timeout_s: float) -> httpx.Client:
    """It trusts that one authority, and follows no redirect."""
    return httpx.Client(
        base_url=f"https://{address}",
        verify=trusting(authority_pem),
        timeout=timeout_s,
        proxy=None if address.is_loopback else proxy_for(f"https://{address}"),
        trust_env=False,
        headers={
            "user-agent": "fedfire",
            "accept-encoding": "identity",
            credentials.SPEAKS: str(credentials.PROTOCOL),
            credentials.RUNS: str(credentials.REVISION),
        },
    )


def fetch_bulletin(
    keys: Keys, address: Address, authority_pem: str, route: str, max_bytes: int
) -> bytes:
    now_s = time.time() - credentials.BACKDATED_S
    signed, content = credentials.signed_headers(credentials.link_key(keys), now_s), bytearray()
    try:
        with (
            https_client(address, authority_pem, _SILENCE_S) as http,
            http.stream("POST", route, headers=signed) as got,
        ):
            _check(address, got)
            for block in got.iter_raw():
                content += block
                if len(content) > max_bytes:
                    raise RunError(f"What answers at {address} is not a fedfire coordinator.")
    except httpx.TransportError as error:
        why = connection_errors.transient_cause(address, error)
        raise RunError(f"Cannot reach {address}: {why}.") from error
    return bytes(content)


def _check(address: Address, response: httpx.Response) -> None:
    if response.status_code == HTTPStatus.OK:
        return
    reason = {each.value: each for each in Rejection}.get(response.headers.get(credentials.REASON))
    if reason == Rejection.ROSTER:  # Only the first release asks for the roster on this route.
        reason = Rejection.NEWER
    if reason and reason != Rejection.RESTARTED:
        raise connection_errors.rejection_error(address, reason)
    raise RunError(f"The coordinator at {address} answered with status {response.status_code}.")
