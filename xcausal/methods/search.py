"""What PCMCI and PCMCI+ share: their options, their tests, and running a search over a batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from xcausal.arguments import check_choice, check_count, check_level
from xcausal.cube.build import Cube
from xcausal.engine.batches import Batch
from xcausal.kernels.compiling import Codes
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links
from xcausal.kernels.parcorr import new_parcorr
from xcausal.kernels.pcmci import Mci, pcmci_cells
from xcausal.kernels.selection import new_selection
from xcausal.knowledge import Knowledge
from xcausal.methods.links import MAX_COLUMNS, Extras, cell_shape
from xcausal.results.schema import Output

Significance = Literal["robust", "analytic"]

# A series' memory may be longer than the lags asked for; parents must cover it.
_ROBUST_PARENT_LAGS = 3


@dataclass(frozen=True)
class Search:
    """A graph search, ready for the engine."""

    shape: Shape
    calendar: Calendar
    prior: Codes  # [cause, effect, lag] up to the parents' longest lag
    alphas: Sequence[float]
    max_conditions: int
    mci: Mci
    robust: bool

    @property
    def extra_outputs(self) -> Mapping[str, Output]:
        return {}

    @property
    def seconds(self) -> float:
        shape = self.shape
        links = shape.variables**2 * (self.mci.tau_max + 1)
        return links * (4e-10 * shape.steps + 4e-9 * shape.columns * (1 + len(self.alphas)))

    def start(self) -> Callable[[Batch, Links], Extras]:
        test = new_parcorr(self.shape, self.calendar, self.robust)
        by_column = np.ascontiguousarray(self.prior.transpose(1, 2, 0)).reshape(len(self.prior), -1)
        work = new_selection(
            by_column, self.shape.columns, self.alphas, self.max_conditions, self.robust
        )

        def search(batch: Batch, links: Links) -> None:
            pcmci_cells(test, work, self.mci, batch.series, batch.where, batch.cells, links)

        return search


def plan_search(
    cube: Cube,
    knowledge: Knowledge,
    *,
    alphas: Sequence[float],
    significance: str,
    max_conds_dim: int | None,
    max_conds_py: int | None,
    max_conds_px: int | None,
    ci: float | None,
) -> tuple[Search, dict[str, Any]]:
    """Check a search's options. Returns it, and its part of the result's parameters."""
    check_choice("significance", significance, get_args(Significance))
    robust, tau_max = significance == "robust", knowledge.tau_max
    given = {
        "max_conds_dim": max_conds_dim,
        "max_conds_py": max_conds_py,
        "max_conds_px": max_conds_px,
    }
    limits = {name: None if n is None else check_count(name, n) for name, n in given.items()}
    most, of_effect, of_cause = (MAX_COLUMNS if n is None else n for n in limits.values())
    parent_lags = max(tau_max, _ROBUST_PARENT_LAGS) if robust else tau_max
    # The textbook counts the steps that serve as the past from the start of the axis.
    textbook = not robust and cube.anomalies is None
    search = Search(
        shape=cell_shape(cube, tau_max, tau_max + parent_lags, late_start=not textbook),
        calendar=cube.calendar,
        prior=knowledge.priors(parent_lags),
        alphas=alphas,
        max_conditions=most,
        mci=Mci(tau_max, of_effect, of_cause),
        robust=robust,
    )
    settings = knowledge.settings | limits | {"significance": significance}
    return search, settings | {"ci": None if ci is None else check_level("ci", ci, 0.9)}
