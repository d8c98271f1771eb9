"""What a model does at a site that it was not trained on, and what neutral pictures alone change.

Sums add up, so each site's are taken once and then pooled as each question needs. The threshold
comes from the validation pictures of the sites trained on, as in a run's evaluation round.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from fedfire.data.dataset import load_dataset
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import by_site, in_split
from fedfire.evaluation.counts import GRID, ScoreCounts
from fedfire.evaluation.round import EvaluationRound
from fedfire.evaluation.scoring import scores_by_site
from fedfire.recipes.entry import LocalOptions
from fedfire.recipes.interface import Aggregate, LocalWork
from fedfire.recipes.solve.entry import SolveEntry
from fedfire.runs.settings import Settings


class Study:
    def __init__(self, pictures):
        self.pictures, self.sites = pictures, by_site(pictures)
        self.recipe = SolveEntry().for_preparing(LocalOptions())
        self.recipe.prepare(pictures)
        self.sums = {site: self.sum(in_split(held, "train")) for site, held in self.sites.items()}

    def sum(self, pictures):
        return self.recipe.contribute(LocalWork(1, "", pictures, {}))

    def model(self, sums, threshold=None):
        state = {}
        for name, arrays in sums.items():
            state = self.recipe.update(state, Aggregate(arrays, name)).state
        model = self.recipe.model(state)
        if threshold is None:
            held_out = [p for p in in_split(self.pictures, "val") if p.site in sums]
            counts = ScoreCounts.of(
                held_out, self.recipe.scoring(model).logits(held_out), CLASSES, GRID
            )
            threshold, _ = EvaluationRound(False, None).threshold(counts, Settings().target_fpr)
        return replace(model, card=model.card.model_copy(update={"threshold": threshold}))

    def without(self, site):
        return {name: arrays for name, arrays in self.sums.items() if name != site}

    def show(self, title, model, pictures):
        scores = scores_by_site(self.recipe.scoring(model), model.card, {"all": pictures})
        rates = (scores.tpr, scores.fpr, scores.auc)
        cells = " | ".join("" if rate is None else f"{100 * rate:.1f}" for rate in rates)
        print(f"| {title} | {len(pictures):,} | {cells} |", flush=True)


def neutral_training(pictures):
    return [picture for picture in in_split(pictures, "train") if picture.label == "neutral"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--taught", default="dfs-web", help="The site that brings only neutrals.")
    options = parser.parse_args()
    study = Study(load_dataset([options.data]).pictures)
    print("| Model, and what it is scored on | Pictures | TPR | FPR | AUC |\n|---|--:|--:|--:|--:|")
    for site, held in study.sites.items():
        study.show(f"Without `{site}`, on all of it", study.model(study.without(site)), held)

    site, others = study.sites[options.taught], study.without(options.taught)
    before = study.model(others)
    after = study.model(others | {"own": study.sum(neutral_training(site))}, before.card.threshold)
    unseen = [picture for picture in site if picture.split != "train"]
    study.show(f"Without `{options.taught}`, on its validation and test", before, unseen)
    study.show("and then given its neutral training pictures", after, unseen)

    test, before = in_split(study.pictures, "test"), study.model(study.sums)
    quiet = study.sum(neutral_training(study.pictures))
    swamped = study.sums | {f"copy-{number}": quiet for number in range(10)}
    study.show("All sites, on the test split", before, test)
    study.show("and the neutrals ten times more", study.model(swamped, before.card.threshold), test)
