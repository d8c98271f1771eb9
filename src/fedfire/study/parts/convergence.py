"""Figures 5 and 6: accuracy and loss by round, federated and central."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from fedfire.model.prediction import Floats
from fedfire.study.comparison import Difference
from fedfire.study.context import Study, Trial
from fedfire.study.findings import Cell, Chart, Claim, Findings, Series, Table, all_of, verdict

_GOAL = 80
_MOSTLY = 0.8


@dataclass(frozen=True)
class Curves:
    """Each is seeds by rounds."""

    pictures: Floats
    acc: Floats
    loss: Floats

    @classmethod
    def of(cls, trials: Sequence[Trial], epochs: int) -> "Curves":
        pictures = np.array([[(r.pictures or 0) * epochs for r in t.rounds] for t in trials])
        acc, loss = (
            np.array([[getattr(r.validation, name, np.nan) for r in t.rounds] for t in trials])
            for name in ("acc", "loss")
        )
        return cls(pictures.cumsum(axis=1), 100 * acc, loss)

    @property
    def arrival(self) -> int | None:
        """The first round at which the mean over the seeds reaches the goal."""
        return next((at for at, acc in enumerate(self.acc.mean(axis=0), 1) if acc >= _GOAL), None)


def run(study: Study) -> Findings:
    system = study.fedavg()
    epochs, fewer = system["local_epochs"], study.scale.fewer_per_round
    central = {"sites": 1, "sites_per_round": 1}
    arms = {
        f"federated, M = {system['sites_per_round']}": system,
        f"federated, M = {fewer}": study.fedavg(sites_per_round=fewer),
        f"central, K = {epochs}": study.fedavg(**central),
        "central, K = 1": study.fedavg(**central, local_epochs=1),
    }
    trials = {name: study.trials(name, study.few, given) for name, given in arms.items()}
    curves = {name: Curves.of(trials[name], arms[name]["local_epochs"]) for name in arms}
    scores_by_method = {name: study.method_scores(each) for name, each in trials.items()}
    summary: list[dict[str, Cell]] = [
        {
            "Training": name,
            f"Rounds to {_GOAL}%": own.arrival,
            f"Pictures to {_GOAL}%": own.arrival and int(own.pictures[:, own.arrival - 1].mean()),
            "Pictures in all": int(own.pictures[:, -1].mean()),
            **scores_by_method[name].cells(),
        }
        for name, own in curves.items()
    ]
    federated, _, centrally, _ = scores_by_method.values()
    lead = Difference.of(federated, centrally)
    equal = Claim(
        says="Figure 5: federated and central training end about equally accurate",
        found=f"Test ACC {federated.percent('acc')} against {centrally.percent('acc')}: {lead}",
        verdict=lead.is_near,
    )
    return Findings(
        title="Convergence",
        method=f"The paper's system on {system['sites']} even sites, beside one site that holds"
        " all their pictures. The curves are of validation pictures and the table's rates of test"
        " pictures, both at the likeliest class. A picture counts each time it is trained on.",
        tables=[
            Table(name="convergence", title="After the last round", rows=summary),
            Table(name="convergence-rounds", title="By round", rows=_by_round(curves), shown=False),
        ],
        charts=[_chart(curves, y, x) for y in ("acc", "loss") for x in ("rounds", "pictures")],
        claims=[equal, _order_claim(curves), _loss_claim(curves)],
    )


def _order_claim(curves: Mapping[str, Curves]) -> Claim:
    rounds = [own.arrival or math.inf for own in curves.values()]
    return Claim(
        says=f"Figure 5: {_GOAL}% takes 7, 11, 13 and 16 rounds, so federated training is first",
        found="; ".join(f"{name}: {own.arrival or 'never'}" for name, own in curves.items()),
        verdict=verdict(all(a < b for a, b in pairwise(rounds)), min(rounds[2:]) < min(rounds[:2])),
    )


def _loss_claim(curves: Mapping[str, Curves]) -> Claim:
    """Later rounds show overfitting more than speed, so the first half decides."""
    losses = {name: own.loss.mean(axis=0) for name, own in curves.items()}
    federated, _, *centrals = losses
    half = math.ceil(len(losses[federated]) / 2)
    wins = {name: int((losses[federated] < losses[name])[:half].sum()) for name in centrals}
    return Claim(
        says="Figure 6: the federated loss falls faster",
        found=f"Of the first {half} rounds, its validation loss is below "
        + " and ".join(f"that of {name} in {won}" for name, won in wins.items()),
        verdict=all_of(
            *(verdict(won >= _MOSTLY * half, half - won >= _MOSTLY * half) for won in wins.values())
        ),
    )


def _by_round(curves: Mapping[str, Curves]) -> list[dict[str, Cell]]:
    return [
        {
            "Training": name,
            "Seed": seed,
            "Round": at + 1,
            "Pictures": int(own.pictures[seed, at]),
            "ACC %": _finite(own.acc[seed, at]),
            "Loss": _finite(own.loss[seed, at]),
        }
        for name, own in curves.items()
        for seed, at in product(*map(range, own.acc.shape))
    ]


def _finite(value: float) -> float | None:
    return round(float(value), 4) if math.isfinite(value) else None


def _chart(curves: Mapping[str, Curves], y: str, x: str) -> Chart:
    lines = []
    for name, own in curves.items():
        values, pictures = getattr(own, y), own.pictures.mean(axis=0)
        known = np.flatnonzero(np.isfinite(values).all(axis=0)).tolist()
        points = [(at + 1 if x == "rounds" else pictures[at], values[:, at].mean()) for at in known]
        spans = [(values[:, at].min(), values[:, at].max()) for at in known]
        lines.append(Series(label=name, points=points, spans=spans if len(values) > 1 else None))
    what, figure = ("ACC %", 5) if y == "acc" else ("loss", 6)
    return Chart(
        name=f"convergence-{y}-by-{x}",
        title=f"Figure {figure}" if x == "rounds" else "The same, for equal work",
        x_label="Round" if x == "rounds" else "Pictures processed",
        y_label=f"Validation {what}",
        lines=lines,
        log_x=x == "pictures",
    )
