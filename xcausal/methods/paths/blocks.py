"""The moving-block bootstrap of sums, and intervals from its resamples."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from xcausal.arguments import check_count, check_level
from xcausal.kernels.block_sums import (
    LANES,
    Starts,
    draw_resamples,
    longest_block,
    sum_resamples,
    weigh_resamples,
)
from xcausal.kernels.compiling import Floats
from xcausal.kernels.random import new_stream

_LEAST_RESAMPLES = 100
_LEAST_BLOCKS = 4
# Starts are drawn in parts of at most 8 MB, and the last few are kept for cells of the same size.
_MOST_STARTS, _KEPT_PARTS, _MOST_PARTS = 2**21, 16, 2**16


class Bootstrap(NamedTuple):
    """The checked settings."""

    ci: float
    bootstrap: int
    block_length: int | None
    seed: int


def check_bootstrap(
    ci: float, bootstrap: int, block_length: int | None, seed: int, steps: int
) -> Bootstrap:
    if block_length is not None:
        block_length = check_count("block_length", block_length, least=1)
        if block_length * _LEAST_BLOCKS > steps:
            raise ValueError(
                f"block_length={block_length} leaves fewer than {_LEAST_BLOCKS} blocks in {steps} "
                f"steps. Give at most {steps // _LEAST_BLOCKS}, or None."
            )
    count = check_count("bootstrap", bootstrap, least=_LEAST_RESAMPLES)
    return Bootstrap(check_level("ci", ci, 0.95), count, block_length, check_count("seed", seed))


class Resampler:
    """Resamples the steps of one cell at a time. All cells start from the same seed."""

    def __init__(self, settings: Bootstrap) -> None:
        self.settings = settings
        self.steps = self.length = 0
        self._draw = functools.lru_cache(_KEPT_PARTS)(_draw)

    def fit(self, series: Floats) -> None:
        """Take the number of steps, and the block length, from ``series[k, step]``."""
        self.steps = steps = series.shape[1]
        # Uncorrelated values may still have a persistent variance, so blocks are never very short.
        length = self.settings.block_length or max(longest_block(series), round(steps ** (1 / 3)))
        self.length = max(1, min(length, steps // _LEAST_BLOCKS))

    def sums(self, values: Floats) -> Floats:
        """[k, resample] the sum of each row of ``values[k, step]``; resample 0 is the record."""
        steps, length, columns = self.steps, self.length, LANES * math.ceil(len(values) / LANES)
        running = np.zeros((steps + 1, columns))
        np.cumsum(values.T, axis=0, out=running[1:, : len(values)])
        rest = (steps - 1) % length + 1
        whole, last = running[length:] - running[:-length], running[rest:] - running[:-rest]
        parts = []
        for starts in self._starts():
            parts.append(np.empty((columns, starts.shape[1])))
            sum_resamples(whole, last, starts, parts[-1])
        sums = _joined(parts)
        sums[:, 0] = running[-1]
        return sums[: len(values)]

    def refitted(self, weights: Floats, target: Floats, residuals: Floats) -> Floats:
        """[resample] a coefficient, fitted again to the fit plus blocks of its residuals."""
        estimate, parts = float(np.einsum("t,t", weights, target)), []
        for starts in self._starts():
            parts.append(np.full(starts.shape[1], estimate))
            weigh_resamples(
                weights, residuals, self.length, starts, np.empty(self.steps), parts[-1]
            )
        draws = _joined(parts)
        draws[0] = estimate
        return draws

    def widened(self, tails: Any, spent: float) -> Any:
        """The tails to cut for intervals that allow for few blocks and ``spent`` parameters.

        Resamples vary less than records do, by the share of the steps that one block and the fit
        take, and their spread is itself an estimate with few degrees of freedom.
        """
        left = max(self.steps - self.length - spent, self.steps / 4)
        dof = 1.5 * (self.steps / self.length - 1)
        return ndtr(stdtrit(dof, tails) * math.sqrt(self.steps / left))

    def _starts(self) -> Iterator[Starts]:
        blocks, count = math.ceil(self.steps / self.length), self.settings.bootstrap + 1
        size = max(1, _MOST_STARTS // blocks)
        for part, first in enumerate(range(0, count, size)):
            seed = self.settings.seed % 2**46 * _MOST_PARTS + part
            yield self._draw(seed, self.steps, self.length, min(size, count - first))


def _draw(seed: int, steps: int, length: int, resamples: int) -> Starts:
    starts = np.empty((math.ceil(steps / length), resamples), np.uint32)
    draw_resamples(new_stream(), seed, steps, length, starts)
    return starts


def _joined(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def percentile_bounds(draws: Floats, tails: Any) -> tuple[NDArray, NDArray]:
    """The lower and upper quantiles of ``draws[..., resample]``, less resample 0."""
    # Sorting single precision is faster than selecting, and is all that results keep.
    ordered = draws[..., 1:].astype(np.float32)
    ordered.sort()
    rank = np.maximum((np.asarray(tails) * (ordered.shape[-1] + 1)).astype(int) - 1, 0)
    return ordered[..., rank], ordered[..., -1 - rank]
