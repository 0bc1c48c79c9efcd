"""Removing cycles and trend from whole series."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, inlined, kernel, routine
from xcausal.kernels.cycles import (
    Calendar,
    CycleFit,
    fit_steps,
    new_cycle_fit,
    project,
    subtract_fit,
)
from xcausal.kernels.elimination import regression_weights
from xcausal.kernels.series import standardise

# A series' own fit keeps every function that its steps can resolve.
_FLOOR_SHARE = 1e-6


class AnomalyWork(NamedTuple):
    """Workspace of `remove_cycles`."""

    fit: CycleFit
    scaled: Floats  # [step]
    varying: Floats  # [step] 1 where valid and in a season that varies, else 0
    everywhere: Floats  # [step] ones
    weights: Floats  # [function]
    seen: Floats  # [group] its first value
    repeats: Ints  # [group] how often it has had that value; -1 once it has had another


def new_anomaly_work(calendar: Calendar) -> AnomalyWork:
    functions, steps = calendar.basis.shape
    groups = max(calendar.season.max(), calendar.phase.max()) + 1
    return AnomalyWork(
        fit=new_cycle_fit(calendar, 1, _FLOOR_SHARE),
        scaled=np.zeros(steps),
        varying=np.zeros(steps),
        everywhere=np.ones(steps),
        weights=np.zeros(functions),
        seen=np.zeros(groups),
        repeats=np.zeros(groups, np.int64),
    )


@kernel
def remove_cycles(calendar: Calendar, work: AnomalyWork, precision: float, series: Floats) -> None:
    """Replace each series by its anomalies. ``precision`` is that of the values as stored.

    Seasons in which a series never varies become exact zeros, and so does a series that is nothing
    but its cycle and rounding noise. One with no more steps than the fit needs becomes NaN.
    """
    fit, scaled, varying = work.fit, work.scaled, work.varying
    functions, length = calendar.basis.shape
    seasons = _count_groups(calendar.season)
    phases = _count_groups(calendar.phase)
    for values in series:
        count, mean, spread = standardise(values, scaled)
        if spread == 0.0 or _repeats_yearly(work, calendar.phase, phases, values, count):
            for t in range(length):
                values[t] *= 0.0
            continue
        for t in range(length):
            varying[t] = 1.0 if values[t] == values[t] else 0.0
        if _find_frozen(work, calendar.season, seasons, values):
            for t in range(length):
                if work.repeats[calendar.season[t]] > 1:
                    varying[t] = scaled[t] = 0.0

        rank = fit_steps(fit, work.everywhere, varying)
        project(fit, 0, scaled, fit.functions[:1], 0, length)
        regression_weights(fit.table, functions, rank, fit.left)
        for function in range(functions):
            work.weights[function] = 0.0
        for level in range(rank):
            work.weights[fit.table.stack[level]] = fit.left[level]
        subtract_fit(fit, work.weights, scaled)

        size = 0.0
        for t in range(length):
            size += abs(scaled[t]) * varying[t]
        noise = max(1e-6, precision * (1.0 + abs(mean) / spread))
        unit = np.nan if rank >= count else spread if size > noise * count else 0.0
        for t in range(length):
            values[t] = scaled[t] * varying[t] * unit if values[t] == values[t] else np.nan


@routine
def _count_groups(group: Ints) -> int:
    most = 0
    for label in group:
        most = max(most, label)
    return most + 1


@inlined
def _repeats_yearly(
    work: AnomalyWork, phase: Ints, phases: int, values: Floats, count: int
) -> bool:
    """Whether every year is a copy of the first, however sharp its cycle."""
    return count >= 1.5 * phases and _tally(work.seen, work.repeats, phase, phases, values, 1) == 0


@inlined
def _find_frozen(work: AnomalyWork, season: Ints, seasons: int, values: Floats) -> bool:
    """Whether some season never varies; ``work.repeats`` then tells which."""
    return _tally(work.seen, work.repeats, season, seasons, values, seasons) < seasons


@routine
def _tally(
    seen: Floats, repeats: Ints, group: Ints, groups: int, values: Floats, enough: int
) -> int:
    """Count the groups in which the values vary, stopping at ``enough``."""
    for label in range(groups):
        repeats[label] = 0
    varying = 0
    for t in range(len(values)):
        label, value = group[t], values[t]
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
