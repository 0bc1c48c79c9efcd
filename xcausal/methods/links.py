"""What every method that tests lagged links shares: its limits, outputs, maps and intervals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.special import ndtri

from xcausal.cube.build import Cube
from xcausal.engine.batches import Batch
from xcausal.kernels.compiling import Codes, Ints
from xcausal.kernels.flags import Link
from xcausal.kernels.lagged import Shape
from xcausal.kernels.links import Links, new_links
from xcausal.kernels.maps import summarise_tests
from xcausal.kernels.student import MIN_DOF
from xcausal.methods.assembly import build_result
from xcausal.results.schema import LINK_DIMS, OUTPUTS, Output
from xcausal.results.significance import (
    MAP_OUTPUTS,
    REVERSE_PVALUE,
    Rule,
    draw_maps,
    make_rule,
    stronger_reverse_pvalue,
)
from xcausal.results.threshold import threshold

MAX_VARIABLES = 100
MAX_COLUMNS = 2500

Extras = Mapping[str, NDArray] | None


class LinkTester(Protocol):
    """The part of a method that is its own. It must pickle, and hold no workspace."""

    @property
    def seconds(self) -> float:
        """A rough cost per cell, for sizing blocks."""

    @property
    def extra_outputs(self) -> Mapping[str, Output]:
        """Those beyond the standard result."""

    def start(self) -> Callable[[Batch, Links], Extras]:
        """Make workspaces, and return what fills a batch's links.

        That returns the extra outputs on [cell, ...], and may replace ``pair_pvalue``.
        Effects are those of the links, which under ``one_way`` are more than the cube's.
        """


def cell_shape(cube: Cube, tau_max: int, depth: int, late_start: bool = True) -> Shape:
    """The sizes of a cell's problem, whose terms reach ``depth`` steps back; checks the limits."""
    axis, variables = cube.axis, len(cube.variables)
    if (axis.length - depth) * cube.records < MIN_DOF + 2:
        raise ValueError(
            f"tau_max={tau_max} is too long for a record of {axis.length} steps: the first {depth} "
            f"serve only as the past, and a test needs {MIN_DOF + 2} more. "
            "Lower tau_max, or use a longer record."
        )
    slots = np.sort(axis.slots)
    if (
        tau_max
        and slots.size > 20
        and not np.isin(slots + 2, slots)[np.isin(slots + 1, slots)].any()
    ):
        raise ValueError(
            f"{axis.dim!r} never has three stamps in a row at its step of {axis.step}, so lags "
            "cannot be followed. If products were merged by hand, their variables share no time "
            "step: join them with xcausal.combine(...). To keep some months, use where=."
        )
    shape = Shape(variables, depth, axis.length, cube.records, late_start)
    if variables > MAX_VARIABLES or shape.columns > MAX_COLUMNS:
        raise ValueError(
            f"{variables:,} variables with tau_max={tau_max} make {shape.columns:,} lagged series, "
            f"whose products would take {8 * shape.columns**2 / 1e9:.2g} GB for each cell. The "
            f"limits are {MAX_VARIABLES} variables and {MAX_COLUMNS:,} lagged series. "
            "Name fewer drivers, lower tau_max, or resample to a longer step."
        )
    return shape


def link_result(
    cube: Cube,
    tester: LinkTester,
    method: str,
    statistic: str,
    settings: Mapping[str, Any],
    labels: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Run a tester over the cube. ``settings`` hold the knowledge, ``alpha`` and ``correction``."""
    settings = cube.settings | dict(settings)
    causes, labels = cube.network.causes, dict(labels or {})
    labels["lag"] = np.arange(settings["tau_min"], settings["tau_max"] + 1)
    sizes = {"cause": len(causes), "effect": len(cube.network.effects)}
    analysis = _LinkAnalysis(
        tester=tester,
        rule=make_rule(settings),
        effects=np.array([causes.index(name) for name in cube.network.effects]),
        sizes=sizes | {dim: len(values) for dim, values in labels.items()},
        ci=None if "strength_low" in tester.extra_outputs else settings.get("ci"),
        all_kinds=make_rule(settings, effects=causes).kinds if settings.get("one_way") else None,
    )
    result = build_result(cube, analysis, method, statistic, settings, labels)
    return threshold(result) if settings["correction"] == "field" else result


@dataclass(frozen=True)
class _LinkAnalysis:
    tester: LinkTester
    rule: Rule
    effects: Ints
    sizes: Mapping[str, int]
    ci: float | None  # the level of intervals from the tests' degrees of freedom
    all_kinds: Codes | None  # under one_way, the rule's kinds with every variable an effect

    @property
    def outputs(self) -> Mapping[str, Output]:
        names = ["strength", "pvalue", "pair_pvalue", *MAP_OUTPUTS, "n_samples", "status"]
        names += ["strength_low", "strength_high"] if self.ci else []
        in_order = {name: output for name, output in OUTPUTS.items() if name in names}
        reverse = {} if self.all_kinds is None else {"reverse_pvalue": REVERSE_PVALUE}
        return in_order | reverse | dict(self.tester.extra_outputs)

    @property
    def seconds(self) -> float:
        both_ways = self.all_kinds is not None and len(self.effects) < len(self.all_kinds)
        return self.tester.seconds * (2 if both_ways else 1)

    def start(self) -> Callable[[Batch], Mapping[str, NDArray]]:
        test_links, rule = self.tester.start(), self.rule
        wanted = rule.kinds != Link.UNTESTED

        def analyse(batch: Batch) -> Mapping[str, NDArray]:
            links = new_links(batch.size, self.effects, int(rule.lags[0]), wanted)
            if not rule.searched:
                links.kind[:] = rule.kinds
            if self.all_kinds is None:
                extras = test_links(batch, links) or {}
            else:
                extras = self._test_both_ways(test_links, self.all_kinds, batch, links)
            pairs = np.empty(links.pvalue.shape[: len(LINK_DIMS)], np.float32)
            summarise_tests(links.pvalue, links.kind, wanted, pairs, batch.status)
            pairs = extras.get("pair_pvalue", pairs)
            reverse = extras.get("reverse_pvalue")
            return {
                "strength": links.strength,
                "pvalue": links.pvalue,
                "pair_pvalue": pairs,
                "n_samples": links.samples,
                "status": batch.status,
                **draw_maps(rule, links.strength, links.pvalue, pairs, links.kind, None, reverse),
                **(_fisher_intervals(links, self.ci) if self.ci else {}),
                **extras,
            }

        return analyse

    def _test_both_ways(
        self, test_links: Callable[[Batch, Links], Extras], kinds: Codes, batch: Batch, links: Links
    ) -> dict[str, NDArray]:
        """Fill the links, testing their opposites too, though the drivers may not be effects."""
        variables = np.arange(len(kinds))
        is_effect = np.isin(variables, self.effects)
        wanted = (kinds != Link.UNTESTED) & (is_effect[:, None] | is_effect)[:, :, None]
        both = new_links(batch.size, variables, links.tau_min, wanted)
        both.kind[:] = kinds
        extras = dict(test_links(batch, both) or {})
        extras["reverse_pvalue"] = stronger_reverse_pvalue(kinds, both.strength, both.pvalue)
        for name in ("strength", "pvalue", "dof"):
            getattr(links, name)[:] = getattr(both, name)[:, :, self.effects]
        links.samples[:] = both.samples[:, self.effects]
        for name, values in extras.items():
            if "effect" in (dims := self.outputs[name].dims):
                extras[name] = values.take(self.effects, axis=1 + dims.index("effect"))
        return extras


def _fisher_intervals(links: Links, level: float) -> dict[str, NDArray]:
    # Kept finite, since the reach is infinite where no degree of freedom is left.
    centre = np.arctanh(np.clip(links.strength.astype(np.float64), -1 + 1e-16, 1 - 1e-16))
    with np.errstate(divide="ignore"):
        reach = ndtri(0.5 + level / 2) / np.sqrt(np.maximum(links.dof - 1.0, 0.0))
    return {"strength_low": np.tanh(centre - reach), "strength_high": np.tanh(centre + reach)}
