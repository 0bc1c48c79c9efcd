"""Steps 2 and 3: the structure and the effects among two drivers and a target, in one cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Bools, Floats
from xcausal.kernels.flags import Status
from xcausal.kernels.paths import correlate_triples
from xcausal.kernels.screening import BETWEEN, FIRST, SECOND
from xcausal.kernels.student import MIN_DOF
from xcausal.methods.paths.blocks import Resampler, percentile_bounds
from xcausal.methods.paths.terms import Cell, Cycles, Term, own_past, regress, without_past
from xcausal.results.path_outputs import Structure

# Each statistic's rows among the draws: the first driver's and the second's, or the pair's one.
ROWS = {
    "correlation": [0, 1],
    "driver_correlation": [2],
    "partial_correlation": [3, 4],
    "driver_partial_correlation": [5],
    "semipartial_correlation": [6, 7],
    "direct_effect": [8, 9],
    "driver_effect": [10],
    "indirect_effect": [11, 12],
    "total_effect": [13, 14],
}
_CORRELATIONS, _STATISTICS = 8, 15
# The products that `correlate_triples` sums.
_LEFT, _RIGHT = [0, 1, 2, 0, 1, 0], [0, 1, 2, 2, 2, 1]
_CHAINS = Structure.FIRST_VIA_SECOND, Structure.SECOND_VIA_FIRST
_TRIANGLES = Structure.FIRST_DIRECT_AND_VIA_SECOND, Structure.SECOND_DIRECT_AND_VIA_FIRST


class Triple(NamedTuple):
    """What step 1, or the user, has settled."""

    target: int
    drivers: Sequence[int]  # one or two
    lags: Sequence[int]  # of each driver, and between them: positive if the first leads
    passed: Sequence[bool]  # the links that step 1 has not ruled out


class Rules(NamedTuple):
    """How to judge a triple."""

    paper: bool
    memory: int
    alpha: float
    allowed: Bools  # [cause, effect, lag]

    def allows(self, cause: int, effect: int, lag: int) -> bool:
        # The source of a chain may lie beyond the last lag, which then speaks for it.
        return bool(self.allowed[cause, effect, min(lag, self.allowed.shape[2] - 1)])


class Paths(NamedTuple):
    """The outcome for a triple."""

    structure: Structure
    acting: Sequence[int]  # the places of the drivers that are part of it
    values: Floats  # [statistic, 3] the estimate and its bounds, by `ROWS`


def analyse_triple(
    cell: Cell, triple: Triple, rules: Rules, cycles: Cycles, resampler: Resampler
) -> Paths | Status:
    """Resample the three series in blocks, or say why they cannot be analysed."""
    count = len(triple.drivers)
    leaders = _possible_leaders(triple, rules)
    terms = [*zip(triple.drivers, triple.lags, strict=False), (triple.target, 0)]
    aligned = _aligned(terms, triple) if count == 2 else terms
    terms, aligned = ([*group, *own_past(group, rules.memory)] for group in (terms, aligned))
    steps = cell.steps(terms + aligned)
    spent = len(terms) + cycles.leverage * len(steps)
    if len(steps) - spent < MIN_DOF:
        return Status.TOO_FEW_SAMPLES
    values, scales = cell.gather(terms, steps)
    news = values if rules.paper else without_past(cycles.removed(values, steps), count + 1)
    if not news.any(axis=1).all():
        return Status.CONSTANT
    resampler.fit(values[: count + 1])

    draws = np.zeros((_STATISTICS, resampler.settings.bootstrap + 1))
    spreads = _correlate(news, None if rules.paper else values[: count + 1], resampler, draws)
    if not rules.paper:
        spreads /= cycles.shrinkage(values[: count + 1])[:, None]
    residual, weights = regress(np.roll(news, 1, axis=0))
    for k in range(count):
        direct = resampler.refitted(weights[k], news[-1], residual)
        draws[ROWS["direct_effect"][k]] = direct * (spreads[k] / spreads[-1])
    units = np.ones(3)
    if aligned != terms:
        # The drivers are linked at another lag than the difference of theirs.
        values, moved = cell.gather(aligned, steps)
        news = without_past(cycles.removed(values, steps), 3)
        units = scales[:3] / np.where(moved > 0, moved, np.nan)[:3]
        between = np.empty_like(draws)
        _correlate(news, None, resampler, between)
        for name in ("driver_correlation", "driver_partial_correlation"):
            draws[ROWS[name]] = between[ROWS[name]]

    tails = np.array([(1 - resampler.settings.ci) / 2, rules.alpha / 2, rules.alpha / 4])
    tails = tails if rules.paper else resampler.widened(tails, spent)
    low, high = np.empty((2, _STATISTICS, len(tails)))
    low[:_CORRELATIONS], high[:_CORRELATIONS] = percentile_bounds(draws[:_CORRELATIONS], tails)
    clear = (low[:_CORRELATIONS] > 0) | (high[:_CORRELATIONS] < 0)
    linked = bool(leaders and triple.passed[BETWEEN] and clear[ROWS["driver_correlation"][0], 1])
    structure, acting = _decide(triple, rules, clear, leaders if linked else [])

    if linked and len(leaders) == 1:
        (lead,) = leaders
        residual, weights = regress(news[[1 - lead, lead]])
        link = resampler.refitted(weights[0], news[1 - lead], residual)
        link *= spreads[lead] / spreads[1 - lead] * (units[lead] / units[1 - lead])
        draws[ROWS["driver_effect"]] = link
        draws[ROWS["indirect_effect"][lead]] = link * draws[ROWS["direct_effect"][1 - lead]]
    elif linked:
        draws[ROWS["driver_effect"] + ROWS["indirect_effect"]] = np.nan
    draws[ROWS["total_effect"]] = draws[ROWS["direct_effect"]] + draws[ROWS["indirect_effect"]]
    low[_CORRELATIONS:], high[_CORRELATIONS:] = percentile_bounds(draws[_CORRELATIONS:], tails)
    return Paths(structure, acting, np.column_stack([draws[:, 0], low[:, 0], high[:, 0]]))


def _possible_leaders(triple: Triple, rules: Rules) -> list[int]:
    """The places of the drivers that time order and prior knowledge allow to drive the other."""
    if len(triple.drivers) < 2:
        return []
    drivers, lag = triple.drivers, triple.lags[BETWEEN]
    return [
        lead
        for lead, ahead in ((FIRST, lag), (SECOND, -lag))
        if ahead >= 0 and rules.allows(drivers[lead], drivers[1 - lead], ahead)
    ]


def _aligned(terms: Sequence[Term], triple: Triple) -> list[Term]:
    """The terms, with the leading driver moved to the lag at which it acts on the other."""
    lag = triple.lags[BETWEEN]
    lead, moved = (FIRST if lag >= 0 else SECOND), list(terms)
    moved[lead] = triple.drivers[lead], triple.lags[1 - lead] + abs(lag)
    return moved


def _correlate(news: Floats, whole: Floats | None, resampler: Resampler, draws: Floats) -> Floats:
    """Fill in the correlations. Returns each resample's standard deviations of ``whole``."""
    three = news if len(news) == 3 else np.insert(news, SECOND, 0.0, axis=0)
    rows = [three, three[_LEFT] * three[_RIGHT]]
    sums = resampler.sums(np.concatenate(rows if whole is None else [*rows, whole**2]))
    correlate_triples(sums, resampler.steps, draws)
    if whole is None:
        return np.ones((len(news), 1))
    return np.sqrt(sums[-len(whole) :] / resampler.steps)


def _decide(
    triple: Triple, rules: Rules, clear: Bools, leaders: Sequence[int]
) -> tuple[Structure, list[int]]:
    """``clear[statistic, tail]`` is True where zero lies outside the interval."""
    places = list(range(len(triple.drivers)))
    marginal, partial = clear[ROWS["correlation"]], clear[ROWS["partial_correlation"], 1]
    # Either of two drivers could pass by chance, so the default halves the level of each.
    if not marginal[:, 1 if rules.paper or len(places) == 1 else 2].any():
        return Structure.NONE, []
    direct = [
        k
        for k in places
        if partial[k]
        and triple.passed[k]
        and (marginal[k, 1] or not rules.paper)
        and rules.allows(triple.drivers[k], triple.target, triple.lags[k])
    ]
    if not direct or len(leaders) == 2:
        return Structure.UNDECIDED, places
    if len(direct) == 2:
        return (_TRIANGLES[leaders[0]] if leaders else Structure.BOTH_DIRECT), places
    if leaders and leaders != direct:
        return _CHAINS[leaders[0]], places
    return Structure.ONE_DRIVER, direct
