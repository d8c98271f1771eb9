"""Connected components: the sets of touching cells in a grid of yes and no."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]


def components(cells_on: NDArray[np.bool_]) -> list[Indices]:
    """The rows and the columns of each set of cells that share a side, from the top left."""
    if not cells_on.any():
        return []
    cells = np.array(np.nonzero(cells_on))
    owners = component_numbers(cells_on, cells[0], cells[1])
    order = owners.argsort(kind="stable")
    return np.split(cells[:, order], np.flatnonzero(np.diff(owners[order])) + 1, axis=1)


def component_numbers(cells_on: NDArray[np.bool_], rows: Indices, columns: Indices) -> Indices:
    """For each of those cells, which must be on, a number that only its component has."""
    width = cells_on.shape[1]
    begins = cells_on.copy()
    begins[:, 1:] &= ~cells_on[:, :-1]
    # A run is a stretch of cells in one row. There are far fewer runs to join than cells.
    starts = np.flatnonzero(begins)
    joins = np.flatnonzero(cells_on[:-1] & cells_on[1:] & (begins[:-1] | begins[1:]))
    parents = list(range(len(starts)))

    def run_of(cells: Indices) -> Indices:
        return starts.searchsorted(cells, side="right") - 1

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = run = parents[parents[run]]
        return run

    for above, below in zip(run_of(joins).tolist(), run_of(joins + width).tolist(), strict=True):
        first, second = sorted((root(above), root(below)))
        parents[second] = first
    return np.array([root(run) for run in range(len(parents))])[run_of(rows * width + columns)]
