"""A result's settings in words."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from xcausal.results import schema
from xcausal.results.compare import is_comparison, split_methods

_METHODS = {
    "pcmci": "PCMCI",
    "pcmciplus": "PCMCI+",
    "ccf": "lagged cross-correlation",
    "granger": "Granger causality",
    "ccm": "convergent cross mapping",
    "rank_drivers": "driver screening",
    "effects": "linear effect estimation",
}
_CORRECTIONS = {
    "selection": "with a correction for the choice among lags and drivers",
    "none": "without correction for multiple tests",
    "fdr": "with the false discovery rate controlled over each cell's links",
    "field": "with the false discovery rate controlled over the cells of each map",
}


def lag_unit(result: xr.Dataset) -> str:
    """What lags are counted in, such as "months" or "steps of 8 days"."""
    step = str(result.attrs["time_step"]).split(",")[0]
    count, _, unit = step.partition(" ")
    if count == "1":
        return f"{unit or 'step'}s"
    return f"steps of {step}"


def selected_lags(result: xr.Dataset) -> str:
    """Such as "lags 1 to 3"; empty unless a selection has left some out."""
    settings = schema.parameters(result)
    lags = sorted(np.atleast_1d(result["lag"].values).tolist()) if "lag" in result.coords else []
    if not 0 < len(lags) <= settings.get("tau_max", 0) - settings.get("tau_min", 0):
        return ""
    first, *others = lags
    if not others:
        return f"lag {first}"
    unbroken = others[-1] - first == len(others)
    return f"lags {first} to {others[-1]}" if unbroken else f"lags {_in_a_row(map(str, lags))}"


def _in_a_row(words: Iterable[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(", ".join(words).rsplit(", ", 1))


def settings_sentence(result: xr.Dataset) -> str:
    """A sentence for a methods section."""
    if is_comparison(result):
        return " ".join(map(settings_sentence, split_methods(result).values()))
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
    text += "".join(f", {clause}" for clause in _choices(settings))
    if settings.get("significance") == "threshold":
        text += f", and took a skill above {settings['min_skill']:g} for a link"
    elif settings.get("alpha"):
        text += f", and judged significance at the {settings['alpha']:g} level"
        if settings.get("correction") in _CORRECTIONS:
            text += f" {_CORRECTIONS[settings['correction']]}"
    return f"{text}; we report {lags} only." if (lags := selected_lags(result)) else f"{text}."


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
    return f"anomalies (after removing {_in_a_row(removed) or 'the mean'})"


def _choices(settings: dict[str, Any]) -> list[str]:
    """What the user chose beyond the method's own options."""
    clauses = {
        "masked": lambda _: "on selected time steps of the effect",
        "label_dims": lambda dims: f"separately for each {' and '.join(dims)}",
        "pool": lambda dim: f"pooling the records along {dim}",
        "exogenous": lambda names: f"taking {' and '.join(names)} as exogenous",
        "forbid": lambda links: f"forbidding {_link_names(links)}",
        "require": lambda links: f"requiring {_link_names(links)}",
        "one_way": lambda _: "keeping the stronger direction of each pair",
    }
    return [words(settings[key]) for key, words in clauses.items() if settings.get(key)]


def _link_names(links: list[list[Any]]) -> str:
    return " and ".join(f"{a} → {b}{f' at lag {lag[0]}' if lag else ''}" for a, b, *lag in links)
