"""PCMCI (Runge et al. 2019): select each variable's parents, then test every link given them."""

from typing import Any, NamedTuple

import numpy as np

from xcausal.kernels.compiling import Columns, Floats, Ints, as_written, inlined, kernel
from xcausal.kernels.dependence import answer, ask, measure, prepare
from xcausal.kernels.links import Links, is_wanted, record
from xcausal.kernels.selection import Selection, select_parents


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
        prepare(test, series, cell, where[cell % len(where)])
        select_parents(test, work)
        for effect in links.effects:
            count = _ask_links(work, mci, links, effect)
            measure(test, work.questions, count)
            _record_links(work, mci, links, cell, effect, count)


@as_written
def _ask_links(work: Selection, mci: Mci, links: Links, effect: int) -> int:
    """List the tests into an effect, cause by cause so that neighbours are of like size."""
    variables, count = len(work.parents), 0
    for cause in range(variables):
        for lag in range(links.tau_min, mci.tau_max + 1):
            # Both directions at lag 0 are one test, made for the earlier effect.
            made = lag == 0 and cause < effect and is_wanted(links, effect, cause, lag)
            if made or not is_wanted(links, cause, effect, lag):
                continue
            x, y = cause, effect
            for _ in range(_tests_of(mci, lag)):
                given = mci_conditions(work, mci, work.questions.terms[count], x, y, lag)
                ask(work.questions, count, given, lag * variables + x, y)
                x, y, count = y, x, count + 1
    return count


@inlined
def _tests_of(mci: Mci, lag: int) -> int:
    """Unequal limits on parents make two tests of a lag-0 link; the less significant counts."""
    return 2 if lag == 0 and mci.max_effect_parents != mci.max_cause_parents else 1


@as_written
def _record_links(
    work: Selection, mci: Mci, links: Links, cell: int, effect: int, count: int
) -> None:
    questions, k = work.questions, 0
    while k < count:
        column = questions.terms[k, np.uint64(questions.size[k] - 2)]
        cause, lag = work.variable[column], work.lag[column]
        first, last = k, k + _tests_of(mci, lag) - 1
        chosen = first if questions.outcomes[1, last] < questions.outcomes[1, first] else last
        outcome = answer(questions, chosen)
        record(links, cell, cause, effect, lag, outcome)
        if lag == 0:
            record(links, cell, effect, cause, lag, outcome)
        k = last + 1


@inlined
def mci_conditions(
    work: Selection, mci: Mci, terms: Columns, cause: int, effect: int, lag: int
) -> int:
    """Gather the effect's parents, less the link itself, and the cause's, shifted by the lag."""
    shift = lag * len(work.parents)
    of_effect = min(work.parent_count[effect], mci.max_effect_parents)
    of_cause = min(work.parent_count[cause], mci.max_cause_parents)
    count, place = 0, work.place[effect]
    for column in work.parents[effect, :of_effect]:
        terms[np.uint64(count)] = column
        count += column != shift + cause
    for column in work.parents[cause, :of_cause]:
        shifted = terms[np.uint64(count)] = np.uint32(column + shift)
        count += place[shifted] >= of_effect
    return count
