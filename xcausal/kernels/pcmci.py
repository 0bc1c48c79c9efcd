"""PCMCI (Runge et al. 2019): select each variable's parents, then test every link given them."""

from typing import Any, NamedTuple

from xcausal.kernels.compiling import Floats, Ints, inlined, kernel
from xcausal.kernels.dependence import measure, prepare
from xcausal.kernels.links import Links, is_wanted, record
from xcausal.kernels.selection import Selection, add_conditions, select_parents, unmark_conditions


class Mci(NamedTuple):
    """Settings of the momentary conditional independence tests."""

    tau_max: int
    max_effect_parents: int
    max_cause_parents: int


@kernel
def pcmci_cells(
    test: Any, work: Selection, mci: Mci, series: Floats, where: Floats, cells: Ints, links: Links
) -> None:
    """Run PCMCI on some cells of ``series[variable, cell, step]``."""
    variables = len(series)
    for cell in cells:
        prepare(test, series, cell, where[cell])
        select_parents(test, work)
        for effect in links.effects:
            for cause in range(variables):
                for lag in range(links.tau_min, mci.tau_max + 1):
                    # Both directions at lag 0 are one test, made for the earlier effect.
                    mirrored = lag == 0 and is_wanted(links, effect, cause, lag)
                    if not is_wanted(links, cause, effect, lag) or (mirrored and cause < effect):
                        continue
                    count = mci_conditions(work, mci, cause, effect, lag, 0)
                    conditions = work.conditions[:count]
                    outcome = measure(test, lag * variables + cause, effect, conditions)
                    record(links, cell, cause, effect, lag, outcome)
                    if mirrored:
                        record(links, cell, effect, cause, lag, outcome)


@inlined
def mci_conditions(work: Selection, mci: Mci, cause: int, effect: int, lag: int, count: int) -> int:
    """Add the effect's parents, less the link itself, and the cause's, shifted by the lag."""
    shift = lag * len(work.parents)
    of_effect = min(work.parent_count[effect], mci.max_effect_parents)
    of_cause = min(work.parent_count[cause], mci.max_cause_parents)
    work.marked[shift + cause] = True
    count = add_conditions(work, count, work.parents[effect, :of_effect], 0)
    count = add_conditions(work, count, work.parents[cause, :of_cause], shift)
    work.marked[shift + cause] = False
    unmark_conditions(work, count)
    return count
