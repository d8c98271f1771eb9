"""Text, JSON, YAML and XML, read within limits. Letter case in keys and tags does not matter."""

import io
import json
import math
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from fedfire.data.decoding import reading
from fedfire.errors import DataError, PictureError

MAX_BYTES = 128 * 2**20
MAX_YAML_BYTES = 2**18
MAX_NESTING = 64
MAX_ALIASES = 16


def read_text(file: Path, most_bytes: int = MAX_BYTES) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(_bytes(file, most_bytes)), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise DataError(
            f"{file} is not UTF-8 text. Save it as UTF-8, or from a spreadsheet as 'CSV UTF-8'."
        ) from error


def read_json(file: Path) -> Any:
    try:
        return json.loads(read_text(file), object_hook=_lower_keys)
    except RecursionError as error:
        raise DataError(f"{file} is nested too deeply to hold labels.") from error
    except MemoryError as error:
        raise DataError(f"{file} needs more memory than there is. Split it.") from error
    except ValueError as error:
        raise DataError(f"{file} is not valid JSON: {error}. Mend or export it again.") from error


def read_xml(file: Path) -> Element:
    content, depth = _bytes(file, MAX_BYTES).lstrip(), 0
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_NESTING:
                raise DataError(f"{file} is nested over {MAX_NESTING} deep, as no labels are.")
            if event == "end":
                element.tag = element.tag.rpartition("}")[2].lower()
                element.attrib = _lower_keys(element.attrib)
    except DefusedXmlException as error:
        raise DataError(f"{file} declares XML entities, which are refused. Remove them.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise DataError(f"{file} is not valid XML: {error}. Mend it, and save as UTF-8.") from error
    root: Element = element
    return root


def read_yaml(file: Path) -> Any:
    """Every scalar stays text: YAML's own rules would turn a class named `no` into False."""
    # Within double quotes, C:\Users would be an escape.
    text = re.sub(
        r"(?im)^\s*(path|train|val|valid|test)\s*:.*",
        lambda line: line[0].replace("\\", "/"),
        read_text(file, MAX_YAML_BYTES).expandtabs(2),
    )
    try:
        _check_yaml(file, text)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        where = f"{file}, line {mark.line + 1}" if mark else file
        raise DataError(f"{where} is not valid YAML: {problem}. Mend it.") from error


def number(value: object) -> float:
    """A finite number, perhaps with a decimal comma. Anything else is a ValueError."""
    try:
        found = float(str(value).replace(",", "."))
    except ValueError:
        found = math.nan
    if not math.isfinite(found):
        raise ValueError("a number is missing" if not value else f"{value!r:.40} is no number")
    return found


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
            raise DataError(f"{file} is nested over {MAX_NESTING} deep, as no list of classes is.")
        if aliases > MAX_ALIASES:
            raise DataError(f"{file} has over {MAX_ALIASES} YAML aliases. Write the values out.")


def _lower_keys(pairs: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in pairs.items()}


def _bytes(file: Path, most: int) -> bytes:
    try:
        with reading(file) as size:
            if size > most:
                raise DataError(f"{file} is over {most / 2**20:g} MiB. Split it or cut it down.")
            return file.read_bytes()
    except PictureError as error:
        raise DataError(f"Cannot read {file}: {error}.") from error
