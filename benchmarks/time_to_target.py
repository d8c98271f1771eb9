"""CPU time and upload from raw pictures to the paper's ACC, on ten even sites.

    python benchmarks/time_to_target.py DATA DIR [solve] [fedavg] [loop] [round] [--every N]

Each way starts in a new process with nothing cached but the published weights. Its model is scored
on the test split after each round, off the clock, and it stops on arrival or after ten rounds.
`round` times one round of the paper's recipe in fedfire, under `masked`, and in the plain loop.
DIR keeps each finished way, and each round of the loop, so a rerun goes on. It serves one DATA.
"""

import argparse
import json
import logging
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from rig import Stopwatch, in_new_process

from fedfire.data.dataset import load_dataset
from fedfire.data.labels import NEUTRAL
from fedfire.data.partition import deal_out
from fedfire.data.pictures import by_site, in_split
from fedfire.federation.checkpoint import Checkpoint
from fedfire.model.prediction import likeliest
from fedfire.runs.folder import RunFolder
from fedfire.simulation.training import train_on

TARGET, MAX_ROUNDS, SITES, SIZE_PX = 0.9021, 10, 10, 112
FEDAVG = {"recipe": "fedavg", "sites_per_round": 6, "size": SIZE_PX, "device": "cpu"}
WAYS = {
    "solve": {},
    "fedavg": FEDAVG | {"rounds": MAX_ROUNDS},
    "papers": FEDAVG | {"rounds": 1, "local_epochs": 3, "optimiser": "momentum"},
}


class Arrived(Exception):
    pass


class Scored:
    """Stands in for a recipe, and scores each new model off the clock."""

    def __init__(self, recipe, test, rounds):
        self.recipe, self.test, self.rounds, self.aside = recipe, test, rounds, Stopwatch()

    def __getattr__(self, name):
        return getattr(self.recipe, name)

    def broadcast(self, state):
        if self.rounds and self.rounds[-1]["acc"] >= TARGET:
            raise Arrived
        self.began_s = time.process_time()
        return self.recipe.broadcast(state)

    def update(self, state, total):
        update = self.recipe.update(state, total)
        model, now_s = self.recipe.model(update.state), time.process_time()
        times = {"cpu_s": now_s - self.aside.seconds, "round_s": now_s - self.began_s}
        self.rounds.append(times | {"acc": self.aside.wrap(self.accuracy)(model)})
        return update

    def accuracy(self, model):
        if not self.test:
            return 0
        said = likeliest(self.recipe.scoring(model).logits(self.test), model.card.classes)
        return float(np.mean((said == NEUTRAL) == [p.label == "neutral" for p in self.test]))


def split(data, every, scored=True):
    pictures = load_dataset([data]).pictures
    return in_split(pictures, "train")[::every], in_split(pictures, "test") * scored


def ours(data, every, way):
    logging.getLogger("fedfire").setLevel(logging.ERROR)
    (training, test), rounds = split(data, every, way != "papers"), []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEDFIRE_CACHE"], folder = f"{scratch}/cache", RunFolder(Path(scratch, "run"))
        with suppress(Arrived):
            given = WAYS[way] | {"sites": SITES}
            train_on(training, folder, given, lambda recipe: Scored(recipe, test, rounds))
        records = Checkpoint.load(folder.checkpoint).history.rounds
    return [own | {"bytes": record.bytes_up} for own, record in zip(rounds, records, strict=True)]


def plain_loop_on(training):
    from plain_loop import PlainLoop

    return PlainLoop(list(by_site(deal_out(training, SITES, 0)).values()), SIZE_PX)


def loop(data, every, file):
    training, test = split(data, every)
    plain, rounds = plain_loop_on(training), []
    cpu_s = time.process_time()
    if file.exists():
        with np.load(file) as kept:
            rounds = json.loads(str(kept["rounds"]))
            plain.arrays = [kept[f"arr_{at}"] for at in range(len(plain.arrays))]
        cpu_s = rounds[-1]["cpu_s"]
    while len(rounds) < MAX_ROUNDS and not (rounds and rounds[-1]["acc"] >= TARGET):
        watch = Stopwatch()
        uploaded = watch.wrap(plain.round)(len(rounds) + 1)
        cpu_s += watch.seconds
        acc = plain.accuracy(test)
        rounds.append({"cpu_s": cpu_s, "round_s": watch.seconds, "acc": acc, "bytes": uploaded})
        np.savez(partial := file.with_suffix(".new.npz"), *plain.arrays, rounds=json.dumps(rounds))
        partial.replace(file)
        print(f"The loop's round {len(rounds)}: ACC {acc:.1%}, {cpu_s:.0f} CPU s", flush=True)
    return rounds


def loop_round_s(data, every):
    training, _ = split(data, every)
    plain, watch = plain_loop_on(training), Stopwatch()
    watch.wrap(plain.round)(1)
    return watch.seconds


def one_round(data, every, turns):
    """In turns, since a shared machine's speed drifts."""
    ratios = []
    for _ in range(turns):
        (own,) = in_new_process(ours, data, every, "papers")
        plain_s = in_new_process(loop_round_s, data, every)
        ratios.append(own["round_s"] / plain_s)
        print(f"fedfire {own['round_s']:.1f} CPU s, the loop {plain_s:.1f}", flush=True)
    print(f"round: a ratio of {np.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ways", nargs="*", default=["solve", "fedavg", "loop", "round"])
    parser.add_argument("--every", type=int, default=1, help="Train on one picture in so many.")
    parser.add_argument("--turns", type=int, default=3, help="Of `round`.")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    pictures = (options.data, options.every)
    for way in options.ways:
        file = options.folder / f"{way}-{options.every}.json"
        if way == "round":
            one_round(*pictures, options.turns)
            continue
        if not file.exists():
            job, last = (loop, file.with_suffix(".npz")) if way == "loop" else (ours, way)
            file.write_text(json.dumps(in_new_process(job, *pictures, last)))
        rounds = json.loads(file.read_text())
        over = "over " * (rounds[-1]["acc"] < TARGET)
        print(
            f"{way}: {over}{rounds[-1]['cpu_s']:.0f} CPU s and"
            f" {over}{sum(each['bytes'] for each in rounds) / 1e6:.0f} MB. ACC by round:"
            f" {', '.join(format(100 * each['acc'], '.1f') for each in rounds)}",
            flush=True,
        )
