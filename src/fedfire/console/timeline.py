"""An alarm's scores over time, as the coordinates of a small chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fedfire.watch.client import (
    IncidentEvent,
)

WIDTH, HEIGHT = 600, 140
_BEFORE_S = 60
_GAP_S = 15
"""Only the looks that led up to each event are stored, so a long alarm has gaps."""


@dataclass(frozen=True)
class Timeline:
    lines: list[list[tuple[float, float]]]
    threshold: float
    threshold_y: float
    events: Sequence[tuple[float, str]]
    ends_s: tuple[int, int]
    """The chart's first and last moment, from the start of the alarm."""

    @classmethod
    def of(cls, steps: Sequence[IncidentEvent]) -> Self | None:
        known = [(event, detail) for event, detail in steps if detail and detail.scores]
        if not known:
            return None
        (first, opening), last = known[0], known[-1][0]
        scores = {t: s for _, own in known for t, s in own.scores if t >= first.time_s - _BEFORE_S}
        start_s = min(*scores, first.time_s)
        length_s = max(*scores, last.time_s, start_s + 1) - start_s

        def x(time_s: float) -> float:
            return round(WIDTH * (time_s - start_s) / length_s, 1)

        lines: list[list[tuple[float, float]]] = []
        before_s = float("-inf")
        for time_s, score in sorted(scores.items()):
            if time_s - before_s > _GAP_S:
                lines.append([])
            lines[-1].append((x(time_s), _y(score)))
            before_s = time_s
        events = [(x(event.time_s), event.event) for event, _ in known]
        ends_s = round(start_s - first.time_s), round(start_s + length_s - first.time_s)
        return cls(lines, opening.threshold, _y(opening.threshold), events, ends_s)


def _y(score: float) -> float:
    return round(HEIGHT * (1 - score), 1)
