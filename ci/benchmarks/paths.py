"""CPU time of path analysis, pruned trees and effects, beside NumPy, scikit-learn and tigramite."""

import dask
import numpy as np
from sklearn.tree import DecisionTreeRegressor

from ci.benchmarks.measuring import cpu_seconds, duration, print_table
from tests.path_models import ODRA, links_of, odra, simulate
from tests.path_reference import gathering_bootstrap, mediation, odra_terms
from tests.peer import TEXTBOOK
from xcausal.methods.effects import effects
from xcausal.methods.path_analysis import path_analysis
from xcausal.methods.paths.trees import TREE_SETTINGS
from xcausal.methods.pcmci import pcmci
from xcausal.methods.rank_drivers import rank_drivers

RESAMPLES, BLOCK, CELLS = 5000, 18, 100


def row(label: str, peer: str, theirs: float, ours: float) -> list[str]:
    return [label, peer, duration(theirs), duration(ours), f"{theirs / ours:.3g}"]


def bootstrap_rows(rng: np.random.Generator):
    ds = odra(rng, cells=CELLS)
    terms = odra_terms(ds.isel(cell=0))

    def gather():
        starts = rng.integers(0, 500 - BLOCK + 1, (RESAMPLES, -(-500 // BLOCK)))
        return np.quantile(gathering_bootstrap(terms, starts, BLOCK), [0.025, 0.975], axis=1)

    theirs = cpu_seconds(gather, 5)
    for recipe in ("paper", "robust"):
        options = {"lags": ODRA, "recipe": recipe, "anomalies": False, "block_length": BLOCK}
        for label, data in {"one site": ds.isel(cell=0), f"each of {CELLS} cells": ds}.items():
            ours = cpu_seconds(lambda d=data, o=options: path_analysis(d, "al", **o), 7)
            label = f"steps 2 and 3, {recipe}, {label}"
            yield row(label, "NumPy, gathering", theirs, ours / data.sizes.get("cell", 1))


def tree_row(rng: np.random.Generator) -> list[str]:
    ds = simulate(rng, links_of("chain", 3, 4, 0), 1).isel(cell=0)
    steps = np.arange(20, 1000)[:, None]
    columns = np.hstack([ds[name].values[steps - np.arange(21)] for name in "abde"])
    columns, target = columns.astype(np.float32), ds.c.values[20:]

    def fits():
        for fold in range(11):
            train = np.arange(980) // 98 != fold
            DecisionTreeRegressor(**TREE_SETTINGS).fit(columns[train], target[train])

    ours = cpu_seconds(lambda: rank_drivers(ds, "c", tau_max=20, recipe="paper", anomalies=False))
    return row("pruned tree, 84 columns", "its 11 fits", cpu_seconds(fits), ours)


def effects_row(rng: np.random.Generator) -> list[str]:
    ds = simulate(rng, links_of("triangle", 1, 1, 2), CELLS, steps=408, variables=4)
    graph = pcmci(ds, tau_min=1, **TEXTBOOK)
    peer = mediation(ds.isel(cell=0), graph.isel(cell=0))
    theirs = cpu_seconds(
        lambda: peer.fit_model_bootstrap(boot_blocklength=BLOCK, boot_samples=200), 1
    )
    ours = cpu_seconds(lambda: effects(ds, graph, bootstrap=200, block_length=BLOCK)) / CELLS
    return row(f"effects, 200 resamples, each of {CELLS} cells", "tigramite", theirs, ours)


def run() -> None:
    rng = np.random.default_rng(2027)
    with dask.config.set(num_workers=1):
        rows = [*bootstrap_rows(rng), tree_row(rng), effects_row(rng)]
        ds = simulate(rng, links_of("chain", 3, 4, 0), CELLS)
        for method in (rank_drivers, path_analysis):
            ours = cpu_seconds(lambda m=method: m(ds, "c", tau_max=20)) / CELLS
            label = f"{method.__name__}, defaults, 5 series of 1,000 steps, lags to 20, each cell"
            rows.append([label, "", "", duration(ours), ""])
    print_table(["Workload", "Peer", "Its time", "xcausal", "Ratio"], rows)
