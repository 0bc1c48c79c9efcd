"""The variables of driver rankings, path analyses and effect sizes."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from xcausal.kernels.flags import NO_DRIVER
from xcausal.results.schema import EFFECT_DIMS, LINK_DIMS, OUTPUTS, PAIR_DIMS, Output


class Structure(IntEnum):
    """How two drivers act on a target. Codes 1 to 5 are a to e of Selle (2024)."""

    UNTESTED = -1
    NONE = 0
    FIRST_VIA_SECOND = 1
    SECOND_VIA_FIRST = 2
    BOTH_DIRECT = 3
    FIRST_DIRECT_AND_VIA_SECOND = 4
    SECOND_DIRECT_AND_VIA_FIRST = 5
    ONE_DRIVER = 6
    UNDECIDED = 7


class Identification(IntEnum):
    """Whether a graph determines an effect, or else what it lacks."""

    UNTESTED = -1
    UNIDENTIFIED = 0  # it depends on a link without a direction
    IDENTIFIED = 1
    UNSEARCHED = 2  # it depends on links into a variable that was no target


def _number(dims: tuple[str, ...], long_name: str) -> Output:
    return Output(dims, np.float32, np.nan, long_name)


def _count(dims: tuple[str, ...], long_name: str) -> Output:
    return Output(dims, np.int32, 0, long_name)


def _driver(dims: tuple[str, ...], long_name: str) -> Output:
    return Output(dims, np.int16, NO_DRIVER, long_name)


def with_bounds(outputs: Mapping[str, Output]) -> dict[str, Output]:
    """Each output, followed by the ends of its interval."""
    ends = {"": "", "_low": "lower bound of the ", "_high": "upper bound of the "}
    return {
        name + suffix: output._replace(long_name=prefix + output.long_name)
        for name, output in outputs.items()
        for suffix, prefix in ends.items()
    }


CELL_OUTPUTS = {name: OUTPUTS[name] for name in ("n_samples", "status")}
BLOCK_OUTPUTS = {"block_length": _count(EFFECT_DIMS, "steps in a block of the bootstrap")}
PAIR_OUTPUTS = {
    "first_driver": _driver(EFFECT_DIMS, "first driver"),
    "second_driver": _driver(EFFECT_DIMS, "second driver"),
    "dominant_driver": _driver(EFFECT_DIMS, "driver most correlated with the target"),
    "dominant_lag": _number(PAIR_DIMS, "lag at which the driver acts, in steps"),
}
LOADING_OUTPUTS = {"loading": _number(("cause", "driver"), "weight in the principal component")}

RANK_OUTPUTS = {
    "importance": _number(LINK_DIMS, "share of variance explained"),
    "driver_importance": _number(PAIR_DIMS, "share of variance explained by the driver"),
    "cross_correlation": _number(LINK_DIMS, "correlation with the target"),
    "correlation": _number(PAIR_DIMS, "strongest correlation with the target"),
    **PAIR_OUTPUTS,
}
_SIZES, _NODES = ("effect", "tree_size"), ("effect", "node")
TREE_OUTPUTS = {
    "cv_error": _number(_SIZES, "cross-validated relative error"),
    "cv_standard_error": _number(_SIZES, "standard error of the cross-validated error"),
    "leaves": _count(EFFECT_DIMS, "leaves of the pruned tree"),
    "node_driver": _driver(_NODES, "driver that splits the node"),
    "node_lag": _number(_NODES, "lag of that driver, in steps"),
    "node_threshold": Output(_NODES, np.float64, np.nan, "largest value that goes left"),
    "node_mean": Output(_NODES, np.float64, np.nan, "mean of the target in the node"),
    "node_samples": _count(_NODES, "steps in the node"),
}

CORRELATION_OUTPUTS = {
    "correlation": _number(PAIR_DIMS, "correlation with the target"),
    "partial_correlation": _number(PAIR_DIMS, "correlation given the other driver"),
    "semipartial_correlation": _number(PAIR_DIMS, "correlation of what is the driver's own"),
    "driver_correlation": _number(EFFECT_DIMS, "correlation of the two drivers"),
    "driver_partial_correlation": _number(EFFECT_DIMS, "drivers' correlation given the target"),
}
PATH_EFFECT_OUTPUTS = {
    "direct_effect": _number(PAIR_DIMS, "standardised direct effect"),
    "indirect_effect": _number(PAIR_DIMS, "standardised effect through the other driver"),
    "total_effect": _number(PAIR_DIMS, "standardised total effect"),
    "driver_effect": _number(EFFECT_DIMS, "standardised effect of one driver on the other"),
}
PATH_OUTPUTS = {
    "structure": Output(EFFECT_DIMS, np.int8, Structure.UNTESTED, "causal structure", Structure),
    **PAIR_OUTPUTS,
    "driver_lag": _number(EFFECT_DIMS, "lag between the two drivers, in steps"),
    **with_bounds(CORRELATION_OUTPUTS | PATH_EFFECT_OUTPUTS),
    "explained_variance": _number(EFFECT_DIMS, "share of variance explained by both drivers"),
    "unique_variance": _number(PAIR_DIMS, "share of variance explained by this driver alone"),
    "shared_variance": _number(EFFECT_DIMS, "share of variance explained by either driver"),
    **BLOCK_OUTPUTS,
}

EFFECT_OUTPUTS = {
    "direct_effect": _number(LINK_DIMS, "direct effect"),
    "total_effect": _number(LINK_DIMS, "total effect"),
}
MEDIATION_OUTPUTS = {
    "mediated_effect": _number(LINK_DIMS, "effect through the mediator"),
    "mediated_share": _number(LINK_DIMS, "share of the total effect through the mediator"),
}
IDENTIFICATION_OUTPUTS = {
    f"{kind}_identified": Output(
        LINK_DIMS,
        np.int8,
        Identification.UNTESTED,
        f"whether the graph determines the {kind} effect",
        Identification,
    )
    for kind in ("direct", "total")
}
