"""The arrays that a method fills, one test per link."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Bools, Codes, Ints, Singles, inlined
from xcausal.kernels.dependence import Outcome
from xcausal.kernels.flags import Link
from xcausal.kernels.workspaces import workspace


@workspace
class Links(NamedTuple):
    """Which links are wanted, and their tests in a batch of cells."""

    effects: Ints  # [effect] its variable
    effect_of: Ints  # [variable] its place among the effects, or -1
    tau_min: int
    wanted: Bools  # [cause, effect, lag]
    strength: Singles  # [cell, cause, effect, lag]
    pvalue: Singles
    dof: Singles
    kind: Codes  # a Link, for methods whose search decides it
    samples: NDArray[np.int32]  # [cell, effect] the fewest behind any test; 0 for none


def new_links(cells: int, effects: Ints, tau_min: int, wanted: Bools) -> Links:
    effect_of = np.full(len(wanted), -1)
    effect_of[effects] = np.arange(len(effects))
    shape = (cells, *wanted.shape)
    return Links(
        effects=effects,
        effect_of=effect_of,
        tau_min=tau_min,
        wanted=wanted,
        strength=np.full(shape, np.nan, np.float32),
        pvalue=np.full(shape, np.nan, np.float32),
        dof=np.full(shape, np.nan, np.float32),
        kind=np.full(shape, Link.UNTESTED, np.int8),
        samples=np.zeros((cells, len(effects)), np.int32),
    )


@inlined
def is_wanted(links: Links, cause: int, effect: int, lag: int) -> bool:
    """Whether the result reports this link between two variables."""
    place = links.effect_of[effect]
    return place >= 0 and lag >= links.tau_min and links.wanted[cause, place, lag - links.tau_min]


@inlined
def record(links: Links, cell: int, cause: int, effect: int, lag: int, outcome: Outcome) -> None:
    """Store a test, if it was made and is wanted."""
    if is_wanted(links, cause, effect, lag) and not np.isnan(outcome.pvalue):
        place = links.effect_of[effect]
        index = (
            np.uint64(cell),
            np.uint64(cause),
            np.uint64(place),
            np.uint64(lag - links.tau_min),
        )
        links.strength[index] = outcome.strength
        links.pvalue[index] = outcome.pvalue
        links.dof[index] = outcome.dof
        fewest = links.samples[cell, place]
        if fewest == 0 or outcome.samples < fewest:
            links.samples[cell, place] = outcome.samples
