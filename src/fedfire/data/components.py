"""Connected components: the sets of touching cells in a grid of yes and no."""

import numpy as np
from numpy.typing import NDArray


def components(cells_on: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """The rows and the columns of each set of cells that share a side, from the top left."""
    if not cells_on.any():
        return []
    begins = cells_on.copy()
    begins[:, 1:] &= ~cells_on[:, :-1]
    # A run is a stretch of cells in one row. There are far fewer runs to join than cells.
    runs = begins.cumsum().reshape(cells_on.shape) - 1
    joins = cells_on[:-1] & cells_on[1:] & (begins[:-1] | begins[1:])
    parents = list(range(runs[-1, -1] + 1))

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = run = parents[parents[run]]
        return run

    for above, below in zip(runs[:-1][joins].tolist(), runs[1:][joins].tolist(), strict=True):
        first, second = sorted((root(above), root(below)))
        parents[second] = first
    owners = np.array([root(run) for run in range(len(parents))])[runs[cells_on]]
    order = owners.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(owners[order])) + 1
    return np.split(np.argwhere(cells_on)[order].T, starts, axis=1)
