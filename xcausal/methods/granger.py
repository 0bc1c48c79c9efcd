"""Granger causality for every cell."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import xarray as xr
from scipy.special import betainc

from xcausal.arguments import check_choice, check_count, check_level
from xcausal.cube.build import build_cube
from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues, Names
from xcausal.engine.batches import Batch
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.granger import Joint, granger_cells, new_regression
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links
from xcausal.kernels.parcorr import new_parcorr
from xcausal.knowledge import check_knowledge
from xcausal.methods.dependence import Significance
from xcausal.methods.forest import GAIN, Forests, check_forest
from xcausal.methods.links import Extras, LinkTester, cell_shape, link_result
from xcausal.results.schema import Output
from xcausal.results.significance import Correction, check_one_way, check_significance

Test = Literal["linear", "forest"]
_STATISTICS = {"linear": "partial correlation", "forest": "out-of-sample gain"}
# A series' memory may be longer than the lags asked for; the model must cover it.
_ROBUST_ORDER = 3


def granger(
    ds: Data,
    target: Names = None,
    drivers: Names = None,
    *,
    tau_min: int = 1,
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
    conditional: bool = False,
    test: Test = "linear",
    trees: int = 50,
    folds: int = 5,
    one_way: bool = False,
    ci: float | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Test whether a cause's past helps to predict an effect, in every cell.

    Parameters
    ----------
    ds : xarray.Dataset or pandas.DataFrame
        Series on a time dimension. Every other dimension indexes cells.
    target : str or list of str, optional
        The effect. A name makes ``effect`` a scalar coordinate. The default is every variable.
    drivers : list of str, optional
        The other variables. The default is every numeric series but bounds, flags and date parts.
    tau_min, tau_max : int
        The lags to test, from 1. Those below ``tau_min`` stay in the model.
    dim, where, by, pool, anomalies, missing_values, alpha, correction
        As in `pcmci`.
    significance : {"robust", "analytic"}
        ``"robust"`` fits at least three lags and allows for uneven noise and the bias from
        fitting cycles or, with forests, for errors that come in spells. ``"analytic"`` is the
        plain F-test or paired t-test; with ``anomalies=False`` the F-test gives statsmodels'
        values.
    conditional : bool
        Predict from the past of all variables, not just of the effect and the cause.
    test : {"linear", "forest"}
        Least squares, or scikit-learn's random forests, which find nonlinear links and take
        about a second for each pair.
    trees, folds : int
        The size of each forest, and the stretches of the record that are held out in turn.
    one_way : bool
        Keep only the stronger direction of each pair.
    ci : float, optional
        The level of intervals, such as 0.9. Adds ``strength_low`` and ``strength_high``.
        Linear test only.
    seed : int
        For the forests. Results never depend on chunks or workers.

    Returns
    -------
    xarray.Dataset
        The variables of `pcmci`. ``pair_pvalue`` is the joint test of the lags, and ``gain`` the
        share of the squared error that they remove. ``strength`` is one lag's partial correlation
        given all other terms or, with forests, its own gain.

    Notes
    -----
    ``max_strength`` needs the pair and one of its lags to be significant. The lags of a very
    smooth cause stand in for each other, so that the pair may pass while no single lag does.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=10)
    >>> ds.causal.granger("ndvi", conditional=True).gain.dims
    ('cause', 'lat', 'lon')
    """
    check_choice("significance", significance, get_args(Significance))
    check_choice("test", test, get_args(Test))
    check_choice("conditional", conditional, (False, True))
    if check_count("tau_min", tau_min) == 0:
        raise ValueError(
            "tau_min=0: Granger causality predicts from the past, so lags start at 1. "
            "For links within a time step use pcmciplus or ccf."
        )
    forest = check_forest(trees, folds, seed, ci) if test == "forest" else {}
    settings = check_significance(alpha, correction) | check_one_way(one_way) | forest
    settings |= {"significance": significance, "test": test, "conditional": bool(conditional)}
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
    robust = significance == "robust"
    order = max(knowledge.tau_max, _ROBUST_ORDER) if robust else knowledge.tau_max
    shape = cell_shape(cube, knowledge.tau_max, order)
    tester: LinkTester = (
        Forests(shape, len(cube.network.effects), bool(conditional), robust, **forest)
        if forest
        else _Regressions(shape, cube.calendar, bool(conditional), robust)
    )
    return link_result(cube, tester, "granger", _STATISTICS[test], knowledge.settings | settings)


@dataclass(frozen=True)
class _Regressions:
    shape: Shape
    calendar: Calendar
    conditional: bool
    robust: bool

    @property
    def extra_outputs(self) -> Mapping[str, Output]:
        return {"gain": GAIN}

    @property
    def seconds(self) -> float:
        shape = self.shape
        terms = shape.depth * (shape.variables if self.conditional else 2)
        per_lag = 2e-9 * terms**2 + 5e-10 * shape.steps * (1 + terms * self.robust)
        return shape.variables**2 * shape.depth * per_lag

    def start(self) -> Callable[[Batch, Links], Extras]:
        test = new_parcorr(self.shape, self.calendar, self.robust)
        work = new_regression(self.shape, self.calendar, self.robust)

        def regress(batch: Batch, links: Links) -> Extras:
            joint = Joint(*np.full((len(Joint._fields), *links.pvalue.shape[:-1]), np.nan))
            granger_cells(
                test, work, self.conditional, batch.series, batch.where, batch.cells, links, joint
            )
            # The tail of F, in terms of the ratio of the two residual sums of squares.
            pvalue = betainc(joint.dof / 2, joint.lags / 2, joint.tested_left)
            return {"pair_pvalue": pvalue.astype(np.float32), "gain": 1 - joint.left}

        return regress
