"""The shortcuts of the linear test beside its general way, and one processor beside another."""

import os
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import xcausal  # noqa: F401
from tests.models import dataset, random_system, with_gaps
from tests.peer import TEXTBOOK
from xcausal.kernels import incomplete, rounds

seeds = st.integers(0, 2**32 - 1)


def assert_same_without(module, limit, analyse):
    """With a limit of zero, a shortcut is never taken."""
    quick = analyse()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, limit, 0)
        xr.testing.assert_allclose(quick, analyse(), atol=1e-6)
    assert quick.pvalue.notnull().any()


@settings(max_examples=30)
@given(seeds, st.sampled_from([0.05, 0.5, 0.95]), st.integers(1, 5), st.booleans(), st.booleans())
def test_one_factorisation_for_a_round_equals_one_for_each_test(seed, level, lags, sums, textbook):
    ds = dataset(random_system(np.random.default_rng(seed), 4, 150, 3))
    if sums:
        ds["e"] = ds.a + 2 * ds.b
    known = {"require": [("a", "c", 1)], "forbid": [("d", "b")]} if seed % 2 else {}
    options = {"tau_max": lags, "pc_alpha": level, **known, **(TEXTBOOK if textbook else {})}
    # PCMCI+ reports the tests of selection themselves, but a sum ties with its parts there.
    method = ds.causal.pcmci if sums or level > 0.5 else ds.causal.pcmciplus
    assert_same_without(rounds, "_MOST_LEVELS", lambda: method(**options))


def test_rounds_go_on_past_the_factorisations_depth():
    ds = dataset(random_system(np.random.default_rng(0), 3, 600))
    options = {"tau_max": 24, "pc_alpha": 0.999, **TEXTBOOK}
    assert_same_without(rounds, "_MOST_LEVELS", lambda: ds.causal.pcmci("a", **options))


@settings(max_examples=30)
@given(seeds, st.sampled_from([0.003, 0.05, 0.2]), st.sampled_from(["pcmci", "granger"]))
def test_one_copy_of_the_incomplete_rows_equals_one_for_each_test(seed, share, method):
    rng = np.random.default_rng(seed)
    ds = with_gaps(rng, dataset(random_system(rng, 3, int(rng.integers(150, 300)), 3)), share)
    options = {"where": ds.a.copy(data=rng.random(ds.a.shape) < rng.choice([0.7, 2]))}
    options |= {"anomalies": bool(rng.integers(2)), "pool": rng.choice(["cell", None])}
    assert_same_without(incomplete, "_MOST_VALUES", lambda: getattr(ds.causal, method)(**options))


def test_a_processor_without_wide_vectors_gives_the_same_result(tmp_path):
    rng = np.random.default_rng(1)
    ds = dataset(random_system(rng, 3, 203, 12)).rolling(time=3, min_periods=1).mean()
    ds = ds.where((ds.cell < 6) | with_gaps(rng, ds, 0.04).notnull())
    ds.to_netcdf(tmp_path / "in.nc")
    script = (
        "import sys, xarray, xcausal; from xcausal.kernels.lanes import WIDE; assert WIDE == 4;"
        "xarray.load_dataset(sys.argv[1]).causal.pcmci().to_netcdf(sys.argv[2])"
    )
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "in.nc", tmp_path / "out.nc"],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        check=True,
    )
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "out.nc"), ds.causal.pcmci(), atol=1e-6)
