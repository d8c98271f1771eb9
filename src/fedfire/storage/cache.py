"""Where fedfire keeps what it can make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_path() -> Path:
    return Path(os.environ.get("FEDFIRE_CACHE") or user_cache_path("fedfire"))


def cache_folder() -> Path:
    """Private to the user, since it holds frames, and features that can betray their pictures."""
    folder = cache_path()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
