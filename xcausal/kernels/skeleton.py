"""The skeleton of PCMCI+: which links remain, given parents and same-step neighbours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xcausal.kernels.compiling import Bools, Codes, Floats, Ints, inlined, routine
from xcausal.kernels.dependence import Outcome, answer, ask, keep_outcome, measure
from xcausal.kernels.flags import Link, Prior
from xcausal.kernels.pcmci import Mci, mci_conditions
from xcausal.kernels.selection import Selection
from xcausal.kernels.workspaces import workspace


@workspace
class Graph(NamedTuple):
    """A cell's graph, with the workspace of the searches over it."""

    alpha: float
    kinds: Codes  # [effect, column] the Link that knowledge makes each, if present
    order: Ints  # the variables by name, so that their order in the data changes nothing
    link: Codes  # [effect, column] the Link from the column to the effect
    weakest: Floats  # [effect, variable] the smallest strength of each lag-0 link so far
    neighbours: Ints  # [effect, k] at lag 0, strongest first
    neighbour_count: Ints  # [effect]
    pool: Ints  # the neighbours from which a test's subsets are drawn
    subset: Ints  # places in the pool
    votes: Ints  # [variable] separating sets that hold it
    ambiguous: Bools  # [end, middle, column of the other end]
    arrows: Bools  # [from, to] orientations asked for and not yet applied


def new_graph(kinds: Codes, names: Sequence[str], alpha: float) -> Graph:
    variables, columns = kinds.shape
    return Graph(
        alpha=alpha,
        kinds=kinds,
        order=np.argsort(names),
        link=np.zeros_like(kinds),
        weakest=np.zeros((variables, variables)),
        neighbours=np.zeros((variables, variables), np.int64),
        neighbour_count=np.zeros(variables, np.int64),
        pool=np.zeros(variables, np.int64),
        subset=np.zeros(variables, np.int64),
        votes=np.zeros(variables, np.int64),
        ambiguous=np.zeros((variables, variables, columns), np.bool_),
        arrows=np.zeros((variables, variables), np.bool_),
    )


@routine
def find_skeleton(test: Any, work: Selection, mci: Mci, graph: Graph) -> None:
    """Round q tests each link given every q of the effect's neighbours at the round's start.

    ``work.outcomes`` ends with each link's test of largest p-value.
    """
    _start_from_parents(work, graph)
    for size in range(min(len(graph.order), work.max_conditions + 1)):
        list_neighbours(graph)
        # Causes go by name: of two tests that would remove a lag-0 link, the first is reported.
        for cause in graph.order:
            for effect in graph.order:
                for column in range(cause, graph.link.shape[1], len(graph.order)):
                    if graph.link[effect, column] > Link.NONE.value:
                        _challenge(test, work, mci, graph, column, effect, size)
    list_neighbours(graph)


@inlined
def _start_from_parents(work: Selection, graph: Graph) -> None:
    variables, columns = graph.link.shape
    for effect in range(variables):
        for column in range(columns):
            graph.link[effect, column] = Link.NONE.value
        for column in work.parents[effect, : work.parent_count[effect]]:
            if column < columns:
                graph.link[effect, column] = Link.DIRECTED.value
                work.outcomes[effect, column, 1] = -1.0
        for other in range(variables):
            graph.link[effect, other] = max(graph.kinds[effect, other], Link.NONE.value)
            graph.weakest[effect, other] = np.inf
            work.outcomes[effect, other, 1] = -1.0


@inlined
def _challenge(
    test: Any, work: Selection, mci: Mci, graph: Graph, column: int, effect: int, size: int
) -> None:
    same_step = column < len(graph.order)
    required = work.prior[effect, column] == Prior.REQUIRED.value or (
        same_step and work.prior[column, effect] == Prior.REQUIRED.value
    )
    pool = fill_pool(graph, effect, column)
    more = first_subset(graph, pool, size)
    while more:
        outcome = measure_given_subset(test, work, mci, graph, column, effect, size)
        removed = not required and not outcome.pvalue <= graph.alpha
        # A link of known direction is reported as tested in that direction.
        reported = removed or graph.kinds[effect, column] != Link.REVERSED.value
        if reported and not outcome.pvalue < work.outcomes[effect, column, 1]:
            keep_outcome(work.outcomes[effect, column], outcome)
            if same_step:
                keep_outcome(work.outcomes[column, effect], outcome)
        if removed:
            graph.link[effect, column] = Link.NONE.value
            if same_step:
                graph.link[column, effect] = Link.NONE.value
            return
        if same_step and not required:
            weakest = graph.weakest[effect]
            weakest[column] = min(weakest[column], abs(outcome.strength))
        more = next_subset(graph, pool, size)


@routine
def measure_given_subset(
    test: Any, work: Selection, mci: Mci, graph: Graph, column: int, effect: int, size: int
) -> Outcome:
    """MCI, with the current subset of the pool as further conditions."""
    terms = work.questions.terms[0]
    count = mci_conditions(work, mci, terms, work.variable[column], effect, work.lag[column])
    for k in range(size):
        terms[count + k] = graph.pool[graph.subset[k]]
    ask(work.questions, 0, count + size, column, effect)
    measure(test, work.questions, 1)
    return answer(work.questions, 0)


@routine
def list_neighbours(graph: Graph) -> None:
    for effect in graph.order:
        listed, weakest, count = graph.neighbours[effect], graph.weakest[effect], 0
        for other in graph.order:
            if graph.link[effect, other] > Link.NONE.value:
                place = count
                while place > 0 and weakest[listed[place - 1]] < weakest[other]:
                    listed[place] = listed[place - 1]
                    place -= 1
                listed[place] = other
                count += 1
        graph.neighbour_count[effect] = count


@inlined
def fill_pool(graph: Graph, variable: int, without: int) -> int:
    """Make a variable's neighbours, less one column, the pool. Returns its size."""
    count = 0
    for other in graph.neighbours[variable, : graph.neighbour_count[variable]]:
        graph.pool[count] = other
        count += other != without
    return count


@inlined
def first_subset(graph: Graph, pool: int, size: int) -> bool:
    for k in range(size):
        graph.subset[k] = k
    return size <= pool


@inlined
def next_subset(graph: Graph, pool: int, size: int) -> bool:
    """Step to the next subset in lexicographic order, if there is one."""
    place = size - 1
    while place >= 0 and graph.subset[place] == pool - size + place:
        place -= 1
    if place < 0:
        return False
    graph.subset[place] += 1
    for k in range(place + 1, size):
        graph.subset[k] = graph.subset[k - 1] + 1
    return True
