"""Transfer entropy for every cell."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import xarray as xr

from xcausal.arguments import check_choice, check_count
from xcausal.cube.build import build_cube
from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues, Names
from xcausal.engine.batches import Batch
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links
from xcausal.kernels.transfer_entropy import new_histograms, transfer_entropy_cells
from xcausal.methods.links import Extras, cell_shape, link_result
from xcausal.methods.surrogates import SurrogateTest, pairwise_settings, plan_surrogates
from xcausal.results.schema import Output
from xcausal.results.significance import Correction, check_one_way, check_significance

Significance = Literal["surrogate", "shuffle"]
MAX_BINS = 100


def transfer_entropy(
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
    significance: Significance = "surrogate",
    bins: int = 11,
    surrogates: int = 500,
    early_stop: bool = True,
    one_way: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """Measure in every cell what a cause's past tells of an effect, beyond the effect's last value.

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
    significance : {"surrogate", "shuffle"}
        ``"surrogate"`` rearranges the cause in blocks, keeping its season, trend and memory.
        ``"shuffle"``, the textbook test, keeps none of them.
    bins : int
        Bins of equal width for each series. Values stored as exactly zero get one more.
    surrogates : int
        The most surrogates for a test. The least p-value is 1 / (surrogates + 1).
    early_stop : bool
        End a test once 20 surrogates have matched it. Large p-values are then coarser.
    one_way : bool
        Keep only the stronger direction of each pair.
    seed : int
        For the surrogates. Results never depend on chunks or workers.

    Returns
    -------
    xarray.Dataset
        As from `pcmci`, with ``strength`` in bits. A variable's links to itself are untested.

    Notes
    -----
    The strength is I(Y(t); X(t - τ) | Y(t - 1)), as in Liang et al.
    (doi:10.21203/rs.3.rs-4643196/v1, equation 8). Histograms bias it upward, so compare strengths
    only at equal ``bins`` and ``n_samples``; the test allows for the bias. ``pair_pvalue`` tests
    the maximum over lags. No third variable is conditioned on, so indirect links show too.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=30)
    >>> res = ds.causal.transfer_entropy("ndvi")
    >>> res.max_strength.sel(cause="precip").dims
    ('lat', 'lon')
    """
    check_choice("significance", significance, get_args(Significance))
    bins = check_count("bins", bins, least=2)
    if bins > MAX_BINS:
        raise ValueError(f"bins={bins} must be at most {MAX_BINS}; 11 is customary.")
    settings = check_significance(alpha, correction) | check_one_way(one_way)
    settings |= {"significance": significance, "bins": bins, "seed": check_count("seed", seed)}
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
    shape = cell_shape(cube, tau_max, max(int(tau_max), 1))
    shuffle = significance == "shuffle"
    test = plan_surrogates(cube, settings, surrogates, early_stop, "shuffle", shuffle)
    links = (shape.variables - 1) * len(cube.network.effects) * (tau_max - tau_min + 1)
    tester = _TransferEntropy(shape, bins, test, links)
    statistic = "transfer entropy (bits)"
    return link_result(cube, tester, "transfer_entropy", statistic, settings | test.settings)


@dataclass(frozen=True)
class _TransferEntropy:
    shape: Shape
    bins: int
    test: SurrogateTest
    links: int

    @property
    def extra_outputs(self) -> Mapping[str, Output]:
        return {}

    @property
    def seconds(self) -> float:
        return 1e-9 * self.links * self.test.typical_count * (self.shape.steps + self.bins**3 / 2)

    def start(self) -> Callable[[Batch, Links], Extras]:
        surrogates, anomalies_of = self.test.new_surrogates(), self.test.start_anomalies()

        def test_links(batch: Batch, links: Links) -> Extras:
            _, effects, lags = links.wanted.shape
            pair_pvalue = np.full(links.pvalue.shape[:-1], np.nan, np.float32)
            transfer_entropy_cells(
                new_histograms(self.shape, effects, self.bins),
                surrogates,
                self.test.new_tally(effects, lags),
                batch.series,
                anomalies_of(batch),
                batch.as_stored() == 0,
                batch.where,
                batch.cells,
                links,
                pair_pvalue,
            )
            return {"pair_pvalue": pair_pvalue}

        return test_links
