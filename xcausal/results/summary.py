"""A result in a few lines: who drives how much of the area, and with which settings."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xcausal.coordinates import find_lat_lon
from xcausal.kernels.flags import NO_DRIVER, Status
from xcausal.results import schema
from xcausal.results.compare import is_comparison, split_methods

_NOT_SIGNIFICANT = "(not significant)"
_REASONS = {
    Status.PARTIAL: "no driver could be tested",
    Status.NO_DATA: "no data",
    Status.TOO_FEW_SAMPLES: "too few samples",
    Status.CONSTANT: "constant",
    Status.PENDING: "pending",
}
_METHODS = {
    "pcmci": "PCMCI",
    "pcmciplus": "PCMCI+",
    "ccf": "lagged cross-correlation",
    "granger": "Granger causality",
    "ccm": "convergent cross mapping",
    "rank_drivers": "driver screening",
    "effects": "linear effect estimation",
}
_RANKING_METHODS = ("rank_drivers", "path_analysis")
_CORRECTIONS = {
    "selection": "with a correction for the choice among lags and drivers",
    "none": "without correction for multiple tests",
    "fdr": "with the false discovery rate controlled over each cell's links",
    "field": "with the false discovery rate controlled over the cells of each map",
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
    """

    drivers: pd.DataFrame
    untested: pd.DataFrame
    settings: str
    weighted: bool

    def __repr__(self) -> str:
        tables = [f"{title}\n{table.to_string(index=False)}" for title, table in self._tables()]
        return "\n\n".join([*tables, self.settings])

    def _repr_html_(self) -> str:
        tables = [
            f"<p><b>{title}</b></p>{table.to_html(index=False)}" for title, table in self._tables()
        ]
        # The classes keep a notebook from reading names with dollar signs as formulas.
        body = f"{''.join(tables)}<p>{escape(self.settings)}</p>"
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
    settings = schema.parameters(result)
    wanted = ("status", "dominant_driver", "dominant_lag", _signed(result), "pair_pvalue")
    maps = result[[name for name in wanted if name in result]].compute()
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

    drivers = _shares(cells[tested], groups, ["driver", "sign", "lag"])
    names = {NO_DRIVER: _NOT_SIGNIFICANT, **dict(enumerate(settings["causes"]))}
    drivers["driver"] = drivers["driver"].map(names)
    drivers["sign"] = drivers["sign"].map(lambda sign: {1: "+", -1: "-"}.get(sign, ""))
    drivers["lag"] = drivers["lag"].astype("Int64")

    cells.loc[tested, "reason"] = Status.OK
    untested = _shares(cells, groups, ["reason"])
    untested = untested[untested["reason"] != Status.OK].reset_index(drop=True)
    untested["reason"] = untested["reason"].map(_REASONS)
    return Summary(drivers, untested, _sentence(result), area is not None)


def drivers_tested(maps: xr.Dataset) -> xr.Variable:
    """Where at least one driver was tested, so that "no dominant driver" is a finding."""
    status = maps["status"].variable
    tested = status <= Status.PARTIAL
    causes = schema.parameters(maps)["causes"]
    if "pair_pvalue" in maps and maps.sizes.get("cause") == len(causes):
        is_driver = maps["cause"].variable.to_base_variable() != maps["effect"].variable
        some = (maps["pair_pvalue"].variable.notnull() & is_driver).any("cause")
        tested = tested & (some | (status == Status.OK))
    return tested


def lag_unit(result: xr.Dataset) -> str:
    """What lags are counted in, such as "months" or "steps of 8 days"."""
    step = str(result.attrs["time_step"]).split(",")[0]
    count, _, unit = step.partition(" ")
    if count == "1":
        return f"{unit or 'step'}s"
    return f"steps of {step}"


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
    return {"driver": driver, "sign": sign, "lag": of_driver("dominant_lag")}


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
        points = unit_vectors(lon.transpose(*lat.dims).values, lat.values)
        area = np.linalg.norm(np.cross(*np.gradient(points, axis=(0, 1))), axis=-1)
        return xr.Variable(lat.dims, np.where(np.isfinite(area), area, np.nanmedian(area)))
    return None


def unit_vectors(lon: NDArray[np.float64], lat: NDArray[np.float64]) -> NDArray[np.float64]:
    """Places on the sphere as x, y and z along a last axis, free of seams and poles."""
    lon, lat = np.radians(lon), np.radians(lat)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def _spacing(degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    """The distance to the nearer neighbour, so that a break in the axis adds no area."""
    if degrees.size < 2:
        return np.ones(degrees.size)
    gaps = abs((np.diff(degrees) + 180) % 360 - 180)
    return np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))


def _sentence(result: xr.Dataset) -> str:
    if is_comparison(result):
        return " ".join(map(_sentence, split_methods(result).values()))
    settings, method = schema.parameters(result), result.attrs["method"]
    details = [f"xcausal {result.attrs['xcausal_version']}"]
    for key in ("test", "significance", "recipe", "model"):
        if settings.get(key):
            details.append(f"{settings[key]} {key}")
    if "pc_alpha" in settings:
        level = settings["pc_alpha"]
        by_aic = level is None or isinstance(level, list)
        details.append("pc_alpha chosen by AIC" if by_aic else f"pc_alpha = {level}")
    text = f"We applied {_METHODS.get(method, method.replace('_', ' '))} ({', '.join(details)})"
    if "anomalies" in settings:
        text += f" to {_series_phrase(settings['anomalies'], result.attrs['time_step'])}"
    if "tau_max" in settings:
        lags = f"{settings.get('tau_min', 0)} to {settings['tau_max']}"
        text += f" at lags of {lags} {lag_unit(result)}"
    if settings.get("alpha"):
        text += f", and judged significance at the {settings['alpha']:g} level"
        if settings.get("correction") in _CORRECTIONS:
            text += f" {_CORRECTIONS[settings['correction']]}"
    return f"{text}."


def _series_phrase(anomalies: object, time_step: str) -> str:
    if anomalies is False:
        return "the series as given"
    options = anomalies if isinstance(anomalies, dict) else {}
    unit = time_step.split(",")[0].partition(" ")[2].removesuffix("s")
    # A cycle is removed only where the step resolves it; plain numbers need a stated period.
    parts = {
        "daily": ("the daily cycle", unit in ("hour", "minute", "second")),
        "seasonal": ("the seasonal cycle", unit not in ("year", "") or options.get("period")),
        "trend": ("the trend", True),
    }
    removed = [part for key, (part, applies) in parts.items() if applies and options.get(key, True)]
    return f"anomalies (after removing {' and '.join(removed) or 'the mean'})"
