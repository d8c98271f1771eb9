"""What a part of the study comes to: tables, charts, and a verdict on each claim."""

from typing import Literal

from fedfire.storage.records import Record

Verdict = Literal["holds", "fails", "cannot be told"]
Cell = str | int | float | tuple[float, float] | None
"""A pair is an interval. Its column's name ends in `interval`."""


class Table(Record):
    name: str
    """Of its CSV file."""
    title: str
    rows: list[dict[str, Cell]]
    shown: bool = True
    """A long table is left to its file."""


class Series(Record):
    label: str
    points: list[tuple[float, float]]
    spans: list[tuple[float, float]] | None = None


class Chart(Record):
    name: str
    title: str
    x_label: str
    y_label: str
    lines: list[Series]
    log_x: bool = False
    log_y: bool = False


class Claim(Record):
    says: str
    found: str
    verdict: Verdict


class Findings(Record):
    format: Literal["findings"] = "findings"
    version: Literal[1] = 1
    title: str
    method: str
    seeds: int = 1
    tables: list[Table]
    charts: list[Chart] = []  # noqa: RUF012
    claims: list[Claim] = []  # noqa: RUF012
    notes: list[str] = []  # noqa: RUF012


def verdict(holds: bool, fails: bool) -> Verdict:
    return "holds" if holds else "fails" if fails else "cannot be told"


def all_of(*verdicts: Verdict) -> Verdict:
    return verdict(set(verdicts) == {"holds"}, "fails" in verdicts)


def percent(rate: float | None) -> float | None:
    return None if rate is None else round(100 * rate, 1)
