"""What cycles and trend explain of unbroken anomalies, from the two ends of the record alone.

Anomalies are orthogonal to the basis at every lag, if the basis goes on past the record and they
are zero there. So a column's products with the basis over the rows are the opposite of those over
the other steps: the few before the rows, and as many after the record.
"""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, as_written, inlined
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import Lagged, Shape, has_gaps, row_count
from xcausal.kernels.lanes import aligned_zeros
from xcausal.kernels.products import add_matrix_product, add_products, clear_rows, new_matrix
from xcausal.kernels.workspaces import workspace

# A standardised series has a product near one with the probe, unless it is orthogonal.
_ROUNDING = 1e-8


@workspace
class Ends(NamedTuple):
    """The first half of the end steps lie before the rows, and the second after the record."""

    weights: Floats  # [level, end step] no levels where the ends do not tell
    values: Floats  # [end step, column] zero where the column leaves the record
    loadings: Floats  # [level, column] coordinates of the explained part
    probe: Floats  # [step] an irregular mix of all functions, of length one
    probe_start: Ints  # [1]
    probed: Floats  # [1, variable] products with it


def new_ends(shape: Shape, calendar: Calendar, floor_share: float) -> Ends:
    weights = _weights(calendar, shape.depth, floor_share)
    mix = np.sin(1.0 + np.arange(len(calendar.basis)) ** 2)
    probe = np.tile(np.einsum("i,it->t", mix, calendar.basis), shape.records)
    unit_probe = aligned_zeros(len(probe))
    unit_probe[:] = probe / (np.sqrt(np.sum(probe**2)) or 1.0)
    return Ends(
        weights=weights,
        values=new_matrix(weights.shape[1], shape.columns),
        loadings=new_matrix(len(weights), shape.columns),
        probe=unit_probe,
        probe_start=np.zeros(1, np.int64),
        probed=new_matrix(1, shape.variables),
    )


def _weights(calendar: Calendar, depth: int, floor_share: float) -> Floats:
    """Empty unless every function keeps ``floor_share`` of its own over the rows."""
    if not len(calendar.shift) or not depth:
        return np.empty((0, 0))
    before, after = calendar.basis[:, :depth], [calendar.basis[:, -1]]
    for _ in range(depth):
        after.append(after[-1] @ calendar.shift)
    products = calendar.products - before @ before.T
    sizes = np.sqrt(np.maximum(products.diagonal(), 1.0))[:, None]
    shares, directions = np.linalg.eigh(products / sizes / sizes.T)
    if shares[0] <= floor_share:
        return np.empty((0, 0))
    ends = np.column_stack([before, *after[1:]]) / sizes
    return np.ascontiguousarray(np.linalg.qr((directions / np.sqrt(shares)).T @ ends, mode="r"))


@inlined
def ends_tell(work: Ends, cell: Lagged) -> bool:
    """Not with a mask or gaps, nor for series that are not just what their fit left, like ranks."""
    shape = cell.shape
    unmasked = row_count(cell) == (shape.length - shape.depth) * shape.records
    if len(work.weights) == 0 or has_gaps(cell) or not unmasked:
        return False
    clear_rows(work.probed, shape.variables)
    starts, largest = cell.starts[: shape.variables], 0.0
    add_products(work.probed, 0, work.probe, work.probe_start, cell.values, starts, len(work.probe))
    for product in work.probed[0, : shape.variables]:
        largest = max(largest, abs(product))
    return largest < _ROUNDING


@as_written
def remove_by_ends(work: Ends, cell: Lagged, products: Floats) -> None:
    """Take what the basis explains out of all columns' products."""
    shape, columns = cell.shape, len(cell.starts) - 1
    for begin in range(0, shape.length * shape.records, shape.length):
        for k in range(shape.depth):
            before, after = work.values[k], work.values[shape.depth + k]
            first, last = cell.values[begin + k :], cell.values[begin + shape.length + k :]
            inside = np.uint64((k + 1) * shape.variables)  # the columns at lags up to k
            for column in range(inside):
                before[column] = first[np.uint64(cell.starts[column])]
            for column in range(inside, np.uint64(columns)):
                after[column] = last[np.uint64(cell.starts[column])]
        clear_rows(work.loadings, columns)
        add_matrix_product(work.loadings, 1.0, work.weights, work.values, columns, False)
        add_matrix_product(products[:columns], -1.0, work.loadings.T, work.loadings, columns, False)
