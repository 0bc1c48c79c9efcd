"""PCMCI (Runge et al. 2019): select each variable's parents, then test every link given them."""

from typing import Any, NamedTuple

from xcausal.kernels.compiling import Floats, Ints, inlined, kernel
from xcausal.kernels.dependence import Outcome, measure, prepare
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
    for cell in cells:
        prepare(test, series, cell, where[cell])
        select_parents(test, work)
        for effect in links.effects:
            for k in range(_order_links(work, mci, links.tau_min, effect)):
                lag, cause = work.lag[work.order[k]], work.variable[work.order[k]]
                # Both directions at lag 0 are one test, made for the earlier effect.
                mirrored = lag == 0 and is_wanted(links, effect, cause, lag)
                if not is_wanted(links, cause, effect, lag) or (mirrored and cause < effect):
                    continue
                outcome = _test_link(test, work, mci, cause, effect, lag)
                record(links, cell, cause, effect, lag, outcome)
                if mirrored:
                    record(links, cell, effect, cause, lag, outcome)


@inlined
def _test_link(test: Any, work: Selection, mci: Mci, cause: int, effect: int, lag: int) -> Outcome:
    """Unequal limits on parents make two tests of a lag-0 link; the less significant counts."""
    outcome = Outcome(0.0, -1.0, 0, 0.0)
    for _ in range(2 if lag == 0 and mci.max_effect_parents != mci.max_cause_parents else 1):
        count = mci_conditions(work, mci, cause, effect, lag)
        found = measure(test, lag * len(work.parents) + cause, effect, work.conditions[:count])
        if not found.pvalue < outcome.pvalue:
            outcome = found
        cause, effect = effect, cause
    return outcome


@inlined
def _order_links(work: Selection, mci: Mci, tau_min: int, effect: int) -> int:
    """List the links into an effect with its parents last, weakest first.

    All other tests begin with the same conditions, and so share their factorisation.
    """
    variables, count = len(work.parents), 0
    first, stop = tau_min * variables, (mci.tau_max + 1) * variables
    parents = work.parents[effect, : work.parent_count[effect]]
    add_conditions(work, 0, parents, 0)
    for column in range(first, stop):
        work.order[count] = column
        count += not work.marked[column]
    unmark_conditions(work, len(parents))
    for k in range(len(parents) - 1, -1, -1):
        work.order[count] = parents[k]
        count += first <= parents[k] < stop
    return count


@inlined
def mci_conditions(work: Selection, mci: Mci, cause: int, effect: int, lag: int) -> int:
    """Gather the effect's parents, less the link itself, and the cause's, shifted by the lag."""
    shift = lag * len(work.parents)
    of_effect = min(work.parent_count[effect], mci.max_effect_parents)
    of_cause = min(work.parent_count[cause], mci.max_cause_parents)
    work.marked[shift + cause] = True
    count = add_conditions(work, 0, work.parents[effect, :of_effect], 0)
    count = add_conditions(work, count, work.parents[cause, :of_cause], shift)
    work.marked[shift + cause] = False
    unmark_conditions(work, count)
    return count
