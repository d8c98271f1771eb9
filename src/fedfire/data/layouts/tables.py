"""CSV files as people and spreadsheets save them."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fedfire.data.labels import bare
from fedfire.data.layouts.documents import read_text
from fedfire.errors import DataError

_HEADER_WITHIN_ROWS = 50
_END = "\uffff"
_SEPARATORS = ",;\t|"

_Rows = Iterator[tuple[int, list[str]]]


class NoHeaderError(DataError):
    """The file is some other table, or none."""


@dataclass(frozen=True)
class Table:
    file: Path
    header: list[str]
    _rows: _Rows

    def columns(self, spellings: Mapping[str, Sequence[str]]) -> dict[str, int]:
        """The place of each column that the header has, under the first spelling that it uses."""
        names = [bare(cell) for cell in self.header]
        columns = {}
        for column, words in spellings.items():
            if word := next((word for word in words if word in names), None):
                if names.count(word) > 1:
                    raise DataError(f"{self.file} has two columns named {word!r}. Remove one.")
                columns[column] = names.index(word)
        return columns

    def rows(self, columns: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line number and cells. A table can be gone through once."""
        for line, row in self._rows:
            if not any(row) or row == self.header:
                continue
            if any(row[len(self.header) :]):
                raise DataError(
                    f"{self.file}, line {line} has more cells than the header. Quote any that"
                    " holds the separator."
                )
            yield line, {name: row[at] if at < len(row) else "" for name, at in columns.items()}


def read_table(file: Path, is_header: Callable[[set[str]], bool], wanted: str) -> Table:
    """The rows below the first whose bare names pass `is_header`, under any separator."""
    text = read_text(file)
    for separator in _SEPARATORS:
        rows = _rows(file, text, separator)
        for _, row in islice(rows, _HEADER_WITHIN_ROWS):
            if is_header({bare(cell) for cell in row}):
                return Table(file, row, rows)
    raise NoHeaderError(
        f"{file} has no header row with the columns {wanted}. Add one, with commas, semicolons or"
        " tabs between the names."
    )


def _rows(file: Path, text: str, separator: str) -> _Rows:
    # An unclosed quotation mark swallows the rest of the file, and so this last row too.
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                raise csv.Error
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{file}, line {line} opens a quotation that never ends, or is far too long. Mend it."
        ) from error
