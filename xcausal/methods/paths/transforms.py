"""Logarithms, detrending by variable, and principal components."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import check_flag, check_names, listing
from xcausal.cube.build import Cube, build_cube
from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues, Names, mask_fills
from xcausal.engine.batches import Batch, stored_precision
from xcausal.kernels.anomalies import new_anomaly_work, remove_cycles
from xcausal.kernels.compiling import Floats, Ints
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.flags import Status
from xcausal.kernels.series import judge_series
from xcausal.kernels.student import MIN_DOF
from xcausal.methods.paths.terms import Cell
from xcausal.results.path_outputs import LOADING_OUTPUTS
from xcausal.results.schema import Output

COMPONENTS = ("pc1", "pc2")


@dataclass(frozen=True)
class Transforms:
    """What is done to a batch before it is analysed, and the variables that result."""

    causes: Sequence[str]
    effects: Ints  # their places among those
    calendar: Calendar  # what all variables have had removed
    own_calendars: Sequence[tuple[Calendar, float]]  # for each variable, with its precision
    combined: Sequence[str]  # the drivers behind the components
    target: int  # its place among the cube's variables

    @property
    def length(self) -> int:
        return len(self.calendar.season)

    @property
    def outputs(self) -> dict[str, Output]:
        return LOADING_OUTPUTS if self.combined else {}

    @property
    def labels(self) -> dict[str, NDArray]:
        labels = {"cause": self.causes} | ({"driver": self.combined} if self.combined else {})
        return {dim: np.array(names, object) for dim, names in labels.items()}

    def start(self) -> Callable[[Batch, dict[str, NDArray]], Batch]:
        works = [new_anomaly_work(calendar) for calendar, _ in self.own_calendars]

        def transform(batch: Batch, out: dict[str, NDArray]) -> Batch:
            for (calendar, precision), work, series in zip(
                self.own_calendars, works, batch.series, strict=False
            ):
                if len(calendar.basis):
                    remove_cycles(calendar, work, precision, series)
            if self.combined:
                batch = batch._replace(series=self._components(batch, out["loading"]))
            if works:
                after = np.empty_like(batch.status)
                judge_series(batch.series, self.effects, batch.where, after)
                np.copyto(batch.status, after, where=batch.status == Status.OK)
            return batch

        return transform

    def _components(self, batch: Batch, loadings: NDArray) -> Floats:
        series = np.full((len(self.causes), *batch.series.shape[1:]), np.nan)
        series[0] = batch.series[self.target]
        drivers = np.delete(batch.series, self.target, axis=0)
        for index in batch.cells:
            cell = Cell(np.ascontiguousarray(drivers[:, index]), batch.where_in(index), self.length)
            _project(cell, series[1:, index], loadings[index, 1:])
        return series


def _project(cell: Cell, scores: Floats, loadings: NDArray) -> None:
    """The leading components of the standardised drivers, fitted on the kept steps."""
    alone = [[(k, 0)] for k in range(len(cell.series))]
    terms = [term[0] for term in alone if cell.gather(term, cell.steps(term))[1][0] > 0]
    if not terms or len(steps := cell.steps(terms)) < MIN_DOF + 2:
        return
    values, scales = cell.gather(terms, steps)
    variances, vectors = np.linalg.eigh(np.einsum("at,bt->ab", values, values))
    used = [k for k, _ in terms]
    centred = cell.series[used] - cell.series[used][:, steps].mean(axis=1, keepdims=True)
    standard = centred / np.where(scales > 0, scales, np.inf)[:, None]
    for k, (variance, vector) in enumerate(zip(variances[::-1], vectors.T[::-1], strict=True)):
        if k < len(scores) and variance > 1e-10 * variances[-1]:
            # The first large weight is positive; the very largest may be a tie.
            vector = vector * np.sign(vector[np.argmax(abs(vector) > 0.9 * abs(vector).max())])
            scores[k], loadings[k, used] = np.einsum("a,at->t", vector, standard), vector


def build_transformed(
    ds: Data,
    target: Names,
    drivers: Names,
    *,
    dim: Hashable | None,
    where: Mask,
    by: Labels,
    anomalies: bool | Anomalies,
    missing_values: MissingValues,
    log: Names,
    detrend: Names,
    components: bool,
) -> tuple[Cube, Transforms, dict[str, Any]]:
    """The cube, what remains to be done to its batches, and their part of the parameters."""
    shared: dict[str, Any] = {"dim": dim, "missing_values": missing_values}
    cube = build_cube(ds, target, drivers, where=where, by=by, anomalies=anomalies, **shared)
    names, effects, settings = cube.network.causes, cube.network.effects, cube.settings
    if len(names) < 2:
        raise ValueError(f"There is no driver besides {names[0]!r}. Name at least one in drivers=.")
    logged = check_names("log", log, names)
    cube = _with_logarithms(cube, [names.index(name) for name in logged], missing_values)

    calendar, own = cube.calendar, []
    if detrend is not None:
        detrend = check_names("detrend", detrend, names)
        cycles = cube.anomalies or Anomalies(seasonal=False, daily=False, trend=1)
        options = {
            True: replace(cycles, trend=cycles.trend or 1),
            False: cube.anomalies and replace(cycles, trend=False),
            None: False,
        }
        calendars = {
            key: build_cube(ds, target, drivers, anomalies=option or False, **shared).calendar
            for key, option in options.items()
        }
        for name, variable in zip(names, cube.variables, strict=True):
            own.append((calendars[name in detrend], stored_precision(variable.dtype)))
        calendar = calendars[len(detrend) == len(names)]
        cube = replace(cube, calendar=calendars[None])

    causes, combined = names, _combined(components, names, effects)
    if combined:
        causes = [*effects, *COMPONENTS]
    places = np.array([causes.index(name) for name in effects])
    transforms = Transforms(causes, places, calendar, own, combined, names.index(effects[0]))
    added = {"causes": causes, "log": logged, "detrend": detrend, "components": bool(combined)}
    return cube, transforms, settings | added


def _with_logarithms(cube: Cube, places: Sequence[int], missing_values: MissingValues) -> Cube:
    variables, fills = list(cube.variables), list(cube.fills)
    for place in places:
        values = mask_fills(variables[place].to_base_variable(), missing_values)
        variables[place] = xr.apply_ufunc(np.log, values.where(values > 0), dask="allowed")
        # A logarithm that happens to equal a fill is a value.
        fills[place] = np.empty(0)
    return replace(cube, variables=variables, fills=fills)


def _combined(components: bool, names: Sequence[str], effects: Sequence[str]) -> list[str]:
    if not check_flag("components", components):
        return []
    if len(effects) > 1 or len(names) < 3 or effects[0] in COMPONENTS:
        raise ValueError(
            f"components=True needs one target, not named {listing(COMPONENTS)}, and two drivers "
            f"or more; the targets are {listing(effects)} and the variables {listing(names)}."
        )
    return [name for name in names if name != effects[0]]
