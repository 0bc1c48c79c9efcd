"""Partial correlation, read from the cell's cross products, four tests at a time."""

import math
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Bools, Columns, Floats, as_written, inlined, routine
from xcausal.kernels.crossproducts import (
    CrossProducts,
    empty_column,
    form_products,
    has_basis,
    new_cross_products,
)
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.dependence import (
    Level,
    Questions,
    Round,
    ask_round,
    measure,
    misfit,
    prepare,
    screen,
)
from xcausal.kernels.lagged import Shape, has_gaps, load_cell, row_count
from xcausal.kernels.lanes import LANES, Lanes, any_of, lanes, load, root, spread, store, where
from xcausal.kernels.lockstep import Lockstep, back_substitute, entry, factorise, new_lockstep
from xcausal.kernels.products import four_from, pick
from xcausal.kernels.residuals import (
    Residuals,
    copy_as_singles,
    new_residuals,
    noise_inflation,
)
from xcausal.kernels.rounds import Rounds, eliminate_all, given_the_others, new_rounds, start_cell
from xcausal.kernels.student import MIN_DOF, UNDECIDED, correlation_pvalues, deciding_pvalue
from xcausal.kernels.term_products import read_products, removed_mean
from xcausal.kernels.uneven_noise import deflate
from xcausal.kernels.workspaces import workspace

_STRENGTH, _PVALUE, _SAMPLES, _DOF = range(4)
# Where conditions leave less than this share of a variable, traces of the cycle start to matter.
_PERSISTENT_SHARE = 0.1


@workspace
class ParCorr(NamedTuple):
    """The state of the partial-correlation test."""

    cross: CrossProducts
    four: Lockstep
    rounds: Rounds
    deseason: Bools  # [lane] cycles are to be among the conditions, even with gaps
    residuals: Residuals
    inflations: Floats  # [lane]
    leverage: float  # degrees of freedom that cycle and trend take from each step
    robust: bool


class Squares(NamedTuple):
    """A term's sum of squares."""

    left: Lanes  # given the conditions
    whole: Lanes  # given only its mean or cycle
    floor: Lanes  # anything up to this is rounding noise


def new_parcorr(shape: Shape, calendar: Calendar, robust: bool) -> ParCorr:
    return ParCorr(
        cross=new_cross_products(shape, calendar),
        four=new_lockstep(shape.columns + 1),
        rounds=new_rounds(shape.columns),
        deseason=np.zeros(LANES, np.bool_),
        residuals=new_residuals(shape, calendar),
        inflations=np.ones(LANES),
        # The constant is counted by each test.
        leverage=max(len(calendar.basis) - 1, 0) / shape.length,
        robust=robust,
    )


@prepare.register(ParCorr)
def _prepare(test: ParCorr, series: Floats, index: int, where: Floats) -> None:
    load_cell(test.cross.cell, series, index, where)
    form_products(test.cross)
    start_cell(test.rounds, test.cross)
    if test.robust:
        copy_as_singles(test.residuals, test.cross.cell)


@screen.register(ParCorr)
def _screen(test: ParCorr, questions: Questions, of: Round, level: Level) -> None:
    # The conditions are themselves tested by adding the next candidate to them.
    depth = of.given + (of.first < of.given)
    if not has_gaps(test.cross.cell) and eliminate_all(
        test.rounds, test.cross, of.candidates[:depth], of.effect, of.columns
    ):
        _answer_round(test, questions, of, level.chi_squared)
    else:
        _answer(test, questions, ask_round(questions, of), level.chi_squared, False)


@measure.register(ParCorr)
def _measure(test: ParCorr, questions: Questions, count: int) -> None:
    _answer(test, questions, count, np.nan, True)


@misfit.register(ParCorr)
def _misfit(test: ParCorr, questions: Questions, count: int, out: Floats) -> None:
    for first in range(0, count, LANES):
        tests = min(LANES, count - first)
        size = _even_out(test, questions, first, tests)
        _ask_for_cycles(test, False)
        _regress(test, questions, first, size, tests)
        y = _squares(test.four, size, size - 1)
        for lane in range(tests):
            left = math.log(max(y.left[lane], y.floor[lane], 1e-300))
            out[first + lane] = test.four.samples[lane] * left + 2.0 * questions.given[first + lane]


@as_written
def _answer(
    test: ParCorr, questions: Questions, count: int, chi_squared: float, final: bool
) -> None:
    four, outcomes = test.four, questions.outcomes
    rough = not final and has_gaps(test.cross.cell) and has_basis(test.cross)
    for first in range(0, count, LANES):
        tests = min(LANES, count - first)
        size = _even_out(test, questions, first, tests)
        _ask_for_cycles(test, final)
        _regress(test, questions, first, size, tests)
        if rough and _mark_persistent(test, size, tests):
            _regress(test, questions, first, size, tests)
        product = load(four.loading, entry(size, size - 1, size - 2))
        r = correlate(_squares(four, size, size - 2), _squares(four, size, size - 1), product)
        samples = load(four.samples, 0)
        dof = samples - load(four.spent, 0) - load(four.rank, 0) - 1.0
        if rough:
            exact = lanes(test.deseason[0], test.deseason[1], test.deseason[2], test.deseason[3])
            dof -= (1.0 - exact) * test.leverage * samples
        if _conclude(outcomes, first, r, samples, dof, chi_squared):
            _find_pvalues(test, questions, first, size, tests, final and test.robust)


@inlined
def _answer_round(test: ParCorr, questions: Questions, of: Round, chi_squared: float) -> None:
    """From `eliminate_all`: first the conditions, whose last lanes the others then overwrite."""
    rounds, floor, given = test.rounds, test.cross.floor, np.uint64(of.given)
    effect, whole, k = np.uint64(of.effect), rounds.squares[0], of.first
    samples = spread(row_count(test.cross.cell))
    dof = samples - (test.cross.spent[0] + of.given + 1)
    while k < len(of.candidates):
        four, stop = four_from(of.candidates, k), of.given if k < of.given else len(of.candidates)
        if k < of.given:
            xx, yy, product = given_the_others(rounds, of.given + 1, k)
        else:
            xx, yy = pick(rounds.squares[given], four, 0), spread(rounds.squares[given, effect])
            product = pick(rounds.with_effect[given], four, 0)
        x = Squares(xx, pick(whole, four, 0), pick(floor, four, 0))
        y = Squares(yy, spread(whole[effect]), spread(floor[effect]))
        first, tests = k - of.first, min(LANES, stop - k)
        r = correlate(x, y, product)
        if _conclude(questions.outcomes, first, r, samples, dof, chi_squared):
            _find_pvalues(test, questions, first, 0, tests, False)
        k += tests


@inlined
def _conclude(
    outcomes: Floats, first: int, r: Lanes, samples: Lanes, dof: Lanes, chi_squared: float
) -> bool:
    """Store four outcomes, and tell whether any still needs its p-value."""
    made = (dof >= MIN_DOF) & (r == r)
    pvalue = where(made, deciding_pvalue(r * r, dof, chi_squared), np.nan)
    store(outcomes, (_STRENGTH, first), where(made, r, np.nan))
    store(outcomes, (_PVALUE, first), pvalue)
    store(outcomes, (_SAMPLES, first), where(made, samples, 0.0))
    store(outcomes, (_DOF, first), where(made, dof, np.nan))
    return any_of(pvalue == UNDECIDED)


@inlined
def _even_out(test: ParCorr, questions: Questions, first: int, tests: int) -> int:
    """Fill some questions up with empty terms to the size of the longest, and return that."""
    sizes, size = questions.size[first : first + tests], 0
    for own in sizes:
        size = max(size, own)
    for lane in range(tests):
        if sizes[lane] < size:
            terms = questions.terms[first + lane]
            x, y = terms[sizes[lane] - 2], terms[sizes[lane] - 1]
            for k in range(sizes[lane] - 2, size - 2):
                terms[k] = empty_column(test.cross)
            terms[size - 2], terms[size - 1], sizes[lane] = x, y, size
    return size


@inlined
def _ask_for_cycles(test: ParCorr, wanted: bool) -> None:
    for lane in range(LANES):
        test.deseason[lane] = wanted


@as_written
def _regress(test: ParCorr, questions: Questions, first: int, size: int, tests: int) -> None:
    if size > 5:
        _factorise(test, questions, first, size, tests)
    else:
        _regress_few(test, questions, first, size, tests)


@routine
def _regress_few(test: ParCorr, questions: Questions, first: int, size: int, tests: int) -> None:
    """Most tests are this small. Spelling out their sizes lets the compiler unroll each."""
    if size == 2:
        _factorise(test, questions, first, 2, tests)
    elif size == 3:
        _factorise(test, questions, first, 3, tests)
    elif size == 4:
        _factorise(test, questions, first, 4, tests)
    else:
        _factorise(test, questions, first, 5, tests)


@inlined
def _factorise(test: ParCorr, questions: Questions, first: int, size: int, tests: int) -> None:
    read_products(test.cross, test.four, questions.terms[first:], size, tests, test.deseason)
    factorise(test.four, size, load(questions.given, first))


@inlined
def _squares(four: Lockstep, size: int, term: int) -> Squares:
    at = entry(size, term, term)
    return Squares(load(four.loading, at), load(four.products, at), load(four.floor, LANES * term))


@inlined
def correlate(x: Squares, y: Squares, product: Lanes) -> Lanes:
    """Zero where the conditions determine y; NaN where x or y cannot be tested."""
    r = product / root(x.left * y.left)
    r = where(r > 1.0, 1.0, where(r < -1.0, -1.0, r))
    determined = (x.whole > x.floor) & (y.whole > y.floor) & (y.left <= y.floor)
    return where((x.left > x.floor) & (y.left > y.floor), r, where(determined, 0.0, np.nan))


@inlined
def _mark_persistent(test: ParCorr, size: int, tests: int) -> bool:
    """Ask for cycles in the lanes whose conditions explain nearly all of x or y."""
    x, y = _squares(test.four, size, size - 2), _squares(test.four, size, size - 1)
    persistent = (x.left < _PERSISTENT_SHARE * x.whole) | (y.left < _PERSISTENT_SHARE * y.whole)
    found = False
    for lane in range(tests):
        test.deseason[lane] = persistent[lane]
        found |= persistent[lane]
    return found


@as_written
def _find_pvalues(
    test: ParCorr, questions: Questions, first: int, size: int, tests: int, robust: bool
) -> None:
    outcomes, inflations = questions.outcomes, test.inflations
    r, dof = load(outcomes, (_STRENGTH, first)), load(outcomes, (_DOF, first))
    tested, pvalue = r * r, load(outcomes, (_PVALUE, first))
    if robust:
        back_substitute(test.four, size)
        store(inflations, 0, spread(1.0))
        for lane in range(tests):
            if tested[lane] > 0:
                terms, given = questions.terms[first + lane, :size], questions.given[first + lane]
                inflations[lane] = _inflation(test, terms, int(given), lane)
        tested = deflate(tested, load(inflations, 0))
        store(outcomes, (_DOF, first), dof / load(inflations, 0))
    pvalue = where(pvalue == UNDECIDED, correlation_pvalues(tested, dof), pvalue)
    store(outcomes, (_PVALUE, first), pvalue)


@inlined
def _inflation(test: ParCorr, terms: Columns, given: int, lane: int) -> float:
    four, work, size = test.four, test.residuals, len(terms)
    for side in range(2):
        place = size - 2 + side
        mean = removed_mean(test.cross, four, lane, place, terms[place])
        for k in range(given):
            weight = work.weights[side, k] = four.weights[side, np.uint64(LANES * k + lane)]
            mean -= weight * removed_mean(test.cross, four, lane, k, terms[k])
        work.means[side] = mean
        at = entry(size, place, place) + lane
        work.left[side], work.whole[side] = four.loading[at], four.products[at]
    return noise_inflation(work, test.cross, terms, given, size - 2)
