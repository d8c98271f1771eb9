"""Text, JSON and YAML, read within limits. Letter case in keys does not matter."""

import io
import json
import math
import re
import reprlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from fedfire.data.decoding import reading
from fedfire.data.layouts import limits
from fedfire.data.layouts.limits import MAX_ALIASES, MAX_BYTES, MAX_NESTING, MAX_YAML_BYTES
from fedfire.errors import DataError, PictureError

MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What a reader meets in a document that is not laid out as it should be."""

_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlevel = 80, 2


def read_content(file: Path, max_bytes: int = MAX_BYTES) -> bytes:
    try:
        with reading(file) as size:
            if size > max_bytes:
                most = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
                raise DataError(f"{file} is over {most}. Split it or cut it down.")
            return file.read_bytes()
    except PictureError as error:
        raise DataError(f"Cannot read {file}: {error}.") from error


def read_start(file: Path, max_bytes: int) -> str:
    """Enough of a file of any size to tell what it is about, or nothing if it cannot be read."""
    try:
        with reading(file), file.open("rb") as opened:
            return opened.read(max_bytes).decode("utf-8-sig", "replace")
    except PictureError:
        return ""


@contextmanager
def as_text(file: Path, content: bytes) -> Iterator[io.TextIOWrapper]:
    try:
        yield io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            f"{file} is not UTF-8 text. Save it as UTF-8, or from a spreadsheet as 'CSV UTF-8'."
        ) from error


def read_text(file: Path, max_bytes: int = MAX_BYTES) -> str:
    with as_text(file, read_content(file, max_bytes)) as text:
        return text.read()


def read_lines(file: Path) -> Iterator[str]:
    check_lines(file, content := read_content(file))
    with as_text(file, content) as text:
        yield from text


def check_lines(file: Path, content: bytes) -> None:
    ends = content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")
    limits.check_count(file, ends, limits.MAX_LINES, "lines")


def read_json(file: Path) -> Any:
    try:
        text = read_text(file)
        if sys.getsizeof(text) + limits.json_memory(text) > limits.MAX_JSON_MEMORY:
            raise DataError(f"{file} has more values than fit in 2 GB. Split it or cut it down.")
        return json.loads(text, object_hook=LowerKeys(file).of)
    except RecursionError as error:
        raise DataError(f"{file} is nested too deeply to hold labels.") from error
    except MemoryError as error:
        raise DataError(f"{file} needs more memory than there is. Split it.") from error
    except ValueError as error:
        raise DataError(f"{file} is not valid JSON: {error}. Mend or export it again.") from error


def read_yaml(file: Path) -> Any:
    """Every scalar stays text: YAML's own rules would turn a class named `no` into False."""
    # Within double quotes, C:\Users would be an escape.
    text = re.sub(
        r"(?im)^ *(path|train|val|valid|test) *:.*",
        lambda line: line[0].replace("\\", "/"),
        read_text(file, MAX_YAML_BYTES).expandtabs(2),
    )
    try:
        _check_yaml(file, text)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        shape = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        where = f"{file}, line {shape.line + 1}" if shape else file
        raise DataError(f"{where} is not valid YAML: {problem}. Mend it.") from error


def number(value: Any) -> float:
    """A finite number, perhaps with a decimal comma. Anything else is a ValueError."""
    try:
        if isinstance(value, str):
            found = float(value.replace(",", "."))
        else:
            found = float(value) if type(value) in (float, int) else math.nan
    except (ValueError, OverflowError):
        found = math.nan
    if not math.isfinite(found):
        if value in (None, ""):
            raise ValueError("a number is missing" + " or null" * (value is None))
        raise ValueError(f"{'NaN' if value != value else shown(value)} is no number")
    return found


@contextmanager
def problem_in(entry: str) -> Iterator[None]:
    """Makes a ValueError that names the entry of whatever goes wrong in reading it."""
    try:
        yield
    except MALFORMED as error:
        raise ValueError(f"{entry}: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    return str(error) if isinstance(error, ValueError) else "a value is null or of the wrong kind"


def shown(value: object) -> str:
    """A value of any size, short enough for a message."""
    return _SHORT.repr(value)


class LowerKeys(dict[str, str]):
    """A file's keys in lower case, with one copy of each however often it stands."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def __missing__(self, key: str) -> str:
        limits.check_count(self._file, len(self) + 1, limits.MAX_KEYS, "different keys or tags")
        return self.setdefault(key, key.lower())

    def of(self, pairs: dict[str, Any]) -> dict[str, Any]:
        return {self[key]: value for key, value in pairs.items()} if pairs else pairs


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                key.value = key.value.lower()
                if key.value in seen:
                    problem = f"{key.value!r} stands twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _check_yaml(file: Path, text: str) -> None:
    depth = aliases = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_NESTING:
            raise DataError(
                f"{file} is nested over {MAX_NESTING} levels deep, so it cannot be a list of"
                " classes."
            )
        if aliases > MAX_ALIASES:
            raise DataError(f"{file} has over {MAX_ALIASES} YAML aliases. Write the values out.")
