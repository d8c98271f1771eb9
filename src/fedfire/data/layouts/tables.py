"""CSV files as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fedfire.data.labels import bare
from fedfire.data.layouts import limits
from fedfire.data.layouts.documents import as_text, check_lines, read_content
from fedfire.errors import DataError

_HEADER_WITHIN_ROWS = 50
_END = "\uffff"
_SEPARATORS = ",;\t|"
_FILLED_LINE = re.compile(rb'[^\s,;|"][^\r\n]*')


class NoHeaderError(DataError):
    """The file is some other table, or none."""


@dataclass(frozen=True)
class CsvTable:
    file: Path
    header: list[str]
    _content: bytes
    _separator: str
    _rows_above: int
    """The header and any titles."""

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

    def check_rows(self, most: int) -> None:
        """Refuse a table with too many rows before any is parsed. Empty ones do not count."""
        filled = islice(_FILLED_LINE.finditer(self._content), self._rows_above, None)
        limits.check_count(self.file, sum(1 for _ in islice(filled, most + 1)), most, "rows")

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells, of which there may be fewer than the header has."""
        rows = _rows(self.file, self._content, self._separator)
        for line, row in islice(rows, self._rows_above, None):
            if not any(row) or row == self.header:
                continue
            if any(row[len(self.header) :]):
                raise DataError(
                    f"{self.file}, line {line} has more cells than the header. Quote any that"
                    " holds the separator."
                )
            yield line, row

    def rows(self, columns: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
        return ((line, by_name(row, columns)) for line, row in self.cells())


def by_name(row: list[str], columns: Mapping[str, int]) -> dict[str, str]:
    return {name: row[at] if at < len(row) else "" for name, at in columns.items()}


def read_table(file: Path, is_header: Callable[[set[str]], bool], wanted: str) -> CsvTable:
    """The rows below the first whose bare names pass `is_header`, under any separator."""
    content = read_content(file)
    for separator in _SEPARATORS:
        top = islice(_rows(file, content, separator), _HEADER_WITHIN_ROWS)
        for above, (_, row) in enumerate(top, 1):
            if is_header(set(map(bare, set(row)))):
                check_lines(file, content)
                return CsvTable(file, row, content, separator, above)
    raise NoHeaderError(
        f"{file} has no header row with the columns {wanted}. Add one, with commas, semicolons or"
        " tabs between the names."
    )


def _rows(file: Path, content: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    line, room = 1, limits.MAX_ROW_CHARACTERS

    def lines() -> Iterator[str]:
        nonlocal room
        with as_text(file, content) as text:
            while piece := text.readline(room + 1):
                room -= len(piece)
                if room < 0:
                    raise csv.Error
                yield piece
        # An unclosed quotation mark swallows the rest of the file, and so this last row too.
        yield _END

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                raise csv.Error
            limits.check_count(file, len(row), limits.MAX_COLUMNS, "columns")
            yield line, list(map(str.strip, row))
            line, room = reader.line_num + 1, limits.MAX_ROW_CHARACTERS
    except csv.Error as error:
        raise DataError(
            f"{file}, line {line} opens a quotation that never ends, or is far too long. Mend it."
        ) from error
