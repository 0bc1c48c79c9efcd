"""From rows of stored values to batches of clean series."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.anomalies import new_anomaly_work, remove_cycles
from xcausal.kernels.compiling import Codes, Floats, Ints
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.flags import Status
from xcausal.kernels.lanes import aligned_zeros
from xcausal.kernels.series import gather_series, judge_series


class Layout(NamedTuple):
    """How stored values become series."""

    names: Sequence[str]
    effects: Ints
    fills: Sequence[Floats]
    slots: Ints
    calendar: Calendar
    records: int
    cell_inputs: int = 0  # further arrays, which reach the analysis as they are

    @property
    def length(self) -> int:
        return len(self.calendar.season)


class Batch(NamedTuple):
    """Some cells as clean series: float64 on the regular time axis, NaN where missing."""

    series: Floats  # [variable, cell, step], pooled records end to end
    where: Floats  # [cell or 1, step] above zero where the step may be the effect's
    status: Codes  # [cell, effect] from the effect's own series
    cells: Ints  # those with an effect worth analysing
    reread: Callable[[], Floats] | None = None  # gives the series with their cycles, if removed
    inputs: Sequence[NDArray] = ()  # [cell, value] for each of the cube's `cell_inputs`

    @property
    def size(self) -> int:
        return len(self.status)

    def where_in(self, cell: int) -> Floats:
        return self.where[cell % len(self.where)]

    def as_stored(self) -> Floats:
        """The series before cycles and trend were removed. Only those who ask pay for them."""
        return self.reread() if self.reread else self.series


class BatchReader:
    """Reads batches of up to so many cells, reusing its buffers."""

    def __init__(self, layout: Layout, cells: int) -> None:
        self._layout = layout
        self._buffer = aligned_zeros(len(layout.names) * cells * layout.records, layout.length)
        if len(layout.slots) < layout.length:
            self._buffer[:] = np.nan  # absent steps are never written, so they stay so
        self._work = new_anomaly_work(layout.calendar)

    def read(self, stored: Sequence[NDArray], rows: Sequence[Ints]) -> Batch:
        """``rows`` picks, from each variable and then the mask, the row of every record."""
        layout, count = self._layout, len(rows[0])
        cells, variables = count // layout.records, len(layout.names)
        series = self._buffer[: variables * count].reshape(variables, count, -1)
        where = self._read_mask(stored[variables:], rows[-1])
        pooled = series.reshape(variables, cells, -1)

        self._gather(stored, rows, series)
        _check_shared_steps(layout.names, series)
        status = _judge(pooled, layout.effects, where)
        reread = None
        if len(layout.calendar.basis):
            reread = functools.partial(self._reread, stored, rows)
            for values, chosen, out in zip(stored, rows, series, strict=False):
                self._remove_cycles(out, chosen, stored_precision(values.dtype))
            after = _judge(pooled, layout.effects, where)
            # Nothing is left of a series no longer than its fit.
            after[after == Status.NO_DATA] = Status.TOO_FEW_SAMPLES
            status = np.where(status == Status.OK, after, status)
        worthwhile = np.flatnonzero((status == Status.OK).any(axis=1))
        return Batch(pooled, where, status, worthwhile, reread)

    def _read_mask(self, mask: Sequence[NDArray], rows: Ints) -> Floats:
        """With one row if all cells have the same, or there is no mask."""
        layout, by_cell = self._layout, rows.reshape(-1, self._layout.records)
        rows = by_cell[0] if not mask or (by_cell == by_cell[0]).all() else rows
        where = np.ones((len(rows), layout.length))
        for values in mask:
            values = np.broadcast_to(values, (len(values), len(layout.slots)))
            gather_series(values, rows, layout.slots, np.empty(0), where)
        return where.reshape(-1, layout.records * layout.length)

    def _gather(self, stored: Sequence[NDArray], rows: Sequence[Ints], series: Floats) -> None:
        layout = self._layout
        for values, chosen, fills, out in zip(stored, rows, layout.fills, series, strict=False):
            gather_series(_compilable(values), chosen, layout.slots, fills, out)

    def _reread(self, stored: Sequence[NDArray], rows: Sequence[Ints]) -> Floats:
        layout = self._layout
        series = np.full((len(layout.names), len(rows[0]), layout.length), np.nan)
        self._gather(stored, rows, series)
        return series.reshape(len(series), -1, layout.records * layout.length)

    def _remove_cycles(self, series: Floats, rows: Ints, precision: float) -> None:
        """An index, or a cell under several masks, is fitted only once."""
        if (rows[1:] > rows[:-1]).all():
            remove_cycles(self._layout.calendar, self._work, precision, series)
            return
        _, first, repeats = np.unique(rows, return_index=True, return_inverse=True)
        distinct = series[first]
        remove_cycles(self._layout.calendar, self._work, precision, distinct)
        series[:] = distinct[repeats]


def _judge(series: Floats, effects: Ints, where: Floats) -> Codes:
    status = np.empty((series.shape[1], len(effects)), np.int8)
    judge_series(series, effects, where, status)
    return status


def _compilable(rows: NDArray) -> NDArray:
    """Read-only and in native byte order, so that few versions of the gather are compiled."""
    native = rows.dtype.newbyteorder("=") if rows.dtype != np.float16 else np.float32
    view = rows.astype(native, copy=False).view()
    view.flags.writeable = False
    return view


def stored_precision(dtype: np.dtype) -> float:
    """The relative rounding error of values stored in this type."""
    return float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps)


def _check_shared_steps(names: Sequence[str], series: Floats) -> None:
    """Products merged with different stamps take turns along the axis and never meet."""
    valid = ~np.isnan(series[:, 0])
    if valid.all(axis=0).any():
        return
    for a, b in np.argwhere(np.triu(~(valid @ valid.T), 1)).tolist():
        either = valid[a] | valid[b]
        turns = np.count_nonzero(np.diff(valid[a][either]))
        if turns > max(20, either.sum() / 2) and not (np.isfinite(series[a] + series[b])).any():
            raise ValueError(
                f"{names[a]!r} and {names[b]!r} share no time step: their stamps alternate, as "
                "when products are merged by hand. Join them with xcausal.combine(...), which "
                "matches periods rather than stamps."
            )
