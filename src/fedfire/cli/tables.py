"""Scores as plain text."""

from collections.abc import Mapping
from pathlib import Path

from rich.cells import cell_len

from fedfire.cli.terminal import printable, say
from fedfire.evaluation.metrics import Scores
from fedfire.progress import count
from fedfire.runs.report.wording import percent, span
from fedfire.watch.clip_evaluation import ClipScores

_MAX_SITES = 20


def print_scores(scores: Scores, what: str) -> None:
    likeliest, intervals = scores.likeliest, scores.intervals
    say(f"{count(scores.pictures, what)}, alarming at a score of {scores.threshold:.3f}:")
    _table(
        ["", "ACC", "TPR", "FPR", "AUC"],
        ["at the threshold", *map(percent, (scores.acc, scores.tpr, scores.fpr, scores.auc))],
        ["95% interval", *(span(intervals[name]) for name in ("acc", "tpr", "fpr", "auc"))],
        [
            "at the likeliest class",
            *map(percent, (likeliest.acc, likeliest.tpr, likeliest.fpr)),
            "",
        ],
    )
    _table(
        ["", *(f"said {label}" for label in scores.confusion)],
        *([f"is {label}", *map(str, row.values())] for label, row in scores.confusion.items()),
    )
    if 1 < len(scores.sites) <= _MAX_SITES:
        _table(
            ["", "pictures", "ACC", "TPR", "FPR"],
            *(
                [printable(name), str(site.pictures), *map(percent, (site.acc, site.tpr, site.fpr))]
                for name, site in scores.sites.items()
            ),
        )


def print_comparison(models: Mapping[str, Scores | None]) -> None:
    """Of models that were scored on the same pictures."""
    scored = {name: scores for name, scores in models.items() if scores}
    say(f"On this site's {count(next(iter(scored.values())).pictures, 'test picture')}:")
    _table(
        ["", "ACC", "TPR", "FPR", "AUC"],
        *([name, *map(percent, (s.acc, s.tpr, s.fpr, s.auc))] for name, s in scored.items()),
    )


def print_clip_scores(scores: ClipScores) -> None:
    def seconds(value: float | None) -> str:
        return "" if value is None else f"{value:.1f} s"

    _table(
        ["", "is", "onset", "first alarm", "faults"],
        *(
            [
                printable(Path(clip.path).name),
                clip.label,
                seconds(clip.onset_s),
                seconds(min(clip.alarms_s, default=None)) or "none",
                " ".join(clip.faults),
            ]
            for clip in scores.clips
        ),
    )
    delay = f", a median of {seconds(scores.median_delay_s)} after the onset" * bool(scores.caught)
    say(f"Caught {scores.caught} of {count(scores.events, 'event')}{delay}.")
    say(
        f"Early alarms: {scores.early}. Neutral clips that alarmed: {scores.neutral_alarmed} of"
        f" {scores.neutral}."
    )
    if scores.false_alarms_per_hour is not None:
        say(
            f"{scores.false_alarms_per_hour:.1f} false alarms per camera-hour:"
            f" {scores.false_alarms} in {3600 * scores.quiet_hours:.0f} s of quiet footage."
        )


def _table(*rows: list[str]) -> None:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        padded = (cell.rjust(width + 3) for cell, width in zip(cells, widths[1:], strict=True))
        say(f"  {name}{' ' * (widths[0] - cell_len(name))}{''.join(padded)}".rstrip())
    say()
