"""The base of every value that is stored or sent as JSON."""

import codecs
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


def load_record(form: type[R], file: Path, advice: str, max_bytes: int | None = None) -> R:
    """`advice` says what to do about a damaged file. `max_bytes` is for files from other people."""
    what = form.model_fields["format"].default if "format" in form.model_fields else "record"
    content = read_small_file(file, what, max_bytes) if max_bytes else file.read_bytes()
    try:
        return form.model_validate_json(content)
    except ValidationError as error:
        raise ModelError(
            f"{file} is damaged, is from a later fedfire, or is not the {what} file"
            f" ({first_error(error)}). {advice}"
        ) from error


def read_small_file(file: Path, what: str, max_bytes: int) -> bytes:
    """Without the byte order mark that an editor may have added."""
    if not file.is_file():
        raise ModelError(f"There is no {what} file at {file}. Check the path.")
    if file.stat().st_size > max_bytes:
        raise ModelError(
            f"{file} is over {max_bytes >> 20} MiB, so it is not the {what} file. Check the path."
        )
    return file.read_bytes().removeprefix(codecs.BOM_UTF8)


def store_record(file: Path, record: Record, mode: int = 0o666) -> None:
    write_atomically(file, record.model_dump_json(indent=1).encode(), mode)
