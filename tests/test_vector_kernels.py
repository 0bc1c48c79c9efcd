"""The hand-vectorised routines, compiled and as plain Python, beside NumPy."""

import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.base import tokenize
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

import xcausal  # noqa: F401
from tests import reference
from tests.models import dataset, red_noise, with_gaps
from tests.null_cases import CASES
from xcausal.cube.build import build_cube
from xcausal.kernels import deseason
from xcausal.kernels import lanes as vector
from xcausal.kernels.products import add_matrix_product, add_products, new_matrix
from xcausal.kernels.scattered import add_picks, add_steps, list_picks, new_gathered

seeds = st.integers(0, 2**32 - 1)


def every_operation(values, singles, word, out, single_out):
    a, b = vector.load(values, (0, 1)), vector.load(values[1], 0)
    vector.store(out, (0, 0), (a + b) * 2.0 - 1.0 / b)
    vector.store(out, (1, 0), vector.where((a > b) | (a <= -1.0), vector.root(abs(a)), 7.0))
    vector.store(out, (2, 0), vector.where((a == a) & (b >= 0) & (b < 1), b, vector.spread(b[3])))
    vector.store(out, (3, 0), vector.totals(a, b, b * b, vector.spread(0.5)))
    found = vector.any_of(a > 1.0), vector.lowest_bit(word), vector.bit_count(word)
    vector.store(out, (4, 0), vector.lanes(found[0], found[1], found[2], vector.total(b)))
    vector.store(out, (5, 0), vector.lanes(singles[0], singles[1], singles[2], singles[3]))
    eight = vector.load(singles, 1)
    eight -= 0.5 * vector.spread(singles[0])
    u, v = vector.load(singles, 0), vector.load(singles, 1)
    vector.store(out, (6, 0), vector.totals(u, v, u * v, v * v))
    vector.prefetch(singles, 100)
    vector.store(single_out, 0, eight * vector.total(eight * eight))


compiled_operations = numba.njit(every_operation)


@given(seeds)
def test_compiled_lanes_equal_the_plain_ones(seed):
    rng = np.random.default_rng(seed)
    values, singles = rng.standard_normal((2, 5)), rng.standard_normal(9).astype(np.float32)
    values[0, rng.integers(5)] = np.nan
    word = rng.integers(1, 2**64, dtype=np.uint64)
    plain, compiled = ((np.zeros((7, 4)), np.zeros(8, np.float32)) for _ in range(2))
    every_operation(values, singles, word, *plain)
    compiled_operations(values, singles, word, *compiled)
    np.testing.assert_allclose(compiled[0][:6], plain[0][:6], rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(compiled[0][6], plain[0][6], atol=1e-5)
    np.testing.assert_allclose(compiled[1], plain[1], rtol=1e-5)


def wide_operations(values, singles, bits, out):
    a, mask = vector.load_wide(values, 1), vector.mask_of(bits)
    vector.store(out, (0, 0), vector.where(mask, a, vector.spread_wide(2.0)))
    vector.store(out, (1, 0), vector.load_where(values, 0, mask, -1.0))
    vector.store(out, (2, 0), vector.load_where(values, 7, vector.first_lanes(2), 5.0))
    vector.store(out, (3, 0), vector.totals(a, a * a, abs(a), vector.where(a > 0.0, 1.0, 0.0)))
    u, one = vector.load_wide(singles, 1), vector.spread_wide(singles[0])
    vector.store(out, (4, 0), vector.totals(u, u * u, one, u - one))
    out[5, 0], out[5, 1] = vector.total(a), vector.total(u)


compiled_wide_operations = numba.njit(wide_operations)


@given(seeds, st.integers(0, 2**12))
def test_compiled_wide_lanes_equal_the_plain_ones(seed, bits):
    rng = np.random.default_rng(seed)
    values, singles = rng.standard_normal(9), rng.standard_normal(17).astype(np.float32)
    plain, compiled = np.zeros((2, 6, vector.WIDE))
    wide_operations(values, singles, bits, plain)
    compiled_wide_operations(values, singles, bits, compiled)
    np.testing.assert_allclose(compiled[:4], plain[:4], atol=1e-13)
    np.testing.assert_allclose(compiled[4:], plain[4:], atol=1e-4)


@pytest.mark.parametrize("index", [-1, 3, (-1, 0)])
def test_plain_lanes_refuse_to_leave_their_array(index):
    with pytest.raises(IndexError):
        vector.load(np.zeros((2, 6) if isinstance(index, tuple) else 6), index)


@given(seeds, st.integers(1, 5), st.integers(1, 9), st.sampled_from([0, 1, 4, 7, 515]))
def test_products_of_columns(seed, rows, columns, length):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(length + 20)
    left, right = rng.integers(21, size=rows), rng.integers(21, size=columns)
    out = new_matrix(rows, columns + 3)
    add_products(out, 3, values, left, values, right, length)
    table = values[np.arange(21)[:, None] + np.arange(length)]
    expected = np.zeros_like(out)
    expected[:, 3 : 3 + columns] = table[left] @ table[right].T
    np.testing.assert_allclose(out, expected, atol=1e-10)


@given(seeds, st.integers(1, 9), st.integers(0, 5), st.integers(1, 18))
def test_products_of_matrices(seed, rows, inner, columns):
    rng = np.random.default_rng(seed)
    left, right = rng.standard_normal((rows, inner)), new_matrix(inner, columns)
    right[:] = rng.standard_normal(right.shape)
    out = new_matrix(rows, columns)
    add_matrix_product(out, -1.0, left, right, columns, False)
    np.testing.assert_allclose(out[:, :columns], -left @ right[:, :columns], atol=1e-12)


@given(seeds, st.integers(1, 9), st.sampled_from([0, 1, 3, 4, 6, 128, 131]))
def test_products_over_scattered_steps(seed, columns, count):
    rng = np.random.default_rng(seed)
    values, starts = rng.standard_normal(300), rng.integers(50, size=columns)
    steps, out, room = rng.permutation(250)[:count], new_matrix(columns, columns), new_gathered(9)
    add_steps(out, -1.0, values, starts, steps, room)
    table = values[starts[:, None] + steps]
    np.testing.assert_allclose(np.tril(out[:, :columns]), np.tril(-table @ table.T), atol=1e-10)
    np.testing.assert_allclose(room.sums[:columns], table.sum(axis=1), atol=1e-10)


@given(seeds, st.integers(1, 11), st.sampled_from([0, 0.05, 0.5, 1]))
def test_products_over_picked_steps(seed, columns, share):
    rng = np.random.default_rng(seed)
    table, chosen = rng.standard_normal((columns, 128)), rng.random(128) < share
    picks, count = np.zeros(33, np.int64), 0
    for word, bits in enumerate(np.packbits(chosen, bitorder="little").view("<i8").tolist()):
        count = list_picks(bits, 64 * word, picks, count)
    out, sums = new_matrix(columns, columns), new_matrix(columns)
    add_picks(out, sums, 1.0, table.ravel(), 128 * np.arange(columns), picks[:count])
    kept = table[:, chosen]
    np.testing.assert_allclose(np.tril(out[:, :columns]), np.tril(kept @ kept.T), atol=1e-10)
    np.testing.assert_allclose(sums[:columns], kept.sum(axis=1), atol=1e-10)


def cube_of(ds):
    return build_cube(ds, None, None, dim=None, anomalies=True, missing_values=None)


@pytest.mark.parametrize(
    ("freq", "steps"), [("MS", 408), ("MS", 61), ("8D", 500), ("D", 1500), ("D", 200), ("h", 900)]
)
def test_the_basis_of_each_kind_of_axis_has_a_shift(freq, steps):
    calendar = cube_of(dataset({"a": np.ones(steps), "b": np.ones(steps)}, freq)).calendar
    basis = calendar.basis
    np.testing.assert_allclose(calendar.shift.T @ basis[:, :-1], basis[:, 1:], atol=1e-10)


def test_a_runs_name_leaves_out_what_blas_computed():
    calendar = cube_of(dataset({"a": np.ones(60), "b": np.ones(60)})).calendar
    rounded = calendar._replace(shift=calendar.shift + 1e-16, products=calendar.products + 1e-12)
    assert tokenize(rounded) == tokenize(calendar)
    assert tokenize(calendar._replace(basis=2 * calendar.basis)) != tokenize(calendar)


@pytest.mark.parametrize(("gaps", "width"), [(0, 0.1), (0.03, 0.1), (0.2, 0.1), (0, 1), (0.02, 1)])
@pytest.mark.parametrize(("freq", "steps"), [("D", 1203), ("MS", 389)])
def test_long_lags_masks_and_smoothing_equal_the_slow_reference(freq, steps, gaps, width):
    rng = np.random.default_rng(3)
    series = {name: gaussian_filter1d(red_noise(rng, steps, 1, 0.7)[:, 0], width) for name in "ab"}
    ds = with_gaps(rng, dataset(series | {"b": series["b"] ** 3}, freq), gaps)
    kept = ds.time.copy(data=rng.random(steps) < 0.8)
    ours, calendar = ds.causal.pcmci(tau_max=6, where=kept), cube_of(ds).calendar
    strength, pvalue, _ = reference.pcmci(
        ds.to_dataarray().values,
        tau_max=6,
        where=kept.values,
        basis=calendar.basis,
        season=pd.DatetimeIndex(ds.time).month.values,
    )
    np.testing.assert_allclose(ours.strength, strength, atol=1e-6)
    np.testing.assert_allclose(ours.pvalue, pvalue, atol=1e-6)


@pytest.mark.parametrize(
    ("freq", "steps", "tau_max"), [("MS", 408, 3), ("MS", 130, 14), ("D", 1100, 5), ("8D", 200, 3)]
)
@pytest.mark.parametrize(("members", "frozen"), [(1, False), (3, False), (1, True)])
def test_the_ends_of_a_record_tell_what_all_its_steps_do(
    freq, steps, tau_max, members, frozen, monkeypatch
):
    rng = np.random.default_rng(4)
    ds = dataset({name: red_noise(rng, steps, members, 0.95) for name in "abc"}, freq)
    if frozen:
        ds["c"] = ds.c.where(ds.time.dt.month > 3, 0)
    made, new_ends = [], deseason.new_ends
    monkeypatch.setattr(deseason, "new_ends", lambda *a: made.append(new_ends(*a)) or made[-1])
    short = ds.causal.pcmci(tau_max=tau_max, pool="cell")
    assert len(made[0].weights)
    monkeypatch.setattr(deseason, "new_ends", lambda *a: new_ends(*a[:2], floor_share=np.inf))
    xr.testing.assert_allclose(short, ds.causal.pcmci(tau_max=tau_max, pool="cell"), atol=1e-6)


def test_single_precision_judges_lone_showers_as_the_slow_reference_does(monkeypatch):
    ds = CASES["desert with three showers"](np.random.default_rng(0), 40)[0][["a", "d"]]
    ds, basis = ds.isel(cell=[0, 9, 11, 29]), cube_of(ds).calendar.basis
    ours = ds.causal.pcmci().pvalue
    # Dry months stay exactly zero, which the reference's own fit does not know of.
    monkeypatch.setattr(reference, "anomalies", lambda values, basis: values)
    for cell, series in enumerate(ds.causal.anomalies().to_dataarray().transpose("cell", ...)):
        pvalue = reference.pcmci(series.values, 3, basis=basis, season=ds.time.dt.month.values)[1]
        np.testing.assert_allclose(ours.isel(cell=cell), pvalue, atol=1e-5)


@pytest.mark.parametrize("method", ["ccf", "granger"])
def test_rounding_does_not_choose_between_equal_tails(method):
    """A series that is dry at both ends has the same tails at every lag."""
    rain = np.maximum(red_noise(np.random.default_rng(6), 60, 200) - 0.5, 0)
    rain[:8] = rain[-8:] = 0
    ds = dataset({"a": rain, "b": rain[:, ::-1]}, "YS")
    now, later = (
        getattr(data.causal, method)("a", anomalies=False).pair_pvalue.sel(cause="a")
        for data in (ds, ds.shift(time=1, fill_value=0))
    )
    np.testing.assert_allclose(now, later, atol=1e-5)


@pytest.mark.parametrize("method", ["pcmci", "pcmciplus", "granger", "ccf"])
def test_a_cell_owes_nothing_to_the_cells_before_it(method):
    rng, cells = np.random.default_rng(5), 48
    kinds = [lambda x: x, lambda x: gaussian_filter1d(x, 2), lambda x: x * (x > 1.5), np.exp]
    kinds += [lambda x: 0 * x, lambda x: np.where(rng.random(len(x)) < rng.random(), np.nan, x)]
    series = {
        name: np.stack([rng.choice(kinds)(x) for x in red_noise(rng, 131, cells, 0.8).T], axis=1)
        for name in "abc"
    }
    ds = dataset(series).assign_coords(cell=np.arange(cells))
    kept = ds.a.copy(data=rng.random(ds.a.shape) < rng.choice([0.5, 2], cells))
    forwards = getattr(ds.causal, method)(where=kept)
    order = {"cell": rng.permutation(cells)}
    shuffled = getattr(ds.isel(order).causal, method)(where=kept.isel(order))
    assert forwards.pvalue.notnull().mean() > 0.3
    xr.testing.assert_identical(shuffled, forwards.isel(order))
