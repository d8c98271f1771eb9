"""Deciding whom to leave out when sites report shares that they cannot open."""

from collections import Counter
from collections.abc import Collection, Mapping


def at_fault(reports: Mapping[int, Collection[int]]) -> dict[int, list[int]]:
    """The sites to leave out so that no dispute remains, each with those on the other side.

    `reports` has the senders that each site accuses. Nobody else can tell which of two sites is
    right, so the one in the most disputes goes, and of two that are level, the accused.
    """
    disputes = {(holder, sender) for holder, senders in reports.items() for sender in senders}
    faulty = {}
    while disputes:
        involved = Counter(site for pair in disputes for site in pair)
        accused = Counter(sender for _, sender in disputes)
        site = max(sorted(involved), key=lambda site: (involved[site], accused[site]))
        settled = {pair for pair in disputes if site in pair}
        faulty[site] = sorted({other for pair in settled for other in pair} - {site})
        disputes -= settled
    return faulty
