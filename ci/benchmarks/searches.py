"""CPU time per cell of the graph searches, through the accessor, beside tigramite."""

import functools
import time
from typing import NamedTuple

import dask
import numpy as np
import xarray as xr
from tigramite.independence_tests.cmiknn import CMIknn
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.independence_tests.robust_parcorr import RobustParCorr

import xcausal  # noqa: F401
from ci.benchmarks.measuring import cpu_seconds, duration, print_table, wall_seconds
from tests.models import dataset, random_system, system, with_gaps
from tests.peer import TEXTBOOK, tigramite


class Workload(NamedTuple):
    variables: int = 4
    steps: int = 408
    tau_max: int = 3
    cells: int = 20_000
    peer_cells: int = 20
    pc_alpha: float | None = 0.2
    gaps: bool = False
    method: str = "pcmci"
    test: str = "parcorr"


WORKLOADS = {
    "monthly": Workload(),
    "monthly-aic": Workload(pc_alpha=None),
    "monthly-gaps": Workload(gaps=True),
    "daily": Workload(5, 4018, 10, cells=1000, peer_cells=4),
    "wide": Workload(10, 1000, 25, cells=100, peer_cells=1),
    "PCMCI+ monthly": Workload(pc_alpha=0.05, method="pcmciplus"),
    "PCMCI+ daily": Workload(5, 4018, 10, 1000, 6, 0.05, method="pcmciplus"),
    "rank monthly": Workload(cells=5000, peer_cells=6, test="rank"),
}


def make_data(load: Workload) -> tuple[xr.Dataset, xr.DataArray | None]:
    """Stable autoregressions with a few cross links, in float32 and with time first."""
    rng = np.random.default_rng(2027)
    systems = [
        random_system(rng, load.variables, load.steps, load.cells // 20, load.method != "pcmci")
        for _ in range(20)
    ]
    # Interleaved, so that any few cells are of different systems.
    series = {k: np.stack([s[k] for s in systems], -1).reshape(load.steps, -1) for k in systems[0]}
    ds = dataset(series, "MS" if load.steps < 500 else "D").astype(np.float32)
    if not load.gaps:
        return ds, None
    return with_gaps(rng, ds, 0.05), ds.time.dt.month.isin(range(4, 10))


def compare(name: str, load: Workload) -> list[list[str]]:
    ds, where = make_data(load)
    settings = {"tau_max": load.tau_max, "pc_alpha": load.pc_alpha}
    start = time.process_time()
    cells = [ds.isel(cell=k) for k in range(load.peer_cells)]
    test = RobustParCorr if load.test == "rank" else ParCorr
    theirs = np.stack(
        [tigramite(c, where, load.method, test, **settings)["p_matrix"] for c in cells], -1
    )
    peer = (time.process_time() - start) / load.peer_cells

    method = getattr(ds.causal, load.method)
    settings["test"] = load.test
    ours = method(where=where, **settings, **TEXTBOOK).pvalue[..., : load.peer_cells]
    calls = {name: TEXTBOOK}
    if name in ("monthly", "monthly-gaps", "daily"):
        calls |= {f"{name}, defaults": {}, f"{name}, defaults, one target": {"target": "a"}}
    rows = []
    for label, options in calls.items():
        some = ds if options is TEXTBOOK else ds.isel(cell=slice(load.cells // 4)).copy(deep=True)
        call = functools.partial(
            getattr(some.causal, load.method), where=where, **settings, **options
        )
        each = cpu_seconds(call, 5) / some.sizes["cell"]
        comparable = options is TEXTBOOK and test is ParCorr
        apart = f"{np.nanmax(abs(ours - theirs)):.0e}" if comparable else ""
        rows.append([label, duration(peer), duration(each), f"{peer / each:,.0f}", apart])
    return rows


def compare_cmi_knn() -> list[str]:
    """One test given one condition. The link is real, so all 500 permutations are made."""
    cell = dataset(system(np.random.default_rng(0), 410, 1, [0.5, 0.5], [(0, 1, 1, 0.6)])).squeeze()
    x, y, z = cell.a.values[1:-1, None], cell.b.values[2:, None], cell.b.values[1:-1, None]
    peer = cpu_seconds(lambda: CMIknn(sig_samples=500, workers=1).run_test_raw(x, y, z), 1)
    # Required links skip selection, so this makes two tests: a → b and b → b, at lag 1.
    known = {"require": [("a", "b"), ("b", "b")], "forbid": [("a", "a"), ("b", "a")]}
    settings = {"tau_min": 1, "tau_max": 1, "test": "cmi_knn", **known, **TEXTBOOK}
    assert np.allclose(cell.causal.pcmci("b", **settings).pvalue, 1 / 501)
    each = cpu_seconds(lambda: cell.causal.pcmci("b", **settings)) / 2
    return ["one cmi_knn test", duration(peer), duration(each), f"{peer / each:,.0f}", ""]


def run() -> None:
    header = ["Workload", "tigramite", "xcausal", "Ratio", "Largest difference in p"]
    with dask.config.set(num_workers=1):
        print_table(
            header,
            [*(row for item in WORKLOADS.items() for row in compare(*item)), compare_cmi_knn()],
        )

    ds, _ = make_data(Workload(cells=40_000))
    seconds = []
    for cores in (1, 2):
        with dask.config.set(num_workers=cores):
            seconds.append(wall_seconds(lambda: ds.causal.pcmci("a")))
    print(f"Two cores are {seconds[0] / seconds[1]:.2f} times as fast as one.\n")
