"""CPU time per cell of lagged correlation and Granger causality, beside their usual libraries."""

import itertools
from collections.abc import Callable, Iterator

import dask
import numpy as np
import xarray as xr
import xskillscore
from statsmodels.tsa.stattools import grangercausalitytests

from ci.benchmarks.measuring import cpu_seconds, duration, print_table
from ci.benchmarks.searches import Workload, make_data
from xcausal.methods.ccf import ccf
from xcausal.methods.granger import granger

TAU_MAX = 3
TEXTBOOK = {"anomalies": False, "significance": "analytic"}


def with_xskillscore(ds: xr.Dataset, effects: list[str]) -> dict[tuple, np.ndarray]:
    """Correlations and p-values of the links that ccf reports, each distinct one once."""
    ds, pvalues = ds.drop_vars("time"), {}
    for cause, effect, lag in itertools.product(ds, effects, range(TAU_MAX + 1)):
        if lag or (cause != effect and (effect, cause, 0) not in pvalues):
            pair = ds[cause][: ds.sizes["time"] - lag], ds[effect][lag:]
            xskillscore.pearson_r(*pair, dim="time")
            pvalues[cause, effect, lag] = xskillscore.pearson_r_p_value(*pair, dim="time").values
    return pvalues


def with_statsmodels(ds: xr.Dataset, effects: list[str]) -> dict[tuple, np.ndarray]:
    """The joint test of each pair, at the one order."""
    values, pvalues = {name: ds[name].values.astype(float) for name in ds}, {}
    for cause, effect in itertools.product(ds, effects):
        if cause != effect:
            pairs = np.stack([values[effect].T, values[cause].T], axis=-1)
            tests = (grangercausalitytests(pair, [TAU_MAX])[TAU_MAX][0] for pair in pairs)
            pvalues[cause, effect] = np.array([test["ssr_ftest"][1] for test in tests])
    return pvalues


def compare(method: Callable, peer: Callable, ds: xr.Dataset, peer_cells: int) -> Iterator[list]:
    few, cells = ds.isel(cell=slice(peer_cells)).copy(deep=True), ds.sizes["cell"]
    for scope, target in (("all pairs", None), ("one target", "a")):
        effects = [target] if target else list(ds)
        theirs = peer(few, effects)
        method(few, target)  # loads the kernels
        each = cpu_seconds(lambda e=effects: peer(few, e), repeats=2) / peer_cells
        ours = method(few, effects, **TEXTBOOK)["pvalue" if method is ccf else "pair_pvalue"]
        apart = max(float(abs(ours.loc[link] - p).max()) for link, p in theirs.items())
        textbook = cpu_seconds(lambda t=target: method(ds, t, **TEXTBOOK)) / cells
        defaults = cpu_seconds(lambda t=target: method(ds, t), repeats=1) / cells
        yield [
            f"{method.__name__}, {ds.sizes['time']:,} steps, {scope}",
            f"{peer.__name__.removeprefix('with_')}: {duration(each)}",
            duration(textbook),
            f"{each / textbook:,.0f}",
            f"{apart:.0e}",
            duration(defaults),
        ]


def run() -> None:
    header = ["Workload", "Peer", "xcausal", "Ratio", "Largest difference in p", "With defaults"]
    rows = []
    for steps, cells in ((408, 8000), (2000, 2000)):
        ds, _ = make_data(Workload(steps=steps, cells=cells))
        rows += [compare(ccf, with_xskillscore, ds, cells // 4)]
        rows += [compare(granger, with_statsmodels, ds, 10)]
    with dask.config.set(num_workers=1):
        print_table(header, itertools.chain(*rows))
