"""Whether a new model is worse than an old one, judged on the very same pictures."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from fedfire.storage.records import Record


@dataclass(frozen=True)
class Tolerance:
    """A model is worse if it makes more mistakes by over both of these."""

    share: float
    """Of the pictures."""
    deviations: float
    """Of what chance would give, if each disagreement were the toss of a coin."""


HELD_OUT = Tolerance(0.01, 2.5)
NONE = Tolerance(0, 0)


class PairedAlarms(Record):
    """How many pictures of one kind raise an alarm under each model."""

    pictures: int
    old: int
    new: int
    both: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> Self:
        listed = list(pairs)
        old, new = (sum(pair[at] for pair in listed) for at in (0, 1))
        return cls(pictures=len(listed), old=old, new=new, both=sum(map(all, listed)))

    def margin(self, tolerance: Tolerance) -> float:
        disagreements = self.old + self.new - 2 * self.both
        return max(tolerance.share * self.pictures, tolerance.deviations * math.sqrt(disagreements))


class ModelComparison(Record):
    source: str
    """What the pictures are, such as "held-out pictures"."""
    fires: PairedAlarms
    neutrals: PairedAlarms

    @property
    def extra_mistakes(self) -> int:
        return self.fires.old - self.fires.new + self.neutrals.new - self.neutrals.old

    def objections(self, tolerance: Tolerance) -> list[str]:
        fires, neutrals, said = self.fires, self.neutrals, []
        if fires.old - fires.new > fires.margin(tolerance):
            said.append(
                f"Of {fires.pictures:,} {self.source} with fire or smoke, it catches"
                f" {fires.new:,} where the older model catches {fires.old:,}."
            )
        if neutrals.new - neutrals.old > neutrals.margin(tolerance):
            said.append(
                f"Of {neutrals.pictures:,} {self.source} with no fire, it alarms at"
                f" {neutrals.new:,} where the older model alarms at {neutrals.old:,}."
            )
        return said
