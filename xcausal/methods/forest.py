"""Nonlinear Granger causality: the out-of-sample gain of a random forest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from xcausal.arguments import check_count
from xcausal.engine.batches import Batch
from xcausal.kernels.compiling import Floats, Ints, Singles
from xcausal.kernels.dependence import Outcome
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links, record
from xcausal.methods.links import Extras
from xcausal.results.schema import PAIR_DIMS, Output

GAIN = Output(PAIR_DIMS, np.float32, np.nan, "share of the squared error that the cause removes")

_LEAF_SAMPLES = 5
_FEATURE_SHARE = 0.5
_LEAST_SAMPLES = 40
# Errors are averaged over so many stretches, which are long enough to be nearly independent.
_STRETCHES = 20


def check_forest(trees: int, folds: int, seed: int, ci: float | None) -> dict[str, int]:
    """The forests' arguments, checked, as a result's parameters."""
    if ci is not None:
        raise ValueError(f"ci={ci} needs test='linear'; forests give no intervals.")
    if check_count("folds", folds, least=2) > _LEAST_SAMPLES:
        raise ValueError(f"folds={folds} must be at most {_LEAST_SAMPLES}, such as 5.")
    if find_spec("sklearn") is None:
        raise ImportError("test='forest' needs scikit-learn: pip install scikit-learn")
    trees, seed = check_count("trees", trees, least=1), check_count("seed", seed)
    return {"trees": trees, "folds": int(folds), "seed": seed}


@dataclass(frozen=True)
class Forests:
    """Sets a forest that has the cause's lags against one that has decoys in their place.

    Leaving the lags out would not do: extra columns, even of noise, change how well a forest
    predicts. A decoy is the same column, moved by half the record.
    """

    shape: Shape
    effects: int
    conditional: bool
    robust: bool
    trees: int
    folds: int
    seed: int

    @property
    def extra_outputs(self) -> Mapping[str, Output]:
        return {"gain": GAIN}

    @property
    def seconds(self) -> float:
        fits = 2 * self.folds * self.shape.variables * self.effects
        return fits * self.trees * (1e-3 + 3e-6 * self.shape.steps)

    def start(self) -> Callable[[Batch, Links], Extras]:
        return self._test_batch

    def _test_batch(self, batch: Batch, links: Links) -> Extras:
        gain, pvalue = np.full((2, *links.pvalue.shape[:-1]), np.nan, np.float32)
        lags = links.tau_min + np.arange(links.wanted.shape[2])
        for cell in batch.cells.tolist():
            series, where = batch.series[:, cell], batch.where_in(cell)
            for cause, place in np.argwhere(links.wanted.any(axis=2)).tolist():
                effect = int(links.effects[place])
                past, present = self._samples(series, where, cause, effect)
                tested = lags - 1
                if len(present) < _LEAST_SAMPLES or not (present.any() and past[:, tested].any()):
                    continue
                full, *others = self._squared_errors(past, present, tested)
                pair, *each = (self._compare(full, errors) for errors in others)
                gain[cell, cause, place], pvalue[cell, cause, place] = pair
                for lag, (strength, p) in zip(lags.tolist(), each, strict=True):
                    # Forests also lean on stand-ins, so no lag counts for more than its pair.
                    outcome = Outcome(strength, max(p, pair[1]), len(present), np.nan)
                    record(links, cell, cause, effect, lag, outcome)
        return {"pair_pvalue": pvalue, "gain": gain}

    def _samples(
        self, series: Floats, where: Floats, cause: int, effect: int
    ) -> tuple[Singles, Singles]:
        """[sample, term] the past, the cause's lags first; and the effect. Complete steps only."""
        shape = self.shape
        variables = dict.fromkeys([cause, effect, *range(shape.variables * self.conditional)])
        steps = np.flatnonzero((where > 0) & (np.arange(shape.steps) % shape.length >= shape.depth))
        earlier = steps[:, None] - np.arange(1, shape.depth + 1)
        terms = np.column_stack([*(series[k][earlier] for k in variables), series[effect, steps]])
        terms = _unit_range(terms[~np.isnan(terms).any(axis=1)])
        return terms[:, :-1], terms[:, -1]

    def _squared_errors(self, past: Singles, present: Singles, tested: Ints) -> Floats:
        """Held-out errors: of the full forest, the one with decoys, and the first with one each."""
        decoys = _with_decoys(past, tested)
        inputs = np.stack([past, *(_with_decoys(past, column) for column in tested)])
        predicted = np.empty((len(inputs) + 1, len(present)))
        for held in np.array_split(np.arange(len(present)), self.folds):
            # Neighbouring samples hold the held-out values among their lags.
            train = np.ones(len(present), bool)
            margin = min(self.shape.depth, len(present) // 8)
            train[max(held[0] - margin, 0) : held[-1] + 1 + margin] = False
            full = self._predict(past[train], present[train], inputs[:, held])
            predicted[0, held], predicted[2:, held] = full[0], full[1:]
            predicted[1, held] = self._predict(decoys[train], present[train], decoys[held])
        return (predicted - present) ** 2

    def _predict(self, past: Singles, present: Singles, new: Singles) -> Floats:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(
            self.trees,
            min_samples_leaf=_LEAF_SAMPLES,
            max_features=max(1, round(_FEATURE_SHARE * past.shape[1])),
            random_state=self.seed % 2**32,
        )
        flat = forest.fit(past, present).predict(new.reshape(-1, new.shape[-1]))
        return flat.reshape(new.shape[:-1])

    def _compare(self, errors: Floats, rival: Floats) -> tuple[float, float]:
        """The share of the rival's error that is saved, and its one-sided p-value."""
        saved = rival - errors
        if not saved.any():
            return 0.0, 1.0
        if self.robust:
            saved = np.array([part.mean() for part in np.array_split(saved, _STRETCHES)])
        with np.errstate(divide="ignore"):
            t = saved.mean() * np.sqrt(len(saved)) / saved.std(ddof=1)
            return float(1 - errors.sum() / rival.sum()), float(stdtr(len(saved) - 1, -t))


def _with_decoys(past: Singles, columns: Ints | int) -> Singles:
    changed = past.copy()
    changed[:, columns] = np.roll(past[:, columns], len(past) // 2, axis=0)
    return changed


def _unit_range(terms: NDArray) -> Singles:
    """Each column from 0 to 1, since the trees work in single precision. A constant becomes 0."""
    above = terms - terms.min(axis=0, initial=np.inf)
    spread = above.max(axis=0, initial=0.0)
    return (above / np.where(spread > 0, spread, 1.0)).astype(np.float32)
