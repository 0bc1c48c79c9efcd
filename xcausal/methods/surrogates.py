"""The surrogate test that cross mapping and transfer entropy share: its checks and workspaces."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xcausal.arguments import check_count, check_flag
from xcausal.cube.build import Cube
from xcausal.cube.cycles import Anomalies, build_calendar
from xcausal.engine.batches import Batch, stored_precision
from xcausal.kernels.anomalies import new_anomaly_work, remove_cycles
from xcausal.kernels.compiling import Floats
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.surrogates import NO_CUT, Exchanges, Surrogates, choose_cut, new_surrogates
from xcausal.kernels.tally import Tally, new_tally
from xcausal.knowledge import check_knowledge
from xcausal.methods.exchanges import Rhythm, draw_exchanges
from xcausal.results.significance import check_resolution

# Matches that end a test. With 500 surrogates, p-values under 0.04 then rest on all of them.
PATIENCE = 20
_MAX_SHUFFLE_BYTES = 2**30


@dataclass(frozen=True)
class SurrogateTest:
    """How a run draws its surrogates and counts them."""

    rhythm: Rhythm
    records: int
    count: int = 0  # none, for a method's test without surrogates
    early_stop: bool = True
    shuffle: bool = False
    seed: int = 0
    calendar: Calendar | None = None  # of the cycles and trend that the series still hold
    precisions: Sequence[float] = ()

    @property
    def typical_count(self) -> float:
        """Of the surrogates that a pair needs, for estimates of cost."""
        return min(self.count, 100 + self.count / 4) if self.early_stop else self.count

    @property
    def settings(self) -> dict[str, Any]:
        """The test's part of a result's parameters."""
        if not self.count:
            return {}
        return {
            "surrogates": self.count,
            "early_stop": self.early_stop,
            "finest_pvalue": 1 / (self.count + 1),
        }

    def exchanges(self) -> Exchanges:
        return draw_exchanges(self.rhythm, self.shuffle, self.count, self.seed)

    def new_surrogates(self) -> Surrogates:
        return new_surrogates(self.exchanges(), self.rhythm.length, self.records)

    def new_tally(self, pairs: int, lags: int) -> Tally:
        return new_tally(pairs, lags, self.count, PATIENCE if self.early_stop else self.count + 1)

    def start_anomalies(self) -> Callable[[Batch], Floats]:
        """What gives the part of a batch's series that moves: without steps, if all of it does."""
        calendar = self.calendar
        if calendar is None:
            return lambda batch: np.empty((*batch.series.shape[:2], 0))
        work = new_anomaly_work(calendar)

        def anomalies(batch: Batch) -> Floats:
            series = batch.series.copy()
            for values, precision in zip(series, self.precisions, strict=True):
                remove_cycles(calendar, work, precision, values.reshape(-1, self.rhythm.length))
            return series

        return anomalies


def pairwise_settings(cube: Cube, tau_min: int, tau_max: int) -> dict[str, Any]:
    """The lags, checked, for a directed measure of one variable's effect on another."""
    names = cube.network.causes
    if len(names) < 2:
        raise ValueError(
            f"There is only {names[0]!r}, and this method tests one variable against another. "
            "Add a driver."
        )
    own_past = [(name, name) for name in names]
    return check_knowledge(names, tau_min, tau_max, forbid=own_past).settings | {"asymmetric": True}


def no_surrogates(cube: Cube) -> SurrogateTest:
    return SurrogateTest(Rhythm(cube.axis.length, None, 1), cube.records)


def plan_surrogates(
    cube: Cube,
    settings: Mapping[str, Any],
    surrogates: int,
    early_stop: bool,
    textbook: str,
    shuffle: bool = False,
) -> SurrogateTest:
    """Check that the record and the count can give a test. ``textbook`` names the alternative."""
    count, axis = check_count("surrogates", surrogates, least=1), cube.axis
    early_stop, rhythm = check_flag("early_stop", early_stop), _rhythm(cube)
    check_resolution({**settings, "finest_pvalue": 1 / (count + 1)})
    calendar = None
    if shuffle:
        _check_shuffle_size(count, axis.length)
    else:
        _check_record(cube, rhythm, textbook)
        everything = Anomalies(period=cube.anomalies.period if cube.anomalies else None)
        calendar = None if cube.anomalies == everything else build_calendar(axis, None, everything)
    precisions = [stored_precision(variable.dtype) for variable in cube.variables]
    return SurrogateTest(
        rhythm, cube.records, count, early_stop, shuffle, settings["seed"], calendar, precisions
    )


def _rhythm(cube: Cube) -> Rhythm:
    axis = cube.axis
    per_year = (cube.anomalies and cube.anomalies.period) or axis.step.per_year
    day = round(axis.step.per_day or 1)
    if not per_year or per_year <= 1.5 or axis.length < 2 * day:
        return Rhythm(axis.length, None, 1)
    return Rhythm(axis.length, per_year, day)


def _check_record(cube: Cube, rhythm: Rhythm, textbook: str) -> None:
    exchanges = draw_exchanges(rhythm, False, 0, 0)
    record = np.full((1, exchanges.block.shape[1]), np.nan)
    record[0, cube.axis.slots] = 0.0
    cut = choose_cut(exchanges, record, np.zeros(len(exchanges.group), np.int64))
    monthly = rhythm.per_year is not None and rhythm.per_year < 13
    if cut == NO_CUT or (monthly and rhythm.length < 3 * math.floor(rhythm.per_year or 0)):
        raise ValueError(
            f"{cube.axis.slots.size} steps of {cube.axis.step} are too few for surrogates that "
            "keep season and memory. They take three years of monthly steps, two of weekly ones, "
            "three months of days, a week of hours, or 20 steps without seasons. Use a longer "
            f"record, or significance={textbook!r}, which allows for neither."
        )


def _check_shuffle_size(count: int, steps: int) -> None:
    if 4 * count * steps > _MAX_SHUFFLE_BYTES:
        raise ValueError(
            f"surrogates={count} shuffles of {steps:,} steps take over 1 GiB. Use at most "
            f"{_MAX_SHUFFLE_BYTES // (4 * steps)}, or significance='surrogate'."
        )
