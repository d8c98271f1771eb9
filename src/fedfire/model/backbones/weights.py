"""Finding a backbone's published weights: in a folder, in the cache, or on the hub."""

import errno
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedfire.data.download.rate_limit import HostError, RateLimiter, retry_after_s
from fedfire.errors import ModelError
from fedfire.progress import log
from fedfire.storage.tensor_file import MAX_HEADER_BYTES

FILE_NAME = "model.safetensors"
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR)


@dataclass(frozen=True)
class HubWeights:
    """A repository on Hugging Face, pinned where fedfire depends on the very weights."""

    repository: str
    revision: str | None = None
    sha256: str | None = None
    size_bytes: int | None = None


@dataclass(frozen=True)
class WeightsFile:
    path: Path
    sha256: str

    def read(self) -> bytes:
        """What is built from them is kept under their hash, so they must still have it."""
        content = self.path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise ModelError(f"{self.path} changed while it was in use. Run this again.")
        return content


def find_weights(
    published: HubWeights, folder: Path | None, flag: str = "--backbone"
) -> WeightsFile:
    """`flag` is how the user gives the folder."""
    if folder is not None:
        return _in_folder(published, folder, flag)
    cached = in_cache(published)
    if cached and (weights := _if_sound(published, cached)):
        return weights
    path = _download(published, flag, damaged=cached)
    if not (weights := _if_sound(published, path)):
        raise ModelError(f"The download {path.resolve()} is damaged. Delete it and run again.")
    return weights


def in_cache(published: HubWeights) -> Path | None:
    """The hub's cache is asked, and never the hub."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(published.repository, FILE_NAME, revision=published.revision)
    return Path(cached) if isinstance(cached, str) else None


def offline_setting() -> str | None:
    """The name of the variable that keeps the hub's client offline, if one does."""
    from huggingface_hub import constants

    if not constants.HF_HUB_OFFLINE:
        return None
    return "HF_HUB_OFFLINE" if os.environ.get("HF_HUB_OFFLINE") else "TRANSFORMERS_OFFLINE"


def _in_folder(published: HubWeights, folder: Path, flag: str) -> WeightsFile:
    path, source = folder / FILE_NAME, f"https://huggingface.co/{published.repository}"
    if not path.is_file():
        raise ModelError(
            f"There is no {FILE_NAME} in {folder}. {flag} takes a folder that holds that file"
            f" from {source}."
        )
    with path.open("rb") as file:
        if MAX_HEADER_BYTES < int.from_bytes(file.read(8), "little") < path.stat().st_size:
            raise ModelError(f"{path} is damaged, or is not safetensors. Fetch it from {source}.")
    weights = _hashed(path)
    if path.stat().st_size == published.size_bytes and weights.sha256 != published.sha256:
        log.warning(
            "%s differs from the published weights. Unless you changed them yourself, it is"
            " damaged: fetch it again from %s.",
            path,
            source,
        )
    return weights


def _hashed(path: Path) -> WeightsFile:
    with path.open("rb") as file:
        return WeightsFile(path, hashlib.file_digest(file, "sha256").hexdigest())


def _if_sound(published: HubWeights, cached: Path) -> WeightsFile | None:
    """Where it can make links, the hub's cache keeps weights in a file named by their SHA-256."""
    name = cached.readlink().name if cached.is_symlink() else ""
    expected = published.sha256 or (name if re.fullmatch("[0-9a-f]{64}", name) else None)
    weights = _hashed(cached)
    return weights if expected in (None, weights.sha256) else None


def _download(published: HubWeights, flag: str, damaged: Path | None) -> Path:
    from huggingface_hub import hf_hub_download

    name = published.repository
    lack = f"The cached {damaged.resolve()} is damaged. " if damaged else ""
    other_way = (
        f"fetch {FILE_NAME} from https://huggingface.co/{name} on another machine and give its"
        f" folder as {flag}."
    )
    if setting := offline_setting():
        raise ModelError(
            f"{lack}Cannot download {name}, since {setting} is set. Unset it, or {other_way}"
        )
    log.info("%sDownloading %s from Hugging Face, this once.", lack, name)
    try:
        _wait_while_busy(published)
        again = damaged is not None
        return Path(
            hf_hub_download(name, FILE_NAME, revision=published.revision, force_download=again)
        )
    except HostError as error:
        raise ModelError(f"{lack}Cannot download {name}. {error} Or {other_way}") from error
    except Exception as error:  # The hub lets its HTTP library's errors through, whichever it is.
        why, remedy = _explained(error)
        raise ModelError(
            f"{lack}Cannot download {name} from the model hub ({why}). {remedy}, or {other_way}"
        ) from error


def _wait_while_busy(published: HubWeights) -> None:
    """The hub's client repeats a refused request at once, and then waits for hours in silence."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(published.repository, FILE_NAME, revision=published.revision)
    limiter = RateLimiter()
    while True:
        with limiter.turn():
            try:
                get_hf_file_metadata(url)
                return
            except Exception as error:  # Any other fault is for the download to retry or report.
                if (reply := _refusal_in(error)) is None:
                    return
            limiter.refused(f"The hub answers {reply.status_code}", retry_after_s(reply.headers))


def _refusal_in(error: BaseException | None) -> Any:
    """The reply of a host that is busy, if that is the error."""
    reply = getattr(error, "response", None)
    return reply if getattr(reply, "status_code", None) in (429, 503) else None


def _explained(error: BaseException) -> tuple[str, str]:
    """The cause, and its remedy."""
    for cause in (error, error.__cause__):
        if (reply := _refusal_in(cause)) is not None:
            return f"it answers {reply.status_code}", "Try again later"
        if isinstance(cause, OSError) and cause.errno in _DISK_ERRORS:
            return f"its cache: {cause.strerror}", "Set HF_HOME to a folder that can be written"
    return type(error).__name__, "Check the connection"
