"""Finding a backbone's published weights: in a folder, in the cache, or on the hub."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from fedfire.errors import ModelError
from fedfire.progress import log

FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class Published:
    """A repository on Hugging Face, pinned where fedfire depends on the very weights."""

    repository: str
    revision: str | None = None
    sha256: str | None = None


@dataclass(frozen=True)
class Weights:
    path: Path
    sha256: str


def find_weights(published: Published, folder: Path | None, flag: str = "--backbone") -> Weights:
    """`flag` is how the user gives the folder."""
    path = _from_hub(published, flag) if folder is None else folder / FILE_NAME
    if not path.is_file():
        raise ModelError(
            f"There is no {FILE_NAME} in {folder}. {flag} takes a folder that holds that file"
            f" from https://huggingface.co/{published.repository}."
        )
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if folder is None and published.sha256 not in (None, sha256):
        raise ModelError(f"The download {path.resolve()} is damaged. Delete it and run again.")
    return Weights(path, sha256)


def _from_hub(published: Published, flag: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name, revision = published.repository, published.revision
    cached = try_to_load_from_cache(name, FILE_NAME, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading %s from Hugging Face, this once.", name)
    try:
        return Path(hf_hub_download(name, FILE_NAME, revision=revision))
    except Exception as error:  # The hub lets its HTTP library's errors through, whichever it is.
        raise ModelError(
            f"Cannot download {name} from the model hub ({type(error).__name__}). Check the"
            f" connection, or fetch {FILE_NAME} from https://huggingface.co/{name} on another"
            f" machine and give its folder as {flag}."
        ) from error
