"""Which of the neutral validation pictures go together in the mosaics that test the tiles."""

from collections.abc import Sequence

from fedfire.data.pictures import Picture, by_site, distinct, in_split

MAX_PER_SITE = 256


def mosaic_groups(pictures: Sequence[Picture]) -> list[list[Picture]]:
    """A mosaic for each picture, with the three that follow it at its site in order of hash."""
    neutrals = [picture for picture in in_split(pictures, "val") if picture.label == "neutral"]
    groups = []
    for held in map(distinct, by_site(neutrals).values()):
        # At a large site the mosaics move further apart, to take in more of its pictures.
        mosaics = min(len(held), MAX_PER_SITE)
        starts = [number * len(held) // mosaics for number in range(mosaics)]
        groups += [[held[(start + at) % len(held)] for at in range(4)] for start in starts]
    return groups
