"""Transfer entropy from histograms, for a round of surrogates at a time.

With f(n) = n log2 n summed over the counts of each histogram, N samples give
N · I(Y; X | Z) = f(x, y, z) - f(x, z) - f(y, z) + f(z), where Z is the effect's last value.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import (
    Bools,
    Floats,
    Ints,
    Singles,
    as_written,
    inlined,
    kernel,
    routine,
)
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links
from xcausal.kernels.student import MIN_DOF
from xcausal.kernels.surrogates import LANES, NO_CUT, Surrogates, draw_round, load_cause
from xcausal.kernels.tally import Tally, count_round, needs_lag, open_tests, record_tests
from xcausal.kernels.workspaces import workspace

# A value on the edge of a bin stays in it whatever its units.
_EDGE = 1e-9


@workspace
class Histograms(NamedTuple):
    """A cell's series as symbols: 0 for an exact zero, then the bins, then one for a gap."""

    shape: Shape
    bins: int
    position: Floats  # [variable, step] in bin widths above the least value
    scale: Floats  # [variable] bin widths per unit
    symbol: Ints  # [variable, step]
    steps: Ints  # [effect, k] its usable steps, sorted by state
    bounds: Ints  # [effect, state] where each begins; a state is last symbol * symbols + symbol
    cause: NDArray[np.uint16]  # [step, lane] where its symbol is counted
    joint: NDArray[np.uint32]  # flat [symbol, lane] counts of the cause in one state
    given_last: NDArray[np.uint32]  # likewise, in all states with one last symbol
    n_log_n: Floats


def new_histograms(shape: Shape, effects: int, bins: int) -> Histograms:
    counts = np.arange(shape.steps + 1.0)
    return Histograms(
        shape=shape,
        bins=bins,
        position=np.zeros((shape.variables, shape.steps)),
        scale=np.zeros(shape.variables),
        symbol=np.zeros((shape.variables, shape.steps), np.int64),
        steps=np.zeros((effects, shape.steps), np.int64),
        bounds=np.zeros((effects, (bins + 1) ** 2 + 2), np.int64),
        cause=np.zeros((shape.steps, LANES), np.uint16),
        joint=np.zeros((bins + 2) * LANES, np.uint32),
        given_last=np.zeros((bins + 2) * LANES, np.uint32),
        n_log_n=counts * np.log2(np.maximum(counts, 1.0)),
    )


@kernel
def transfer_entropy_cells(
    work: Histograms,
    surrogates: Surrogates,
    tally: Tally,
    series: Floats,
    anomalies: Floats,
    zeros: Bools,
    where: Floats,
    cells: Ints,
    links: Links,
    pair_pvalue: Singles,
) -> None:
    """Test every wanted link. ``zeros`` marks the values that were exactly zero as stored."""
    for cell in cells:
        for variable in range(len(series)):
            _symbolise(work, variable, series[variable, cell], zeros[variable, cell])
        for place in range(len(links.effects)):
            _sort_by_state(work, place, work.symbol[links.effects[place]], where[cell % len(where)])
        for cause in range(len(series)):
            if not _observe(work, tally, links, cause):
                continue
            cut = load_cause(
                surrogates, work.position[cause], anomalies[cause, cell], work.scale[cause]
            )
            if cut == NO_CUT:
                continue
            _mark_zeros(surrogates, zeros[cause, cell])
            _run_surrogates(work, surrogates, cut, tally, links.tau_min)
            for place in range(len(links.effects)):
                record_tests(tally, place, links, cell, cause, place, pair_pvalue)


@routine
def _symbolise(work: Histograms, variable: int, values: Floats, zeros: Bools) -> None:
    """Bins of equal width over the values other than zeros. A constant series is all gaps."""
    low, high, least, most = np.inf, -np.inf, np.inf, -np.inf
    for t in range(len(values)):
        if not math.isnan(values[t]):
            least, most = min(least, values[t]), max(most, values[t])
            if not zeros[t]:
                low, high = min(low, values[t]), max(high, values[t])
    if not low < high:  # one value besides zero
        low, high = least, most
    scale = work.bins / (high - low) if low < high else np.nan
    work.scale[variable] = scale
    for t in range(len(values)):
        position = (values[t] - low) * scale
        work.position[variable, t] = position
        is_zero = zeros[t] and not math.isnan(position)
        work.symbol[variable, t] = _symbol(-np.inf if is_zero else position, work.bins)


@inlined
def _symbol(position: float, bins: int) -> int:
    """Minus infinity stands for an exact zero."""
    inside = position + (1.0 + _EDGE) if position > 0.0 else 1.0
    inside = inside if inside < bins else float(bins)
    symbol = inside if position > -np.inf else 0.0
    return np.int32(symbol if position == position else bins + 1.0)  # type: ignore[return-value]


@routine
def _mark_zeros(surrogates: Surrogates, zeros: Bools) -> None:
    """A zero stays a zero wherever it moves to."""
    records, length = surrogates.staying.shape
    for record in range(records):
        for t in range(length):
            if zeros[record * length + t] and not math.isnan(surrogates.moving[record, t]):
                surrogates.moving[record, t] = -np.inf


@routine
def _sort_by_state(work: Histograms, place: int, symbol: Ints, where: Floats) -> None:
    """A counting sort of the effect's usable steps. A constant effect is left with none."""
    shape, bounds, symbols = work.shape, work.bounds[place], work.bins + 1
    for state in range(len(bounds)):
        bounds[state] = 0
    for placing in range(2):
        first_seen, varies = -1, False
        for record in range(shape.records):
            for t in range(record * shape.length + shape.depth, (record + 1) * shape.length):
                last, now = symbol[t - 1], symbol[t]
                if where[t] > 0 and last < symbols and now < symbols:
                    # Counts lie two ahead, so that placing the steps leaves each state's start.
                    slot = last * symbols + now + 2 - placing
                    if placing:
                        work.steps[place, bounds[slot]] = t
                    bounds[slot] += 1
                    first_seen = now if first_seen < 0 else first_seen
                    varies |= now != first_seen
        if not placing:
            for state in range(1, len(bounds)):
                bounds[state] = bounds[state] + bounds[state - 1] if varies else 0
        if not varies:
            return


@routine
def _observe(work: Histograms, tally: Tally, links: Links, cause: int) -> bool:
    """Open the tests of a cause's links, and tell whether there are any."""
    symbol, any_tested = work.symbol[cause], False
    for t in range(len(symbol)):
        work.cause[t, 0] = symbol[t] * LANES
    for place in range(len(links.effects)):
        for k in range(links.wanted.shape[2]):
            tally.strength[place, k], lag = np.nan, links.tau_min + k
            if links.wanted[cause, place, k] and _varies(work, place, symbol, lag):
                samples = _entropies(work, place, lag, tally.latest[k, :1])
                if samples >= MIN_DOF + 2:
                    tally.strength[place, k], tally.samples[place, k] = tally.latest[k, 0], samples
                    any_tested = True
        open_tests(tally, place)
    return any_tested


@routine
def _varies(work: Histograms, place: int, symbol: Ints, lag: int) -> bool:
    """Whether the cause has two symbols on the steps that the test uses."""
    gap = seen = work.bins + 1
    for t in work.steps[place, : work.bounds[place, -1]]:
        now = symbol[t - lag]
        if now != gap and seen != gap and now != seen:
            return True
        seen = now if now != gap else seen
    return False


@routine
def _run_surrogates(
    work: Histograms, surrogates: Surrogates, cut: int, tally: Tally, tau_min: int
) -> None:
    effects, lags = tally.strength.shape
    drawn, slots = surrogates.drawn.reshape(-1), work.cause.reshape(-1)
    for number in range(len(surrogates.exchanges.shift)):
        draw_round(surrogates, cut, number)
        for k in range(len(drawn)):
            slots[k] = _symbol(drawn[k], work.bins) * LANES + (k & (LANES - 1))
        goes_on = False
        for place in range(effects):
            for k in range(lags):
                if needs_lag(tally, place, k):
                    _entropies(work, place, tau_min + k, tally.latest[k])
            goes_on |= count_round(tally, place)
        if not goes_on:
            return


@routine
def _entropies(work: Histograms, place: int, lag: int, out: Floats) -> int:
    """Write the transfer entropy of every lane, or of only the first, and count the samples.

    All lanes have the same gaps, so they share the terms without the cause.
    """
    symbols, lanes, joint, given_last = work.bins + 1, len(out), work.joint, work.given_last
    bounds, n_log_n = work.bounds[place], work.n_log_n
    for lane in range(lanes):
        out[lane] = 0.0
    shared, samples = 0.0, 0
    for last in range(symbols):
        with_last = 0
        for state in range(last * symbols, (last + 1) * symbols):
            if bounds[state] == bounds[state + 1]:
                continue
            for t in work.steps[place, bounds[state] : bounds[state + 1]]:
                cause = work.cause[np.uint64(t - lag)]
                if lanes == LANES:  # a constant, so that the loop unrolls
                    for lane in range(LANES):
                        joint[cause[lane]] += 1
                else:
                    joint[cause[0]] += 1
            for slot in range(symbols * LANES):
                given_last[slot] += joint[slot]
            in_state = _drain(joint, symbols, n_log_n, 1.0, out)
            shared -= n_log_n[in_state]
            with_last += in_state
        if with_last:
            _drain(given_last, symbols, n_log_n, -1.0, out)
            shared += n_log_n[with_last]
            samples += with_last
    for lane in range(lanes):
        out[lane] = max((out[lane] + shared) / max(samples, 1), 0.0)
    return samples


@inlined
def _drain(counts: NDArray, symbols: int, n_log_n: Floats, sign: float, out: Floats) -> int:
    """Add each lane's sum of n log n and clear its counts. Returns a lane's total."""
    total = 0
    for symbol in range(symbols):
        total += int(counts[symbol * LANES])
    _add_n_log_n(counts, symbols, n_log_n, sign, out)
    for slot in range(symbols * LANES):
        counts[slot] = 0
    return total


@as_written
def _add_n_log_n(counts: NDArray, symbols: int, n_log_n: Floats, sign: float, out: Floats) -> None:
    for lane in range(len(out)):
        summed = 0.0
        for symbol in range(symbols):
            summed += n_log_n[counts[np.uint64(symbol * LANES + lane)]]
        out[lane] += sign * summed
