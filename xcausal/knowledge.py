"""Prior knowledge by name: ``exogenous``, ``forbid`` and ``require``."""

import graphlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xcausal.arguments import check_count, check_names
from xcausal.kernels.compiling import Codes
from xcausal.kernels.flags import Link, Prior

LinkName = tuple[str, str] | tuple[str, str, int]
LinkNames = LinkName | Sequence[LinkName] | None


class Knowledge(NamedTuple):
    """Checked prior knowledge about a run's variables."""

    causes: Sequence[str]
    tau_min: int
    tau_max: int
    exogenous: Sequence[str]
    forbid: Sequence[Sequence[Any]]
    require: Sequence[Sequence[Any]]

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Knowledge":
        return cls(*(settings.get(field, []) for field in cls._fields))

    @property
    def settings(self) -> dict[str, Any]:
        return self._asdict()

    def priors(self, depth: int = 0) -> Codes:
        """A `Prior` for each [cause, effect, lag], from lag 0 to at least ``depth``."""
        index = {name: k for k, name in enumerate(self.causes)}
        shape = (len(index), len(index), max(depth, self.tau_max) + 1)
        prior = np.full(shape, Prior.OPEN, np.int8)
        for name in self.exogenous:
            prior[np.arange(len(index)) != index[name], index[name]] = Prior.FORBIDDEN
        np.fill_diagonal(prior[:, :, 0], Prior.FORBIDDEN)
        for cause, effect, *lag in self.forbid:
            prior[index[cause], index[effect], lag or slice(None)] = Prior.FORBIDDEN
        for cause, effect, *lag in self.require:
            link = prior[index[cause], index[effect]]
            first = max(self.tau_min, cause == effect)
            # A pair without a lag is required at every lag that was not forbidden by name.
            lags = lag or [k for k in range(first, self.tau_max + 1) if link[k] != Prior.FORBIDDEN]
            if not lags or link[lags[0]] == Prior.FORBIDDEN:
                raise ValueError(
                    f"require: {(cause, effect, *lag)} contradicts forbid, exogenous or another "
                    "required link, or links a variable to itself at lag 0. Drop one of them."
                )
            link[lags] = Prior.REQUIRED
            if 0 in lags:
                prior[index[effect], index[cause], 0] = Prior.FORBIDDEN
        return prior

    def kinds(self) -> Codes:
        """The `Link` that each [cause, effect, lag] is if present, from lag 0."""
        allowed = self.priors() != Prior.FORBIDDEN
        kind = np.where(allowed, Link.DIRECTED, Link.UNTESTED).astype(np.int8)
        backward = allowed[:, :, 0].T
        kind[backward, 0] = np.where(allowed[backward, 0], Link.UNDIRECTED, Link.REVERSED)
        return kind


def check_knowledge(
    causes: Sequence[str],
    tau_min: int,
    tau_max: int,
    exogenous: str | Sequence[str] | None = None,
    forbid: LinkNames = None,
    require: LinkNames = None,
) -> Knowledge:
    """Check the lags, and refuse unknown names and contradictions."""
    tau_min, tau_max = check_count("tau_min", tau_min), check_count("tau_max", tau_max)
    if tau_min > tau_max:
        raise ValueError(f"tau_min={tau_min} exceeds tau_max={tau_max}. Raise tau_max.")
    outside = check_names("exogenous", exogenous, causes)
    forbidden = _check_links("forbid", forbid, causes, 0, tau_max)
    required = _check_links("require", require, causes, tau_min, tau_max)
    knowledge = Knowledge(causes, tau_min, tau_max, outside, forbidden, required)
    if required:
        _check_acyclic(causes, knowledge.priors()[:, :, 0] == Prior.REQUIRED)
    return knowledge


def _check_links(
    argument: str, links: LinkNames, causes: Sequence[str], first: int, last: int
) -> list[list[Any]]:
    listed: Any = [links] if links and isinstance(links[0], str) else links or []
    checked = []
    for link in listed:
        if isinstance(link, str) or len(link) not in (2, 3):
            raise TypeError(
                f"{argument} takes (cause, effect) or (cause, effect, lag), not {link!r}."
            )
        check_names(argument, link[:2], causes)
        lags = [check_count(f"the lag in {argument}", lag) for lag in link[2:]]
        if lags and not first <= lags[0] <= last:
            raise ValueError(f"{argument}: the lag of {link!r} must lie from {first} to {last}.")
        checked.append([*link[:2], *lags])
    return checked


def _check_acyclic(causes: Sequence[str], required: np.ndarray) -> None:
    parents = {
        name: [causes[k] for k in np.flatnonzero(required[:, j]).tolist()]
        for j, name in enumerate(causes)
    }
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        raise ValueError(
            f"require: the links {' → '.join(error.args[1])} form a loop within one time step. "
            "Give one of them a lag."
        ) from None
