"""The report's plots, as SVG. No text of the user's goes into them."""

import base64
import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedfire.evaluation.metrics import Scores
from fedfire.federation.checkpoint import RoundRecord

_BLUE, _ORANGE, _GREEN = "#1f5fa8", "#c8500a", "#2a7f4f"


def roc_plot(points: Sequence[tuple[float, float]], test: Scores) -> str:
    axes = new_axes("False positive rate", "True positive rate")
    axes.plot(*zip(*points, strict=True), color=_BLUE, clip_on=False)
    for rates, label, marker, colour in (
        (test, "alarm threshold", "o", _ORANGE),
        (test.likeliest, "likeliest class", "x", _GREEN),
    ):
        axes.plot(rates.fpr or 0, rates.tpr or 0, marker, color=colour, label=label, clip_on=False)
    axes.set_xscale("function", functions=(lambda x: abs(x) ** 0.5, lambda x: x**2))
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.01, 0.05, 0.1, 0.25, 0.5, 1])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="lower right", frameon=False)
    return as_uri(as_svg(axes))


def rates_plot(rounds: Sequence[RoundRecord]) -> str:
    axes = _by_round(rounds, "Validation, at the likeliest class")
    for name, colour, marker in (("acc", _BLUE, "o"), ("tpr", _GREEN, "^"), ("fpr", _ORANGE, "s")):
        _curve(axes, rounds, name, color=colour, marker=marker, label=name.upper())
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(frameon=False)
    return as_uri(as_svg(axes))


def loss_plot(rounds: Sequence[RoundRecord]) -> str:
    axes = _by_round(rounds, "Validation loss")
    _curve(axes, rounds, "loss", color=_BLUE, marker="o")
    axes.set_ylim(bottom=0)
    return as_uri(as_svg(axes))


def _curve(
    axes: Axes, rounds: Sequence[RoundRecord], name: str, color: str, marker: str, label: str = ""
) -> None:
    scored = [record for record in rounds if record.validation]
    values = [getattr(record.validation, name) for record in scored]
    axes.plot(
        [r.round for r in scored],
        values,
        color=color,
        marker=marker,
        markersize=3,
        label=label,
        clip_on=False,
    )


def _by_round(rounds: Sequence[RoundRecord], label: str) -> Axes:
    failed = [record.round for record in rounds if not record.ok]
    axes = new_axes("Round (failed ones are shaded)" if failed else "Round", label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for number in failed:
        axes.axvspan(number - 0.5, number + 0.5, color="#eeeeee", linewidth=0)
    return axes


def new_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.6, 3.3), layout="constrained").add_subplot(
        xlabel=x_label, ylabel=y_label
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e4e4")
    return axes


def as_svg(axes: Axes) -> bytes:
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})  # type: ignore[union-attr]
    return svg.getvalue()


def as_uri(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
