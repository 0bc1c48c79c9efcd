"""The worst data that a method may meet, drawn with the arguments that all methods share."""

import numpy as np
import pandas as pd
import xarray as xr

from tests.models import memory
from xcausal import Anomalies

SHAPES = {
    "noise": lambda noise, other: noise,
    "driven": lambda noise, other: noise + 2 * np.roll(other, 1),
    "mixed": lambda noise, other: noise + 2 * other,
    "ties": lambda noise, other: noise.round(),
    "binary": lambda noise, other: 1.0 * (noise > 0),
    "rain": lambda noise, other: np.maximum(noise - 0.5, 0) ** 3,
    "walk": lambda noise, other: noise.cumsum(),
    "smooth": lambda noise, other: memory(memory(noise, 0.95), 0.95),
    "outlier": lambda noise, other: noise + 1e7 * (noise == noise.max()),
    "stuck": lambda noise, other: noise * (np.arange(len(noise)) < len(noise) // 3),
    "copy": lambda noise, other: other,
    "echo": lambda noise, other: np.roll(other, 1),
    "spike": lambda noise, other: 1.0 * (noise == noise.max()),
    "ramp": lambda noise, other: np.arange(len(noise), dtype=float),
    "cycle": lambda noise, other: np.resize(noise[:12], len(noise)),
    "seesaw": lambda noise, other: np.resize([1.0, -1.0], len(noise)),
    "constant": lambda noise, other: 0 * noise,
}
# Each gives the steps that are lost, from their numbers and a uniform draw for each.
GAPS = {
    "none": lambda step, chance: chance < 0,
    "few": lambda step, chance: chance < 0.03,
    "many": lambda step, chance: chance < 0.3,
    "start": lambda step, chance: step < chance[0] * len(step),
    "end": lambda step, chance: step > chance[0] * len(step),
    "winters": lambda step, chance: step % 12 < 3,
    "alternate": lambda step, chance: step % 2 == 0,
    "most": lambda step, chance: chance < 0.9,
    "all": lambda step, chance: chance >= 0,
}
# Scales and offsets.
USUAL_UNITS = [(1, 1e5), (1e-8, 0), (1e-8, 1e5), (1e12, 0)]
UNITS = [*USUAL_UNITS, (1e-300, 0), (1e-320, 0), (1e30, 0), (1e295, 0)]
ANOMALIES = [False, True, Anomalies(trend=False), Anomalies(seasonal=False, daily=False, trend=3)]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def mostly(usual, others):
    """Choices of which half are usual: flaws that leave nothing to test would hide the rest."""
    return [*usual] * len(others) + [*others] * len(usual)


def record(rng, variables, steps, units):
    """[variable, step], where a series may derive from the one before it."""
    rows, values = [], rng.standard_normal(steps)
    for _ in range(variables):
        shape = SHAPES[pick(rng, mostly(["driven", "mixed"], SHAPES))]
        values = shape(rng.standard_normal(steps), values)
        scale, offset = pick(rng, mostly([(1, 0)], units))
        lost = GAPS[pick(rng, mostly(["none", "few"], GAPS))](np.arange(steps), rng.random(steps))
        marker = pick(rng, [np.nan, np.inf, -np.inf, -9999])
        rows.append(np.where(lost, marker, values * scale + offset))
    return rows


def awkward_run(rng, variables=(2, 3, 4), longest=100, units=UNITS, pool=True):
    """A Dataset of a, b and so on, and shared arguments for it.

    A second site meets the workspaces as the first has left them.
    """
    variables, sites = pick(rng, variables), pick(rng, [1, 2])
    steps = int(rng.integers(pick(rng, [12, longest // 2]), longest + 1))
    values = np.stack([record(rng, variables, steps, units) for _ in range(sites)], axis=-1)
    with np.errstate(over="ignore"):
        values = values.astype(pick(rng, ["f8", "f8", "f4"]))
    freq = pick(rng, mostly(["MS"], ["YS", "8D", "D", "6h"]))
    series = {name: (("time", "site"), v) for name, v in zip("abcd", values, strict=False)}
    ds = xr.Dataset(series, {"time": pd.date_range("2001", periods=steps, freq=freq)})

    shared = {"anomalies": pick(rng, ANOMALIES)}
    if rng.random() < 0.3:
        lost = [pick(rng, [*GAPS.values()])(np.arange(steps), rng.random(steps)) for _ in ds.site]
        shared["where"] = ~xr.DataArray(lost, dims=("site", "time"))
    if rng.random() < 0.2:
        shared["by"] = ds.time.copy(data=np.arange(steps) // 6 % 2).rename("group")
    if pool and rng.random() < 0.4:
        shared["pool"] = "site"
    return ds, shared
