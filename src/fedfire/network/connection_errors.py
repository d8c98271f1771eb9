"""Why a site cannot reach its coordinator, in words that its operator can act on."""

import socket
import ssl
from collections.abc import Iterator

import httpx

from fedfire.errors import RunError
from fedfire.network.credentials import Rejection
from fedfire.web.address import Address

_NOT_YET_VALID, _EXPIRED = 9, 10
_FOR_ANOTHER_HOST = (62, 64)
_ADVICE = {
    Rejection.STRANGER: "does not have this site's key in its roster. Send it this site's request"
    " file, and accept the new roster",
    Rejection.CLOCK: "refuses the time that this site signs. Set this machine's clock",
    Rejection.OLDER: "runs a later fedfire. This site must upgrade",
    Rejection.NEWER: "runs an earlier fedfire. The coordinator must upgrade",
    Rejection.ROSTER: "uses another roster than this site accepted. See it with fedfire consortium"
    " roster DIR, compare its fingerprint with the other sites, and accept it",
}


class ConnectionRejected(RunError):
    """Trying again cannot help until someone changes something."""


def rejection_error(address: Address, reason: Rejection) -> ConnectionRejected:
    return ConnectionRejected(f"The coordinator at {address} {_ADVICE[reason]}.")


def transient_cause(address: Address, error: httpx.TransportError) -> str:
    """For a fault that may pass. Raises for one that will not."""
    for cause in _chain(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise ConnectionRejected(_about_certificate(address, cause.verify_code)) from error
        if isinstance(cause, socket.gaierror):
            return "its name is not found. Check the address in site.toml, and any proxy"
        if isinstance(cause, ConnectionRefusedError):
            return "nothing listens there. The coordinator is not running, or the address is wrong"
        if isinstance(cause, ssl.SSLError) and cause.errno == ssl.SSL_ERROR_SSL:
            return "what answers there does not speak TLS 1.3. Check the address and its port"
    if isinstance(error, httpx.ProxyError):
        return "the proxy refuses the connection. Check HTTPS_PROXY"
    if isinstance(error, httpx.TimeoutException):
        return "there is no answer. Check the address, the firewall and any proxy"
    return "the connection broke"


def _about_certificate(address: Address, code: int) -> str:
    if code in (_NOT_YET_VALID, _EXPIRED):
        return (
            f"The certificate of {address} is not valid at this machine's date. Check the clock"
            " here and at the coordinator."
        )
    if code in _FOR_ANOTHER_HOST:
        return (
            f"The coordinator's certificate is not for {address.host}. Give site.toml the address"
            " that the coordinator's settings name."
        )
    return (
        f"The certificate of {address} is not from this consortium. Check the address in site.toml,"
        " and that no proxy inspects TLS."
    )


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
