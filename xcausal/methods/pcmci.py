"""PCMCI for every cell."""

from collections.abc import Hashable, Iterable, Sequence

import xarray as xr

from xcausal.arguments import check_level
from xcausal.cube.build import build_cube
from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues, Names
from xcausal.kernels.own_test import TestFunction
from xcausal.knowledge import LinkNames, check_knowledge
from xcausal.methods.dependence import Significance, TestName
from xcausal.methods.search import run_search
from xcausal.results.significance import Correction

AIC_ALPHAS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


def pcmci(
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
    test: TestName | TestFunction = "parcorr",
    surrogates: int | None = None,
    pc_alpha: float | Sequence[float] | None = 0.2,
    max_conds_dim: int | None = None,
    max_conds_py: int | None = None,
    max_conds_px: int | None = None,
    exogenous: Names = None,
    forbid: LinkNames = None,
    require: LinkNames = None,
    ci: float | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Find the lagged drivers of a variable in every cell, with PCMCI.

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
        Remove cycles and trend first. False takes the data as they are.
    missing_values : float or list of float, optional
        Values that stand for missing data, in place of the customary ones such as -9999.
    alpha : float
        The significance level of links and maps.
    correction : {"selection", "none", "fdr", "field"}
        How maps allow for multiple tests. The default allows for the choice of lag and driver.
    significance : {"robust", "analytic"}
        ``"robust"`` holds its level under uneven noise and long memory. ``"analytic"`` is the
        t-test; with ``anomalies=False`` it gives tigramite's values.
    test : {"parcorr", "rank", "cmi_knn"} or function
        Partial correlation; the same of normal scores, for skewed data; nearest-neighbour
        conditional mutual information, for nonlinear links; or ``f(x, y, z)``, which gets the
        conditions as columns of ``z`` and returns a strength and a p-value.
    surrogates : int, optional
        The most permutations of ``"cmi_knn"``. The default is 500, or more if the maps need it.
    pc_alpha : float, list of float or None
        The level at which conditions are selected. A list, or None for 0.05 to 0.5, lets AIC
        choose for each variable.
    max_conds_dim, max_conds_py, max_conds_px : int, optional
        The most conditions in selection, and of the effect's and the cause's parents in MCI.
    exogenous : list of str, optional
        Variables that nothing drives but their own past. Their lag-0 links point outward.
    forbid, require : list of (cause, effect) or (cause, effect, lag), optional
        Links known to be absent, or present. Without a lag, at every lag.
    ci : float, optional
        The level of intervals, such as 0.9. Adds ``strength_low`` and ``strength_high``.
    bootstrap : int, optional
        A number of block resamples. Adds ``link_frequency``, the share of them with each link.
    seed : int
        For whatever uses chance. Results never depend on chunks or workers.

    Returns
    -------
    xarray.Dataset
        ``strength`` (MCI), ``pvalue`` and ``link`` by cause, effect and lag; ``pair_pvalue``,
        ``max_strength`` and ``dominant_lag`` by pair; ``dominant_driver``, ``n_samples`` and
        ``status`` by effect. Lazy if the data are dask-backed.

    Notes
    -----
    MCI is the dependence of X(t - τ) and Y(t) given the lagged parents of both (Runge et al. 2019,
    Science Advances 5, eaau4996). It does not condition on the same time step, so a real lag-0
    link can make absent links near it pass; `pcmciplus` is for that case.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=10)
    >>> res = ds.causal.pcmci("ndvi", tau_max=3, where=ds.temp > 0)
    >>> res.max_strength.sel(cause="precip").dims
    ('lat', 'lon')
    """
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
    knowledge = check_knowledge(cube.network.causes, tau_min, tau_max, exogenous, forbid, require)
    return run_search(
        "pcmci",
        cube,
        knowledge,
        pc_alphas=_check_pc_alpha(pc_alpha),
        alpha=alpha,
        correction=correction,
        test=test,
        significance=significance,
        surrogates=surrogates,
        max_conds=(max_conds_dim, max_conds_py, max_conds_px),
        ci=ci,
        bootstrap=bootstrap,
        seed=seed,
    )


def _check_pc_alpha(pc_alpha: float | Sequence[float] | None) -> list[float]:
    given = AIC_ALPHAS if pc_alpha is None else pc_alpha
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not listed:
        raise ValueError("pc_alpha is empty. Give a level such as 0.2, several, or None.")
    return [check_level("pc_alpha", level, 0.2) for level in listed]
