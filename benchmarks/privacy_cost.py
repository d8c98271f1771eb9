"""What differential privacy costs in accuracy: test scores, as means over draws of the noise."""

import argparse
import logging
import tempfile

import numpy as np

import fedfire

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--epsilons", type=float, nargs="+", default=[8, 4, 1])
    parser.add_argument("--scheme", default="masked")
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    logging.getLogger("fedfire").setLevel(logging.ERROR)
    print("| ε | ACC | TPR | FPR |\n|--:|--:|--:|--:|")
    for epsilon in options.epsilons:
        draws = []
        for _ in range(options.draws):
            with tempfile.TemporaryDirectory() as out:
                test = fedfire.train(
                    options.data, out=out, epsilon=epsilon, scheme=options.scheme
                ).test
            draws.append([100 * test.acc, 100 * test.tpr, 100 * test.fpr])
        cells = (f"{rate.mean():.1f} ± {rate.std():.1f}" for rate in np.array(draws).T)
        print(f"| {epsilon:g} | {' | '.join(cells)} |", flush=True)
