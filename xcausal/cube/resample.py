"""Bringing products onto one time axis."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from xcausal.cube.averaging import weighted_mean
from xcausal.cube.blocks import as_slice
from xcausal.cube.periods import (
    Periods,
    anchor_of,
    duration,
    period_overlap,
    read_frequency,
    read_periods,
    regular_periods,
)
from xcausal.cube.products import Product
from xcausal.cube.steps import DAY
from xcausal.cube.timeaxis import is_dated, read_time_axis, time_coordinate


def match_times(
    products: Sequence[Product], freq: str | None, how: Mapping[str, str], min_coverage: float
) -> NDArray:
    """Put every product on the same periods, along ``time``, and return their starts."""
    undated = [p for p in products if not is_dated(time_coordinate(p.source, p.dim))]
    if len(undated) == len(products) and freq is None:
        return _match_numbers(products)
    if undated:
        raise ValueError(
            f"The times of {undated[0]} are plain numbers, which cannot be matched with dates or "
            "freq. Give them dates, with pandas.to_datetime or xarray.date_range."
        )
    periods = [read_periods(product.source, product.dim) for product in products]
    target = _target_periods(products, periods, freq)
    overlaps = [period_overlap(target, own) for own in periods]
    covered = [shares.sum(axis=1) > min_coverage * (1 - 1e-9) for shares, _ in overlaps]
    common = np.flatnonzero(np.logical_and.reduce(covered))
    if not common.size:
        raise ValueError(
            f"No period of {target.step} is covered to min_coverage={min_coverage} by every input: "
            f"{_spans(products, periods)}. Lower min_coverage, or choose another freq."
        )
    span = slice(common[0], common[-1] + 1)
    for product, own, (shares, lengths) in zip(products, periods, overlaps, strict=True):
        shares, lengths = shares[span], lengths[span]
        for name, values in product.series.items():
            values = _along_time(values, product)
            product.series[name] = _aggregate(values, own, shares, lengths, how[name], min_coverage)
    return target.calendar.dates(target.start[span])


def _target_periods(
    products: Sequence[Product], periods: Sequence[Periods], freq: str | None
) -> Periods:
    # The calendar with most days loses none of another's.
    days = {None: 400, "360_day": 360, "noleap": 365}
    calendar = max((own.calendar for own in periods), key=lambda c: days.get(c.name, 366))
    ends = np.array(
        [calendar.same_dates(np.array([p.start.min(), p.end.max()]), p.calendar) for p in periods]
    )
    first, last = ends[:, 0].max(), ends[:, 1].min()
    if first >= last:
        raise ValueError(f"The inputs share no time: {_spans(products, periods)}.")

    coarsest = max(periods, key=lambda own: duration(own.step))
    step, anchor = coarsest.step, anchor_of(coarsest, calendar)
    if freq is not None:
        asked, start = read_frequency(freq)
        if duration(asked) < 0.9 * duration(step):
            raise ValueError(
                f"freq={freq!r} is finer than the data: {_spans(products, periods)}. "
                f"Choose a step of at least {step}."
            )
        weekly = "W" in freq
        if asked.unit == "second" and asked.size > DAY and not weekly:
            start = first - first % DAY
        # "8D" beside 8-day composites means those composites.
        if step.unit == "month" or duration(asked) != duration(step) or weekly:
            step, anchor = asked, start
    return regular_periods(step, anchor, calendar, first, last)


def _aggregate(
    values: xr.Variable,
    own: Periods,
    shares: csr_array,
    lengths: NDArray[np.float64],
    how: str,
    min_coverage: float,
) -> xr.Variable:
    if (np.diff(shares.indptr) == 1).all() and np.allclose(shares.data, 1, atol=1e-3):
        own_lengths = (own.end - own.start)[shares.indices]
        if how != "sum" or np.allclose(own_lengths, lengths, rtol=1e-3):
            return values.isel(time=as_slice(shares.indices))
    sizes = {"time": lengths.size}
    if how != "sum":
        return weighted_mean(values, ["time"], shares, sizes, least=min_coverage, how=how)
    # A total is the mean rate times the period, so a missing day does not count as a dry one.
    unit = duration(own.step)
    rates = values / xr.Variable("time", ((own.end - own.start) / unit).astype(values.dtype))
    mean = weighted_mean(rates, ["time"], shares, sizes, least=min_coverage)
    total = mean * xr.Variable("time", (lengths / unit).astype(values.dtype))
    return xr.Variable(total.dims, total.data, values.attrs)


def _match_numbers(products: Sequence[Product]) -> NDArray:
    """Times without a calendar have no periods, so they must share their step."""
    steps = [read_time_axis(product.source, product.dim).step for product in products]
    stamps = [product.source.get_index(product.dim) for product in products]
    shared = stamps[0].sort_values()
    for index in stamps[1:]:
        shared = shared[shared.isin(index)]
    if shared.empty or not np.allclose([step.size for step in steps], steps[0].size, rtol=0.05):
        held = "; ".join(
            f"{product} runs from {index.min():g} to {index.max():g} in steps of {step}"
            for product, index, step in zip(products, stamps, steps, strict=True)
        )
        raise ValueError(f"Times that are plain numbers must match, but {held}. Give them dates.")
    # A step that one input lacks is a gap in that input alone.
    every = np.unique(np.concatenate(stamps))
    every = every[(every >= shared[0]) & (every <= shared[-1])]
    for product, index in zip(products, stamps, strict=True):
        places = index.get_indexer(every)
        for name, values in product.series.items():
            chosen = _along_time(values, product).isel(time=places)
            product.series[name] = chosen.where(xr.Variable("time", places >= 0))
    return every


def _along_time(values: xr.Variable, product: Product) -> xr.Variable:
    dims = ["time" if dim == product.dim else dim for dim in values.dims]
    return xr.Variable(dims, values.data, values.attrs)


def _spans(products: Sequence[Product], periods: Sequence[Periods]) -> str:
    return "; ".join(
        f"{product} runs from {own} in steps of {own.step}"
        for product, own in zip(products, periods, strict=True)
    )
