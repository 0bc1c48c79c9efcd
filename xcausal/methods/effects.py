"""Effect sizes along the graph that was found in every cell."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xcausal.arguments import check_choice, check_count, check_flag, listing
from xcausal.cube.build import Cube, build_cube
from xcausal.cube.cycles import Anomalies
from xcausal.cube.masks import Labels, Mask
from xcausal.cube.tables import Data, as_dataset
from xcausal.cube.variables import MissingValues
from xcausal.engine.batches import Batch
from xcausal.kernels.cycles import Calendar
from xcausal.kernels.flags import Link, Prior, Status
from xcausal.kernels.student import MIN_DOF
from xcausal.knowledge import Knowledge
from xcausal.methods.assembly import build_result
from xcausal.methods.paths.blocks import Bootstrap, Resampler, check_bootstrap
from xcausal.methods.paths.equations import Question, cell_effects
from xcausal.methods.paths.graphs import Searched
from xcausal.methods.paths.terms import Cell, Cycles, blank_outputs
from xcausal.results import path_outputs, schema
from xcausal.results.path_outputs import Identification

_GRAPH_METHODS = ("pcmci", "pcmciplus")
_MAX_RESAMPLE_BYTES = 2**29


def effects(
    ds: Data,
    result: xr.Dataset,
    *,
    mediator: str | None = None,
    tau_max: int | None = None,
    standardise: bool = True,
    where: Mask = None,
    by: Labels = None,
    missing_values: MissingValues = None,
    ci: float = 0.95,
    bootstrap: int = 1000,
    block_length: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Estimate how large the effects are along each cell's graph.

    Parameters
    ----------
    ds : xarray.Dataset or pandas.DataFrame
        The data behind the result.
    result : xarray.Dataset
        From `pcmci` or `pcmciplus`. It supplies the variables, lags, anomalies and pooling. Total
        effects need the links among the drivers too, so run it without a target.
    mediator : str, optional
        Adds ``mediated_effect`` and ``mediated_share``: the paths through this variable.
    tau_max : int, optional
        The longest lag of a total effect. The default is the result's.
    standardise : bool
        Give effects in standard deviations per standard deviation, or else in the data's units.
    where, by, missing_values
        As in the run behind the result, which does not store them.
    ci, bootstrap, block_length, seed
        As for `path_analysis`.

    Returns
    -------
    xarray.Dataset
        ``direct_effect`` and ``total_effect`` by cause, effect and lag, with ``_low`` and
        ``_high``. They are NaN where the graph does not determine them, and ``direct_identified``
        and ``total_identified`` say why. Lazy if the data or the result are.

    Notes
    -----
    Each variable is regressed on its parents. A total effect is the sum, over all paths with that
    lag, of the product of their coefficients. The intervals take the graph as given.

    Examples
    --------
    >>> ds = xcausal.synthetic.vegetation(resolution=20)
    >>> ds.causal.effects(ds.causal.pcmci(tau_min=1), bootstrap=200).total_effect.dims
    ('cause', 'effect', 'lag', 'lat', 'lon')
    """
    run = schema.parameters(result)
    _check_graph(result, run, where is not None or by is not None)
    standardise = check_flag("standardise", standardise)
    causes, targets = run["causes"], result["effect"].values.tolist()
    cube = build_cube(
        _at_cells(as_dataset(ds, run["dim"]), result),
        targets,
        causes,
        dim=run["dim"],
        where=where,
        by=by,
        pool=run["pool"],
        anomalies=run["anomalies"] and Anomalies(**run["anomalies"]),
        missing_values=missing_values,
    )
    _check_cells(cube, result)
    cube = replace(cube, cell_inputs=(_flat_links(result, causes, cube),))

    knowledge = Knowledge.from_settings(run)
    allowed = knowledge.priors() != Prior.FORBIDDEN
    allowed[..., : knowledge.tau_min] = False
    places = np.array([causes.index(name) for name in cube.network.effects])
    question = Question(
        Searched(places, knowledge.tau_min, allowed),
        knowledge.tau_max if tau_max is None else check_count("tau_max", tau_max),
        _check_targets(mediator, cube),
        standardise,
    )
    resampling = check_bootstrap(ci, bootstrap, block_length, seed, cube.axis.length * cube.records)
    sizes = {"cause": len(causes), "effect": len(places), "lag": question.tau_max + 1}
    if (size := 8 * len(causes) ** 2 * sizes["lag"] * resampling.bootstrap) > _MAX_RESAMPLE_BYTES:
        raise ValueError(
            f"bootstrap={bootstrap} with tau_max={question.tau_max} takes {size / 2**30:.1f} GiB "
            f"for each cell; the limit is {_MAX_RESAMPLE_BYTES / 2**30} GiB. Lower one of them."
        )
    settings = cube.settings | resampling._asdict() | {"graph": result.attrs["method"]}
    settings |= {"tau_max": question.tau_max, "mediator": mediator, "standardise": standardise}
    analysis = _Effects(question, resampling, cube.calendar, sizes)
    sized = build_result(
        cube, analysis, "effects", "effect", settings, {"lag": np.arange(sizes["lag"])}
    )
    if "dominant_driver" in result:
        sized["dominant_driver"] = result["dominant_driver"].variable.to_base_variable()
    return sized


def _check_graph(result: xr.Dataset, run: Mapping[str, Any], has_mask: bool) -> None:
    if result.attrs["method"] not in _GRAPH_METHODS or "link" not in result:
        raise ValueError(
            f"result must hold the links of {' or '.join(_GRAPH_METHODS)}, but it comes from "
            f"{result.attrs['method']} and holds {listing(result.data_vars)}."
        )
    whole = {"cause": run["causes"], "lag": range(run["tau_min"], run["tau_max"] + 1)}
    for dim, labels in whole.items():
        if set(np.atleast_1d(result[dim].values).tolist()) != set(labels):
            raise ValueError(
                f"result has lost part of {dim!r}, and with it parents that the regressions need. "
                "Pass the whole result, and select afterwards."
            )
    if run["masked"] and not has_mask:
        raise ValueError(
            "result was found on the steps chosen by where= or by=, which it does not store. "
            "Pass the same where= or by= again."
        )


def _at_cells(ds: xr.Dataset, result: xr.Dataset) -> xr.Dataset:
    """The data of the cells that a selection has left in the result."""
    for dim in set(ds.indexes) & set(ds.dims) & set(result.coords) - set(schema.LINK_DIMS):
        labels = result[dim].values
        if not np.array_equal(labels, ds[dim].values):
            try:
                ds = ds.sel({dim: labels if labels.ndim else labels[()]})
            except KeyError:
                raise ValueError(
                    f"The data lack some of the result's cells along {dim!r}. Pass the data behind "
                    "the result, or select the same cells of both."
                ) from None
    return ds


def _check_cells(cube: Cube, result: xr.Dataset) -> None:
    theirs = {dim: result.sizes[dim] for dim in schema.cell_dims(result)}
    labelled = [dim for dim in cube.label_dims if dim in result.coords and dim in cube.coords]
    if theirs != cube.cell_sizes or not all(
        np.array_equal(result[dim], cube.coords[dim]) for dim in labelled
    ):
        raise ValueError(
            f"result has the cells {theirs}, but the data with where= and by= give "
            f"{cube.cell_sizes}, or other labels. Pass them as in the run behind the result."
        )
    if str(cube.axis.step) != result.attrs["time_step"]:
        raise ValueError(
            f"result counts lags in steps of {result.attrs['time_step']}, but the data have steps "
            f"of {cube.axis.step}. Pass the data behind the result."
        )


def _flat_links(result: xr.Dataset, causes: list[str], cube: Cube) -> xr.Variable:
    links = schema.with_link_dims(result[["link"]])["link"].sel(cause=causes).sortby("lag").variable
    if links.dtype.kind == "f":  # cells masked by .where
        links = links.fillna(Link.UNTESTED).astype(np.int8)
    links = links.chunk(dict.fromkeys(schema.LINK_DIMS, -1)) if links.chunks else links
    return links.stack({cube.axis.dim: schema.LINK_DIMS})


def _check_targets(mediator: str | None, cube: Cube) -> int | None:
    """The mediator's place. Paths are known only as far as the search had targets."""
    causes, targets = cube.network.causes, cube.network.effects
    remedy = "Run the search without a target, and keep every effect."
    if mediator is not None:
        check_choice("mediator", mediator, causes)
        if mediator not in targets:
            raise ValueError(f"mediator={mediator!r}: result lacks the links into it. {remedy}")
    if unsearched := [name for name in causes if name not in targets]:
        warnings.warn(
            f"result lacks the links into {listing(unsearched)}, so total effects that could pass "
            f"through them are NaN. {remedy}",
            stacklevel=4,
        )
    return None if mediator is None else causes.index(mediator)


@dataclass(frozen=True)
class _Effects:
    question: Question
    resampling: Bootstrap
    calendar: Calendar
    sizes: Mapping[str, int]

    @property
    def outputs(self) -> Mapping[str, schema.Output]:
        mediated = {} if self.question.mediator is None else path_outputs.MEDIATION_OUTPUTS
        unit = "standardised" if self.question.standardise else "effect's unit per cause's unit"
        estimates = {
            name: output._replace(long_name=f"{output.long_name} ({unit})")
            if name.endswith("_effect")
            else output
            for name, output in (path_outputs.EFFECT_OUTPUTS | mediated).items()
        }
        return {
            **path_outputs.with_bounds(estimates),
            **path_outputs.IDENTIFICATION_OUTPUTS,
            **path_outputs.BLOCK_OUTPUTS,
            **path_outputs.CELL_OUTPUTS,
        }

    @property
    def seconds(self) -> float:
        causes = self.sizes["cause"]
        each = 1e-8 * causes * self.sizes["lag"] + 1e-10 * len(self.calendar.season)
        return 5e-4 + self.resampling.bootstrap * causes * each

    def start(self) -> Callable[[Batch], Mapping[str, NDArray]]:
        cycles, resampler = Cycles(self.calendar), Resampler(self.resampling)

        def analyse(batch: Batch) -> Mapping[str, NDArray]:
            out = blank_outputs(self.outputs, self.sizes, batch.size)
            for index in batch.cells.tolist():
                cell, links = Cell.of(batch, index, cycles.length), batch.inputs[0][index]
                status = batch.status[index]
                status[(status == Status.OK) & ~self._can_fit(cell, links)] = Status.TOO_FEW_SAMPLES
                if not (good := status == Status.OK).any():
                    continue
                found = cell_effects(cell, links, self.question, cycles, resampler)
                for name, values in found.items():
                    chosen = good[:, None] if values.ndim > 1 else good
                    np.copyto(out[name][index], values, "unsafe", chosen)
                out["block_length"][index, good] = resampler.length
                # An effect's own value at lag 0 is the one entry that is always untested.
                untested = found["direct_identified"] == Identification.UNTESTED
                status[good & (untested.sum(axis=(0, 2)) > 1)] = Status.PARTIAL
            return out | {"status": batch.status}

        return analyse

    def _can_fit(self, cell: Cell, links: NDArray) -> NDArray[np.bool_]:
        """[effect] the search tested something, and there are steps beyond the longest lag."""
        searched = self.question.searched
        tested = searched.spread(links) != Link.UNTESTED
        depth = searched.allowed.shape[2] - 1
        steps = [len(cell.steps([(effect, 0)], depth)) for effect in searched.effects.tolist()]
        return tested.any(axis=(0, 2))[searched.effects] & (np.array(steps) >= MIN_DOF + 2)
