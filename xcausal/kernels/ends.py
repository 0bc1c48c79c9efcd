"""What cycles and trend explain of unbroken anomalies, from the two ends of the record alone.

Anomalies are orthogonal to the basis at every lag, if the basis goes on past the record and they
are zero there. So a column's products with the basis over the rows are the opposite of those over
the other steps: the few before the rows, and as many after the record.
"""

from typing import Any, NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, as_written, inlined
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import Lagged, Shape, has_gaps, row_count
from xcausal.kernels.products import add_matrix_product, clear_rows, new_matrix
from xcausal.kernels.workspaces import workspace


@workspace
class Ends(NamedTuple):
    """The first half of the end steps lie before the rows, and the second after the record."""

    weights: Floats  # [level, end step] no levels where the ends do not tell
    values: Floats  # [end step, column] zero where the column leaves the record
    loadings: Floats  # [level, column] coordinates of the explained part


def new_ends(shape: Shape, calendar: Calendar, floor_share: float) -> Ends:
    """They tell only if every function keeps ``floor_share`` of its own over the rows."""
    weights: Any = np.empty((0, 2 * shape.depth))
    if calendar.orthogonal and len(calendar.shift) and shape.depth:
        before, after = calendar.basis[:, : shape.depth], [calendar.basis[:, -1]]
        for _ in range(shape.depth):
            after.append(after[-1] @ calendar.shift)
        products = calendar.products - before @ before.T
        sizes = np.sqrt(np.maximum(products.diagonal(), 1.0))[:, None]
        shares, directions = np.linalg.eigh(products / sizes / sizes.T)
        if shares[0] > floor_share:
            ends = np.column_stack([before, *after[1:]]) / sizes
            weights = np.linalg.qr((directions / np.sqrt(shares)).T @ ends, mode="r")
    return Ends(
        weights=np.ascontiguousarray(weights),
        values=new_matrix(2 * shape.depth * bool(len(weights)), shape.columns),
        loadings=new_matrix(len(weights), shape.columns),
    )


@inlined
def ends_tell(work: Ends, cell: Lagged) -> bool:
    most_rows = (cell.shape.length - cell.shape.depth) * cell.shape.records
    return len(work.weights) > 0 and row_count(cell) == most_rows and not has_gaps(cell)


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
