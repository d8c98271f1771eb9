"""A connection to a camera. Over TLS, none is handed out before its certificate has passed."""

import base64
import hashlib
import re
import socket
import ssl
from functools import cache
from pathlib import Path
from urllib.parse import SplitResult

import certifi

from fedfire.watch.capture.errors import Unreachable
from fedfire.watch.config.settings import CameraConfig

_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]+)-----END")


def host_and_port(address: SplitResult) -> tuple[str, int]:
    try:
        host = (address.hostname or "").encode("idna").decode()
        return host, address.port or _PORTS[address.scheme]
    except ValueError:
        raise Unreachable("its host name or port is not valid") from None


def connect(camera: CameraConfig, address: SplitResult, timeout_s: float) -> socket.socket:
    place = host_and_port(address)
    if address.scheme not in ("https", "rtsps"):
        return socket.create_connection(place, timeout_s)
    if camera.fingerprint:
        complaint = "its certificate is not the pinned one"
        return _pinned(place, timeout_s, {camera.fingerprint}, complaint)
    try:
        return _secured(place, timeout_s, _trusting(camera.ca_file))
    except ssl.SSLCertVerificationError as error:
        complaint = f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
    # A ca_file that holds the camera's very certificate pins it, whatever name that bears.
    return _pinned(place, timeout_s, _fingerprints_in(camera.ca_file), complaint)


def _pinned(
    place: tuple[str, int], timeout_s: float, pins: set[str], complaint: str
) -> ssl.SSLSocket:
    context = _context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    # The handshake still proves that the camera holds the key of the certificate that it shows.
    connection = _secured(place, timeout_s, context)
    shown = hashlib.sha256(connection.getpeercert(binary_form=True) or b"").digest()
    if shown.hex() in pins:
        return connection
    connection.close()
    raise Unreachable(
        f"{complaint}; if the camera's own certificate has the SHA-256 fingerprint"
        f" {shown.hex(':').upper()}, give that as the setting fingerprint"
    )


def _secured(place: tuple[str, int], timeout_s: float, context: ssl.SSLContext) -> ssl.SSLSocket:
    with socket.create_connection(place, timeout_s) as plain:
        return context.wrap_socket(plain, server_hostname=place[0])


def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # Python's own list shuts out the many cameras that have only RSA key exchange, or a short key.
    context.set_ciphers("HIGH:!aNULL:!PSK:!SRP:@SECLEVEL=1")
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _trusting(ca_file: Path | None) -> ssl.SSLContext:
    if not ca_file:
        return _trusting_public_authorities()
    context = _context()
    try:
        context.load_verify_locations(ca_file)
    except OSError:
        raise Unreachable("its ca_file cannot be read as certificates in PEM form") from None
    return context


@cache
def _trusting_public_authorities() -> ssl.SSLContext:
    return _trusting(Path(certifi.where()))


def _fingerprints_in(ca_file: Path | None) -> set[str]:
    """The certificates are not parsed, since a strict parser refuses many a factory's."""
    blocks = _PEM.findall(ca_file.read_bytes()) if ca_file else []
    return {hashlib.sha256(base64.b64decode(block)).hexdigest() for block in blocks}
