"""The arithmetic of quorums: the fewest sites that can safely open a sum."""

MAX_SITES = 2048
MAX_MASKED_SITES = 128
"""Each site shares a seed for every other with every other, so the work grows as the cube."""


def default_colluders(sites: int) -> int:
    return 1 if sites > 2 else 0


def majority(sites: int, colluders: int) -> int:
    """The least quorum at which two different views cannot both collect enough signatures."""
    return (sites + colluders) // 2 + 1


def default_quorum(sites: int, colluders: int) -> int:
    if sites <= 2:
        return sites
    return max(3, colluders + 2, majority(sites, colluders))


def masking_problem(sites: int, quorum: int, colluders: int) -> str | None:
    """Why `masked` would not keep its guarantee in such a round, if it would not."""
    if sites > MAX_MASKED_SITES:
        return f"masked takes at most {MAX_MASKED_SITES} sites, not {sites}"
    least = max(colluders + 2, majority(sites, colluders))
    if not least <= quorum <= sites:
        return (
            f"with {sites} sites in a round, of which {colluders} may collude, masked needs a"
            f" quorum of at least {least} and at most {sites}, not {quorum}"
        )
    return None
