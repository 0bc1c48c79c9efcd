"""Data that the tests of lagged correlation and Granger causality share."""

import numpy as np
import xarray as xr
from hypothesis import strategies as st

from tests.models import dataset, green_season, random_system, red_noise
from tests.null_cases import seasonal_rain, stamps

TEXTBOOK = {"anomalies": False, "significance": "analytic"}
RECORDS = {"30 monthly years": ("MS", 30), "3 daily years": ("D", 3)}


@st.composite
def awkward_cells(draw):
    """One cell with gaps, ties, a constant, a mask or a short record; and it in extreme units."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    steps = draw(st.sampled_from([16, 24, 60, 150]))
    series = {k: v[:, 0] for k, v in random_system(rng, 3, steps).items()}
    if draw(st.booleans()):
        series["a"] = np.maximum(series["a"].round(), 0)
    if draw(st.integers(0, 4)) == 0:
        series["b"] = np.full(steps, 2.5)
    share = draw(st.sampled_from([0, 0, 0.03, 0.15]))
    ds = dataset({k: np.where(rng.random(steps) < share, np.nan, v) for k, v in series.items()})
    where = xr.DataArray(rng.random(steps) < draw(st.sampled_from([1, 1, 0.7])), dims="time")
    scale, offset = draw(st.sampled_from([(1, 0), (1e-150, 0), (1e150, 0), (1e-2, 1e5)]))
    return ds, ds * scale + offset, where


def seasonal_link(rng, record, cells, rain=False, weight=1.0):
    """Season, trend and memory; ``a`` at lag 2 explains half of the anomalies of ``d``."""
    time = stamps(*RECORDS[record])
    steps, wet_share = len(time), 0.3 if RECORDS[record][0] == "D" else 0.8
    cycle = 4 * green_season(time) + np.linspace(0, 1, steps)[:, None]
    if rain:
        cause = seasonal_rain(rng, time, cells, wet_share)
        news = cause - (0.1 + green_season(time)) * 0.7 * wet_share
    else:
        news = red_noise(rng, steps, cells)
        cause = news + cycle
    effect = weight * np.roll(news / news.std(axis=0), 2, axis=0) + red_noise(rng, steps, cells)
    other = red_noise(rng, steps, cells)
    return dataset({"a": cause, "b": other + cycle, "d": effect + cycle}, time=time)


def check_contract(method, ds, folder, **options):
    """Lazy, unchanged by chunks and order, and at home with threshold, save and summary."""
    import dask

    from xcausal.engine.save import save
    from xcausal.results.summary import summary
    from xcausal.results.threshold import threshold

    def refuse(*args, **kwargs):
        raise AssertionError("computed too early")

    eager = method(ds, "d", **options)
    with dask.config.set(scheduler=refuse):
        lazy = method(ds.chunk(cell=1, time=100), "d", **options)
    xr.testing.assert_identical(save(lazy, folder / "result.zarr").compute(), eager)
    backward = {"cell": slice(None, None, -1)}
    turned = method(ds.isel(backward).transpose(), "d", **options)
    xr.testing.assert_identical(turned.isel(backward), eager)
    xr.testing.assert_identical(threshold(threshold(eager, alpha=0.5), alpha=0.05), eager)
    assert "We applied" in str(summary(eager))
