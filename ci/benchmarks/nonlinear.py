"""CPU time per cell of transfer entropy and cross mapping, beside pyinform and kedm.

Each peer does the same tests on one thread, from arrays made ready outside the clock.
"""

import itertools
import os
from collections.abc import Callable

import dask
import numpy as np
import xarray as xr

from ci.benchmarks.measuring import cpu_seconds, duration, print_table
from tests.models import dataset, random_system
from tests.nonlinear_reference import kedm_skills, symbols
from xcausal.methods.ccm import ccm
from xcausal.methods.transfer_entropy import transfer_entropy

SURROGATES, DIMENSIONS, SAMPLES, SIZES = 500, 3, 20, 8
RAW_SKILL = {"significance": "threshold", "embedding_dim": DIMENSIONS}


def make_data(variables: int, steps: int, cells: int) -> xr.Dataset:
    series = random_system(np.random.default_rng(2027), variables, steps, cells)
    return dataset(series, "MS" if steps < 500 else "D").astype(np.float32)


def first_cell(ds: xr.Dataset) -> np.ndarray:
    return np.ascontiguousarray(ds.isel(cell=0).to_dataarray().values)


def row(name: str, ds: xr.Dataset, peer: float, job: Callable[[], xr.Dataset], apart: str) -> list:
    each = cpu_seconds(job, repeats=2) / ds.sizes["cell"]
    return [name, ds.sizes["time"], duration(peer), duration(each), f"{peer / each:.1f}", apart]


def entropy_rows(steps: int) -> list[list]:
    """One effect, three drivers and three lags. A shuffle serves all lags, as ours does."""
    import pyinform

    ds = make_data(4, steps, 80_000 // steps)
    effect, *causes = (
        symbols(values.astype(float), 11).astype(np.int32) for values in first_cell(ds)
    )
    rng = np.random.default_rng(0)

    def entropies(cause: np.ndarray) -> list[float]:
        # pyinform's source acts at lag 1, and its first step serves only as the past.
        sources = (cause[3 - lag : steps + 1 - lag] for lag in (1, 2, 3))
        return [pyinform.transfer_entropy(source, effect[2:], k=1) for source in sources]

    def theirs() -> None:
        for cause, _ in itertools.product(causes, range(SURROGATES)):
            entropies(rng.permutation(cause))

    def textbook() -> xr.Dataset:
        return transfer_entropy(ds, "a", anomalies=False, significance="shuffle", early_stop=False)

    ours = textbook().strength.isel(cell=0).drop_sel(cause="a").values
    apart = f"{abs(ours - [entropies(cause) for cause in causes]).max():.0e}"
    peer = cpu_seconds(theirs, repeats=2)
    return [
        row("transfer_entropy, all 500 shuffles", ds, peer, textbook, apart),
        row("transfer_entropy, defaults", ds, peer, lambda: transfer_entropy(ds, "a"), ""),
    ]


def skill_rows(steps: int) -> list[list]:
    """Four variables at four lags: kedm searches each manifold once per lag."""
    import kedm

    ds = make_data(4, steps, 100_000_000 // steps**2 + 10)
    cell = first_cell(ds)
    table = np.ascontiguousarray(cell.T)
    peer = cpu_seconds(lambda: [kedm.xmap(table, [DIMENSIONS] * 4, Tp=lag) for lag in range(4)])
    ours = ccm(ds.isel(cell=0), "a", **RAW_SKILL).strength.sel(cause="b").values
    apart = f"{abs(ours - kedm_skills(cell[1], cell[0], DIMENSIONS, 3)).max():.0e}"
    few = ds.isel(cell=slice(max(ds.sizes["cell"] // 10, 8)))
    return [
        row("ccm, skill", ds, peer, lambda: ccm(ds, **RAW_SKILL), apart),
        row("ccm, defaults (kedm: skill alone)", few, peer, lambda: ccm(few), ""),
    ]


def curve_rows(steps: int) -> list[list]:
    """One pair at one lag, so that no search is shared."""
    import kedm

    ds = make_data(2, steps, 8_000_000 // steps**2 + 4)
    effect, cause = first_cell(ds)

    def ours() -> xr.Dataset:
        return ccm(ds, "a", tau_max=0, library_sizes=SIZES, samples=SAMPLES, **RAW_SKILL)

    sizes = ours().library_size.sel(cause="b").isel(lag=0, cell=0).values.tolist()
    options = {"lib_sizes": sizes, "sample": SAMPLES, "E": DIMENSIONS, "Tp": 0, "seed": 1}
    peer = cpu_seconds(lambda: kedm.ccm(effect, cause, **options))
    return [row(f"ccm, curve of {SIZES} sizes × {SAMPLES} samples", ds, peer, ours, "")]


def run() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # read as kedm loads; idle threads would count against it
    header = ["Workload", "Steps", "pyinform or kedm", "xcausal", "Ratio", "Largest difference"]
    jobs = itertools.product((entropy_rows, skill_rows, curve_rows), (408, 2000))
    with dask.config.set(num_workers=1):
        print_table(header, (line for rows, steps in jobs for line in rows(steps)))
