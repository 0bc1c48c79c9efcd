"""Cross mapping: one search of an effect's manifold serves all causes, lags and surrogates."""

from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Floats, Ints, Singles, kernel, routine
from xcausal.kernels.dependence import Outcome
from xcausal.kernels.embedding import (
    Embedding,
    embed,
    is_testable,
    known_steps,
    load_cell,
    narrow,
    table_of,
)
from xcausal.kernels.links import Links, record
from xcausal.kernels.skill import SUMS, skill, skills
from xcausal.kernels.surrogates import (
    NO_CUT,
    Surrogates,
    bridge_gaps,
    cause_memory,
    draw_round,
    load_cause,
    mend_joins,
    restore_variance,
)
from xcausal.kernels.tally import Tally, count_round, needs_lag, open_tests, record_tests
from xcausal.kernels.workspaces import workspace


@workspace
class CrossMap(NamedTuple):
    """Workspace of `ccm_cells`."""

    embedding: Embedding
    surrogates: Surrogates
    tally: Tally  # of one pair; without surrogates, skill is judged by ``min_skill``
    min_skill: float
    table: Ints  # [lag] which of the embedding's tables serves it
    sums: Floats


def new_cross_map(
    embedding: Embedding, surrogates: Surrogates, tally: Tally, min_skill: float
) -> CrossMap:
    table = np.zeros(tally.strength.shape[1], np.int64)
    return CrossMap(embedding, surrogates, tally, min_skill, table, np.zeros(SUMS))


@kernel
def ccm_cells(
    work: CrossMap,
    series: Floats,
    anomalies: Floats,
    where: Floats,
    cells: Ints,
    links: Links,
    pair_pvalue: Singles,
    embedding_dim: Ints,
) -> None:
    """Test every wanted link, and note the dimension of each effect's manifold."""
    embedding, tally = work.embedding, work.tally
    for cell in cells:
        load_cell(embedding, series, cell)
        for place in range(len(links.effects)):
            dimensions, points = embed(embedding, links.effects[place], where[cell % len(where)])
            embedding_dim[cell, place] = dimensions
            for cause in range(len(series)):
                if not (points and _observe(work, links, cause, place, dimensions, points)):
                    continue
                if not tally.surrogates:
                    _record_by_skill(work, links, cell, cause, place, pair_pvalue)
                    continue
                values, scale = embedding.values[cause], embedding.scale[cause]
                cut = load_cause(work.surrogates, values, anomalies[cause, cell], scale)
                if cut != NO_CUT:
                    _run_surrogates(work, cut, dimensions, links.tau_min)
                    record_tests(tally, 0, links, cell, cause, place, pair_pvalue)


@routine
def _observe(
    work: CrossMap, links: Links, cause: int, place: int, dimensions: int, points: int
) -> bool:
    """Put a pair's skill at each lag in the tally, and tell whether there is any to test."""
    embedding, tally, any_tested = work.embedding, work.tally, False
    values, manifold = embedding.values[cause], embedding.tables.steps[0, :points]
    for k in range(len(work.table)):
        tally.strength[0, k], lag = np.nan, links.tau_min + k
        if not links.wanted[cause, place, k]:
            continue
        steps = embedding.tables.steps[1 + k]
        known = known_steps(manifold, values, lag, steps)
        if not is_testable(embedding, dimensions, steps[:known], values, lag):
            continue
        work.table[k] = 0 if known == points else 1 + k
        if known < points:
            narrow(embedding, links.effects[place], dimensions, steps[:known], values, lag, 1 + k)
        table = table_of(embedding, work.table[k])
        tally.strength[0, k] = skill(table, known, dimensions, values, lag)
        tally.samples[0, k], any_tested = known, True
    return any_tested


@routine
def _run_surrogates(work: CrossMap, cut: int, dimensions: int, tau_min: int) -> None:
    tally, drawn = work.tally, work.surrogates.drawn
    # Chance skill grows with the cause's memory, so surrogates must not have less of it.
    memory = cause_memory(work.surrogates, cut)
    bridge_gaps(work.surrogates, memory)
    open_tests(tally, 0)
    for number in range(len(work.surrogates.exchanges.shift)):
        draw_round(work.surrogates, cut, number)
        mend_joins(work.surrogates, cut, number, memory)
        restore_variance(work.surrogates)
        for k in range(len(work.table)):
            if needs_lag(tally, 0, k):
                table, points = table_of(work.embedding, work.table[k]), tally.samples[0, k]
                skills(table, points, dimensions, drawn, tau_min + k, work.sums, tally.latest[k])
        if not count_round(tally, 0):
            return


@routine
def _record_by_skill(
    work: CrossMap, links: Links, cell: int, cause: int, place: int, pair_pvalue: Singles
) -> None:
    """A fixed skill has no p-value, so 0 stands for passing and 1 for failing."""
    least = 1.0
    for k in range(len(work.table)):
        strength = work.tally.strength[0, k]
        if not np.isnan(strength):
            pvalue = 0.0 if strength > work.min_skill else 1.0
            outcome = Outcome(strength, pvalue, work.tally.samples[0, k], np.nan)
            record(links, cell, cause, links.effects[place], links.tau_min + k, outcome)
            least = min(least, pvalue)
    pair_pvalue[cell, cause, place] = least
