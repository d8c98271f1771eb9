"""What a manager needs to know of a run: when it was, who took part, and what it gained."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from fedfire.evaluation.comparison import ModelComparison
from fedfire.progress import count

FEW_PICTURES = 100


def too_few(pictures: int) -> str | None:
    """A caution for scores that rest on so many pictures."""
    if not 0 < pictures < FEW_PICTURES:
        return None
    return (
        f"These scores rest on only {count(pictures, 'test picture')}, which is too few to rely on."
        f" One more mistake would cost {100 / pictures:.0f} of the 100 points of accuracy."
    )


@dataclass(frozen=True)
class RunOverview:
    model_id: str
    sites: Sequence[str]
    on_one_machine: bool = False
    older: str | None = None
    """What the new model was compared with, such as "the starter"."""
    comparison: ModelComparison | None = None
    objections: Sequence[str] = ()
    utc: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def gain(self) -> str:
        found = self.comparison
        if not self.older:
            return "The model was not compared with an earlier one."
        if not (found and (pictures := found.fires.pictures + found.neutrals.pictures)):
            return (
                f"The model could not be compared with {self.older} on held-out pictures. That"
                " takes enough such pictures, a run without noise, and upgraded sites."
            )
        fires, neutrals = found.fires, found.neutrals
        more = found.extra_mistakes
        verdict = f"{count(abs(more), 'mistake')} {'more' if more > 0 else 'fewer'} than"
        said = (
            f"On {count(pictures, 'picture')} that were held out for validation or testing, the new"
            f" model makes {verdict if more else 'as many mistakes as'} {self.older}."
            f" Of {fires.pictures:,} with fire or smoke, the new model"
            f" catches {fires.new:,}, and {self.older} catches {fires.old:,}. Of"
            f" {neutrals.pictures:,} with neither, the new model raises a false alarm at"
            f" {neutrals.new:,}, and {self.older} at {neutrals.old:,}."
        )
        if pictures < FEW_PICTURES:
            said += " That is too few pictures to show a small gain or loss."
        return said
