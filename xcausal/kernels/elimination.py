"""Regression from a cross-product matrix, by an LDL factorisation that grows on demand.

The conditions form a stack. Each column remembers how far down the stack it has been eliminated,
so tests that begin with the same conditions share that work without the search knowing of it.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined
from xcausal.kernels.workspaces import workspace

_DEPTH, _CLOCK = 0, 1
_SHORT = 8


@workspace
class Elimination(NamedTuple):
    """A cross-product matrix, and its factorisation for the conditions last used."""

    products: Floats  # [column, column]
    floor: Floats  # [column] a residual sum of squares up to this is rounding noise
    stack: Ints  # [level] the column that is the condition
    inverse_pivot: Floats  # [level] zero for a collinear condition, which drops it
    rank: Ints  # [depth] independent conditions among the first so many
    stacked_at: Ints  # [level] clock time
    loading: Floats  # [column, level] product with the condition, given the earlier ones
    slope: Floats  # [column, level] loading / pivot
    unexplained: Floats  # [column, depth] residual sum of squares
    reached: Ints  # [column] levels eliminated
    reached_at: Ints  # [column] clock time
    counters: Ints  # depth of the stack, clock


def new_elimination(columns: int, levels: int) -> Elimination:
    return Elimination(
        products=np.zeros((columns, columns)),
        floor=np.zeros(columns),
        stack=np.zeros(levels, np.int64),
        inverse_pivot=np.zeros(levels),
        rank=np.zeros(levels + 1, np.int64),
        stacked_at=np.zeros(levels, np.int64),
        loading=np.zeros((columns, levels)),
        slope=np.zeros((columns, levels)),
        unexplained=np.zeros((columns, levels + 1)),
        reached=np.zeros(columns, np.int64),
        reached_at=np.zeros(columns, np.int64),
        counters=np.zeros(2, np.int64),
    )


@inlined
def forget_conditions(table: Elimination) -> None:
    """Call after changing the products of any condition."""
    table.counters[_DEPTH] = 0


@inlined
def condition_on(table: Elimination, conditions: Ints) -> int:
    """Make these columns the conditions, and return how many of them are independent."""
    shared, most = 0, min(table.counters[_DEPTH], len(conditions))
    while shared < most and table.stack[shared] == conditions[shared]:
        shared += 1
    for level in range(shared, len(conditions)):
        column = conditions[np.uint64(level)]
        _push(table, column, level, eliminate(table, column, level))
    return table.rank[len(conditions)]


@inlined
def _push(table: Elimination, column: int, level: int, pivot: float) -> None:
    at, independent = np.uint64(level), pivot > table.floor[np.uint64(column)]
    table.counters[_CLOCK] += 1
    table.counters[_DEPTH] = level + 1
    table.stack[at] = column
    table.stacked_at[at] = table.counters[_CLOCK]
    table.inverse_pivot[at] = 1.0 / pivot if independent else 0.0
    table.rank[np.uint64(level + 1)] = table.rank[at] + independent


@inlined
def _eliminate_level(table: Elimination, column: int, level: int) -> float:
    """What one more condition explains of a column."""
    c, at = np.uint64(column), np.uint64(level)
    loading = residual_product(table, column, table.stack[at], level)
    slope = loading * table.inverse_pivot[at]
    table.loading[c, at] = loading
    table.slope[c, at] = slope
    return loading * slope


@inlined
def eliminate(table: Elimination, column: int, depth: int) -> float:
    """The column's residual sum of squares, given the first ``depth`` conditions."""
    c = np.uint64(column)  # unsigned indices skip numba's test for wrap-around
    done = min(table.reached[c], depth)
    while done > 0 and table.stacked_at[np.uint64(done - 1)] > table.reached_at[c]:
        done -= 1
    left = table.unexplained[c, np.uint64(done)] if done else table.products[c, c]
    if done == depth:
        return left
    for level in range(done, depth):
        left -= _eliminate_level(table, column, level)
        table.unexplained[c, np.uint64(level + 1)] = left
    table.reached[c] = depth
    table.reached_at[c] = table.counters[_CLOCK]
    return left


@inlined
def residual_product(table: Elimination, row: int, column: int, depth: int) -> float:
    """The product of two eliminated columns' residuals. Reads ``products[row, column]``."""
    a, b = np.uint64(row), np.uint64(column)
    product = table.products[a, b]
    if depth > _SHORT:
        for level in range(depth):
            product -= table.loading[a, level] * table.slope[b, level]
        return product
    # A loop with a fixed bound unrolls, which beats vectorising so few terms.
    for level in range(_SHORT):
        if level == depth:
            break
        product -= table.loading[a, level] * table.slope[b, level]
    return product


@inlined
def regression_weights(table: Elimination, column: int, depth: int, out: Floats) -> None:
    """An eliminated column's least-squares weight on each condition, by back substitution."""
    for level in range(depth):
        out[level] = table.slope[column, level]
    for level in range(depth - 1, 0, -1):
        weight, slopes = out[level], table.slope[table.stack[level]]
        for earlier in range(level):
            out[earlier] -= weight * slopes[earlier]
