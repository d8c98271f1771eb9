"""What the checks on sums and the gates on models catch, on the corpus's own sites.

    python -m benchmarks.faulty_sites DATA [--honest 20]

The parties are the product's coordinator and sites, with their rules, joined in one process. No
site checks its labels. The consortium does without the starter, which has seen these pictures. It
has a first run on a part of each site's scenes, and then the run that is measured.
"""

import argparse
import hashlib
import logging
import shutil
import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from fedfire.data.dataset import load_dataset
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import by_site, in_split
from fedfire.detector.gate import try_model
from fedfire.evaluation.scoring import scores_by_site
from fedfire.federation.checkpoint import Checkpoint
from fedfire.federation.coordinator.coordinator import RunFailed
from fedfire.federation.site.ledger import Ledger
from fedfire.federation.site.policy import Policy
from fedfire.model.backbones.registry import BACKBONES, DEFAULT_BACKBONE
from fedfire.model.model_file import Model
from fedfire.privacy.roster import RosterTerms
from fedfire.recipes.solve.scoring import CachedScoring
from fedfire.runs.base_sums import BaseSums
from fedfire.runs.execution import carry_out
from fedfire.runs.folder import RunFolder
from fedfire.runs.review import Review
from fedfire.runs.settings import resolve
from fedfire.runs.start import Run
from fedfire.simulation.parties import SimulatedParties, create_parties, link_to
from scripts.starter.cached_backbone import CachedBackbone

FAULTS = ("swaps", "shuffles", "scales", "sends noise")
SWAPPED = {"fire": "neutral", "smoke": "neutral", "neutral": "fire"}


def share(pictures, seed, low, high):
    """Those of the scenes whose hash lies in this range."""

    def place(picture):
        digest = hashlib.sha256(f"{seed} {picture.group}".encode()).digest()
        return int.from_bytes(digest[:4]) / 2**32

    return [picture for picture in pictures if low <= place(picture) < high]


def mislabelled(pictures, fault):
    labels = [SWAPPED[picture.label] for picture in pictures]
    if fault == "shuffles":
        labels = np.random.default_rng(0).permutation([p.label for p in pictures]).tolist()
    return [
        p if label == p.label else replace(p, label=label, boxes=())
        for p, label in zip(pictures, labels, strict=True)
    ]


class Faulty:
    """A recipe whose updates are scaled, or are noise of the size of the true ones."""

    def __init__(self, recipe, fault):
        self._recipe, self._fault = recipe, fault

    def __getattr__(self, name):
        return getattr(self._recipe, name)

    def contribute(self, work):
        arrays, rng = self._recipe.contribute(work), np.random.default_rng(0)
        if self._fault == "scales":
            return {name: 100 * array for name, array in arrays.items()}
        return {n: rng.normal(0, a.std(), a.shape).astype(np.int64) for n, a in arrays.items()}


@cache
def keys(root, names):
    terms = RosterTerms(scheme="masked", quorum=3, colluders=1, rsa_bits=2048)
    create_parties(root / "keys", terms, names, 2)
    return root / "keys"


def run_on(root, name, sites, earlier=None, faulty=(None, None)):
    """The run's folder, its recipe and its result, which is None if its sum was refused."""
    folder, settings = RunFolder(root / name), resolve({})
    shutil.rmtree(folder.path, ignore_errors=True)
    shutil.copytree(keys(root, tuple(sites)), folder.parties)
    base = review = None
    if earlier:
        checkpoint, best = Checkpoint.load(earlier.checkpoint), Model.load(earlier.model)
        base = BaseSums(earlier, checkpoint, checkpoint.history.plan, best.card.threshold)
        review = Review(best, "the first", checkpoint.state, folder.path / "comparison.json")
    run, parties = (
        Run.start(settings, CLASSES, 0, len(sites), base),
        SimulatedParties(folder.parties),
    )
    members = parties.sites(sites, Ledger(folder.ledger), run.recipe)
    for site_name, site in members.items():
        ledger = Ledger(folder.path / f"{site.party.index}.sqlite")
        site.site_data = replace(site.site_data, policy=Policy(min_pictures=20), ledger=ledger)
        if site_name == faulty[0] and faulty[1] in FAULTS[2:]:
            site.recipe_for = lambda plan: Faulty(run.recipe, faulty[1])
    endpoint = replace(parties.endpoint(link_to(members)), is_simulated=False)
    # Two runs under one roster must not give their sums one id.
    endpoint = replace(endpoint, round_offset=2 * bool(earlier))
    run.checkpoint.save(folder.checkpoint)
    try:
        return folder, run.recipe, carry_out(run, folder, endpoint, review=review)
    except RunFailed:
        return folder, run.recipe, None


def outcome(earlier, run, held, test, apart=None):
    """Who stopped the model, and by how many points it is worse on the whole test split."""
    folder, recipe, result = run
    if result is None:
        return "sum refused", None, ""
    old, new = (recipe.scoring(Model.load(each.model)) for each in (earlier, folder))
    before, after = (scores_by_site(s, s.predictor.card, {"": test}) for s in (old, new))
    worse = 100 * (before.tpr - after.tpr), 100 * (after.fpr - before.fpr)
    if result.held:
        return "held by the coordinator", worse, " ".join(result.held)
    objections = {
        name: try_model(old.predictor, new.predictor, pictures, seed=at).objections
        for at, (name, pictures) in enumerate(held.items())
        if name != apart
    }
    holding = {name: said for name, said in objections.items() if said}
    if len(holding) == len(objections):
        return "held by every site", worse, ""
    return ("held by some sites" if holding else "accepted"), worse, str(holding or "")


def show(title, found, tally):
    verdict, worse, why = found
    is_harmful = bool(worse) and max(worse) > 2
    tally[verdict, "over 2 points worse" if is_harmful else ""] += 1
    points = f"TPR {-worse[0]:+.1f}, FPR {worse[1]:+.1f}" if worse else ""
    print(f"{title}: {verdict}. {points} {why}", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--honest", type=int, default=20)
    parser.add_argument("--faults", nargs="*", default=FAULTS)
    parser.add_argument("--seed", type=int, default=300)
    options = parser.parse_args()
    logging.getLogger("fedfire").setLevel(logging.ERROR)
    backbone = CachedBackbone()  # The gates score the same tiles again and again.
    BACKBONES[DEFAULT_BACKBONE] = lambda *_: backbone
    # Half of the corpus has too few mosaics to set a threshold for tiles, so none is scored.
    CachedScoring.mosaic_scores = lambda *_: np.empty(0)
    pictures = load_dataset([options.data]).pictures
    sites, test = by_site(pictures), in_split(pictures, "test")

    def parts(seed, low, high):
        return {name: share(held, seed, low, high) for name, held in sites.items()}

    with tempfile.TemporaryDirectory() as name:
        root, honest, faulty = Path(name), Counter(), Counter()
        for seed in range(options.seed, options.seed + options.honest):
            first, second = np.random.default_rng(seed).uniform(0.1, 0.5, 2)
            earlier = run_on(root, "first", parts(seed, 0, first))[0]
            run = run_on(root, "second", parts(seed, first, first + second), earlier)
            found = outcome(earlier, run, parts(seed, 0, first + second), test)
            show(f"Honest, {first:.0%} and then {second:.0%}", found, honest)
        earlier = run_on(root, "first", parts(options.seed, 0, 0.5))[0]
        for fault in options.faults:
            for culprit in sites:
                new = parts(options.seed, 0.5, 1)
                if fault in FAULTS[:2]:
                    new[culprit] = mislabelled(new[culprit], fault)
                run = run_on(root, "second", new, earlier, (culprit, fault))
                show(f"{culprit} {fault}", outcome(earlier, run, sites, test, culprit), faulty)
    print("Honest runs:", dict(honest), "\nRuns with a faulty site:", dict(faulty))


if __name__ == "__main__":
    main()
