"""The share of a round's CPU time that protection takes, in one round of the paper's preset.

Protection is everything in getting the sum that is not a site's local training, and dealing that
round's tickets. Sending the model, signatures, encoding, journals and the spool all count.
It runs on the main thread alone, and is timed there, apart from PyTorch's idling threads.
"""

import argparse
import tempfile
import time

from rig import Stopwatch, in_new_process

import fedfire
from fedfire.federation.coordinator import coordinator
from fedfire.privacy.encoding import DecodedSum
from fedfire.privacy.tickets import Dealer
from fedfire.recipes.fedavg.recipe import Fedavg


def measure(data, scheme, size_px):
    training = Stopwatch()
    waiting, summing, besides = (Stopwatch(time.thread_time) for _ in range(3))
    secure_sum = coordinator.secure_sum

    def timed_sum(exchange, task, *rest):
        watched = summing.wrap(secure_sum) if task.config.job == "train" else secure_sum
        return watched(exchange, task, *rest)

    coordinator.secure_sum = timed_sum
    Fedavg.contribute = waiting.wrap(training.wrap(Fedavg.contribute))
    DecodedSum.__getitem__ = besides.wrap(DecodedSum.__getitem__)
    Dealer._deal_round = besides.wrap(Dealer._deal_round)
    with tempfile.TemporaryDirectory() as out:
        fedfire.train(
            data, out=out, preset="paper", rounds=1, size=size_px, scheme=scheme, device="cpu"
        )
    return training.seconds, summing.seconds - waiting.seconds + besides.seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--size", type=int, default=112)
    parser.add_argument("--schemes", nargs="+", default=["threshold", "masked"])
    options = parser.parse_args()
    print("| Scheme | CPU s training | CPU s protection | Share |\n|---|--:|--:|--:|")
    for scheme in options.schemes:
        trained, protected = in_new_process(measure, options.data, scheme, options.size)
        share = protected / (trained + protected)
        print(
            f"| {scheme} | {trained:.0f} | {protected:.2f} | {share:.2%} |",
            flush=True,
        )
