"""Which links and pairs are significant, and the maps that follow, for runs and redraws."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from xcausal.arguments import check_choice, check_flag, check_level
from xcausal.kernels.compiling import Bools, Codes, Floats, Ints, Singles
from xcausal.kernels.flags import Link, Prior
from xcausal.kernels.maps import strongest_links
from xcausal.knowledge import Knowledge
from xcausal.results.schema import PAIR_DIMS, Output

Correction = Literal["selection", "none", "fdr", "field"]
MAP_OUTPUTS = ("link", "max_strength", "dominant_lag", "dominant_driver")
# All that ``one_way`` needs to know of the opposite direction, at any level and after any ``.sel``.
REVERSE_PVALUE = Output(
    PAIR_DIMS, np.float32, np.nan, "least p-value of the opposite direction, where that is stronger"
)


class Rule(NamedTuple):
    """How to judge the links in view, which after a ``.sel`` are fewer than the run's."""

    alpha: float
    correction: str
    searched: bool  # the method's search has decided the links, so only the maps are drawn
    kinds: Codes  # [cause, effect, lag] the Link that each is, if significant
    required: Bools  # [cause, effect, lag]
    distinct: Bools  # [cause, effect, lag] False for the second copy of a lag-0 test
    hidden_links: int  # distinct ones that the run tested
    is_driver: Bools  # [cause, effect]
    hidden_drivers: Ints  # [effect]
    codes: Ints  # [cause] its place in the run
    lags: Floats


class Levels(NamedTuple):
    """The largest p-values that pass. Each broadcasts against its [cell, ...] array."""

    link: Any
    pair: Any
    driver: Any


def check_significance(alpha: float, correction: str) -> dict[str, Any]:
    """The two arguments, checked, as a result's parameters."""
    check_choice("correction", correction, get_args(Correction))
    return {"alpha": check_level("alpha", alpha), "correction": correction}


def check_one_way(one_way: bool) -> dict[str, Any]:
    """The argument, checked, as a result's parameter."""
    return {"one_way": check_flag("one_way", one_way)}


def check_resolution(settings: Mapping[str, Any]) -> None:
    """Refuse a level at which a lone link would fail even with the run's ``finest_pvalue``."""
    rule = make_rule(settings)
    alpha, drivers = rule.alpha, max(int(rule.is_driver.sum(axis=0).max()), 1)
    needed, among = alpha, ""
    if rule.correction == "fdr":
        links = max(int(rule.distinct.sum()), 1)
        needed, among = alpha / links, f" with correction='fdr' over {links} links"
    elif rule.correction != "none" and drivers > 1:
        needed, among = sidak(alpha, 1 / drivers), f" among {drivers} drivers"
    if (finest := settings["finest_pvalue"]) > needed * (1 + 1e-9):
        raise ValueError(
            f"surrogates={round(1 / finest) - 1} give no p-value under {finest:.3g}, and a link "
            f"needs {needed:.3g} to pass alpha={alpha}{among}. That takes a run with "
            f"surrogates={math.ceil(1 / needed - 1e-6) - 1} or more."
        )


def make_rule(
    settings: Mapping[str, Any],
    causes: Sequence[str] | None = None,
    effects: Sequence[str] | None = None,
    lags: Sequence[int] | None = None,
) -> Rule:
    """The rule of a run's settings, for all of its links or for those named."""
    knowledge = Knowledge.from_settings(settings)
    names = list(knowledge.causes)
    run = (
        np.arange(len(names)),
        np.array([names.index(name) for name in settings["effects"]]),
        np.arange(knowledge.tau_min, knowledge.tau_max + 1),
    )
    view = (
        run[0] if causes is None else np.array([names.index(name) for name in causes], int),
        run[1] if effects is None else np.array([names.index(name) for name in effects], int),
        run[2] if lags is None else np.array(lags, int),
    )
    kinds = knowledge.kinds()
    if settings.get("asymmetric"):  # the statistic tells the two directions apart at lag 0 too
        kinds[kinds == Link.UNDIRECTED] = Link.DIRECTED
    acts: Any = np.isin(kinds[:, :, run[2]], (Link.DIRECTED, Link.UNDIRECTED)).any(axis=2)
    np.fill_diagonal(acts, False)
    is_driver = acts[np.ix_(*view[:2])]
    distinct = _distinct(kinds, *view)
    return Rule(
        alpha=settings["alpha"],
        correction=settings["correction"],
        searched=settings.get("searched", False),
        kinds=kinds[np.ix_(*view)],
        required=_required(knowledge)[np.ix_(*view)],
        distinct=distinct,
        hidden_links=int(_distinct(kinds, *run).sum() - distinct.sum()),
        is_driver=is_driver,
        hidden_drivers=acts[:, view[1]].sum(axis=0) - is_driver.sum(axis=0),
        codes=view[0],
        lags=view[2].astype(np.float64),
    )


def draw_maps(
    rule: Rule,
    strength: Singles,
    pvalue: Singles,
    pair_pvalue: Singles,
    found: Codes,
    field: Levels | None = None,
    reverse_pvalue: Singles | None = None,
) -> dict[str, NDArray]:
    """The `MAP_OUTPUTS` for arrays on [cell, cause, effect, lag].

    ``found`` holds the links of a search that decides them; ``field``, the levels of that
    correction, which only all cells together can give. With ``reverse_pvalue``, a pair loses its
    directed links where the opposite direction is stronger and has a link at ``alpha``.
    """
    levels = field or _cell_levels(rule, pvalue)
    significant = pvalue <= levels.link
    if reverse_pvalue is not None:
        significant &= ~((reverse_pvalue <= rule.alpha)[..., None] & (rule.kinds == Link.DIRECTED))
    if rule.searched:
        link, shown = found, found * significant
    else:
        tested = ~np.isnan(pvalue)
        shown = rule.kinds * significant
        link = rule.kinds * ((significant | rule.required) & tested) - ~tested
    pair_passes = pair_pvalue <= levels.pair
    driver_passes = (driver_pvalue(rule, pair_pvalue) <= levels.driver) & rule.is_driver
    max_strength, dominant_lag = np.empty((2, *pair_pvalue.shape), np.float32)
    driver = np.empty((len(pvalue), pvalue.shape[2]), np.int16)
    strongest_links(
        np.require(strength, requirements=["C", "W"]),
        np.ascontiguousarray(shown),
        np.ascontiguousarray(pair_passes),
        np.ascontiguousarray(driver_passes),
        rule.lags,
        rule.codes,
        max_strength,
        dominant_lag,
        driver,
    )
    return dict(zip(MAP_OUTPUTS, (link, max_strength, dominant_lag, driver), strict=True))


def stronger_reverse_pvalue(kinds: Codes, strength: Singles, pvalue: Singles) -> Singles:
    """`REVERSE_PVALUE` from arrays on [cell, cause, effect, lag] with every variable an effect.

    An undirected link belongs to both directions, so it favours neither. Nor does a link with a
    p-value of one, such as a negative cross-map skill.
    """
    directed = (kinds == Link.DIRECTED) & (pvalue < 1)
    size = np.fmax.reduce(np.where(directed, abs(strength), np.nan), axis=-1)
    least = np.fmin.reduce(np.where(directed, pvalue, np.nan), axis=-1)
    return np.where(size.swapaxes(1, 2) > size, least.swapaxes(1, 2), np.nan)


def driver_pvalue(rule: Rule, pair_pvalue: Singles) -> Floats:
    """[..., cause, effect] each pair's p-value, allowing for the choice among tested drivers."""
    tested = rule.is_driver & ~np.isnan(pair_pvalue)
    return sidak(pair_pvalue, tested.sum(axis=-2, keepdims=True) + rule.hidden_drivers)


def sidak(pvalue: Any, choices: Any) -> Any:
    """1 - (1 - p)^choices, exact for small p. The inverse takes 1 / choices."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return -np.expm1(choices * np.log1p(-pvalue))


def false_discovery_level(pvalues: NDArray, alpha: float, hidden: int = 0) -> NDArray:
    """Benjamini and Hochberg's cut along the last axis; -1 where nothing passes.

    NaN is no test. ``hidden`` further tests count as having failed.
    """
    ordered = np.sort(pvalues, axis=-1)
    tests = np.maximum((~np.isnan(ordered)).sum(axis=-1, keepdims=True) + hidden, 1)
    passes = ordered <= alpha * np.arange(1, ordered.shape[-1] + 1) / tests
    return np.max(ordered, axis=-1, where=passes, initial=-1.0)


def _cell_levels(rule: Rule, pvalue: Singles) -> Levels:
    if rule.correction == "none":
        return Levels(rule.alpha, 1.0, 1.0)
    if rule.correction == "fdr":
        cut = false_discovery_level(pvalue[:, rule.distinct], rule.alpha, rule.hidden_links)
        return Levels(cut[:, None, None, None], 1.0, 1.0)
    return Levels(rule.alpha, rule.alpha, rule.alpha)


def _required(knowledge: Knowledge) -> Bools:
    required = knowledge.priors() == Prior.REQUIRED
    required[:, :, 0] |= required[:, :, 0].T
    return required


def _distinct(kinds: Codes, causes: Ints, effects: Ints, lags: Ints) -> Bools:
    mirrored = np.isin(causes, effects)[:, None] & np.isin(effects, causes)
    repeated = (mirrored & (causes[:, None] > effects))[:, :, None] & (lags == 0)
    in_view = kinds[np.ix_(causes, effects, lags)]
    directed = kinds[:, :, 0] == Link.DIRECTED
    two_tests = (directed & directed.T)[np.ix_(causes, effects)][:, :, None]
    return (in_view != Link.UNTESTED) & (two_tests | ~repeated)
