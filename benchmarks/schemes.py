"""CPU time, upload and peak memory of one round under each scheme, beside Flower's SecAgg+.

A round here is all but the training: signatures, encoding, the journal, the spool and decoding,
and in one table, sending the model. Each figure is the median of several rounds, each in a new
process. Linux only.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from rig import (
    RESNET18_VALUES,
    MadeUp,
    Stopwatch,
    found,
    in_new_process,
    made_up_values,
    measure_peak,
    one_round,
    sites_in,
)

from fedfire.federation.link import LocalLink
from fedfire.privacy.quorum import default_quorum
from fedfire.simulation.parties import SimulatedParties

PEER = "SecAgg+"
PAILLIER_VALUES = 10_000


def measure(scheme, kind, count, sites, sends_model):
    if scheme == PEER:
        import secagg_plus

        return secagg_plus.measure(count, sites, default_quorum(sites, 1), sends_model)
    values = made_up_values(kind, count)
    recipe, at_sites, in_all = MadeUp(kind, count, values), Stopwatch(), Stopwatch()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        found(folder, scheme, sites)
        consortium = SimulatedParties(folder)
        link = LocalLink(
            {n: at_sites.wrap(site.reply) for n, site in sites_in(folder, recipe).items()}
        )

        @in_all.wrap
        def run():
            model = {"values": values} if sends_model else {}
            outcome, exchange = one_round(consortium, link, recipe, model, folder / "spool")
            return outcome.total.arrays["values"], exchange.bytes_up

        peak = measure_peak()
        total, bytes_up = run()
        peak_bytes = peak()
    np.testing.assert_allclose(total / sites, values, atol=1e-6)
    return at_sites.seconds / sites, in_all.seconds - at_sites.seconds, bytes_up / sites, peak_bytes


def table(title, kind, count, sites, repeats, sends_model=False):
    samples = {name: [] for name in (PEER, "plain", "threshold", "masked")}
    for _ in range(repeats):
        for name, taken in samples.items():
            taken.append(in_new_process(measure, name, kind, count, sites, sends_model))
    rows = {name: np.median(taken, axis=0) for name, taken in samples.items()}
    if not sends_model:
        part = np.array(in_new_process(measure, "paillier", kind, PAILLIER_VALUES, sites, False))
        rows["paillier, extrapolated"] = np.append(part[:3] * count / PAILLIER_VALUES, np.nan)
    print(f"\n{title}: {count:,} values, {sites} sites\n")
    print(
        f"| Scheme | CPU s a site | CPU s coordinator | CPU s in all | ÷ {PEER}"
        f" | MB up a site | ÷ {PEER} | Peak MB |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    peer = rows[PEER]
    for name, (site, coordinator, up, peak) in rows.items():
        cpu = sites * site + coordinator
        print(
            f"| {name} | {site:.3f} | {coordinator:.3f} | {cpu:.2f}"
            f" | {cpu / (sites * peer[0] + peer[1]):.2f}"
            f" | {up / 1e6:.2f} | {up / peer[2]:.2f} | {peak / 1e6:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    sizes = options.sites, options.repeats
    table("A ResNet-18", "real", RESNET18_VALUES, *sizes)
    table(
        "The same, with the model sent out too", "real", RESNET18_VALUES, *sizes, sends_model=True
    )
    table("A small sum of integers", "int", 75_460, *sizes)
