"""The base of every value that is stored or sent as JSON."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from fedfire.errors import ModelError
from fedfire.storage.atomic import write_atomically


class Record(BaseModel):
    """Frozen, and strict about names so that a misspelt one is never passed over."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


R = TypeVar("R", bound=Record)


def first_error(error: ValidationError) -> str:
    """One line on the first thing that was wrong."""
    problem = error.errors()[0]
    where = ".".join(str(part) for part in problem["loc"])
    return f"{where}: {problem['msg']}" if where else problem["msg"]


def did_you_mean(name: str, known: Iterable[str], otherwise: str) -> str:
    near = difflib.get_close_matches(name, list(known), 1)
    return f"Did you mean {near[0]}?" if near else otherwise


def what_is_wanted(error: ValidationError) -> tuple[str, str]:
    """The first setting that is wrong, and why. The value is left out, since it may be a secret."""
    problem = error.errors()[0]
    wanted = re.sub("^(Value error, |Input |Value |String )", "", problem["msg"])
    wanted = "it is missing" if problem["type"] == "missing" else wanted
    return str(problem["loc"][0]), f"it {wanted}" if wanted.startswith("should") else wanted


def load_record(form: type[R], file: Path, advice: str) -> R:
    try:
        return form.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise ModelError(
            f"{file} is damaged, or from a later fedfire ({first_error(error)}). {advice}"
        ) from error


def store_record(file: Path, record: Record, mode: int = 0o666) -> None:
    write_atomically(file, record.model_dump_json(indent=1).encode(), mode)
