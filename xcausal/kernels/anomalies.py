"""Removing cycles and trend from whole series."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Bools, Floats, Ints, inlined, kernel, routine
from xcausal.kernels.cycles import (
    GROUP,
    Basis,
    Calendar,
    CycleFit,
    find_weights,
    fit_steps,
    new_basis,
    new_cycle_fit,
    project,
    subtract_fit,
)
from xcausal.kernels.products import new_matrix
from xcausal.kernels.series import standardise
from xcausal.kernels.workspaces import workspace

# A series' own fit keeps every function that its steps can resolve.
_FLOOR_SHARE = 1e-6


@workspace
class AnomalyWork(NamedTuple):
    """Workspace of `remove_cycles`, for a group of series."""

    basis: Basis
    fit: CycleFit
    scaled: Floats  # [series, step]
    scaled_values: Floats  # the same, flat
    starts: Ints  # [series]
    varying: Floats  # [series, step] 1 where valid and in a season that varies, else 0
    whole: Bools  # [series] it is 1 everywhere
    valid: Ints  # [series] steps
    unit: Floats  # [series] of the scaled values; zero where nothing but a cycle is there
    offset: Floats  # [series] the size of its mean, in that unit
    weights: Floats  # [series, function]
    seasons: int
    phases: int
    seen: Floats  # [group] its first value
    repeats: Ints  # [group] how often it has had that value; -1 once it has had another


def new_anomaly_work(calendar: Calendar) -> AnomalyWork:
    functions, steps = calendar.basis.shape
    seasons, phases = int(calendar.season.max()) + 1, int(calendar.phase.max()) + 1
    scaled, varying = new_matrix(2, GROUP, steps)
    return AnomalyWork(
        basis=new_basis(calendar),
        fit=new_cycle_fit(calendar, GROUP, _FLOOR_SHARE),
        scaled=scaled,
        scaled_values=scaled.ravel(),
        starts=np.arange(GROUP) * scaled.shape[1],
        varying=varying,
        whole=np.zeros(GROUP, np.bool_),
        valid=np.zeros(GROUP, np.int64),
        unit=np.zeros(GROUP),
        offset=np.zeros(GROUP),
        weights=new_matrix(GROUP, functions),
        seasons=seasons,
        phases=phases,
        seen=np.zeros(max(seasons, phases)),
        repeats=np.zeros(max(seasons, phases), np.int64),
    )


@kernel
def remove_cycles(calendar: Calendar, work: AnomalyWork, precision: float, series: Floats) -> None:
    """Replace each series by its anomalies. ``precision`` is that of the values as stored.

    Seasons in which a series never varies become exact zeros, and so does a series that is nothing
    but its cycle and rounding noise. One with no more steps than the fit needs becomes NaN.
    """
    length = series.shape[1]
    for begin in range(0, len(series), GROUP):
        group = series[begin : begin + GROUP]
        for k in range(len(group)):
            _take_in(calendar, work, k, group[k])
        project(work.basis, work.weights, work.scaled_values, work.starts[: len(group)], 0, length)
        first = 0
        while first < len(group):
            stop = first + 1
            while stop < len(group) and work.whole[first] and work.whole[stop]:
                stop += 1
            rank = fit_steps(work.fit, work.basis, work.varying[first, :length])
            find_weights(work.fit, work.weights[first:stop])
            for k in range(first, stop):
                if work.unit[k] > 0 and rank >= work.valid[k]:
                    work.unit[k] = np.nan
            first = stop
        subtract_fit(work.basis, work.weights, work.scaled[: len(group)])
        for k in range(len(group)):
            _hand_back(work, k, precision, group[k])


@inlined
def _take_in(calendar: Calendar, work: AnomalyWork, k: int, values: Floats) -> None:
    scaled, varying = work.scaled[k], work.varying[k]
    count, mean, spread = standardise(values, scaled)
    flat = spread == 0.0 or _repeats_yearly(work, calendar.phase, values, count)
    frozen = not flat and _find_frozen(work, calendar.season, values)
    whole = flat or (count == len(values) and not frozen)
    for t in range(0 if whole and work.whole[k] else len(values)):
        varying[t] = 1.0 if whole or values[t] == values[t] else 0.0
    for t in range(len(values) if frozen else 0):
        if work.repeats[calendar.season[t]] > 1:
            varying[t] = scaled[t] = 0.0
    work.whole[k], work.valid[k] = whole, count
    work.unit[k], work.offset[k] = (0.0, 0.0) if flat else (spread, abs(mean) / spread)


@inlined
def _hand_back(work: AnomalyWork, k: int, precision: float, values: Floats) -> None:
    scaled, varying, unit, size = work.scaled[k], work.varying[k], work.unit[k], 0.0
    if work.whole[k] and work.valid[k] == len(values):
        for t in range(len(values)):
            size += abs(scaled[t])
            values[t] = scaled[t] * unit
    else:
        for t in range(len(values)):
            left = scaled[t] * varying[t]
            size += abs(left)
            values[t] = left * unit + (0.0 if values[t] == values[t] else np.nan)
    if size <= max(1e-6, precision * (1.0 + work.offset[k])) * work.valid[k]:
        for t in range(len(values)):
            values[t] *= 0.0


@inlined
def _repeats_yearly(work: AnomalyWork, phase: Ints, values: Floats, count: int) -> bool:
    """Whether every year is a copy of the first, however sharp its cycle."""
    phases = work.phases
    return count >= 1.5 * phases and _tally(work.seen, work.repeats, phase, phases, values, 1) == 0


@inlined
def _find_frozen(work: AnomalyWork, season: Ints, values: Floats) -> bool:
    """Whether some season never varies; ``work.repeats`` then tells which."""
    seasons = work.seasons
    return _tally(work.seen, work.repeats, season, seasons, values, seasons) < seasons


@routine
def _tally(
    seen: Floats, repeats: Ints, group: Ints, groups: int, values: Floats, enough: int
) -> int:
    """Count the groups in which the values vary, stopping at ``enough``."""
    for k in range(groups):
        repeats[k] = 0
    varying = 0
    for t in range(len(values)):
        label, value = np.uint64(group[t]), values[t]
        if np.isnan(value) or repeats[label] < 0:
            continue
        if repeats[label] == 0 or value == seen[label]:
            seen[label] = value
            repeats[label] += 1
        else:
            repeats[label] = -1
            varying += 1
            if varying == enough:
                break
    return varying
