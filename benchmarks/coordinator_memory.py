"""How many uploads the coordinator holds at once, measured alone and fed from files. Linux only.

One process plays a round with a tenth of the sites silent, and keeps every reply. A second plays
it again as the coordinator alone. At 100 sites this needs 13 GB of temporary disk.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from rig import (
    RESNET18_VALUES,
    MadeUp,
    found,
    in_new_process,
    made_up_values,
    measure_peak,
    one_round,
    sites_in,
)

from fedfire.federation.link import LocalLink
from fedfire.simulation.parties import SimulatedParties


def record(folder, scheme, sites):
    found(folder, scheme, sites, rsa_bits=2048)
    recipe = MadeUp("real", RESNET18_VALUES, made_up_values("real", RESNET18_VALUES))

    def keeping(site):
        turns = itertools.count()

        def reply(request):
            if site.party.index % 10 == 0:
                return None
            content = site.reply(request)
            (folder / f"reply-{site.name}-{next(turns)}").write_bytes(content)
            return content

        return reply

    link = LocalLink({name: keeping(site) for name, site in sites_in(folder, recipe).items()})
    one_round(SimulatedParties(folder), link, recipe, {}, folder / "first-spool")


def replay(folder):
    consortium = SimulatedParties(folder)

    def reading(name):
        files = iter(sorted(folder.glob(f"reply-{name}-*")))
        return lambda request: file.read_bytes() if (file := next(files, None)) else None

    link = LocalLink({name: reading(name) for name in consortium.roster.names.values()})
    peak = measure_peak()
    outcome, _ = one_round(consortium, link, MadeUp("real", RESNET18_VALUES), {}, folder / "spool")
    peak_bytes = peak()
    expected = made_up_values("real", RESNET18_VALUES)
    np.testing.assert_allclose(
        outcome.total.arrays["values"] / len(outcome.sites), expected, atol=1e-6
    )
    return len(outcome.sites), peak_bytes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[10, 100])
    print("| Scheme | Sites | Uploads summed | Peak MB | In uploads |\n|---|--:|--:|--:|--:|")
    for scheme, sites in itertools.product(("threshold", "masked"), parser.parse_args().sites):
        with tempfile.TemporaryDirectory() as name:
            in_new_process(record, Path(name), scheme, sites)
            summed, peak_bytes = in_new_process(replay, Path(name))
        uploads = peak_bytes / (4 * RESNET18_VALUES)
        print(
            f"| {scheme} | {sites} | {summed} | {peak_bytes / 1e6:.0f} | {uploads:.2f} |",
            flush=True,
        )
