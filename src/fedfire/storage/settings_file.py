"""Reading and checking settings, from a TOML file or from flags, for every command."""

import difflib
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BeforeValidator, ValidationError

from fedfire.errors import UsageError
from fedfire.storage.records import R


def read_toml(file: Path, max_bytes: int) -> dict[str, Any]:
    if not file.is_file() or file.stat().st_size > max_bytes:
        raise UsageError(
            f"There is no TOML file of at most {max_bytes >> 10} KiB at {file}. Check the path."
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


def normalised(
    table: Mapping[str, Any],
    where: str,
    folder: Path,
    is_path: Callable[[str, str], bool],
    synonyms: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Names in lower case and with underscores, and paths as seen from the file's `folder`."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = setting_name(key)
        name = (synonyms or {}).get(name, name)
        if name in values:
            raise UsageError(f"{where} sets {name} twice. Remove one of the two lines.")
        if isinstance(value, str) and is_path(name, value):
            value = folder / Path(value).expanduser()
        values[name] = value
    return values


def setting_name(key: str) -> str:
    return key.lower().replace("-", "_")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse_unknown(names: Iterable[str], known: Collection[str], where: str, advice: str) -> None:
    for name in sorted(set(names).difference(known)):
        raise UsageError(f"{where} has no setting {name!r}. {did_you_mean(name, known, advice)}")


def validated(
    form: type[R],
    values: Mapping[str, Any],
    place_of: Callable[[str], str],
    holds_secrets: bool = False,
) -> R:
    """`place_of` says where the user gave a setting. With secrets, no message quotes a value."""
    try:
        return form(**values)
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0])
    if name not in values:
        raise UsageError(f"{place_of(name)} is missing. Add it.")
    why = re.sub("^(Value error, |Input |Value |String |Path )", "", problem["msg"])
    if problem["type"] == "too_short" and not values[name]:
        why = "should not be empty"
    why = f"it {why}" if why.startswith(("should", "does")) else why
    shown = "used" if holds_secrets else repr(values[name])
    raise UsageError(f"{place_of(name)} cannot be {shown}: {why}.")


def did_you_mean(name: str, known: Iterable[str], otherwise: str) -> str:
    near = difflib.get_close_matches(name, list(known), 1)
    return f"Did you mean {near[0]}?" if near else otherwise


def as_words(value: Any) -> Any:
    """A list, however it is typed: ["a", "b"], "a, b" or "A"."""
    listed = value.replace(",", " ").split() if isinstance(value, str) else value
    return [str(word).strip().lower() for word in listed] if isinstance(listed, list) else listed


WordList = BeforeValidator(as_words)
