"""Figure 7: one site alone against federations of growing size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import mean

import numpy as np

from fedfire.data.partition import deal_out
from fedfire.data.pictures import Picture, by_site, in_split
from fedfire.recipes.registry import RECIPES
from fedfire.study.comparison import Difference, MethodScores
from fedfire.study.context import Study, Trial
from fedfire.study.findings import Cell, Chart, Claim, Findings, Series, Table, all_of

_MAX_NATURAL = 10


@dataclass(frozen=True)
class Federation:
    kind: str
    recipe: str
    sites: int
    pictures: int
    trials: list[Trial]
    method_scores: MethodScores

    def row(self) -> dict[str, Cell]:
        timed = (cost.sites_s for trial in self.trials for cost in trial.costs)
        rounds = [each for each in timed if len(each) == self.sites]  # A resumed one lacks some.
        return {
            "Sites are": self.kind,
            "Recipe": self.recipe,
            "Sites": self.sites,
            "Pictures": self.pictures,
            **self.method_scores.cells(),
            "Mean site, s a round": round(float(np.mean(rounds)), 1) if rounds else None,
            "Slowest site, s a round": round(mean(map(max, rounds)), 1) if rounds else None,
        }


def run(study: Study) -> Findings:
    training = in_split(study.few, "train")
    even = list(by_site(deal_out(training, study.fedavg()["sites"], seed=0)).values())
    natural = _largest_first(by_site(training))
    kinds = {"even": (even, study.scale.federations)}
    if len(natural) > 1:
        middle = {3} if len(study.scale.federations) > 2 else set()
        kinds["natural"] = (natural, tuple(sorted({1, len(natural)} | middle))[: len(natural)])
    series = {
        (kind, recipe): [_federate(study, kind, recipe, sites[:size]) for size in sizes]
        for kind, (sites, sizes) in kinds.items()
        for recipe in ("fedavg", "solve")
    }
    lines = [
        Series(
            label=f"{recipe}, {kind} sites",
            points=[(each.sites, each.method_scores.percent("acc")) for each in federations],
            spans=[each.method_scores.interval("acc") for each in federations],
        )
        for (kind, recipe), federations in series.items()
    ]
    rows = [each.row() for federations in series.values() for each in federations]
    slowest = series[list(kinds)[-1], "fedavg"][-1].row()
    waiting = Claim(
        says="Figure 7: a round lasts as long as its slowest site",
        found="Sites take turns on one machine, so no round was timed as a whole. The slowest"
        f" trains for {slowest['Slowest site, s a round']} s, and the mean site for"
        f" {slowest['Mean site, s a round']}",
        verdict="cannot be told",
    )
    return Findings(
        title="One site against many",
        method=f"Every site of a federation takes part in all {study.scale.short_rounds} rounds,"
        " and all models meet the same test pictures, at the likeliest class. Even sites are equal"
        " random shares. Natural sites are the data's own and join largest first, so the one that"
        " trains alone has the best chance. The times of `solve` leave out its features.",
        tables=[Table(name="sites", title="By size of federation", rows=rows)],
        charts=[
            Chart(
                name="sites", title="Figure 7", x_label="Sites", y_label="Test ACC %", lines=lines
            )
        ],
        claims=[*(c for kind in kinds for c in _claims(kind, series[kind, "fedavg"])), waiting],
        notes=[] if "natural" in kinds else ["The data names no natural sites to compare."],
    )


def _largest_first(sites: Mapping[str, list[Picture]]) -> list[list[Picture]]:
    """The first must be able to train alone."""

    def can_train(held: Sequence[Picture]) -> bool:
        return len({picture.label == "neutral" for picture in held}) == 2

    ranked = sorted(sites.values(), key=len, reverse=True)
    first = next(filter(can_train, ranked), None)
    return [first, *(held for held in ranked if held is not first)][:_MAX_NATURAL] if first else []


def _federate(
    study: Study, kind: str, recipe: str, sites: Sequence[Sequence[Picture]]
) -> Federation:
    pictures = [picture for held in sites for picture in held]
    name = f"{recipe} on {len(sites)} of the {kind} sites"
    if RECIPES[recipe].plan_type.one_shot:  # It has nothing for a seed to change.
        trials = [study.trial(name, pictures, study.solve(scheme="threshold"))]
    else:
        work = {"rounds": study.scale.short_rounds, "local_epochs": study.scale.short_epochs}
        given = study.fedavg(sites=None, sites_per_round=None, **work)
        trials = study.trials(name, pictures, given)
    return Federation(kind, recipe, len(sites), len(pictures), trials, study.method_scores(trials))


def _claims(kind: str, federations: Sequence[Federation]) -> list[Claim]:
    alone, *joined = federations
    lead = Difference.of(joined[-1].method_scores, alone.method_scores)
    steps = [
        (a.sites, b.sites, Difference.of(b.method_scores, a.method_scores))
        for a, b in pairwise(joined)
    ]
    return [
        Claim(
            says=f"Figure 7, {kind} sites: a federation beats one site alone",
            found=f"ACC {joined[-1].method_scores.percent('acc')} with {joined[-1].sites}"
            " sites against"
            f" {alone.method_scores.percent('acc')}: {lead}",
            verdict=lead.is_better,
        ),
        Claim(
            says=f"Figure 7, {kind} sites: a larger federation is better",
            found="; ".join(f"From {a} to {b} sites: {gain}" for a, b, gain in steps)
            or "Only one size was run",
            verdict=all_of(*(gain.is_better for _, _, gain in steps)),
        ),
    ]
