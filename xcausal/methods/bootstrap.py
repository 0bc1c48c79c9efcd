"""How often a search finds each link again, in block resamples of the effect's steps."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from xcausal.engine.batches import Batch
from xcausal.kernels.compiling import Bools, Ints
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links, new_links

# Runs a search on a batch of the given shape, and says which links it found.
Finder = Callable[[Shape, Calendar, Batch, Links], Bools]


def link_frequency(
    find: Finder,
    shape: Shape,
    calendar: Calendar,
    batch: Batch,
    links: Links,
    count: int,
    seed: int,
) -> NDArray:
    """[cell, cause, effect, lag] the share of resamples with each link; NaN where untested."""
    found = np.zeros(links.pvalue.shape, np.float32)
    where = np.broadcast_to(batch.where, batch.series.shape[1:])
    kept = (where[batch.cells] > 0) & (np.arange(shape.steps) % shape.length >= shape.depth)
    # Cells with the same mask share their resamples, and so their workspaces.
    masks, group = np.unique(kept, axis=0, return_inverse=True)
    for number, mask in enumerate(masks):
        cells = batch.cells[group.ravel() == number]  # numpy 2.0.0 gives a column
        series = batch.series[:, cells]
        for steps, is_effect in _resamples(np.flatnonzero(mask), shape.depth, count, seed):
            resampled = Batch(
                series=series.take(steps, axis=2),
                where=is_effect.astype(np.float64)[None],
                status=batch.status[cells],
                cells=np.arange(len(cells)),
            )
            found[cells] += find(
                shape._replace(length=len(steps), records=1, late_start=False),
                _calendar_at(calendar, steps % shape.length),
                resampled,
                new_links(len(cells), links.effects, links.tau_min, links.wanted),
            )
    return np.where(np.isnan(links.pvalue), np.nan, found / count)


def _resamples(rows: Ints, depth: int, count: int, seed: int) -> Iterator[tuple[Ints, Bools]]:
    """The steps of each resample, and which are the effect's. Every run brings its own past.

    With the lags intact, blocks need only carry what memory the conditions leave.
    """
    random = np.random.default_rng(seed)
    length = max(min(max(round(len(rows) ** (1 / 3)), depth), len(rows) // 4), 1)
    for _ in range(count if len(rows) else 0):
        starts = random.integers(len(rows) - length + 1, size=-(-len(rows) // length))
        picks = rows[(starts[:, None] + np.arange(length)).ravel()[: len(rows)]]
        widths = 1 + depth * (np.diff(picks, prepend=picks[0]) != 1)
        steps_back = np.repeat(widths.cumsum() - 1, widths) - np.arange(widths.sum())
        yield np.repeat(picks, widths) - steps_back, steps_back == 0


def _calendar_at(calendar: Calendar, steps: Ints) -> Calendar:
    basis = calendar.basis.take(steps, axis=1)
    products = np.einsum("it,jt->ij", basis, basis)
    season, phase = calendar.season[steps], calendar.phase[steps]
    return Calendar(basis, products, products[:0], season, phase, len(steps), 0)
