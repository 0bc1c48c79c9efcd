"""Step 1: the importance of every driver and lag, and the two leading drivers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from xcausal.arguments import check_choice, check_count, check_level
from xcausal.cube.build import Cube
from xcausal.engine.batches import Batch
from xcausal.kernels.compiling import Bools, Codes, Floats, Ints
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.dependence import new_questions
from xcausal.kernels.flags import NO_DRIVER, Prior, Status
from xcausal.kernels.lagged import Shape
from xcausal.kernels.parcorr import new_parcorr
from xcausal.kernels.screening import Screened, Screening, screen_cells
from xcausal.kernels.student import MIN_DOF
from xcausal.knowledge import Knowledge
from xcausal.methods.links import cell_shape
from xcausal.methods.paths.terms import Cell, own_past, without_past
from xcausal.methods.paths.transforms import Transforms
from xcausal.methods.paths.trees import Pruned, forest_importance, pruned_tree, require_sklearn

Recipe = Literal["robust", "paper"]
Model = Literal["tree", "forest"]


class Options(NamedTuple):
    """The checked settings of step 1."""

    recipe: str
    model: str | None
    memory: int
    alpha: float
    folds: int
    trees: int
    seed: int


class Ranking(NamedTuple):
    """Step 1 for a batch."""

    screened: Screened
    importance: Floats  # [cell, cause, effect, lag] from lag 0
    trees: dict[tuple[int, int], dict[str, Any]]  # each (cell, effect)'s outputs


def check_options(
    recipe: str, model: str | None, memory: int, alpha: float, folds: int, trees: int, seed: int
) -> Options:
    check_choice("recipe", recipe, get_args(Recipe))
    if model is not None:
        check_choice("model", model, get_args(Model))
    memory, paper = check_count("memory", memory, least=1), recipe == "paper"
    return Options(
        recipe,
        model or ("tree" if paper else None),
        0 if paper else memory,
        check_level("alpha", alpha),
        check_count("folds", folds, least=2),
        # With fewer, some steps are never out of bag.
        check_count("trees", trees, least=30),
        check_count("seed", seed),
    )


@dataclass(frozen=True)
class Ranker:
    """Step 1, ready for the engine."""

    options: Options
    shape: Shape
    calendar: Calendar
    effects: Ints
    tau_min: int
    allowed: Bools  # [cause, effect, lag]

    @classmethod
    def plan(
        cls, cube: Cube, transforms: Transforms, knowledge: Knowledge, options: Options
    ) -> "Ranker":
        if options.model:
            require_sklearn(options.model)
        shape = cell_shape(cube, knowledge.tau_max, knowledge.tau_max + options.memory)
        shape = shape._replace(variables=len(transforms.causes))
        allowed = knowledge.priors() != Prior.FORBIDDEN
        return cls(
            options, shape, transforms.calendar, transforms.effects, knowledge.tau_min, allowed
        )

    @property
    def seconds(self) -> float:
        per_value = {None: 6e-9, "tree": 6e-7 * self.options.folds}.get(
            self.options.model, 2e-7 * self.options.trees
        )
        return len(self.effects) * self.shape.columns * self.shape.steps * per_value

    def start(self) -> Callable[[Batch], Ranking]:
        options, lags = self.options, self.allowed.shape[2]
        robust, in_range = options.recipe == "robust", np.arange(lags) >= self.tau_min
        test = new_parcorr(self.shape, self.calendar, robust)
        allowed = self.allowed.copy()
        allowed[:, self.effects] &= in_range
        work = Screening(
            effects=self.effects,
            in_range=in_range,
            allowed=allowed,
            memory=options.memory,
            alpha=options.alpha,
            choose=options.model is None,
            follow=robust,
            questions=new_questions(lags, self.shape.columns),
            strength=np.zeros(lags),
            pvalue=np.zeros(lags),
        )

        def rank(batch: Batch) -> Ranking:
            found = _new_screened(batch.size, len(allowed), len(self.effects), lags)
            ranking = Ranking(found, np.full_like(found.strength, np.nan), {})
            if options.model:
                for index, place in np.argwhere(batch.status == Status.OK).tolist():
                    self._grow(Cell.of(batch, index, self.shape.length), index, place, ranking)
            screen_cells(test, work, batch.series, batch.where, batch.cells, found)
            if not options.model:
                np.square(found.strength, out=ranking.importance)
            self._judge(ranking.importance[..., self.tau_min :], batch.status)
            found.pair[batch.status > Status.PARTIAL] = NO_DRIVER
            return ranking

        return rank

    def _judge(self, importance: Floats, status: Codes) -> None:
        tested = (~np.isnan(importance)).sum(axis=(1, 3))
        asked = (importance.shape[1] - 1) * importance.shape[3]
        outcome = np.where(tested > 0, Status.PARTIAL, Status.TOO_FEW_SAMPLES)
        status[:] = np.where((status == Status.OK) & (tested < asked), outcome, status)

    def _grow(self, cell: Cell, index: int, place: int, ranking: Ranking) -> None:
        """Fit the trees of one effect: one on all drivers or, to rank marginally, one for each."""
        options, effect, tau_max = self.options, int(self.effects[place]), self.allowed.shape[2] - 1
        terms = [(effect, 0), *own_past([(effect, 0)], options.memory)]
        steps = cell.steps(terms, tau_max)
        if len(steps) < max(2 * options.folds, MIN_DOF + 2 + len(terms)):
            return
        values, scales = cell.gather(terms, steps)
        target, lags = without_past(values, 1)[0], np.arange(self.tau_min, tau_max + 1)
        drivers = {k: _Driver.of(row) for k, row in enumerate(cell.series) if k != effect}
        usable = [k for k, driver in drivers.items() if driver.scale > 0]
        if not usable or not target.any():
            return
        importance, seed = ranking.importance[index, :, place], options.seed % 2**32
        pruned: dict[int, tuple[Pruned, list[int]]] = {}
        for group in [usable] if options.recipe == "paper" else [[k] for k in usable]:
            columns = np.hstack([drivers[k].values[steps[:, None] - lags] for k in group])
            if options.model == "tree":
                tree = pruned_tree(columns, target, options.folds, tau_max, seed)
                shares = tree.importance
                pruned |= dict.fromkeys(group, (tree, group))
            else:
                shares = forest_importance(columns, target, options.trees, seed)
            importance[group, self.tau_min :] = shares.reshape(len(group), -1)
        totals = np.nansum(importance, axis=1)
        leading = [k for k in np.argsort(-totals, kind="stable")[:2].tolist() if totals[k] > 0]
        ranking.screened.pair[index, place, : len(leading)] = leading
        if pruned:
            tree, group = pruned[(leading or usable)[0]]
            outputs = _describe(tree, group, lags, drivers)
            centre = 0.0 if options.memory else cell.series[effect, steps].mean()
            ranking.trees[index, place] = outputs | {"node_mean": centre + scales[0] * tree.mean}


class _Driver(NamedTuple):
    """A series near zero and one, as trees need: they work in single precision."""

    values: NDArray[np.float32]
    centre: float
    scale: float

    @classmethod
    def of(cls, series: Floats) -> "_Driver":
        low, high = np.fmin.reduce(series), np.fmax.reduce(series)
        if not high > low:
            return cls(np.empty(0, np.float32), 0.0, 0.0)
        centre = float(np.nanmedian(series))
        scale = float(np.nanmean(abs(series - centre)))
        return cls(((series - centre) / scale).astype(np.float32), centre, scale)


def _describe(
    tree: Pruned, group: list[int], lags: Ints, drivers: dict[int, _Driver]
) -> dict[str, Any]:
    """A tree's outputs, in the drivers' units."""
    member, lag = np.divmod(np.maximum(tree.column, 0), len(lags))
    centre, scale = np.array([(drivers[k].centre, drivers[k].scale) for k in group])[member].T
    curves = np.full((2, tree.sizes.max()), np.nan)
    curves[:, tree.sizes - 1] = tree.error, tree.standard_error
    return {
        "cv_error": curves[0],
        "cv_standard_error": curves[1],
        "node_driver": np.where(tree.column < 0, NO_DRIVER, np.array(group)[member]),
        "node_lag": np.where(tree.column < 0, np.nan, lags[lag]),
        "node_threshold": centre + scale * tree.threshold,
        "node_samples": tree.samples,
    }


def _new_screened(cells: int, causes: int, effects: int, lags: int) -> Screened:
    return Screened(
        strength=np.full((cells, causes, effects, lags), np.nan),
        pvalue=np.full((cells, causes, effects, lags), np.nan),
        pair_pvalue=np.full((cells, causes, effects), np.nan),
        peak=np.zeros((cells, causes, effects), np.int64),
        samples=np.zeros((cells, effects), np.int64),
        pair=np.full((cells, effects, 2), NO_DRIVER, np.int64),
        lags=np.zeros((cells, effects, 3), np.int64),
        passed=np.zeros((cells, effects, 3), np.bool_),
    )
