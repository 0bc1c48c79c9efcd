import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.models import red_noise
from xcausal.kernels.random import new_stream, random_share, restart, shuffle
from xcausal.kernels.ranks import rank_rows, sort_steps
from xcausal.kernels.resampling import block_length


@given(st.lists(st.sampled_from([0.0, 1.0, np.nan]) | st.floats(-1e300, 1e300), max_size=40))
def test_ranks_equal_scipys(values):
    values = np.array(values)
    ranks, (order, spare) = values.copy(), np.zeros((2, len(values)), int)
    (count,) = rank_rows(ranks[None])
    np.testing.assert_array_equal(ranks, stats.rankdata(values, nan_policy="omit"))
    assert sort_steps(values, order, spare) == count == np.isfinite(values).sum()
    np.testing.assert_array_equal(order[:count], values.argsort(kind="stable")[:count])


def test_streams_are_uniform_and_unrelated_across_seeds():
    stream, draws = new_stream(), np.zeros((300, 20))
    for seed, row in enumerate(draws):
        restart(stream, seed)
        row[:] = [random_share(stream) for _ in row]
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.01
    assert abs(np.corrcoef(draws[1:].ravel(), draws[:-1].ravel())[0, 1]) < 0.05


def test_every_order_is_as_likely_after_a_shuffle():
    stream, orders = new_stream(), np.tile(np.arange(3), (3000, 1))
    for order in orders:
        shuffle(stream, order)
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 0.01


def test_blocks_lengthen_with_memory():
    rng = np.random.default_rng(0)
    white, red = (block_length(red_noise(rng, 2000, 1, own)[:, 0]) for own in (0.0, 0.8))
    assert white <= 4
    assert 33 <= red <= 46  # 39 by the formula
