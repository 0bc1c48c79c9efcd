"""Nearest-neighbour conditional mutual information, with local permutations (Runge 2018).

Series are ranked, so every distance is a small whole number. Sixteen of them fit in a vector, and
counting the points within a radius by brute force beats any tree at these sizes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

from xcausal.kernels.compiling import Bools, Columns, Floats, Ints, inlined, routine
from xcausal.kernels.dependence import (
    Level,
    Outcome,
    Questions,
    Round,
    ask_round,
    keep_outcome,
    measure,
    prepare,
    screen,
)
from xcausal.kernels.lagged import (
    Lagged,
    Shape,
    drop_gaps,
    list_steps,
    load_cell,
    new_lagged,
    new_step_list,
)
from xcausal.kernels.lanes import WIDE
from xcausal.kernels.random import new_stream, restart, shuffle
from xcausal.kernels.ranks import sort_steps
from xcausal.kernels.student import MIN_DOF
from xcausal.kernels.workspaces import workspace

Ranks = NDArray[np.int16]

MAX_STEPS = 10_000  # two matrices of distances take 400 MB
_NEIGHBOUR_SHARE = 0.2  # of the samples, for the estimate
_SWAP_NEIGHBOURS = 5  # among which a sample's y is exchanged
# Stopping at so many larger statistics still gives a valid p-value (Besag and Clifford 1991).
_ENOUGH_EXCEEDANCES = 25
_LANES = 16 * WIDE  # rows are padded to the four vectors that the compiler takes at once
_FAR = 32767


@workspace
class CmiKnn(NamedTuple):
    """The state of the nearest-neighbour test."""

    cell: Lagged
    permutations: int
    seed: int
    stream: Ints
    digamma: Floats  # [count]
    steps: Ints  # [sample]
    values: Floats  # [sample]
    shuffled: Ints
    order: Ints
    spare: Ints
    ranks: Ranks  # [sample] of the term last ranked
    y: Ranks  # [sample]
    z_distance: Ranks  # [sample, sample] the largest over the conditions
    xz_distance: Ranks
    distance: Ranks  # [2, sample] from one sample: joint, and without x
    swaps: Ints  # [sample, k] its nearest neighbours in the conditions
    taken: Bools  # [sample]


def new_cmi_knn(shape: Shape, permutations: int, seed: int) -> CmiKnn:
    steps = shape.steps
    padded = steps + _LANES
    shuffled, order, spare = np.zeros((3, steps), np.int64)
    ranks, y = np.zeros((2, padded), np.int16)
    z_distance, xz_distance = np.zeros((2, steps, padded), np.int16)
    return CmiKnn(
        cell=new_lagged(shape),
        permutations=permutations,
        seed=seed,
        stream=new_stream(),
        digamma=digamma(np.maximum(np.arange(steps + 1), 1)),
        steps=new_step_list(shape),
        values=np.zeros(steps),
        shuffled=shuffled,
        order=order,
        spare=spare,
        ranks=ranks,
        y=y,
        z_distance=z_distance,
        xz_distance=xz_distance,
        distance=np.zeros((2, padded), np.int16),
        swaps=np.zeros((steps, _SWAP_NEIGHBOURS), np.int64),
        taken=np.zeros(steps, np.bool_),
    )


@prepare.register(CmiKnn)
def _prepare(test: CmiKnn, series: Floats, index: int, where: Floats) -> None:
    load_cell(test.cell, series, index, where)


@screen.register(CmiKnn)
def _screen(test: CmiKnn, questions: Questions, of: Round, level: Level) -> None:
    _answer(test, questions, ask_round(questions, of), level.alpha / 10)


@measure.register(CmiKnn)
def _measure(test: CmiKnn, questions: Questions, count: int) -> None:
    _answer(test, questions, count, 0.0)


@routine
def _answer(test: CmiKnn, questions: Questions, count: int, clear: float) -> None:
    for k in range(count):
        keep_outcome(
            questions.outcomes[:, k],
            _permutation_test(test, questions.terms[k, : questions.size[k]], clear),
        )


@inlined
def _permutation_test(test: CmiKnn, terms: Columns, clear: float) -> Outcome:
    """Stops once the p-value is plainly large, or has come down to ``clear``."""
    given = len(terms) - 2
    drop_gaps(test.cell, terms)
    samples = list_steps(test.cell.usable_bits, test.steps)
    restart(test.stream, test.seed)
    if samples - given - 2 < MIN_DOF or not _load_terms(test, terms, samples):
        return Outcome(np.nan, np.nan, 0, np.nan)
    information = _information(test, test.ranks, samples)
    if given:
        _list_swaps(test, samples)
    larger, pvalue = 0, 1.0
    for done in range(1, test.permutations + 1):
        _permute(test, samples, given > 0)
        larger += _information(test, test.y, samples) >= information
        pvalue = larger / done if larger == _ENOUGH_EXCEEDANCES else (larger + 1) / (done + 1)
        if larger == _ENOUGH_EXCEEDANCES or pvalue <= clear:
            break
    return Outcome(information, pvalue, samples, np.nan)


@routine
def _load_terms(test: CmiKnn, terms: Columns, samples: int) -> bool:
    """Form the distances, leaving the ranks of y in ``ranks``. False if x or y is constant."""
    for i in range(samples):
        for j in range(samples + _LANES):
            test.z_distance[i, j] = 0 if j < samples else _FAR
    given = len(terms) - 2
    for term in range(given + 2):
        varies = _rank_term(test, terms[term], samples)
        if term >= given and not varies:
            return False
        if varies and term <= given:
            widened = test.z_distance if term < given else test.xz_distance
            for i in range(samples):
                _widen(
                    widened[i, : samples + _LANES], test.z_distance[i], test.ranks, test.ranks[i]
                )
    return True


@inlined
def _rank_term(test: CmiKnn, column: int, samples: int) -> bool:
    """Ties are broken at random: in time order they would depend on each other."""
    shuffled, values = test.shuffled[:samples], test.values[:samples]
    for k in range(samples):
        shuffled[k] = k
    shuffle(test.stream, shuffled)
    for k in range(samples):
        values[k] = test.cell.values[test.cell.starts[column] + test.steps[shuffled[k]]]
    sort_steps(values, test.order, test.spare)
    for rank in range(samples):
        test.ranks[shuffled[test.order[rank]]] = rank
    return values[test.order[0]] < values[test.order[samples - 1]]


@inlined
def _widen(out: Ranks, distance: Ranks, ranks: Ranks, origin: np.int16) -> None:
    """The distances from a point in the maximum norm, with one more dimension."""
    for j in range(len(out)):
        apart = np.int16(ranks[j] - origin)
        out[j] = max(distance[j], max(apart, np.int16(-apart)))


@inlined
def _count_within(distance: Ranks, radius: int) -> int:
    """Points strictly nearer than the radius, summed in 16 bits so that all lanes are used."""
    count, limit = np.int16(0), np.int16(radius)
    for j in range(len(distance)):
        count = np.int16(count + (distance[j] < limit))
    return int(count)


@routine
def _information(test: CmiKnn, y: Ranks, samples: int) -> float:
    """ψ(k) + mean(ψ(n_z) - ψ(n_xz) - ψ(n_yz)), counting within the k-th neighbour's distance."""
    k, padded = max(1, int(_NEIGHBOUR_SHARE * samples)), (samples + _LANES - 1) // _LANES * _LANES
    joint, yz, total = test.distance[0, :padded], test.distance[1, :padded], 0.0
    for i in range(samples):
        z, xz = test.z_distance[i, :padded], test.xz_distance[i, :padded]
        _widen(joint, xz, y, y[i])
        _widen(yz, z, y, y[i])
        radius = _neighbour_distance(joint, k, samples)
        total += test.digamma[_count_within(z, radius)]
        total -= test.digamma[_count_within(xz, radius)] + test.digamma[_count_within(yz, radius)]
    return test.digamma[k] + total / samples


@inlined
def _neighbour_distance(distance: Ranks, k: int, samples: int) -> int:
    """The distance of the k-th neighbour: the largest radius with at most k points inside."""
    low, high = 0, samples
    while high - low > 1:
        middle = (low + high) >> 1
        too_far = _count_within(distance, middle) > k
        low, high = (low, middle) if too_far else (middle, high)
    return low


@inlined
def _list_swaps(test: CmiKnn, samples: int) -> None:
    for i in range(samples):
        distance, found = test.z_distance[i, :samples], 0
        radius = _neighbour_distance(distance, _SWAP_NEIGHBOURS - 1, samples)
        for on_edge in (False, True):
            for j in range(samples):
                if (
                    found < _SWAP_NEIGHBOURS
                    and distance[j] <= radius
                    and (distance[j] == radius) == on_edge
                ):
                    test.swaps[i, found] = j
                    found += 1


@routine
def _permute(test: CmiKnn, samples: int, locally: bool) -> None:
    """Give each sample the y of a neighbour in the conditions, unused if one is left."""
    order = test.order[:samples]
    shuffle(test.stream, order)
    for i in range(samples):
        test.taken[i] = False
    for place in range(samples):
        i, source = order[place], place
        if locally:
            swaps = test.swaps[i]
            shuffle(test.stream, swaps)
            for source in swaps:
                if not test.taken[source]:
                    break
            test.taken[source] = True
        test.y[i] = test.ranks[source]
