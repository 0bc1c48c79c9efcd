"""PCMCI+ (Runge 2020): lagged parents, a skeleton that includes lag 0, then its orientation."""

from typing import Any

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, kernel
from xcausal.kernels.dependence import kept_outcome, prepare
from xcausal.kernels.links import Links, is_wanted, record
from xcausal.kernels.orientation import orient_colliders, propagate
from xcausal.kernels.pcmci import Mci
from xcausal.kernels.selection import Selection, select_parents
from xcausal.kernels.skeleton import Graph, find_skeleton


@kernel
def pcmciplus_cells(
    test: Any,
    work: Selection,
    mci: Mci,
    graph: Graph,
    series: Floats,
    where: Floats,
    cells: Ints,
    links: Links,
) -> None:
    """Run PCMCI+ on some cells of ``series[variable, cell, step]``."""
    for cell in cells:
        prepare(test, series, cell, where[cell % len(where)])
        select_parents(test, work)
        find_skeleton(test, work, mci, graph)
        orient_colliders(test, work, mci, graph)
        propagate(graph)
        for place, effect in enumerate(links.effects):
            for column in range(graph.link.shape[1]):
                cause, lag = work.variable[column], work.lag[column]
                outcome = kept_outcome(work.outcomes[effect, column])
                if is_wanted(links, cause, effect, lag) and not np.isnan(outcome.pvalue):
                    record(links, cell, cause, effect, lag, outcome)
                    links.kind[cell, cause, place, lag - links.tau_min] = graph.link[effect, column]
