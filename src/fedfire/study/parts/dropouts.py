"""Sites that vanish in mid-round, which the paper says its scheme survives."""

import math
from dataclasses import dataclass
from typing import Any

from fedfire.data.pictures import in_split
from fedfire.study.comparison import Difference, MethodScores
from fedfire.study.context import Study, Trial
from fedfire.study.findings import Cell, Chart, Claim, Findings, Series, Table, percent, verdict


@dataclass(frozen=True)
class Arm:
    system: str
    dropout: float
    invited: int
    trials: list[Trial]
    method_scores: MethodScores

    @property
    def quorum(self) -> int:
        return self.trials[0].rounds[0].quorum

    @property
    def label(self) -> str:
        return f"{self.system}, t = {self.quorum} of {self.invited}"

    @property
    def outcomes(self) -> list[bool]:
        return [record.ok for trial in self.trials for record in trial.rounds]

    @property
    def expected(self) -> float:
        """The chance that at least a quorum stays."""
        n, p = self.invited, self.dropout
        return sum(math.comb(n, k) * (1 - p) ** k * p ** (n - k) for k in range(self.quorum, n + 1))

    @property
    def has_model(self) -> bool:
        return any(self.outcomes)

    def row(self) -> dict[str, Cell]:
        return {
            "System": self.label,
            "Dropout %": percent(self.dropout),
            "Rounds": len(self.outcomes),
            "Succeeded": sum(self.outcomes),
            "Expected %": percent(self.expected),
            **(self.method_scores.cells() if self.has_model else {}),
        }


def run(study: Study) -> Findings:
    scale, pictures = study.scale, in_split(study.few, "train")
    system = study.fedavg(rounds=scale.short_rounds, local_epochs=1)

    def arm(name: str, invited: int, dropout: float, **given: Any) -> Arm:
        title = f"{name}, {dropout:.0%} dropout, t = {given.get('quorum', 'the default')}"
        trials = study.trials(title, pictures, given | {"dropout": dropout})
        return Arm(name, dropout, invited, trials, study.method_scores(trials))

    sites, chosen = system["sites"], system["sites_per_round"]
    steady = arm("fedavg", chosen, **system, dropout=0.0)
    series = [
        [arm("fedavg", chosen, **system, quorum=t, dropout=p) for p in scale.dropouts]
        for t in scale.quorums
    ]
    solved = [
        arm("solve", sites, **study.solve(sites=sites, dropout=p)) for p in (0.0, *scale.dropouts)
    ]
    arms = [each for own in series for each in own]
    rounds = [record for each in arms for trial in each.trials for record in trial.rounds]
    enough = [record for record in rounds if len(record.sites) >= record.quorum]
    wrong = sum(record.ok != (len(record.sites) >= record.quorum) for record in rounds)
    survived = sum(record.ok and bool(record.absent) for record in rounds)
    mild = series[len(series) // 2][0]
    lead = Difference.of(mild.method_scores, steady.method_scores) if mild.has_model else None
    claims = [
        Claim(
            says="A round succeeds with t sites or more, and otherwise the next begins",
            found=f"Of {len(rounds)} rounds, {len(enough)} kept t sites and"
            f" {sum(record.ok for record in rounds)} succeeded, {survived} of them short of sites",
            verdict=verdict(not wrong and survived > 0, wrong > 0),
        ),
        Claim(
            says="Training survives dropouts",
            found=f"At {mild.dropout:.0%} dropout and t = {mild.quorum}, "
            + (f"ACC moves by {lead}" if lead else "no round succeeded"),
            verdict=lead.is_no_worse if lead else "fails",
        ),
    ]
    # With no dropout t changes nothing, so every line of fedavg starts from the same run.
    lines = {own[0].label: [steady, *own] for own in series} | {solved[0].label: solved}
    successes = [
        Series(
            label=label,
            points=[(100 * a.dropout, 100 * sum(a.outcomes) / len(a.outcomes)) for a in own],
        )
        for label, own in lines.items()
    ]
    accuracies = [
        Series(
            label=label,
            points=[(100 * a.dropout, a.method_scores.percent("acc")) for a in own if a.has_model],
        )
        for label, own in lines.items()
    ]
    rows = [each.row() for each in (steady, *arms, *solved)]
    return Findings(
        title="Dropouts",
        method="Each chosen site takes its task and then vanishes with the given chance. `fedavg`"
        f" runs {scale.short_rounds} rounds of one epoch under `threshold`. `solve` runs its one"
        " round under `masked`; below t it waits to be resumed, which counts here as failing."
        " Rates are of test pictures, at the likeliest class, where any round succeeded.",
        tables=[Table(name="dropouts", title="By dropout rate and t", rows=rows)],
        charts=[
            Chart(name=f"dropouts-{name}", title=title, x_label="Dropout %", y_label=y, lines=drawn)
            for name, title, y, drawn in (
                ("rounds", "Rounds that succeed", "% of rounds", successes),
                ("acc", "Accuracy", "Test ACC %", accuracies),
            )
        ],
        claims=claims,
    )
