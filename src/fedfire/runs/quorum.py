"""Choosing a new run's quorum from the user's settings, within the limits of its scheme."""

from fedfire.errors import UsageError
from fedfire.privacy.quorum import default_colluders, default_quorum
from fedfire.privacy.roster import RosterTerms
from fedfire.privacy.schemes.registry import SCHEMES, Scheme
from fedfire.progress import count


def choose_quorum(
    scheme: Scheme,
    sites: int,
    per_round: int,
    quorum: int | None,
    colluders: int | None,
    previous: RosterTerms | None = None,
    note: str = "",
) -> tuple[int, int]:
    """The quorum and the colluders to allow for, as they were asked for or by default.

    Neither default falls below that of the `previous` terms. `note` is added to a refusal.
    """
    if sites > scheme.max_sites:
        others = [s.name for s in SCHEMES.values() if s.between_machines and s.max_sites >= sites]
        raise UsageError(
            f"The scheme {scheme.name} takes at most {scheme.max_sites:,} sites, not {sites:,}. Use"
            f" fewer{f', or --scheme {others[0]}' if others else ''}."
        )
    if colluders is None:
        colluders = max(default_colluders(per_round), previous.colluders if previous else 0)
    if quorum is None:
        quorum = max(default_quorum(per_round, colluders), previous.quorum if previous else 0)
    if quorum > per_round:
        raise UsageError(
            f"A quorum of {quorum} is more than the {count(per_round, 'site')} in a round, so no"
            f" round could succeed.{note} Lower --quorum{' or --colluders' * bool(colluders)}, or"
            " use more sites."
        )
    if quorum < (least := scheme.min_quorum(colluders)):
        raise UsageError(
            f"A quorum of {quorum} would not hide each site's update. The scheme {scheme.name}"
            f" needs at least {least} when {colluders} may collude.{note} Use more sites in a round"
            " and a higher --quorum."
        )
    return quorum, colluders
