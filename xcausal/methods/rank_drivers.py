"""Driver screening for every cell."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data
from xcausal.cube.variables import MissingValues, Names
from xcausal.engine.batches import Batch
from xcausal.kernels.flags import NO_DRIVER
from xcausal.knowledge import check_knowledge
from xcausal.methods.assembly import build_result
from xcausal.methods.paths.ranking import Model, Ranker, Ranking, Recipe, check_options
from xcausal.methods.paths.terms import blank_outputs
from xcausal.methods.paths.transforms import Transforms, build_transformed
from xcausal.methods.paths.trees import MAX_LEAVES
from xcausal.results.path_outputs import CELL_OUTPUTS, RANK_OUTPUTS, TREE_OUTPUTS
from xcausal.results.schema import OUTPUTS, Output


def rank_drivers(
    ds: Data,
    target: Names = None,
    drivers: Names = None,
    *,
    tau_min: int = 0,
    tau_max: int = 3,
    dim: Hashable | None = None,
    where: Mask = None,
    by: Labels = None,
    anomalies: bool | Anomalies = True,
    missing_values: MissingValues = None,
    log: Names = None,
    detrend: Names = None,
    alpha: float = 0.05,
    recipe: Recipe = "robust",
    model: Model | None = None,
    memory: int = 3,
    folds: int = 10,
    trees: int = 100,
    seed: int = 0,
) -> xr.Dataset:
    """Rank every driver and lag of a target, and name the two leading drivers, in every cell.

    Parameters
    ----------
    ds, target, drivers, tau_min, tau_max, dim, where, by, anomalies, missing_values
        As for `pcmci`.
    log : str or list of str, optional
        Variables to replace by their natural logarithm. Values up to zero become missing.
    detrend : str or list of str, optional
        The only variables to lose their trend: that of ``anomalies``, or else a line.
    alpha : float
        The share of cells in which the default names a driver although nothing is linked.
    recipe : {"robust", "paper"}
        ``"robust"`` judges each driver alone, given own pasts, so that the source of a chain is
        not hidden by its mediator. ``"paper"`` is Selle (2024): one tree on all drivers and lags,
        and each lag at the peak of the cross-correlation.
    model : {"tree", "forest"}, optional
        A regression tree pruned by cross-validation, or a random forest; both need scikit-learn.
        The default is partial correlation for ``"robust"`` and the tree for ``"paper"``.
    memory : int
        The steps of each series' own past that ``"robust"`` allows for.
    folds : int
        The unbroken stretches of time that cross-validate the tree.
    trees : int
        The size of the forest.
    seed : int
        For the trees. Results never depend on chunks or workers.

    Returns
    -------
    xarray.Dataset
        ``importance`` and ``cross_correlation`` by cause and lag; ``driver_importance``,
        ``correlation`` and ``dominant_lag`` by cause; ``first_driver``, ``second_driver``,
        ``dominant_driver``, ``n_samples`` and ``status``. Partial correlation adds ``pair_pvalue``,
        and a tree its pruning curve and nodes. Lazy if the data are dask-backed.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=10)
    >>> ds.causal.rank_drivers("ndvi").importance.dims
    ('cause', 'lag', 'lat', 'lon')
    """
    options = check_options(recipe, model, memory, alpha, folds, trees, seed)
    cube, transforms, settings = build_transformed(
        ds,
        target,
        drivers,
        dim=dim,
        where=where,
        by=by,
        anomalies=anomalies,
        missing_values=missing_values,
        log=log,
        detrend=detrend,
        components=False,
    )
    knowledge = check_knowledge(transforms.causes, tau_min, tau_max)
    labels = {"lag": np.arange(knowledge.tau_min, knowledge.tau_max + 1)}
    if options.model == "tree":
        labels |= {"tree_size": np.arange(1, MAX_LEAVES + 1), "node": np.arange(2 * MAX_LEAVES - 1)}
    sizes = {"cause": len(transforms.causes), "effect": len(transforms.effects)}
    analysis = _Ranks(
        transforms,
        Ranker.plan(cube, transforms, knowledge, options),
        sizes | {name: len(values) for name, values in labels.items()},
    )
    # Trees are judged by cross-validation, not at a level.
    settings |= knowledge.settings | options._asdict() | ({"alpha": None} if options.model else {})
    return build_result(cube, analysis, "rank_drivers", "importance", settings, labels)


@dataclass(frozen=True)
class _Ranks:
    transforms: Transforms
    ranker: Ranker
    sizes: Mapping[str, int]

    @property
    def outputs(self) -> Mapping[str, Output]:
        own = {None: {"pair_pvalue": OUTPUTS["pair_pvalue"]}, "tree": TREE_OUTPUTS}
        first = {"dominant_driver": RANK_OUTPUTS["first_driver"]}
        return RANK_OUTPUTS | first | own.get(self.ranker.options.model, {}) | CELL_OUTPUTS

    @property
    def seconds(self) -> float:
        return self.ranker.seconds

    def start(self) -> Callable[[Batch], Mapping[str, NDArray]]:
        transform, rank = self.transforms.start(), self.ranker.start()

        def analyse(batch: Batch) -> Mapping[str, NDArray]:
            out = blank_outputs(self.outputs, self.sizes, batch.size)
            ranking = rank(transform(batch, out))
            for (index, place), tree in ranking.trees.items():
                for name, values in tree.items():
                    out[name][index, place, : len(values)] = values
                out["leaves"][index, place] = (tree["node_driver"] == NO_DRIVER).sum()
            found = self._tables(ranking) | {"status": batch.status}
            return {name: found.get(name, values) for name, values in out.items()}

        return analyse

    def _tables(self, ranking: Ranking) -> dict[str, NDArray]:
        found, options, tau_min = ranking.screened, self.ranker.options, self.ranker.tau_min
        importance = ranking.importance[..., tau_min:]
        # A tree's splits add up, whereas correlations at neighbouring lags overlap.
        overall = importance.sum(axis=3) if options.model else np.fmax.reduce(importance, axis=3)
        lags = np.full(overall.shape, np.nan)
        cell, effect, place = np.nonzero(found.pair != NO_DRIVER)
        chosen = cell, found.pair[cell, effect, place], effect
        lags[chosen] = found.lags[cell, effect, place]
        if options.model and options.recipe == "robust":
            # Correlation cannot place a link that only the trees see.
            unseen = ~(found.pair_pvalue[chosen] <= options.alpha)
            lags[chosen] = np.where(unseen, tau_min + importance[chosen].argmax(1), lags[chosen])
        return {
            "importance": importance,
            "driver_importance": overall,
            "cross_correlation": found.strength[..., tau_min:],
            "correlation": np.take_along_axis(found.strength, found.peak[..., None], 3)[..., 0],
            "pair_pvalue": found.pair_pvalue,
            "first_driver": found.pair[..., 0],
            "second_driver": found.pair[..., 1],
            "dominant_driver": found.pair[..., 0],
            "dominant_lag": lags,
            "n_samples": found.samples,
        }
