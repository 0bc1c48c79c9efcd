"""Which effects a cell's graph determines."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from xcausal.kernels.compiling import Bools, Codes, Ints
from xcausal.kernels.flags import Link
from xcausal.kernels.paths import worst_links
from xcausal.results.path_outputs import Identification


class Grade(IntEnum):
    """What is known of a link's coefficient. A path is as good as its worst link."""

    ABSENT = 0
    KNOWN = 1
    UNSEARCHED = 2
    UNFITTED = 3
    UNDIRECTED = 4


# By grade.
IDENTIFICATION = np.array(
    [
        Identification.IDENTIFIED,
        Identification.IDENTIFIED,
        Identification.UNSEARCHED,
        Identification.UNTESTED,
        Identification.UNIDENTIFIED,
    ],
    np.int8,
)


class Searched(NamedTuple):
    """What the run behind a result looked for."""

    effects: Ints
    tau_min: int
    allowed: Bools  # [cause, effect, lag] from lag 0; False before tau_min

    def spread(self, links: Codes) -> Codes:
        """A cell's flat links on [cause, effect, lag], for every variable and from lag 0."""
        full = np.full(self.allowed.shape, Link.UNTESTED, np.int8)
        full[:, self.effects, self.tau_min :] = links.reshape(len(full), len(self.effects), -1)
        return full


def grade_links(links: Codes, searched: Searched) -> Codes:
    """A `Grade` for each [cause, effect, lag].

    The direction of a lag-0 link decides whether it belongs in a variable's regression, and so
    affects every coefficient there.
    """
    directed, unsure = links == Link.DIRECTED, links >= Link.UNDIRECTED
    unsure[..., 0] |= directed[..., 0] & (worst_paths(directed[..., :1], 0)[..., 0].T > 0)
    grade = (directed | unsure).astype(np.int8)
    grade[(grade > 0) & unsure.any(axis=(0, 2), keepdims=True)] = Grade.UNDIRECTED

    possible = searched.allowed.copy()
    possible[:, searched.effects] = False
    # A lag-0 link out of a target was seen from the target's side.
    possible[searched.effects, :, 0] &= links[:, searched.effects, 0].T >= Link.REVERSED
    grade[possible] = Grade.UNSEARCHED
    return grade


def worst_paths(grade: Codes | Bools, tau_max: int) -> Codes:
    """The worst `Grade` on any path, for each [cause, effect, lag]."""
    worst = np.zeros((*grade.shape[:2], tau_max + 1), np.int8)
    worst_links(np.ascontiguousarray(grade, np.int8), worst)
    return worst


def causal_order(known: Bools) -> Ints:
    """The links as (cause, effect, lag), those into a variable before lag-0 links out of it."""
    links, ancestors = np.argwhere(known), worst_paths(known[..., :1], 0)[..., 0].sum(axis=0)
    return np.ascontiguousarray(links[np.argsort(ancestors[links[:, 1]], kind="stable")])
