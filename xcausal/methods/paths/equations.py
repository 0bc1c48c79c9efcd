"""The linear model of one cell's graph, and the effects that follow from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Codes, Floats, Ints
from xcausal.kernels.flags import Link
from xcausal.kernels.paths import propagate
from xcausal.kernels.student import MIN_DOF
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
    series: Floats  # [variable, step] standardised
    spreads: Floats  # [variable] standard deviations; NaN for a constant
    samples: Ints  # [variable]


def cell_effects(
    cell: Cell, links: Codes, question: Question, cycles: Cycles, resampler: Resampler
) -> dict[str, NDArray]:
    """The outputs on [cause, effect, lag], or on [effect]."""
    searched, lags = question.searched, question.tau_max + 1
    links = searched.spread(links)
    grade = grade_links(links, searched)
    model = _fit(cell, cycles, causal_order(grade == Grade.KNOWN), grade.shape[2] - 1)
    fitted = ~np.isnan(model.coefficients)
    grade[tuple(model.links[~fitted].T)] = Grade.UNFITTED
    resampler.fit(model.series)
    paths, weights = model.links[fitted], _resample(model, question, resampler)[fitted]
    spent = cycles.leverage * resampler.steps + np.bincount(paths[:, 1]).max(initial=0) + 1
    tail = resampler.widened((1 - resampler.settings.ci) / 2, spent)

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
    units = (model.spreads[searched.effects] / model.spreads[:, None])[..., None]
    for name, values in found.items():
        flags = out["direct_identified" if name == "direct_effect" else "total_identified"]
        scaled = values if question.standardise or name == "mediated_share" else values * units
        shown = np.where(flags == Identification.IDENTIFIED, scaled, np.nan)
        out |= dict(zip((name, f"{name}_low", f"{name}_high"), shown, strict=True))
    return out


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
        np.full((len(own), place[-1] + 1), np.nan),
        np.full(len(own), np.nan),
        np.array([len(steps) for steps in own]),
    )
    for variable, steps in enumerate(own):
        values, (spread,) = cell.gather([(variable, 0)], steps)
        if spread > 0:
            model.series[variable, place[steps]] = values[0]
            model.spreads[variable] = spread / cycles.shrinkage(values)[0]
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
    return model


def _resample(model: _Model, question: Question, resampler: Resampler) -> Floats:
    """[link, resample] the coefficients, to first order, had blocks of steps been drawn."""
    if not question.standardise:
        return model.coefficients[:, None] + resampler.sums(model.influence)
    present = ~np.isnan(model.series)
    excess = np.where(present, model.series**2 - 1, 0) / np.maximum(present.sum(1), 1)[:, None]
    sums = resampler.sums(np.concatenate([model.influence, excess]))
    errors, spreads = sums[: len(model.links)], np.exp(sums[len(model.links) :] / 2)
    causes, effects, _ = model.links.T
    return (model.coefficients[:, None] + errors) * spreads[causes] / spreads[effects]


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
