"""One checked download, by pooch."""

import logging
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests

from fedfire.errors import DataError, UsageError
from fedfire.progress import track

TIMEOUT_S = 30
_CHUNK_BYTES = 2**18

pooch.get_logger().setLevel(logging.WARNING)  # It would print each address, with any password.
_threads = threading.local()


class UnreachableError(DataError):
    """The host gives no answer, so other files from it will fail too."""


def check_host(host: str) -> str:
    try:
        parts = urlsplit(host)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise UsageError("--mirror takes an address that starts with https:// or http://.")
    return host.rstrip("/")


def has_checksum(file: Path, checksum: str) -> bool:
    algorithm, _, digest = checksum.partition(":")
    return bool(pooch.file_hash(str(file), algorithm) == digest)


def fetch(url: str, checksum: str, file: Path, most_bytes: int, *, bar: bool = False) -> Path:
    """`file` appears only when whole and true to `checksum`. If it is so already, it is kept."""
    host = urlsplit(url).hostname

    def download(url: str, partial: str, _: object) -> None:
        # Thousands of small files would each pay for a TLS handshake without a session.
        if not hasattr(_threads, "session"):
            _threads.session = requests.Session()
        with _threads.session.get(url, stream=True, timeout=TIMEOUT_S) as reply:
            reply.raise_for_status()
            stated = reply.headers.get("content-length", "")
            steps = -(-int(stated) // _CHUNK_BYTES) if bar and stated.isdecimal() else 0
            with Path(partial).open("wb") as out:
                for chunk in track(reply.iter_content(_CHUNK_BYTES), "Downloading", steps):
                    if out.tell() + len(chunk) > most_bytes:
                        raise DataError(f"{host} sends more than the {most_bytes:,} bytes expected")
                    out.write(chunk)

    try:
        pooch.retrieve(url, checksum, file.name, file.parent, downloader=download)
    except requests.HTTPError as error:
        status = error.response.status_code if error.response is not None else "an error"
        raise DataError(f"{host} answers {status}") from None
    except requests.RequestException as error:
        raise UnreachableError(f"{host} cannot be reached ({type(error).__name__})") from None
    except ValueError:
        raise DataError(f"what {host} sent has the wrong checksum, and was deleted") from None
    return file
