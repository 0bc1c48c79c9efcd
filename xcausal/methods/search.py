"""What PCMCI and PCMCI+ share: their options, and running a search over a batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xcausal.arguments import check_count, check_level
from xcausal.cube.build import Cube
from xcausal.engine.batches import Batch
from xcausal.kernels.compiling import Bools, Codes
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.flags import Link
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links
from xcausal.kernels.own_test import TestFunction
from xcausal.kernels.pcmci import Mci, pcmci_cells
from xcausal.kernels.pcmciplus import pcmciplus_cells
from xcausal.kernels.selection import new_selection
from xcausal.kernels.skeleton import new_graph
from xcausal.knowledge import Knowledge
from xcausal.methods.bootstrap import link_frequency
from xcausal.methods.dependence import Dependence, TestName, check_dependence
from xcausal.methods.links import MAX_COLUMNS, Extras, cell_shape, link_result
from xcausal.results.schema import OUTPUTS, Output
from xcausal.results.significance import check_significance

# A series' memory may be longer than the lags asked for; parents must cover it.
_ROBUST_PARENT_LAGS = 3


def run_search(
    method: str,
    cube: Cube,
    knowledge: Knowledge,
    *,
    pc_alphas: Sequence[float],
    alpha: float,
    correction: str,
    test: TestName | TestFunction,
    significance: str,
    surrogates: int | None,
    max_conds: Sequence[int | None],
    ci: float | None,
    bootstrap: int | None,
    seed: int,
) -> xr.Dataset:
    """Check the options of ``"pcmci"`` or ``"pcmciplus"``, and run it."""
    settings = knowledge.settings | check_significance(alpha, correction)
    lags, drivers = knowledge.tau_max - knowledge.tau_min + 1, max(len(knowledge.causes) - 1, 1)
    choices = 1 if correction == "none" else lags * drivers
    steps = cube.axis.length * cube.records
    dependence = check_dependence(test, significance, surrogates, seed, steps, alpha / choices)
    if not dependence.is_linear and (ci or bootstrap or len(pc_alphas) > 1):
        raise ValueError(
            f"ci, bootstrap and a choice of pc_alpha need test='parcorr' or 'rank', "
            f"not {dependence.name!r}."
        )
    for name, limit in zip(
        ("max_conds_dim", "max_conds_py", "max_conds_px"), max_conds, strict=True
    ):
        settings[name] = None if limit is None else check_count(name, limit)
    settings |= {
        "pc_alpha": pc_alphas[0] if len(pc_alphas) == 1 else pc_alphas,
        "searched": method == "pcmciplus",
        "test": dependence.name,
        "significance": significance,
        "ci": None if ci is None else check_level("ci", ci, 0.9),
        "bootstrap": None if bootstrap is None else check_count("bootstrap", bootstrap, least=1),
        "seed": dependence.seed,
    }
    if test == "cmi_knn":
        finest = choices / (dependence.permutations + 1)
        settings |= {"surrogates": dependence.permutations, "alpha_range": [finest, 1]}

    tau_max = knowledge.tau_max
    parent_lags = max(tau_max, _ROBUST_PARENT_LAGS) if dependence.robust else tau_max
    # The textbook counts the steps that serve as the past from the start of the axis.
    textbook = not dependence.robust and cube.anomalies is None
    most, of_effect, of_cause = (MAX_COLUMNS if n is None else int(n) for n in max_conds)
    search = _Search(
        shape=cell_shape(cube, tau_max, tau_max + parent_lags, late_start=not textbook),
        calendar=cube.calendar,
        knowledge=knowledge,
        parent_lags=parent_lags,
        dependence=dependence,
        pc_alphas=pc_alphas,
        max_conditions=most,
        mci=Mci(tau_max, of_effect, of_cause),
        contemporaneous=settings["searched"],
        bootstrap=settings["bootstrap"] or 0,
        alpha=settings["alpha"],
    )
    return link_result(cube, search, method, dependence.statistic, settings)


@dataclass(frozen=True)
class _Search:
    shape: Shape
    calendar: Calendar
    knowledge: Knowledge
    parent_lags: int
    dependence: Dependence
    pc_alphas: Sequence[float]
    max_conditions: int
    mci: Mci
    contemporaneous: bool  # PCMCI+
    bootstrap: int
    alpha: float

    @property
    def extra_outputs(self) -> Mapping[str, Output]:
        return {"link_frequency": OUTPUTS["link_frequency"]} if self.bootstrap else {}

    @property
    def seconds(self) -> float:
        links = self.shape.variables**2 * (self.mci.tau_max + 1)
        runs = (1 + 3 * self.bootstrap) * (3 + len(self.pc_alphas)) / 4
        return runs * links * self.dependence.seconds(self.shape)

    def start(self) -> Callable[[Batch, Links], Extras]:
        test, search = self.dependence.new_state(self.shape, self.calendar), self._bound_kernel()

        def find(shape: Shape, calendar: Calendar, batch: Batch, links: Links) -> Bools:
            search(self.dependence.new_state(shape, calendar), batch, links)
            return links.kind > Link.NONE if self.contemporaneous else links.pvalue <= self.alpha

        def analyse(batch: Batch, links: Links) -> Extras:
            self.dependence.transform(batch.series, self.shape.length)
            search(test, batch, links)
            if not self.bootstrap:
                return None
            resampling = (self.bootstrap, self.dependence.seed)
            frequency = link_frequency(find, self.shape, self.calendar, batch, links, *resampling)
            return {"link_frequency": frequency}

        return analyse

    def _bound_kernel(self) -> Callable[[Any, Batch, Links], None]:
        """The search with its workspaces, awaiting a test."""
        work = new_selection(
            _by_column(self.knowledge.priors(self.parent_lags)),
            self.shape.columns,
            self.pc_alphas,
            self.max_conditions,
            recall=self.dependence.robust,
            reported=self.contemporaneous,
        )
        kernel: Any = pcmci_cells
        workspaces: list[Any] = [work, self.mci]
        if self.contemporaneous:
            kinds = self.knowledge.kinds()
            if self.knowledge.tau_min > 0:
                kinds[:, :, 0] = Link.UNTESTED
            kernel = pcmciplus_cells
            workspaces.append(
                new_graph(_by_column(kinds), self.knowledge.causes, self.pc_alphas[0])
            )
        if not self.dependence.is_compiled:
            kernel = getattr(kernel, "py_func", kernel)
        return lambda test, batch, links: kernel(
            test, *workspaces, batch.series, batch.where, batch.cells, links
        )


def _by_column(table: Codes) -> Codes:
    """From [cause, effect, lag] to the kernels' [effect, column]."""
    return np.ascontiguousarray(table.transpose(1, 2, 0)).reshape(len(table), -1)
