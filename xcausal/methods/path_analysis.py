"""Selle's three steps for every cell: two drivers, their structure, and their effects."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import check_count, listing
from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues, Names
from xcausal.engine.batches import Batch
from xcausal.kernels.flags import NO_DRIVER, Prior, Status
from xcausal.kernels.screening import BETWEEN, Screened
from xcausal.kernels.student import MIN_DOF
from xcausal.knowledge import LinkNames, check_knowledge
from xcausal.methods.assembly import build_result
from xcausal.methods.paths.blocks import Bootstrap, Resampler, check_bootstrap
from xcausal.methods.paths.ranking import Model, Ranker, Recipe, check_options
from xcausal.methods.paths.terms import Cell, Cycles, blank_outputs
from xcausal.methods.paths.transforms import COMPONENTS, Transforms, build_transformed
from xcausal.methods.paths.triple import ROWS, Paths, Rules, Triple, analyse_triple
from xcausal.results.path_outputs import CELL_OUTPUTS, PATH_OUTPUTS, Structure
from xcausal.results.schema import Output

_ALL_OPEN = (True, True, True)


def path_analysis(
    ds: Data,
    target: Names = None,
    drivers: Names = None,
    *,
    lags: Mapping[str, int] | None = None,
    tau_min: int = 0,
    tau_max: int = 3,
    dim: Hashable | None = None,
    where: Mask = None,
    by: Labels = None,
    anomalies: bool | Anomalies = True,
    missing_values: MissingValues = None,
    log: Names = None,
    detrend: Names = None,
    components: bool = False,
    alpha: float = 0.05,
    recipe: Recipe = "robust",
    model: Model | None = None,
    memory: int = 3,
    folds: int = 10,
    trees: int = 100,
    exogenous: Names = None,
    forbid: LinkNames = None,
    ci: float = 0.95,
    bootstrap: int = 5000,
    block_length: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Find a target's two main drivers, how they act on it, and how strongly, in every cell.

    Parameters
    ----------
    ds, target, drivers, tau_min, tau_max, dim, where, by, anomalies, missing_values
        As for `pcmci`.
    lags : dict, optional
        The first and the second driver with their lags, as in ``{"q": 81, "ec": 45}``. This takes
        the place of the search, and of ``tau_min`` and ``tau_max``.
    log, detrend, model, memory, folds, trees
        As for `rank_drivers`.
    components : bool
        Replace the drivers by their two leading principal components, ``"pc1"`` and ``"pc2"``.
    alpha : float
        The level at which each link of the structure is judged.
    recipe : {"robust", "paper"}
        ``"robust"`` takes every correlation and effect given the own past of the three series,
        and allows for the choice of drivers and lags. ``"paper"`` is Selle (2024).
    exogenous, forbid
        As for `pcmci`. They settle which driver leads where both act at once.
    ci : float
        The level of the intervals.
    bootstrap : int
        The number of resamples.
    block_length : int, optional
        The steps in a resampled block. The default follows from the autocorrelation.
    seed : int
        For trees and resamples. Results never depend on chunks or workers.

    Returns
    -------
    xarray.Dataset
        ``structure``, ``first_driver`` and ``second_driver``; by cause ``dominant_lag``,
        ``correlation``, ``partial_correlation``, ``semipartial_correlation``, ``direct_effect``,
        ``indirect_effect`` and ``total_effect``, with ``_low`` and ``_high``; the link between the
        drivers; and the split of the explained variance. Lazy if the data are dask-backed.

    Notes
    -----
    The target is taken to be an effect, also at lag 0. With standardised series, a driver X that
    leads a driver M, M = c X and Y = a X + b M, the direct effect of X is a, its indirect effect
    is c b, and its total effect is their sum.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=20)
    >>> ds.causal.path_analysis("ndvi", bootstrap=500).total_effect.dims
    ('cause', 'lat', 'lon')
    """
    options = check_options(recipe, model, memory, alpha, folds, trees, seed)
    if lags is not None:
        lags = _check_lags(lags, target)
        tau_min, tau_max, options = 0, max(lags.values()), options._replace(model=None)
        drivers = list(lags) if drivers is None and not components else drivers
    cube, transforms, settings = build_transformed(
        ds,
        target,
        drivers,
        dim=dim,
        where=where,
        by=by,
        anomalies=anomalies,
        missing_values=missing_values,
        log=log,
        detrend=detrend,
        components=components,
    )
    knowledge = check_knowledge(transforms.causes, tau_min, tau_max, exogenous, forbid)
    if set(cube.network.effects) <= set(knowledge.exogenous):
        raise ValueError(f"exogenous={exogenous!r} names the target, which then has no drivers.")
    resampling = check_bootstrap(ci, bootstrap, block_length, seed, transforms.length)
    allowed = knowledge.priors() != Prior.FORBIDDEN
    labels = transforms.labels
    analysis = _PathAnalysis(
        transforms,
        Ranker.plan(cube, transforms, knowledge, options)
        if lags is None
        else _fix(lags, transforms),
        Rules(recipe == "paper", options.memory, options.alpha, allowed),
        resampling,
        {name: len(values) for name, values in labels.items()}
        | {"effect": len(transforms.effects)},
    )
    settings |= knowledge.settings | options._asdict() | resampling._asdict() | {"lags": lags}
    return build_result(cube, analysis, "path_analysis", "effect", settings, labels)


def _check_lags(lags: Mapping[str, int], target: Names) -> dict[str, int]:
    if not isinstance(lags, Mapping) or len(lags) != 2:
        raise ValueError(f"lags={lags!r} must name two drivers, as in {{'q': 81, 'ec': 45}}.")
    if not isinstance(target, str) or target in lags:
        raise ValueError(f"With lags={lags!r}, target={target!r} must name one other variable.")
    return {name: check_count(f"lags[{name!r}]", lag) for name, lag in lags.items()}


def _fix(lags: Mapping[str, int], transforms: Transforms) -> Triple:
    causes, (first, second) = list(transforms.causes), lags.values()
    if not set(lags) <= set(causes):
        known = COMPONENTS if transforms.combined else causes
        raise ValueError(f"lags={lags!r} must name two of the run's drivers: {listing(known)}.")
    if transforms.length - max(first, second) < MIN_DOF + 3:
        raise ValueError(
            f"lags={lags!r} are too long for a record of {transforms.length} steps: at least "
            f"{MIN_DOF + 3} must remain."
        )
    drivers = [causes.index(name) for name in lags]
    return Triple(int(transforms.effects[0]), drivers, (first, second, first - second), _ALL_OPEN)


@dataclass(frozen=True)
class _PathAnalysis:
    transforms: Transforms
    choice: Ranker | Triple
    rules: Rules
    resampling: Bootstrap
    sizes: Mapping[str, int]

    @property
    def outputs(self) -> Mapping[str, Output]:
        return PATH_OUTPUTS | self.transforms.outputs | CELL_OUTPUTS

    @property
    def seconds(self) -> float:
        each = 3e-4 + self.resampling.bootstrap * (1e-7 + 4e-10 * self.transforms.length)
        search = self.choice.seconds if isinstance(self.choice, Ranker) else 0.0
        return search + each * self.sizes["effect"]

    def start(self) -> Callable[[Batch], Mapping[str, NDArray]]:
        transform, resampler = self.transforms.start(), Resampler(self.resampling)
        cycles = Cycles(self.transforms.calendar)
        rank = self.choice.start() if isinstance(self.choice, Ranker) else None

        def analyse(batch: Batch) -> Mapping[str, NDArray]:
            out = blank_outputs(self.outputs, self.sizes, batch.size)
            batch = transform(batch, out)
            found = rank(batch).screened if rank else None
            for index, place in np.argwhere(batch.status <= Status.PARTIAL).tolist():
                triple = self._triple(found, index, place)
                if found and not triple.drivers:
                    out["structure"][index, place] = Structure.NONE
                    out["n_samples"][index, place] = found.samples[index, place]
                    continue
                cell = Cell.of(batch, index, self.transforms.length)
                paths = analyse_triple(cell, triple, self.rules, cycles, resampler)
                if isinstance(paths, Status):
                    batch.status[index, place] = paths
                    continue
                _record(out, index, place, triple, paths)
                out["n_samples"][index, place] = resampler.steps
                out["block_length"][index, place] = resampler.length
            return out | {"status": batch.status}

        return analyse

    def _triple(self, found: Screened | None, index: int, place: int) -> Triple:
        if isinstance(self.choice, Triple):
            return self.choice
        assert found is not None
        return Triple(
            int(self.transforms.effects[place]),
            [driver for driver in found.pair[index, place].tolist() if driver != NO_DRIVER],
            found.lags[index, place].tolist(),
            _ALL_OPEN if self.rules.paper else found.passed[index, place].tolist(),
        )


def _record(
    out: Mapping[str, NDArray], index: int, place: int, triple: Triple, paths: Paths
) -> None:
    def put(name: str, values: Sequence[float] | NDArray) -> None:
        if out[name].ndim == 3:
            for driver, value in zip(triple.drivers, values, strict=False):
                out[name][index, driver, place] = value
        elif len(triple.drivers) == 2 or not name.startswith("driver_"):
            out[name][index, place] = values[0]

    table = paths.values.tolist()
    for name, rows in ROWS.items():
        for column, suffix in enumerate(("", "_low", "_high")):
            put(name + suffix, [table[row][column] for row in rows])
    marginal = paths.values[ROWS["correlation"], 0] ** 2
    unique = paths.values[ROWS["semipartial_correlation"], 0] ** 2
    put("unique_variance", unique)
    put("shared_variance", [marginal[0] - unique[0]])
    put("explained_variance", [marginal[0] + unique[1]])
    put("structure", [paths.structure])
    put("dominant_lag", triple.lags)
    put("driver_lag", [abs(triple.lags[BETWEEN])])
    for name, k in zip(("first_driver", "second_driver"), paths.acting, strict=False):
        put(name, [triple.drivers[k]])
    if paths.acting:
        put("dominant_driver", [triple.drivers[max(paths.acting, key=lambda k: marginal[k])]])
