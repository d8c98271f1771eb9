"""The scheme and quorum that a run's settings and sites come to."""

from fedfire.errors import UsageError
from fedfire.privacy.quorum import (
    MAX_MASKED_SITES,
    MAX_SITES,
    default_colluders,
    default_quorum,
    masking_problem,
)
from fedfire.privacy.roster import RosterTerms
from fedfire.progress import count, some
from fedfire.runs.settings import Settings


def choose_terms(settings: Settings, sites: int, idle: list[str]) -> tuple[RosterTerms, int]:
    """The terms, and the sites in a round. The `idle` sites have nothing new to train on."""
    training = sites - len(idle)
    asked = settings.sites_per_round if settings.recipe == "fedavg" else None
    if asked and asked > sites:
        raise UsageError(
            f"--sites-per-round {asked} is more than the {count(sites, 'site')} in the data."
            " Lower it, or deal the pictures out with --sites."
        )
    most = MAX_MASKED_SITES if settings.scheme == "masked" else MAX_SITES
    if sites > most:
        raise UsageError(
            f"{settings.scheme} takes at most {most:,} sites, not {sites:,}. Use fewer"
            f"{', or --scheme threshold' * (sites <= MAX_SITES)}."
        )
    cohort = min(asked or training, training)
    colluders = default_colluders(cohort) if settings.colluders is None else settings.colluders
    quorum = settings.quorum or default_quorum(cohort, colluders)
    short = f" These have no new training pictures: {some(idle)}." if idle else ""
    if quorum > cohort:
        flags = "--quorum or --colluders" if settings.colluders else "--quorum"
        raise UsageError(
            f"A quorum of {quorum} is more than the {count(cohort, 'site')} in a round, so no round"
            f" could succeed.{short} Lower {flags}, or use more sites."
        )
    scheme = "plain" if sites == 1 else settings.scheme
    if scheme != "plain" and quorum == 1:
        raise UsageError(
            f"A sum that one site can make up hides nothing, so {scheme} is refused.{short}"
            " Use more sites in a round and a higher --quorum, or --scheme plain."
        )
    if scheme == "masked" and (problem := masking_problem(cohort, quorum, colluders)):
        raise UsageError(
            f"Unsafe: {problem}. Change --quorum or --colluders, or use --scheme threshold."
        )
    terms = RosterTerms(
        scheme=scheme,
        quorum=quorum,
        colluders=colluders,
        aes_bits=settings.aes_bits,
        rsa_bits=settings.rsa_bits,
        insecure_paper_parameters=settings.insecure,
    )
    return terms, cohort
