"""Lagged cross-correlation for every cell."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import xarray as xr

from xcausal.arguments import check_choice, check_count, check_level
from xcausal.cube.build import build_cube
from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues, Names
from xcausal.engine.batches import Batch
from xcausal.kernels.anomalies import new_anomaly_work, remove_cycles
from xcausal.kernels.ccf import ccf_cells, new_ccf
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links
from xcausal.kernels.ranks import rank_rows
from xcausal.knowledge import check_knowledge
from xcausal.methods.dependence import Significance
from xcausal.methods.links import Extras, cell_shape, link_result
from xcausal.results.schema import Output
from xcausal.results.significance import Correction, check_one_way, check_significance

Test = Literal["pearson", "rank"]
_STATISTICS = {"pearson": "correlation", "rank": "rank correlation"}


def ccf(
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
    anomalies: bool | Anomalies = True,
    missing_values: MissingValues = None,
    alpha: float = 0.05,
    correction: Correction = "selection",
    significance: Significance = "robust",
    test: Test = "pearson",
    one_way: bool = False,
    ci: float | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Correlate each effect with the past of each cause, in every cell.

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
    dim, where, by, pool, anomalies, missing_values, alpha, correction
        As in `pcmci`.
    significance : {"robust", "analytic"}
        ``"robust"`` allows for autocorrelation and uneven noise. ``"analytic"`` is the plain
        t-test; with ``anomalies=False`` it gives scipy's values.
    test : {"pearson", "rank"}
        Pearson's correlation, or Spearman's.
    one_way : bool
        Keep only the stronger direction of each pair.
    ci : float, optional
        The level of intervals, such as 0.9. Adds ``strength_low`` and ``strength_high``.
    seed : int
        Accepted like every method's; nothing here uses chance.

    Returns
    -------
    xarray.Dataset
        The variables of `pcmci`, with the correlation as ``strength``.

    Notes
    -----
    Nothing is conditioned on, so a common driver, a chain of links or a series' memory also makes
    a correlation. The robust test takes n / (1 + 2 Σ a(k) b(k)) samples, where a and b are the two
    autocorrelation functions (Bartlett's formula), and allows for uneven noise as `pcmci` does.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=10)
    >>> ds.causal.ccf("ndvi", test="rank").strength.dims
    ('cause', 'lag', 'lat', 'lon')
    """
    check_choice("significance", significance, get_args(Significance))
    check_choice("test", test, get_args(Test))
    check_count("seed", seed)
    settings = check_significance(alpha, correction) | check_one_way(one_way)
    settings |= {"significance": significance, "test": test}
    settings["ci"] = None if ci is None else check_level("ci", ci, 0.9)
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
    knowledge = check_knowledge(cube.network.causes, tau_min, tau_max)
    shape = cell_shape(cube, knowledge.tau_max, knowledge.tau_max)
    tester = _Correlations(shape, cube.calendar, significance == "robust", test == "rank")
    return link_result(cube, tester, "ccf", _STATISTICS[test], knowledge.settings | settings)


@dataclass(frozen=True)
class _Correlations:
    shape: Shape
    calendar: Calendar
    robust: bool
    ranked: bool

    @property
    def extra_outputs(self) -> Mapping[str, Output]:
        return {}

    @property
    def seconds(self) -> float:
        passes = self.shape.variables * self.shape.columns * (1 + 3 * self.robust + 5 * self.ranked)
        return 5e-10 * self.shape.steps * passes

    def start(self) -> Callable[[Batch, Links], Extras]:
        shape, calendar = self.shape, self.calendar
        has_cycles = len(calendar.basis) > 0
        work = new_ccf(shape, calendar, self.robust, rerank=self.ranked and not has_cycles)
        cycles = new_anomaly_work(calendar)

        def correlate(batch: Batch, links: Links) -> None:
            series = batch.series
            if self.ranked:
                rank_rows(series.reshape(-1, shape.steps))
                if has_cycles:
                    # Skewed anomalies have a seasonal median, which their ranks turn into a cycle.
                    precision = float(np.finfo(float).eps)
                    remove_cycles(calendar, cycles, precision, series.reshape(-1, shape.length))
            ccf_cells(work, series, batch.where, batch.cells, links)

        return correlate
