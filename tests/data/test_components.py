"""Connected components, against a flood fill."""

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from fedfire.data.components import components


def flood_filled(grid):
    unseen = set(map(tuple, np.argwhere(grid).tolist()))
    while unseen:
        unseen -= set(found := [min(unseen)])
        for y, x in found:
            touching = unseen & {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)}
            unseen -= touching
            found += touching
        yield sorted(found)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_it_finds_what_a_flood_fill_does(grid):
    found = [sorted(map(tuple, cells.T.tolist())) for cells in components(grid)]
    assert found == list(flood_filled(grid))


def test_it_does_so_on_large_tangled_grids():
    grid = np.random.default_rng(0).random((60, 80)) < 0.58
    assert sorted(cells.shape[1] for cells in components(grid)) == sorted(
        map(len, flood_filled(grid))
    )
