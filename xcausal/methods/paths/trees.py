"""Importance from scikit-learn's regression trees, pruned by cross-validation, and forests."""

from importlib.util import find_spec
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Floats, Ints, Singles
from xcausal.kernels.pruning import collapse_levels

MAX_LEAVES = 32
# The defaults of R's rpart and randomForest, which the paper used.
TREE_SETTINGS = {"min_samples_split": 20, "min_samples_leaf": 7}
_FOREST_SETTINGS = {"max_features": 1 / 3, "min_samples_leaf": 5}


class Pruned(NamedTuple):
    """A pruned tree, and the cross-validation that chose it."""

    importance: Floats  # [column] share of the target's variance that its splits explain
    sizes: Ints  # leaves of each candidate
    error: Floats  # [candidate] relative to the target's variance
    standard_error: Floats
    column: Ints  # [node] depth first, the left branch first; -1 for a leaf
    threshold: Floats
    mean: Floats
    samples: Ints


def require_sklearn(model: str) -> None:
    if find_spec("sklearn") is None:
        raise ImportError(
            f"model={model!r} needs scikit-learn: pip install scikit-learn. "
            "The default recipe runs without it."
        )


def time_folds(steps: int, folds: int, gap: int) -> list[tuple[NDArray, slice]]:
    """Training steps and an unbroken stretch to test on, with a gap between the two."""
    edges, step = np.linspace(0, steps, folds + 1).astype(int), np.arange(steps)
    gap = min(gap, steps // (2 * folds))
    return [
        ((step < first - gap) | (step >= stop + gap), slice(first, stop))
        for first, stop in pairwise(edges)
    ]


def pruned_tree(columns: Singles, target: Floats, folds: int, gap: int, seed: int) -> Pruned:
    """The smallest subtree within one standard error of the best, from ``folds`` + 1 fits."""
    whole = _Tree(columns, target, seed)
    levels = np.unique(whole.level)[::-1]
    # Each subtree stands for the geometric middle of the levels at which it is the best.
    costs = np.append(np.inf, np.sqrt(levels[1:] * levels[:-1]))[:MAX_LEAVES]
    sizes = whole.leaves_at(costs).sum(axis=1)
    costs, sizes = costs[sizes <= MAX_LEAVES], sizes[sizes <= MAX_LEAVES]

    moments = np.zeros((2, len(costs)))
    for train, test in time_folds(len(target), folds, gap):
        tree = _Tree(columns[train], target[train], seed)
        moments += np.einsum(
            "mn,cn->mc", tree.misses(columns[test], target[test]), tree.leaves_at(costs)
        )
    squares, fourths = moments
    variation = len(target) * target.var()
    error = squares / variation
    standard_error = np.sqrt(np.maximum(fourths - squares**2 / len(target), 0)) / variation
    best = error.argmin()
    cost = costs[np.argmax(error <= error[best] + standard_error[best])]

    nodes, split = whole.nodes, whole.level > cost
    gains = whole.loss - whole.loss[nodes.children_left] - whole.loss[nodes.children_right]
    importance = np.bincount(nodes.feature[split], gains[split], columns.shape[1]) / target.var()
    kept = split | whole.leaves_at(np.array([cost]))[0]
    return Pruned(
        importance,
        sizes,
        error,
        standard_error,
        np.where(split, nodes.feature, -1)[kept],
        np.where(split, nodes.threshold, np.nan)[kept],
        nodes.value[kept, 0, 0],
        nodes.n_node_samples[kept],
    )


def forest_importance(columns: Singles, target: Floats, trees: int, seed: int) -> Floats:
    """[column] its part in the forest's splits, times the variance explained out of bag."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(trees, oob_score=True, random_state=seed, **_FOREST_SETTINGS)
    forest.fit(columns, target)
    return forest.feature_importances_ * max(forest.oob_score_, 0.0)


class _Tree:
    """A fully grown tree, with the cost per leaf at which each of its splits is pruned."""

    def __init__(self, columns: Singles, target: Floats, seed: int) -> None:
        from sklearn.tree import DecisionTreeRegressor

        fit = DecisionTreeRegressor(random_state=seed, **TREE_SETTINGS).fit(columns, target)
        self.nodes: Any = fit.tree_
        left, right = (
            np.array(side, np.int64)
            for side in (self.nodes.children_left, self.nodes.children_right)
        )
        self.loss = self.nodes.impurity * self.nodes.n_node_samples / len(target)
        branch, leaves, self.level = np.empty((3, len(left)))
        collapse_levels(left, right, self.loss, branch, leaves, self.level)
        self._parent_level = np.empty(len(left))
        for children in (left, right):
            self._parent_level[children[left >= 0]] = self.level[left >= 0]

    def leaves_at(self, costs: Floats) -> NDArray[np.bool_]:
        """[cost, node] the leaves of the best subtree."""
        reached = costs[:, None] < self._parent_level
        reached[:, 0] = True
        return reached & (self.level <= costs[:, None])

    def misses(self, columns: Singles, target: Floats) -> Floats:
        """[2, node] the squared errors of new steps, and their squares, were the node a leaf."""
        paths = self.nodes.decision_path(np.ascontiguousarray(columns))
        node = paths.indices
        squares = (np.repeat(target, np.diff(paths.indptr)) - self.nodes.value[node, 0, 0]) ** 2
        return np.array([np.bincount(node, s, len(self.level)) for s in (squares, squares**2)])
