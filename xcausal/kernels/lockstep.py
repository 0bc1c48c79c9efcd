"""Four regressions at once, one in each lane, by an LDL factorisation of their cross products.

A regression's terms are its conditions, then x and y. Small factorisations cannot be vectorised
one by one; side by side they can. Shorter ones are filled up with terms that count for nothing.
"""

from typing import NamedTuple

from xcausal.kernels.compiling import Floats, inlined
from xcausal.kernels.lanes import LANES, Lanes, aligned_zeros, load, spread, store, where
from xcausal.kernels.workspaces import workspace

_ROWS = 4  # eliminated together; the last may lie past the end


@workspace
class Lockstep(NamedTuple):
    """The flat arrays end in a dimension of lanes. Matrices are laid out as `entry` says."""

    products: Floats  # the lower triangle, with means or cycles removed
    floor: Floats  # [term] a residual sum of squares up to this is rounding noise
    means: Floats  # [term] those that were removed, where there are gaps
    samples: Floats
    spent: Floats  # degrees of freedom, on means or cycles
    loading: Floats  # two terms' product given the conditions before the earlier one
    inverse_pivot: Floats  # [term] zero for a collinear condition, which drops it
    slopes: Floats  # [term]
    rank: Floats  # of the conditions
    weights: Floats  # [x or y, term]


def new_lockstep(terms: int) -> Lockstep:
    products, loading = aligned_zeros(2, LANES * terms * (terms + _ROWS))
    floor, means, inverse_pivot, slopes = aligned_zeros(4, LANES * terms)
    samples, spent, rank = aligned_zeros(3, LANES)
    return Lockstep(
        products=products,
        floor=floor,
        means=means,
        samples=samples,
        spent=spent,
        loading=loading,
        inverse_pivot=inverse_pivot,
        slopes=slopes,
        rank=rank,
        weights=aligned_zeros(2, LANES * terms),
    )


@inlined
def entry(size: int, row: int, column: int) -> int:
    """Where lane 0 of an entry lies. Packing by the size in use keeps small ones in the cache."""
    return LANES * (column * (size + _ROWS - 1) + row)


@inlined
def factorise(four: Lockstep, size: int, given: Lanes) -> None:
    """Eliminate the first ``given`` terms, leaving residual products of x and y in ``loading``."""
    products, loading, slopes, rank = four.products, four.loading, four.slopes, spread(0.0)
    for column in range(size):
        known = min(column, size - 2)
        for k in range(known):
            slope = load(loading, entry(size, column, k)) * load(four.inverse_pivot, LANES * k)
            store(slopes, LANES * k, slope)
        for row in range(column, size, _ROWS):
            at = entry(size, row, column)
            a, b = load(products, at), load(products, at + 4)
            c, d = load(products, at + 8), load(products, at + 12)
            for k in range(known):
                slope, of = load(slopes, LANES * k), entry(size, row, k)
                a, b = a - slope * load(loading, of), b - slope * load(loading, of + 4)
                c, d = c - slope * load(loading, of + 8), d - slope * load(loading, of + 12)
            store(loading, at, a)
            store(loading, at + 4, b)
            store(loading, at + 8, c)
            store(loading, at + 12, d)
        if column < size - 2:
            pivot = load(loading, entry(size, column, column))
            counts = (pivot > load(four.floor, LANES * column)) & (given > column)
            store(four.inverse_pivot, LANES * column, where(counts, 1.0 / pivot, 0.0))
            rank += where(counts, 1.0, 0.0)
    store(four.rank, 0, rank)


@inlined
def back_substitute(four: Lockstep, size: int) -> None:
    """The least-squares weights of x and y on each condition, by back substitution."""
    depth, weights = size - 2, four.weights
    for level in range(depth - 1, -1, -1):
        x = load(four.loading, entry(size, depth, level))
        y = load(four.loading, entry(size, depth + 1, level))
        for later in range(depth - 1, level, -1):
            loading = load(four.loading, entry(size, later, level))
            x -= loading * load(weights, (0, LANES * later))
            y -= loading * load(weights, (1, LANES * later))
        inverse = load(four.inverse_pivot, LANES * level)
        store(weights, (0, LANES * level), x * inverse)
        store(weights, (1, LANES * level), y * inverse)
