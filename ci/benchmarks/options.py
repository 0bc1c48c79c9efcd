"""What each option costs beside its method's defaults, and what is done with a result."""

import functools
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dask
import matplotlib.pyplot as plt
import numpy as np

import xcausal
from ci.benchmarks.calls import CALLS, seasonal_data
from ci.benchmarks.measuring import cpu_seconds, duration, print_table
from tests.models import with_gaps


def options() -> Iterator[list[str]]:
    ds = seasonal_data(CALLS["pcmci"].cells)
    gappy = with_gaps(np.random.default_rng(0), ds, 0.05)
    members = ds.coarsen(cell=10).construct(cell=("cell", "member"))
    summer = ds.time.dt.month.isin(range(4, 10))
    # The method, a label, the data, how many of its cells are timed, and the options.
    cases = [
        ("pcmci", "", ds, 6000, {}),
        ("pcmci", "`anomalies=False`", ds, 6000, {"anomalies": False}),
        ("pcmci", '`significance="analytic"`', ds, 6000, {"significance": "analytic"}),
        ("pcmci", "`where=`, one season for all cells", ds, 6000, {"where": summer}),
        ("pcmci", "`where=`, each cell its own", ds, 6000, {"where": lambda d: d.b0 > 1}),
        ("pcmci", "5% gaps", gappy, 2000, {}),
        ("pcmci", "`by=`, four seasons", ds, 2000, {"by": ds.time.dt.season}),
        ("pcmci", "`pool=`, ten members", members, 600, {"pool": "member"}),
        ("pcmci", "`pc_alpha=None`", ds, 6000, {"pc_alpha": None}),
        ("pcmci", "`ci=0.9`", ds, 6000, {"ci": 0.9}),
        ("pcmci", "`bootstrap=100`", ds, 100, {"bootstrap": 100}),
        *(
            ("pcmci", f'`correction="{c}"`', ds, 6000, {"correction": c})
            for c in ("none", "fdr", "field")
        ),
        ("pcmci", '`test="rank"`', ds, 2000, {"test": "rank"}),
        ("pcmci", '`test="cmi_knn"`', ds, 2, {"test": "cmi_knn"}),
        ("ccf", "", ds, 6000, {}),
        ("ccf", "5% gaps", gappy, 2000, {}),
        ("ccf", '`test="rank"`', ds, 2000, {"test": "rank"}),
        ("ccf", "`one_way=True`", ds, 6000, {"one_way": True}),
        ("granger", "", ds, 6000, {}),
        ("granger", "5% gaps", gappy, 2000, {}),
        ("granger", "`conditional=True`", ds, 6000, {"conditional": True}),
        ("granger", '`test="forest"`', ds, 1, {"test": "forest"}),
    ]
    plain = 0.0
    for method, label, data, cells, given in cases:

        def call(some, method=method, given=given):
            where = given.get("where")
            mask = {"where": where(some)} if callable(where) else {}
            return getattr(some.causal, method)("a0", **given | mask)

        some = data.isel(cell=slice(cells)).copy(deep=True)
        each = cpu_seconds(functools.partial(call, some), 2) / cells
        plain = plain if label else each
        yield [method, label or "defaults", duration(each), f"{each / plain:,.1f}"]


def draw(plot) -> None:
    figure = plot()
    figure.savefig(io.BytesIO(), dpi=150)
    plt.close(figure)


def functions(folder: Path) -> Iterator[list[str]]:
    def jobs(resolution: float) -> dict:
        ds = xcausal.synthetic.vegetation(resolution).compute()
        res, other = ds.causal.pcmci("ndvi"), ds.causal.ccf("ndvi")
        both, names = xcausal.compare(pcmci=res, ccf=other), iter(range(100))
        cell = res.sel(lat=55, lon=40, method="nearest").causal
        plots = {
            "maps": res.causal.plot.maps,
            "driver_map": res.causal.plot.driver_map,
            "agreement_map": both.causal.plot.agreement_map,
            **{n: getattr(cell.plot, n) for n in ("graph", "time_series_graph", "lag_functions")},
        }
        return {
            "`pcmci`": lambda: ds.causal.pcmci("ndvi"),
            "`anomalies`": ds.causal.anomalies,
            "`threshold`": lambda: res.causal.threshold(alpha=0.01),
            '`threshold(correction="field")`': lambda: res.causal.threshold(correction="field"),
            "`summary`": res.causal.summary,
            "`to_dataframe`": res.causal.to_dataframe,
            "`compare`, `agreement`": lambda: xcausal.compare(a=res, b=other).causal.agreement(),
            "`estimate`": lambda: ds.chunk().causal.pcmci("ndvi").causal.estimate(),
            "`save` to Zarr": lambda: res.causal.save(folder / f"{resolution}-{next(names)}.zarr"),
            "`save` to NetCDF": lambda: res.causal.save(folder / f"{resolution}-{next(names)}.nc"),
            **{f"`plot.{name}`": functools.partial(draw, plot) for name, plot in plots.items()},
        }

    small, large = jobs(3), jobs(1)
    for name in small:
        yield [name, *(duration(cpu_seconds(size[name], 2)) for size in (small, large))]


def run() -> None:
    with dask.config.set(num_workers=1), tempfile.TemporaryDirectory() as folder:
        print_table(["Method", "Option", "Per cell", "Over defaults"], options())
        print_table(["Function", "3° globe", "1° globe"], functions(Path(folder)))
