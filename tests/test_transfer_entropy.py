import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from tests import nonlinear_reference as reference
from tests.models import dataset, system, with_gaps
from tests.surrogate_cases import awkward_pairs, climate
from xcausal.methods.anomalies import anomalies
from xcausal.methods.exchanges import Rhythm, draw_exchanges
from xcausal.methods.surrogates import PATIENCE
from xcausal.methods.transfer_entropy import transfer_entropy

TEXTBOOK = {"anomalies": False, "significance": "shuffle"}


def test_equals_pyinform():
    pyinform = pytest.importorskip("pyinform")
    ds = climate(np.random.default_rng(0), "monthly", 1, "b").isel(cell=0)
    cause, effect = (reference.symbols(ds[name].values, 11).astype(int) for name in "bd")
    theirs = [pyinform.transfer_entropy(np.roll(cause, k)[2:], effect[2:], k=1) for k in range(3)]
    ours = transfer_entropy(ds, "d", **TEXTBOOK).strength.sel(cause="b")
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@given(awkward_pairs(), st.sampled_from([2, 4, 11, 100]))
def test_equals_the_reference(pair, bins):
    cause, effect, where, unit = pair
    ds = dataset({"x": cause * unit, "y": effect * unit})
    mask = xr.DataArray(where, dims="time")
    result = transfer_entropy(ds, "y", tau_min=0, where=mask, bins=bins, surrogates=19, **TEXTBOOK)
    ours = result.strength.sel(cause="x")
    if min(np.nanmax(v) - np.nanmin(v) for v in (cause, effect)) == 0:
        assert ours.isnull().all()
        return
    x, y = reference.symbols(cause, bins), reference.symbols(effect, bins)
    expected = [reference.transfer_entropy(x, y, lag, 3, where) for lag in range(4)]
    np.testing.assert_allclose(ours, [value for value, _ in expected], atol=1e-6)
    assert result.n_samples == min((n for value, n in expected if value == value), default=0)


@pytest.mark.parametrize(
    ("significance", "removed"), [("shuffle", False), ("surrogate", False), ("surrogate", True)]
)
def test_pvalues_equal_the_reference(significance, removed):
    rng = np.random.default_rng(1)
    ds = with_gaps(rng, climate(rng, "monthly", 1).isel(cell=0, time=slice(130)), 0.05)
    options = {"significance": significance, "anomalies": removed, "surrogates": 70, "bins": 4}
    result = transfer_entropy(ds, "d", **options)
    rest = anomalies(ds)
    series = rest if removed else ds
    effect = reference.symbols(series["d"].values, 4)
    exchanges = draw_exchanges(Rhythm(130, 12, 1), significance == "shuffle", 70, 0)
    for name in "ab":
        values, zeros = series[name].values, ds[name].values == 0
        moving = values if significance == "shuffle" else rest[name].values
        found = []
        for number in range(-1, 70):
            taken = reference.sources(exchanges, 0, number, ~np.isnan(values))
            taken = np.arange(130) if number < 0 else taken
            drawn = values - moving + moving[taken]
            cause = reference.symbols(drawn, 4, zeros[taken], like=values[~zeros])
            found.append([reference.transfer_entropy(cause, effect, k, 3)[0] for k in (1, 2, 3)])
        tests = np.column_stack([found, np.max(found, axis=1)]).T
        expected = [reference.sequential_pvalue(test[0], test[1:], PATIENCE) for test in tests]
        ours = result.sel(cause=name)
        np.testing.assert_allclose(ours.strength, found[0], atol=1e-6)
        np.testing.assert_allclose([*ours.pvalue, ours.pair_pvalue], expected, rtol=1e-6)


def test_exact_zeros_survive_the_anomaly_step():
    """The effect follows whether it rained at all, which the anomalies of drizzle hide."""
    rng = np.random.default_rng(2)
    wet = rng.random(600) < 0.5
    rain = wet * rng.gamma(0.05, 1.0, 600).clip(1e-9)
    ds = dataset({"rain": rain, "y": np.roll(wet, 1) + 0.05 * rng.standard_normal(600)})
    options = {"target": "y", "tau_max": 1, "bins": 3}
    kept = transfer_entropy(ds, **options).strength.sel(cause="rain")
    lost = transfer_entropy(anomalies(ds), anomalies=False, **options).strength.sel(cause="rain")
    assert kept > 0.9
    assert lost < 0.1


def test_finds_the_direction_and_lag_of_a_link_without_correlation():
    series = system(np.random.default_rng(3), 1500, 20, [0.0, 0.0])
    series["b"] += np.roll(series["a"], 2, axis=0) ** 2
    result = transfer_entropy(dataset(series, "D"))
    assert (result.dominant_lag.sel(cause="a", effect="b") == 2).all()
    assert result.max_strength.sel(cause="b", effect="a").notnull().mean() <= 0.15


@pytest.mark.parametrize("bins", [1, 101])
def test_bad_bins(bins):
    with pytest.raises(ValueError, match=f"bins={bins} must be at"):
        transfer_entropy(climate(np.random.default_rng(0), "monthly", 1), bins=bins)
