"""Dividing pooled pictures among simulated sites, evenly or with a skew."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedfire.data.labels import CLASSES
from fedfire.data.pictures import Picture, distinct, in_split
from fedfire.errors import UsageError


def deal_out(
    pictures: Sequence[Picture], sites: int, seed: int, alpha: float | None = None
) -> list[Picture]:
    """Deal evenly, or with each class's shares drawn from a Dirichlet(`alpha`) distribution.

    Training pictures go one by one, and every site gets at least one. A held-out group stays
    whole, since the intervals count groups.
    """
    rng = np.random.default_rng(seed)
    pool = sorted(pictures, key=lambda p: (p.digest, p.split, p.site, p.group))
    training = [[picture] for picture in distinct(in_split(pool, "train"))]
    if len(training) < sites:
        raise UsageError(
            f"--sites {sites} is more than the {len(training)} training pictures. Ask for fewer."
        )
    groups = defaultdict(list)
    for picture in pool:
        if picture.split != "train":
            groups[picture.site, picture.group].append(picture)
    shares = None if alpha is None else rng.dirichlet([alpha] * sites, len(CLASSES))

    dealt = []
    for units in (training, list(groups.values())):
        order = [units[at] for at in rng.permutation(len(units))]
        if shares is None:  # Class by class, so that each site gets its share of each.
            order.sort(key=lambda unit: unit[0].label)
        for turn, unit in enumerate(order):
            if shares is None or (units is training and turn < sites):
                site = turn % sites
            else:
                site = int(rng.choice(sites, p=shares[CLASSES.index(unit[0].label)]))
            name = f"site-{site + 1:0{len(str(sites))}}"
            dealt += [replace(p, site=name, group=f"{p.site}/{p.group}") for p in unit]
    return dealt
