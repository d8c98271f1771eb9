"""A study's findings as CSV files, SVG charts and one page."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import cycle
from pathlib import Path

from matplotlib.ticker import MaxNLocator

from fedfire.runs.report.page import fill
from fedfire.runs.report.plots import as_svg, as_uri, new_axes
from fedfire.storage.atomic import write_atomically
from fedfire.storage.spreadsheet import BYTE_ORDER_MARK, csv_lines
from fedfire.study.findings import Cell, Chart, Findings, Table
from fedfire.study.scales import SCALES, Scale

_COLOURS = ("#1f5fa8", "#c8500a", "#2a7f4f", "#7a3f9d", "#555555", "#a08000")
_MARKERS = "os^Dvx"


def write_report(
    out: Path, scale: Scale, done: Mapping[str, Findings], missing: Sequence[str]
) -> Path:
    claims: list[dict[str, Cell]] = [
        {"Part": part, "Claim": claim.says, "Found": claim.found, "Verdict": claim.verdict}
        for part, findings in done.items()
        for claim in findings.claims
    ]
    tables = [table for findings in done.values() for table in findings.tables]
    for table in (Table(name="claims", title="", rows=claims), *tables):
        write_atomically(out / f"{table.name}.csv", _as_csv(table))
    charts = [chart for findings in done.values() for chart in findings.charts]
    drawn = {chart.name: _draw(chart.model_dump_json()) for chart in charts}
    for name, svg in drawn.items():
        write_atomically(out / f"{name}.svg", svg)
    page = fill(
        "study/study.html",
        scale=scale,
        changes=_changes(scale),
        done=done,
        missing=missing,
        pictures={name: as_uri(svg) for name, svg in drawn.items()},
        columns=columns_of,
        text=as_text,
    )
    write_atomically(report := out / "report.html", page.encode())
    return report


def columns_of(table: Table) -> list[str]:
    return list(dict.fromkeys(name for row in table.rows for name in row))


def as_text(cell: Cell) -> str:
    if isinstance(cell, tuple):
        return f"{cell[0]} to {cell[1]}"
    return "" if cell is None else cell if isinstance(cell, str) else f"{cell:,}"


def _as_csv(table: Table) -> bytes:
    """An interval takes two columns, so that its ends are numbers."""
    names = columns_of(table)
    rows: list[list[object]] = [[] for _ in range(len(table.rows) + 1)]
    for name in names:
        ends = [f"{name} {end}" for end in ("from", "to")] if name.endswith("interval") else [name]
        rows[0] += ends
        for cells, row in zip(rows[1:], table.rows, strict=True):
            cell = row.get(name)
            cells += cell if isinstance(cell, tuple) else [cell] * len(ends)
    return (BYTE_ORDER_MARK + csv_lines(rows)).encode()


@lru_cache(32)
def _draw(as_json: str) -> bytes:
    """The report is written again after every part, and drawing is most of that work."""
    chart = Chart.model_validate_json(as_json)
    axes = new_axes(chart.x_label, chart.y_label)
    for line, colour, marker in zip(chart.lines, cycle(_COLOURS), cycle(_MARKERS)):
        x, y = ([point[at] for point in line.points] for at in (0, 1))
        axes.plot(x, y, color=colour, marker=marker, markersize=3.5, label=line.label)
        if line.spans:
            low, high = zip(*line.spans, strict=True)
            axes.fill_between(x, low, high, color=colour, alpha=0.1, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if chart.log_x:
        axes.set_xscale("log")
    if chart.log_y:
        axes.set_yscale("log")
    axes.set_title(chart.title, loc="left", fontsize=10)
    axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.45, -0.2))
    return as_svg(axes)


def _changes(scale: Scale) -> list[str]:
    """Where the scale departs from the paper's."""
    paper = SCALES["paper"]
    own, papers = (
        {
            "the most pictures used": each.most or "all",
            "the most for curves": each.max_for_curves or each.most or "all",
            **{name.replace("_", " "): value for name, value in each.settings.items()},
            "figure 7": f"{each.short_rounds} rounds of {each.short_epochs} epochs",
            "table 4's fedavg": each.table_4 or "as the others",
            "the YOLO-style rival": f"{each.yolo.size_px} px, {each.yolo.epochs} epochs",
        }
        for each in (scale, paper)
    )

    def words(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name.replace('_', ' ')} {each}" for name, each in value.items())
        return str(value)

    return [
        f"{name}: {words(value)}"
        + f" (at full scale: {words(papers.get(name))})" * (name in papers)
        for name, value in own.items()
        if value != papers.get(name)
    ]
