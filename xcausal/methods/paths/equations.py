"""The linear model of one cell's graph, and the effects that follow from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from xcausal.kernels.compiling import Bools, Codes, Floats, Ints
from xcausal.kernels.cycle_bias import LONGEST_RESPONSE
from xcausal.kernels.flags import Link
from xcausal.kernels.paths import propagate
from xcausal.kernels.student import MIN_DOF
from xcausal.methods.paths.bias import Fit, unbiased
from xcausal.methods.paths.blocks import Resampler, percentile_bounds
from xcausal.methods.paths.graphs import (
    IDENTIFICATION,
    Grade,
    Searched,
    causal_order,
    grade_links,
    worst_paths,
)
from xcausal.methods.paths.terms import Cell, Cycles, regress
from xcausal.results.path_outputs import Identification


class Question(NamedTuple):
    """Which effects are wanted."""

    searched: Searched
    tau_max: int  # of the total effects
    mediator: int | None
    standardise: bool


class _Model(NamedTuple):
    """Standardised coefficients, and what each kept step adds to their errors."""

    links: Ints  # [link, 3] cause, effect, lag
    coefficients: Floats  # [link] NaN where it cannot be fitted
    influence: Floats  # [link, step]
    excess: Floats  # [variable, step] likewise for the logarithm of its variance
    spreads: Floats  # [variable] standard deviations; NaN for a constant
    shrinkage: Floats  # [variable] the factor by which fitting the cycle lowers them
    samples: Ints  # [variable]
    # For the bias:
    weights: Floats  # [link, step] whose product with the effect is the coefficient
    residuals: Floats  # [variable, step] NaN off its equation's steps
    steps: Ints  # [step] its place in the cell


def cell_effects(
    cell: Cell, links: Codes, question: Question, cycles: Cycles, resampler: Resampler
) -> dict[str, NDArray]:
    """The outputs on [cause, effect, lag], or on [effect]."""
    searched, lags = question.searched, question.tau_max + 1
    links = searched.spread(links)
    grade = grade_links(links, searched)
    model = _estimate(cell, cycles, grade)
    fitted = ~np.isnan(model.coefficients)
    grade[tuple(model.links[~fitted].T)] = Grade.UNFITTED
    paths = model.links[fitted]
    weights = _resample(model, question, resampler, cycles.leverage)[fitted]
    tail = (1 - resampler.settings.ci) / 2

    def with_bounds(draws: Floats) -> Floats:
        return np.stack([draws[..., 0], *percentile_bounds(draws, tail)])

    direct = np.zeros((3, *grade.shape))
    direct[:, *paths.T] = with_bounds(weights)
    total = _total_effects(paths, weights, len(grade), question)
    found = {"direct_effect": _padded(direct, lags)[:, :, searched.effects]}
    found["total_effect"] = with_bounds(total)
    if question.mediator is not None:
        around = paths[:, 1] != question.mediator
        through = total - _total_effects(paths[around], weights[around], len(grade), question)
        through[question.mediator] = through[:, searched.effects == question.mediator] = np.nan
        found["mediated_effect"] = with_bounds(through)
        found["mediated_share"] = with_bounds(through / np.where(total == 0, np.nan, total))

    # A link that could not be tested is no evidence of a zero.
    untested = _padded((links == Link.UNTESTED) & searched.allowed, lags)
    grades = {"direct": _padded(grade, lags), "total": worst_paths(grade, question.tau_max)}
    out: dict[str, NDArray] = {"n_samples": model.samples[searched.effects]}
    for kind, worst in grades.items():
        flags = IDENTIFICATION[np.where(untested & (worst == Grade.ABSENT), Grade.UNFITTED, worst)]
        np.fill_diagonal(flags[..., 0], Identification.UNTESTED)
        flags[np.isnan(model.spreads)] = Identification.UNTESTED
        out[f"{kind}_identified"] = flags[:, searched.effects]
    spreads = np.ones_like(model.spreads) if question.standardise else model.spreads
    units = (spreads[searched.effects] / spreads[:, None])[..., None]
    for name, values in found.items():
        flags = out["direct_identified" if name == "direct_effect" else "total_identified"]
        scaled = values if name == "mediated_share" else values * units
        shown = np.where(flags == Identification.IDENTIFIED, scaled, np.nan)
        out |= dict(zip((name, f"{name}_low", f"{name}_high"), shown, strict=True))
    return out


def _estimate(cell: Cell, cycles: Cycles, grade: Codes) -> _Model:
    """The known links' coefficients, less the bias from fitting cycle and trend."""
    known, depth = grade == Grade.KNOWN, grade.shape[2] - 1
    assumed, biased = known.copy(), bool(cycles.leverage and depth)
    # The bias also runs through parents whose own parents are unknown. Their last step and that
    # of their children stand in for those.
    children = known.any(axis=2)
    unknown = (grade > Grade.KNOWN).any(axis=(0, 2)) & children.any(axis=1)
    if biased:
        assumed[..., 1] |= (children.T | np.eye(len(known), dtype=bool)) & unknown
    model = _fit(cell, cycles, causal_order(assumed), depth)
    if biased:
        _remove_bias(model, cycles)
    for variable in np.flatnonzero(unknown).tolist():
        model.samples[variable] = len(cell.steps([(variable, 0)], depth))
    real = known[*model.links.T]
    causes, effects, _ = model.links[real].T
    rescaled = model.shrinkage[effects] / model.shrinkage[causes]
    return model._replace(
        links=model.links[real],
        coefficients=model.coefficients[real] * rescaled,
        influence=model.influence[real] * rescaled[:, None],
        spreads=model.spreads / model.shrinkage,
    )


def _remove_bias(model: _Model, cycles: Cycles) -> None:
    fitted = ~np.isnan(model.coefficients)
    if not fitted.any():
        return
    fit, influence = _describe_fit(model, fitted, cycles), model.influence[fitted]
    if (found := unbiased(fit, model.coefficients[fitted], len(model.steps))) is None:
        return
    model.coefficients[fitted] = found.coefficients
    model.influence[fitted] = np.einsum("kl,lt->kt", found.slopes, influence)
    whole = ~np.isin(np.arange(len(model.spreads)), model.links[~fitted, 1])
    model.shrinkage[whole] = np.exp(-found.lost[whole] / 2)
    model.excess[whole] += np.einsum("vl,lt->vt", found.lost_slopes[whole], influence)


def _describe_fit(model: _Model, fitted: Bools, cycles: Cycles) -> Fit:
    links, weights, present = model.links[fitted], model.weights[fitted], ~np.isnan(model.residuals)
    effects, left = links[:, 1], np.full(len(present), 1 - cycles.leverage)
    diagonals = np.zeros((len(links), LONGEST_RESPONSE))
    for effect in set(effects.tolist()):
        steps, (into,) = model.steps[present[effect]], np.nonzero(effects == effect)
        sums = cycles.diagonals(steps)
        left[effect] = max(len(steps) - sums[0] - len(into), 1) / len(steps)
        for link in into:
            later = sums[links[link, 2] :][:LONGEST_RESPONSE]
            diagonals[link, : len(later)] = later
    residuals = np.where(present, model.residuals, 0) / np.sqrt(left)[:, None]
    shared = np.maximum(np.einsum("vt,wt->vw", present, present, dtype=float), 1)
    inverse = np.einsum("kt,lt->kl", weights, weights) * (effects[:, None] == effects)
    noise = np.einsum("vt,wt->vw", residuals, residuals) / shared
    taken = cycles.diagonals(np.arange(cycles.length)) / cycles.length
    return Fit(links, inverse, diagonals, noise, taken)


def _fit(cell: Cell, cycles: Cycles, links: Ints, depth: int) -> _Model:
    """Regress each variable on its parents, over the steps at which all of them are present."""
    own = [cell.steps([(variable, 0)], depth) for variable in range(len(cell.series))]
    kept = np.zeros(len(cell.where), bool)
    kept[np.concatenate(own)] = True
    place = np.cumsum(kept) - 1
    model = _Model(
        links,
        np.full(len(links), np.nan),
        np.zeros((len(links), place[-1] + 1)),
        np.zeros((len(own), place[-1] + 1)),
        np.full(len(own), np.nan),
        np.ones(len(own)),
        np.array([len(steps) for steps in own]),
        np.zeros((len(links), place[-1] + 1)),
        np.full((len(own), place[-1] + 1), np.nan),
        np.flatnonzero(kept),
    )
    for variable, steps in enumerate(own):
        values, (spread,) = cell.gather([(variable, 0)], steps)
        if spread > 0:
            model.excess[variable, place[steps]] = (values[0] ** 2 - 1) / len(steps)
            model.spreads[variable], model.shrinkage[variable] = spread, cycles.shrinkage(values)[0]
            model.residuals[variable, place[steps]] = values[0]
    for effect in set(links[:, 1].tolist()):
        (into,) = np.nonzero(links[:, 1] == effect)
        terms = [(effect, 0), *((cause, lag) for cause, _, lag in links[into].tolist())]
        steps = cell.steps(terms, depth)
        model.samples[effect] = len(steps)
        if len(steps) * (1 - cycles.leverage) - len(terms) >= MIN_DOF:
            values, scales = cell.gather(terms, steps)
            values = cycles.removed(values, steps)
            residual, weights = regress(values)
            sizes = scales / model.spreads[[variable for variable, _ in terms]]
            weights *= (sizes[0] / np.where(sizes[1:] > 0, sizes[1:], np.nan))[:, None]
            model.coefficients[into] = np.einsum("kt,t->k", weights, values[0])
            model.influence[into[:, None], place[steps]] = weights * residual
            model.weights[into[:, None], place[steps]] = weights / sizes[0]
            model.residuals[effect] = np.nan
            model.residuals[effect, place[steps]] = residual * sizes[0]
    return model


def _resample(model: _Model, question: Question, resampler: Resampler, leverage: float) -> Floats:
    """[link, resample] the coefficients, to first order, had blocks of steps been drawn."""
    summed = np.r_[model.influence, model.excess] if question.standardise else model.influence
    resampler.fit(summed)
    causes, effects, _ = model.links.T
    spent = leverage * resampler.steps + np.bincount(effects).max(initial=0) + 1
    # Resamples of a few blocks lack far tails, so they are stretched, not cut further out.
    tail = (1 - resampler.settings.ci) / 2
    sums = resampler.sums(summed) * (ndtri(resampler.widened(tail, spent)) / ndtri(tail))
    draws = model.coefficients[:, None] + sums[: len(effects)]
    if not question.standardise:
        return draws
    spreads = np.exp(sums[len(effects) :] / 2)
    return draws * spreads[causes] / spreads[effects]


def _total_effects(links: Ints, weights: Floats, variables: int, question: Question) -> Floats:
    total = np.zeros((variables, variables, question.tau_max + 1, weights.shape[1]))
    propagate(links, weights, total)
    effects = question.searched.effects
    return total if np.array_equal(effects, np.arange(variables)) else total[:, effects]


def _padded(values: NDArray, lags: int) -> NDArray:
    """Cut to so many lags, or filled up with zeros."""
    out = np.zeros((*values.shape[:-1], lags), values.dtype)
    out[..., : values.shape[-1]] = values[..., :lags]
    return out
