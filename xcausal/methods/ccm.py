"""Convergent cross mapping for every cell."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import check_choice, check_count, check_level
from xcausal.cube.build import build_cube
from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues, Names
from xcausal.engine.batches import Batch
from xcausal.kernels.ccm import ccm_cells, new_cross_map
from xcausal.kernels.convergence import CurveOutputs, convergence_cells, new_curves
from xcausal.kernels.embedding import fewest_points, new_embedding, smallest_library
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links
from xcausal.kernels.manifold import MAX_STEPS
from xcausal.methods.links import Extras, cell_shape, link_result
from xcausal.methods.surrogates import (
    SurrogateTest,
    no_surrogates,
    pairwise_settings,
    plan_surrogates,
)
from xcausal.results.schema import EFFECT_DIMS, LINK_DIMS, Output
from xcausal.results.significance import Correction, check_one_way, check_significance

Significance = Literal["surrogate", "threshold"]
# One dimension forecasts a weakly driven series well, but holds no trace of its driver.
EMBEDDING_DIMS = (2, 3, 4, 5, 6)

_CURVE_DIMS = (*LINK_DIMS, "library")
_DIMENSION = Output(EFFECT_DIMS, np.int16, 0, "dimension of the effect's manifold")
_CURVES = {
    "convergence": Output(_CURVE_DIMS, np.float32, np.nan, "mean cross-map skill of libraries"),
    "convergence_std": Output(_CURVE_DIMS, np.float32, np.nan, "standard deviation of that skill"),
    "library_size": Output(_CURVE_DIMS, np.int32, 0, "points in each library"),
}


def ccm(
    ds: Data,
    target: Names = None,
    drivers: Names = None,
    *,
    tau_min: int = 0,
    tau_max: int = 3,
    dim: Hashable | None = None,
    where: Mask = None,
    by: Labels = None,
    pool: Hashable | None = None,
    anomalies: bool | Anomalies = False,
    missing_values: MissingValues = None,
    alpha: float = 0.05,
    correction: Correction = "selection",
    significance: Significance = "surrogate",
    embedding_dim: int | Sequence[int] | None = None,
    embedding_delay: int = 1,
    exclusion_radius: int = 0,
    library_sizes: int | Sequence[int] | None = None,
    samples: int = 20,
    surrogates: int = 500,
    early_stop: bool = True,
    min_skill: float = 0.3,
    one_way: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """Find in every cell the causes that an effect's own history can recover, by cross mapping.

    Parameters
    ----------
    ds : xarray.Dataset or pandas.DataFrame
        Series on a time dimension. Every other dimension indexes cells.
    target : str or list of str, optional
        The effect. A name makes ``effect`` a scalar coordinate. The default is every variable.
    drivers : list of str, optional
        The other variables. The default is every numeric series but bounds, flags and date parts.
    tau_min, tau_max : int
        The lags to report, in time steps. At a positive lag the cause comes first.
    dim : str, optional
        The time dimension. The default is to find it.
    where : boolean xarray.DataArray, optional
        True keeps a time step of the effect; lags may reach back before it. It may vary by cell,
        lack time, or bring a new dimension, with one analysis for each of its labels.
    by : str or xarray.DataArray, optional
        Labels on time, such as ``"time.season"``: one analysis for each.
    pool : str, optional
        A dimension whose records make one analysis, with no lag across their joins.
    anomalies : bool or xcausal.Anomalies
        Remove cycles and trend first. That damages a manifold, so the default is not to.
    missing_values : float or list of float, optional
        Values that stand for missing data, in place of the customary ones such as -9999.
    alpha : float
        The significance level of links and maps.
    correction : {"selection", "none", "fdr", "field"}
        How maps allow for multiple tests. The default allows for the choice of lag and driver.
    significance : {"surrogate", "threshold"}
        ``"surrogate"`` rearranges the cause in blocks, keeping its season, trend and memory.
        ``"threshold"`` passes any skill above ``min_skill``, with 0 and 1 in place of p-values.
    embedding_dim : int, list of int or None
        The dimension of the effect's manifold. From a list, or None for 2 to 6, each effect in
        each cell takes the one that best forecasts its next step.
    embedding_delay : int
        The steps between a state's coordinates.
    exclusion_radius : int
        States up to so many steps apart are not neighbours.
    library_sizes : int or list of int, optional
        Adds convergence curves: at so many sizes, up to each link's usable steps, or at those
        listed, cut down to them.
    samples : int
        The random libraries of each size.
    surrogates : int
        The most surrogates for a test. The least p-value is 1 / (surrogates + 1).
    early_stop : bool
        End a test once 20 surrogates have matched it. Large p-values are then coarser.
    min_skill : float
        The skill to exceed under ``significance="threshold"``.
    one_way : bool
        Keep only the stronger direction of each pair.
    seed : int
        For surrogates and libraries. Results never depend on chunks or workers.

    Returns
    -------
    xarray.Dataset
        As from `pcmci`, with the skill as ``strength``, and ``embedding_dim`` by effect. With
        ``library_sizes``, also ``convergence``, ``convergence_std`` and ``library_size``, by link
        and ``library``. A variable's links to itself are untested.

    Notes
    -----
    The skill of X → Y at lag τ is the correlation of X(t - τ) with its estimate from the E + 1
    states nearest to (Y(t), Y(t - delay), ...), as in Liang et al.
    (doi:10.21203/rs.3.rs-4643196/v1, equations 2 to 4). ``pair_pvalue`` tests the maximum over
    lags. A strong link makes the opposite direction pass too; see ``one_way``.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=30)
    >>> res = ds.causal.ccm("ndvi", embedding_dim=3)
    >>> res.max_strength.sel(cause="precip").dims
    ('lat', 'lon')
    """
    check_choice("significance", significance, get_args(Significance))
    dimensions = _rising(
        "embedding_dim", EMBEDDING_DIMS if embedding_dim is None else embedding_dim
    )
    delay = check_count("embedding_delay", embedding_delay, least=1)
    radius = check_count("exclusion_radius", exclusion_radius)
    sizes = _check_library_sizes(library_sizes, smallest_library(dimensions[-1], radius))
    settings = check_significance(alpha, correction) | check_one_way(one_way)
    settings |= {
        "significance": significance,
        "embedding_dim": dimensions[0] if len(dimensions) == 1 else dimensions,
        "embedding_delay": delay,
        "exclusion_radius": radius,
        "library_sizes": sizes if any(sizes) else len(sizes) or None,
        "samples": check_count("samples", samples, least=1),
        "min_skill": check_level("min_skill", min_skill, 0.3),
        "seed": check_count("seed", seed),
    }
    cube = build_cube(
        ds,
        target,
        drivers,
        dim=dim,
        where=where,
        by=by,
        pool=pool,
        anomalies=anomalies,
        missing_values=missing_values,
    )
    settings |= cube.settings | pairwise_settings(cube, tau_min, tau_max)
    shape = cell_shape(cube, tau_max, int(tau_max))
    _check_manifold(shape, dimensions[0], delay, radius)
    test = no_surrogates(cube)
    if significance == "surrogate":
        test = plan_surrogates(cube, settings, surrogates, early_stop, "threshold")
    tester = _CrossMapping(
        shape=shape,
        effects=len(cube.network.effects),
        lags=int(tau_max - tau_min + 1),
        dimensions=dimensions,
        delay=delay,
        radius=radius,
        test=test,
        min_skill=settings["min_skill"],
        sizes=sizes,
        samples=settings["samples"],
        seed=settings["seed"],
    )
    labels = {"library": np.arange(len(sizes))} if sizes else {}
    return link_result(cube, tester, "ccm", "cross-map skill", settings | test.settings, labels)


def _rising(name: str, given: object, least: int = 1) -> list[int]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not listed:
        raise ValueError(f"{name} is empty. Give a whole number, several, or None.")
    return sorted({check_count(name, value, least) for value in listed})


def _check_library_sizes(given: int | Sequence[int] | None, smallest: int) -> list[int]:
    """The sizes, with zeros for those that each link chooses for itself."""
    if given is None:
        return []
    if not isinstance(given, Iterable):
        return [0] * check_count("library_sizes", given, least=2)
    sizes = _rising("library_sizes", given)
    if sizes[0] < smallest:
        raise ValueError(
            f"library_sizes holds {sizes[0]}, too few points for every state to have its "
            f"neighbours. Start at {smallest}, or lower embedding_dim or exclusion_radius."
        )
    return sizes


def _check_manifold(shape: Shape, dimensions: int, delay: int, radius: int) -> None:
    points = (shape.length - max(shape.depth, (dimensions - 1) * delay)) * shape.records
    if points < (needed := fewest_points(dimensions, radius)):
        raise ValueError(
            f"embedding_dim={dimensions} with embedding_delay={delay} leaves {max(points, 0)} "
            f"states of a record of {shape.length} steps, and with exclusion_radius={radius} "
            f"cross mapping needs {needed}. Lower these, or use a longer record."
        )
    if shape.steps > MAX_STEPS:
        raise ValueError(
            f"Cross mapping compares every two of {shape.steps:,} steps; the limit is "
            f"{MAX_STEPS:,}. Select a period, pool fewer records, or resample."
        )


@dataclass(frozen=True)
class _CrossMapping:
    shape: Shape
    effects: int
    lags: int
    dimensions: Sequence[int]
    delay: int
    radius: int
    test: SurrogateTest
    min_skill: float
    sizes: Sequence[int]
    samples: int
    seed: int

    @property
    def extra_outputs(self) -> Mapping[str, Output]:
        return {"embedding_dim": _DIMENSION} | (_CURVES if self.sizes else {})

    @property
    def seconds(self) -> float:
        steps, links = self.shape.steps, (self.shape.variables - 1) * self.lags
        libraries = self.samples if self.sizes else 0
        searches = len(self.dimensions) + libraries
        estimates = links * (4 + self.test.typical_count + 4 * libraries * len(self.sizes))
        return 1e-9 * self.effects * steps * (searches * steps + estimates)

    def start(self) -> Callable[[Batch, Links], Extras]:
        test, candidates = self.test, np.array(self.dimensions)
        embedding = new_embedding(self.shape, candidates, self.delay, self.radius, self.lags)
        tally, anomalies_of = test.new_tally(1, self.lags), test.start_anomalies()
        work = new_cross_map(embedding, test.new_surrogates(), tally, self.min_skill)
        sizes = np.array(self.sizes, np.int64)
        curves = new_curves(embedding, self.lags, sizes, self.samples, self.seed)

        def test_links(batch: Batch, links: Links) -> Extras:
            series, where, cells = batch.series, batch.where, batch.cells
            pair_pvalue = np.full(links.pvalue.shape[:-1], np.nan, np.float32)
            chosen = np.zeros(links.samples.shape, np.int64)
            ccm_cells(work, series, anomalies_of(batch), where, cells, links, pair_pvalue, chosen)
            extras: dict[str, NDArray] = {"pair_pvalue": pair_pvalue, "embedding_dim": chosen}
            if not self.sizes:
                return extras
            shape = (*links.pvalue.shape, len(sizes))
            out = CurveOutputs(*(np.full(shape, o.blank, o.dtype) for o in _CURVES.values()))
            convergence_cells(embedding, curves, series, where, cells, links, chosen, out)
            return extras | dict(zip(_CURVES, out, strict=True))

        return test_links
