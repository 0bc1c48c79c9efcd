"""PCMCI+ for every cell."""

from collections.abc import Hashable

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

# Tests run over subsets of a variable's neighbours, whose number doubles with each.
MAX_VARIABLES = 30


def pcmciplus(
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
    pc_alpha: float = 0.05,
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
    """Find lagged and same-step links in every cell, and direct them, with PCMCI+.

    Parameters
    ----------
    ds, target, drivers, tau_min, tau_max, dim, where, by, pool, anomalies, missing_values
        The data, the variables, the lags and the steps to use, as in `pcmci`. The search always
        covers the whole network. With ``tau_min`` above 0 it assumes no same-step links.
    alpha, correction
        The significance of the maps, as in `pcmci`.
    significance, test, surrogates
        The test of dependence, as in `pcmci`.
    pc_alpha : float
        The level of every test in the search, which decides the links.
    max_conds_dim, max_conds_py, max_conds_px, exogenous, forbid, require, ci, bootstrap, seed
        Limits on conditions, prior knowledge and uncertainty, as in `pcmci`.

    Returns
    -------
    xarray.Dataset
        The variables of `pcmci`. At lag 0, ``link`` is directed, reversed, undirected where the
        data cannot tell, or a conflict where they point both ways. ``strength`` and ``pvalue`` are
        those of each link's least significant test.

    Notes
    -----
    The search is that of Runge (2020, Proceedings of UAI 36): lagged parents as in PCMCI, MCI tests
    that also condition on same-step neighbours, colliders by majority, and three orientation rules.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=10)
    >>> res = ds.causal.pcmciplus(exogenous="rad")
    >>> res.link.dims
    ('cause', 'effect', 'lag', 'lat', 'lon')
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
    if (count := len(cube.variables)) > MAX_VARIABLES:
        raise ValueError(
            f"With {count} variables a link could need 2^{count - 2} tests; the limit is "
            f"{MAX_VARIABLES} variables. Name fewer drivers, or screen them with pcmci first."
        )
    knowledge = check_knowledge(cube.network.causes, tau_min, tau_max, exogenous, forbid, require)
    return run_search(
        "pcmciplus",
        cube,
        knowledge,
        pc_alphas=[check_level("pc_alpha", pc_alpha)],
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
