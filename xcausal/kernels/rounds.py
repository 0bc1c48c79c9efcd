"""One factorisation for a whole round of condition selection, where all tests share their steps.

Each condition is eliminated from every column at once. The same is done to the columns of an
identity matrix, which leaves the inverse's diagonal and the effect's weights there. Those tell what
each condition explains given the others.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, inlined
from xcausal.kernels.crossproducts import CrossProducts
from xcausal.kernels.lanes import WIDE, Lanes, load, load_wide, mask_of, round_up, store, where
from xcausal.kernels.products import new_matrix
from xcausal.kernels.workspaces import workspace

_MOST_LEVELS = 62  # a level's column of the identity is a bit in one word
_DEPTH, _EFFECT = range(2)


@workspace
class Rounds(NamedTuple):
    """An LDL factorisation whose first levels outlast a round. The identity's columns come last."""

    conditions: Columns  # [level]
    inverse_pivot: Floats  # [level]
    loading: Floats  # [level, column] product with the condition, given the earlier ones
    squares: Floats  # [depth, column] residual sum of squares, given so many conditions
    with_effect: Floats  # [depth, column] residual product with the effect
    identity: int  # its first column
    state: Ints


def new_rounds(columns: int) -> Rounds:
    levels, identity = min(columns, _MOST_LEVELS), round_up(columns, WIDE)
    loading, squares, with_effect = new_matrix(3, levels + 1, identity + levels)
    return Rounds(
        conditions=np.zeros(levels, np.uint32),
        inverse_pivot=np.zeros(levels),
        loading=loading,
        squares=squares,
        with_effect=with_effect,
        identity=identity,
        state=np.zeros(2, np.int64),
    )


@inlined
def start_cell(work: Rounds, cross: CrossProducts) -> None:
    work.state[_EFFECT] = -1
    for column in range(len(cross.products) - 1):
        work.squares[0, column] = cross.products[column, column]


@inlined
def eliminate_all(
    work: Rounds, cross: CrossProducts, conditions: Columns, effect: int, columns: int
) -> bool:
    """Take the conditions out of the first columns. Fails if they are collinear or very many."""
    if len(conditions) > len(work.conditions):
        return False
    if work.state[_EFFECT] != effect:
        work.state[_EFFECT], work.state[_DEPTH] = effect, 0
        for j in range(0, columns, WIDE):
            store(work.with_effect, (0, j), load_wide(cross.products, (effect, j)))
    done, most = 0, min(work.state[_DEPTH], len(conditions))
    while done < most and work.conditions[np.uint64(done)] == conditions[np.uint64(done)]:
        done += 1
    for level in range(done, len(conditions)):
        at = np.uint64(level)
        column = conditions[at]
        pivot = work.squares[at, column]
        if not pivot > cross.floor[column]:
            return False
        work.conditions[at], work.inverse_pivot[at] = column, 1.0 / pivot
        work.state[_DEPTH] = level + 1
        for j in range(0, columns, WIDE):
            _eliminate(work, at, j, load_wide(cross.products, (column, j)))
        # The identity's later columns are still zero at this level, and are never written.
        for j in range(0, level + 1, WIDE):
            _eliminate(work, at, work.identity + j, where(mask_of(1 << level >> j), 1.0, 0.0))
    return True


@inlined
def _eliminate(work: Rounds, level: np.uint64, j: int, products: Lanes) -> None:
    column = work.conditions[level]
    for earlier in range(level):
        slope = work.loading[earlier, column] * work.inverse_pivot[earlier]
        products -= slope * load_wide(work.loading, (earlier, j))
    store(work.loading, (level, j), products)
    slopes, deeper = products * work.inverse_pivot[level], level + np.uint64(1)
    store(work.squares, (deeper, j), load_wide(work.squares, (level, j)) - slopes * products)
    explained = slopes * work.with_effect[level, column]
    store(work.with_effect, (deeper, j), load_wide(work.with_effect, (level, j)) - explained)


@inlined
def given_the_others(work: Rounds, depth: int, first: int) -> tuple[Lanes, Lanes, Lanes]:
    """For four of so many conditions: their residual squares, the effect's, and their product."""
    at = (depth, work.identity + first)
    diagonal, weights = -1.0 * load(work.squares, at), -1.0 * load(work.with_effect, at)
    squares = where(diagonal > 0.0, 1.0 / diagonal, 0.0)  # lanes past the last are empty
    unexplained = work.squares[np.uint64(depth), np.uint64(work.state[_EFFECT])]
    return squares, unexplained + weights * weights * squares, weights * squares
