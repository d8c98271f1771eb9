"""Reading a settings file."""

import tomllib
from pathlib import Path
from typing import Any

from fedfire.errors import UsageError


def read_toml(file: Path, max_bytes: int) -> dict[str, Any]:
    if not file.is_file() or file.stat().st_size > max_bytes:
        raise UsageError(
            f"Settings are a TOML file of at most {max_bytes >> 10} KiB, and {file} is none."
        )
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f'{file} is not valid TOML: {error}. Write lines such as name = "text", and put a path'
            " with backslashes in 'single quotes'."
        ) from error
