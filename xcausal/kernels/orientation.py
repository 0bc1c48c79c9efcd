"""Directing the lag-0 links of a skeleton: colliders by majority, then three rules.

Each pass first asks for all its arrows and then applies them, so no order of variables is favoured.
A link asked to point both ways becomes a conflict.
"""

from typing import Any

from xcausal.kernels.compiling import inlined, routine
from xcausal.kernels.flags import Link
from xcausal.kernels.pcmci import Mci
from xcausal.kernels.selection import Selection
from xcausal.kernels.skeleton import (
    Graph,
    fill_pool,
    first_subset,
    measure_given_subset,
    next_subset,
)

_NONE, _DIRECTED, _UNDIRECTED = Link.NONE.value, Link.DIRECTED.value, Link.UNDIRECTED.value


@routine
def orient_colliders(test: Any, work: Selection, mci: Mci, graph: Graph) -> None:
    """start → middle ← end, where most sets that separate the two leave the middle out."""
    variables, columns = graph.link.shape
    for end in range(variables):
        for start in range(columns):
            sets = -1
            for middle in range(variables):
                if not _is_open_triple(graph, start, middle, end):
                    continue
                if sets < 0:
                    sets = _vote(test, work, mci, graph, start, end)
                graph.ambiguous[end, middle, start] = 2 * graph.votes[middle] == sets
                if 2 * graph.votes[middle] < sets:
                    graph.arrows[end, middle] = True
                    if start < variables:
                        graph.arrows[start, middle] = True
    _apply_arrows(graph)


@routine
def propagate(graph: Graph) -> None:
    """Apply the rules until none finds a link to direct."""
    changed = True
    while changed:
        changed = False
        for rule in range(3):
            for a in range(len(graph.order)):
                for b in range(len(graph.order)):
                    if graph.link[b, a] == _UNDIRECTED:
                        graph.arrows[a, b] = _rule_directs(graph, rule, a, b)
            changed |= _apply_arrows(graph)


@inlined
def _rule_directs(graph: Graph, rule: int, a: int, b: int) -> bool:
    if rule == 0:
        return _avoids_collider(graph, a, b)
    return _avoids_cycle(graph, a, b) if rule == 1 else _avoids_both(graph, a, b)


@inlined
def _is_open_triple(graph: Graph, start: int, middle: int, end: int) -> bool:
    """start → or – middle – end, with no link between start and end."""
    link = graph.link
    return (
        link[end, middle] == _UNDIRECTED
        and link[end, start] == _NONE
        and start != end
        and (link[middle, start] == _DIRECTED or link[middle, start] == _UNDIRECTED)
    )


@routine
def _vote(test: Any, work: Selection, mci: Mci, graph: Graph, start: int, end: int) -> int:
    """Count the subsets of either end's neighbours that separate them, and who is in them."""
    sets = 0
    for variable in range(len(graph.votes)):
        graph.votes[variable] = 0
    for side in range(2 if start < len(graph.votes) else 1):
        pool = fill_pool(graph, start if side else end, -1)
        for size in range(pool + 1):
            more = first_subset(graph, pool, size)
            while more:
                counted = side == 1
                for k in range(size):
                    counted &= graph.link[end, graph.pool[graph.subset[k]]] != _NONE
                if not counted:
                    outcome = measure_given_subset(test, work, mci, graph, start, end, size)
                    if outcome.pvalue > graph.alpha:
                        sets += 1
                        for k in range(size):
                            graph.votes[graph.pool[graph.subset[k]]] += 1
                more = next_subset(graph, pool, size)
    return sets


@inlined
def _avoids_collider(graph: Graph, a: int, b: int) -> bool:
    """Some start → a, unlinked to b, and a was found to be no collider between them."""
    found = False
    for start in range(graph.link.shape[1]):
        if graph.link[a, start] == _DIRECTED and _is_open_triple(graph, start, a, b):
            found |= not graph.ambiguous[b, a, start]
    return found


@inlined
def _avoids_cycle(graph: Graph, a: int, b: int) -> bool:
    """a → c → b."""
    found = False
    for c in range(len(graph.order)):
        found |= graph.link[c, a] == _DIRECTED and graph.link[b, c] == _DIRECTED
    return found


@inlined
def _avoids_both(graph: Graph, a: int, b: int) -> bool:
    """a – c → b and a – d → b, with c and d unlinked."""
    link, found = graph.link, False
    for c in range(len(graph.order)):
        if link[c, a] == _UNDIRECTED and link[b, c] == _DIRECTED:
            for d in range(c):
                found |= (
                    link[d, a] == _UNDIRECTED and link[b, d] == _DIRECTED and link[c, d] == _NONE
                )
    return found


@routine
def _apply_arrows(graph: Graph) -> bool:
    changed = False
    for a in range(len(graph.order)):
        for b in range(a):
            forward, backward = graph.arrows[a, b], graph.arrows[b, a]
            graph.arrows[a, b] = graph.arrows[b, a] = False
            if forward and backward:
                graph.link[a, b] = graph.link[b, a] = Link.CONFLICT.value
            elif forward or backward:
                cause, effect = (a, b) if forward else (b, a)
                graph.link[effect, cause] = _DIRECTED
                graph.link[cause, effect] = Link.REVERSED.value
            changed |= forward or backward
    return changed
