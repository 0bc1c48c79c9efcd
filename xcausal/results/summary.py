"""A result in a few lines: who drives how much of the area, and with which settings."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xcausal.coordinates import find_lat_lon, unit_vectors
from xcausal.kernels.flags import NO_DRIVER, Link, Status
from xcausal.results import schema
from xcausal.results.reading import drivers_tested
from xcausal.results.selection import maps_in_view
from xcausal.results.wording import settings_sentence

_NOT_SIGNIFICANT = "(not significant)"
_RANKING_METHODS = ("rank_drivers", "path_analysis")
_REASONS = {
    Status.PARTIAL: "no driver could be tested",
    Status.NO_DATA: "no data",
    Status.TOO_FEW_SAMPLES: "too few samples",
    Status.CONSTANT: "constant",
    Status.PENDING: "pending",
}


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """The shares of a result's area, printable in a terminal or a notebook.

    Attributes
    ----------
    drivers : pandas.DataFrame
        ``cells`` and their ``share`` of the tested area, by effect, label (such as the season),
        dominant ``driver``, ``sign`` and ``lag``.
    untested : pandas.DataFrame
        ``cells`` and their ``share`` of the whole area, by effect, label and ``reason``.
    settings : str
        A sentence for a methods section.
    weighted : bool
        Whether cells count by area. Sites, basins and grids without latitudes count equally.
    caveat : str
        What the tables do not show, such as how many of their links have no direction.
    """

    drivers: pd.DataFrame
    untested: pd.DataFrame
    settings: str
    weighted: bool
    caveat: str

    def __repr__(self) -> str:
        tables = [f"{title}\n{table.to_string(index=False)}" for title, table in self._tables()]
        return "\n\n".join(filter(None, [*tables, self.caveat, self.settings]))

    def _repr_html_(self) -> str:
        tables = [
            f"<p><b>{title}</b></p>{table.to_html(index=False)}" for title, table in self._tables()
        ]
        # The classes keep a notebook from reading names with dollar signs as formulas.
        body = f"{''.join(tables)}<p>{escape(self.caveat)}</p><p>{escape(self.settings)}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _tables(self) -> list[tuple[str, pd.DataFrame]]:
        whole = "area" if self.weighted else "cells"
        tables = {
            f"Dominant driver, as a share of the tested {whole}": _fold_lags(self.drivers),
            f"Untested, as a share of the total {whole}": self.untested,
        }
        return [
            (title, table.assign(share=table["share"].map("{:.1%}".format)))
            for title, table in tables.items()
            if len(table)
        ]


def summary(result: xr.Dataset) -> Summary:
    """Sum up which driver dominates how much of the area, and why cells went untested.

    Returns
    -------
    Summary
        Prints as two short tables and a sentence on the settings. The numbers are in its
        DataFrames ``drivers`` and ``untested``.
    """
    result = maps_in_view(result)
    settings = schema.parameters(result)
    wanted = ("status", "dominant_driver", "dominant_lag", _signed(result), "pair_pvalue")
    maps = result[[name for name in wanted if name in result]]
    if "link" in result and 0 in result["lag"]:
        same_step = result["link"].sel(lag=0) if "lag" in result.dims else result["link"]
        maps["undirected"] = same_step.variable >= Link.UNDIRECTED
    maps = maps.compute()
    groups = ["effect", *(dim for dim in settings.get("label_dims", ()) if dim in maps.coords)]
    area = _cell_area(maps)
    status = maps["status"].variable

    def per_cell(values: xr.Variable) -> NDArray[Any]:
        return values.to_base_variable().set_dims(status.sizes).values.ravel()

    cells = pd.DataFrame({name: per_cell(values) for name, values in _dominant(maps).items()})
    cells["area"] = 1.0 if area is None else per_cell(area)
    cells["reason"] = per_cell(status)
    for group in groups:
        cells[group] = per_cell(maps[group].variable)
    tested = per_cell(drivers_tested(maps))

    caveat = " ".join(filter(None, [_caveat(result, cells[tested]), _untested_drivers(maps)]))
    drivers = _shares(cells[tested], groups, ["driver", "sign", "lag"])
    names = {NO_DRIVER: _NOT_SIGNIFICANT, **dict(enumerate(settings["causes"]))}
    drivers["driver"] = drivers["driver"].map(names)
    drivers["sign"] = drivers["sign"].map(lambda sign: {1: "+", -1: "-"}.get(sign, ""))
    drivers["lag"] = drivers["lag"].astype("Int64")

    cells.loc[tested, "reason"] = Status.OK
    untested = _shares(cells, groups, ["reason"])
    untested = untested[untested["reason"] != Status.OK].reset_index(drop=True)
    masked = {Status.NO_DATA: "no data, or masked out"} if settings.get("masked") else {}
    untested["reason"] = untested["reason"].map(_REASONS | masked)
    return Summary(drivers, untested, settings_sentence(result), area is not None, caveat)


def _signed(result: xr.Dataset) -> str:
    """The variable that gives each driver its sign."""
    return "correlation" if result.attrs["method"] in _RANKING_METHODS else "max_strength"


def _dominant(maps: xr.Dataset) -> dict[str, xr.Variable]:
    """Each cell's driver with its sign and lag, which are NaN if a selection left them out."""
    driver = maps["dominant_driver"].variable
    causes = schema.parameters(maps)["causes"]

    def of_driver(name: str) -> xr.Variable:
        if name not in maps:
            return xr.Variable((), np.nan)
        values = maps[name].variable
        if "cause" not in values.dims:
            if "cause" not in maps.coords or "cause" in maps.dims:
                return values
            return values.where(driver == causes.index(maps["cause"].item()))
        codes = xr.Variable("cause", [causes.index(cause) for cause in maps["cause"].values])
        return values.where(codes == driver).reduce(np.fmax.reduce, "cause")

    strength = of_driver(_signed(maps))
    sign = strength.copy(data=np.sign(strength.values))
    lag = of_driver("dominant_lag")
    undirected = (lag == 0) & (of_driver("undirected") == 1)
    return {"driver": driver, "sign": sign, "lag": lag, "undirected": undirected}


def _shares(cells: pd.DataFrame, groups: list[str], keys: list[str]) -> pd.DataFrame:
    """Count cells and their share of each group's area; groups stay in the result's order."""
    numbered = cells.assign(_group=cells.groupby(groups, sort=False).ngroup())
    areas = numbered.groupby(["_group", *groups, *keys], dropna=False)["area"]
    table = areas.agg(cells="size", share="sum").reset_index()
    table["share"] /= table.groupby("_group")["share"].transform("sum")
    return table.drop(columns="_group")


def _fold_lags(drivers: pd.DataFrame) -> pd.DataFrame:
    """A row per driver and sign, largest first, with the commonest lags as text."""
    *groups, _, _ = keys = list(drivers.columns.drop(["lag", "cells", "share"]))
    rows = []
    for _, group in drivers.groupby(groups, sort=False):
        parts = sorted(
            group.groupby(keys),
            key=lambda part: (_NOT_SIGNIFICANT in part[0], -part[1]["share"].sum()),
        )
        for labels, part in parts:
            common = part.dropna(subset="lag").nlargest(3, "share")
            lags = [f"{row.lag} ({row.share:.1%})" for row in common.itertuples()]
            rows.append([*labels, part["cells"].sum(), part["share"].sum(), ", ".join(lags)])
    return pd.DataFrame(rows, columns=[*keys, "cells", "share", "main lags"])


def _cell_area(maps: xr.Dataset) -> xr.Variable | None:
    """Relative areas of a grid's cells; None for anything else."""
    names = find_lat_lon(maps)
    if names is None:
        return None
    lat, lon = (maps.variables[name].to_base_variable().astype(float) for name in names)
    if lat.ndim == 1 and lon.dims != lat.dims:
        half = _spacing(lat.values) / 2
        south, north = np.radians(np.clip([lat.values - half, lat.values + half], -90, 90))
        band = xr.Variable(lat.dims, np.sin(north) - np.sin(south))
        return band * xr.Variable(lon.dims, _spacing(lon.values)) if lon.ndim else band
    if lat.ndim == 2 and min(lat.shape) > 1:
        points = unit_vectors(lat.values, lon.transpose(*lat.dims).values)
        area = np.linalg.norm(np.cross(*np.gradient(points, axis=(0, 1))), axis=-1)
        return xr.Variable(lat.dims, np.where(np.isfinite(area), area, np.nanmedian(area)))
    return None


def _spacing(degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    """The distance to the nearer neighbour, so that a break in the axis adds no area."""
    if degrees.size < 2:
        return np.ones(degrees.size)
    gaps = abs((np.diff(degrees) + 180) % 360 - 180)
    return np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))


def _caveat(result: xr.Dataset, cells: pd.DataFrame) -> str:
    """What would make the tables mislead. ``cells`` are the tested ones."""
    if len(schema.parameters(result)["causes"]) < 2:
        return "The run has one variable, so there were no drivers to test."
    if cells.empty:
        return "No cell was tested. If the run had a mask, check its units and its sense."
    painted = cells[cells["driver"] != NO_DRIVER]
    unsure = painted["area"][painted["undirected"]].sum()
    if not unsure:
        return ""
    return (
        f"For {unsure / painted['area'].sum():.0%} of what has a driver, its link is at lag 0 and "
        "has no known direction: the effect may be the cause."
    )


def _untested_drivers(maps: xr.Dataset) -> str:
    """Those that could not compete where others were tested."""
    if "pair_pvalue" not in maps or "cause" not in maps.dims:
        return ""
    lacking = maps["pair_pvalue"].isnull() & (maps["cause"] != maps["effect"])
    lacking = lacking & drivers_tested(maps) & (maps["status"] == Status.PARTIAL)
    counts = lacking.sum([dim for dim in lacking.dims if dim != "cause"]).to_series()
    listed = ", ".join(f"{name} in {count:,}" for name, count in counts.items() if count)
    return f"Drivers untested in some of the tested cells: {listed}." if listed else ""
