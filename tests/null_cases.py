"""Datasets in which the usual recipe paints links that are not there. The effect is ``d``.

Each case returns the dataset, further arguments, and the causes that do not act (None for all).
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.signal import savgol_filter

from tests.models import (
    BURN_IN,
    dataset,
    green_season,
    memory,
    red_noise,
    system,
    with_gaps,
    year_share,
)

CASES = {}


def case(name, **parameters):
    def register(function):
        CASES[name] = lambda rng, cells: function(rng, cells, **parameters)
        return function

    return register


def stamps(freq, years):
    """Dates of a step, which may be one that pandas lacks."""
    days = pd.date_range("1982-01-01", f"{1981 + years}-12-31")
    if freq == "dekad":
        return days[days.day.isin([1, 11, 21])]
    if freq == "half-month":
        return days[days.day.isin([1, 16])]
    if freq in ("8-day", "16-day"):
        return days[(days.day_of_year - 1) % int(freq.split("-")[0]) == 0]
    return pd.date_range(days[0], days[-1], freq=freq)


@case("gaussian", cycle=0)
@case("seasonal")
@case("seasonal, masked and gappy", masked=True)
@case("three monthly years", years=3)
@case("five monthly years", years=5)
@case("one daily year", freq="D", years=1)
@case("three daily years", freq="D", years=3)
@case("three daily years, masked and gappy", freq="D", years=3, masked=True)
@case("half-monthly", freq="half-month", years=15)
@case("half-monthly, three years", freq="half-month", years=3)
@case("dekadal", freq="dekad", years=10)
@case("dekadal, two years", freq="dekad", years=2)
@case("8-day", freq="8-day", years=10)
@case("8-day, two years", freq="8-day", years=2)
@case("8-day, one year", freq="8-day", years=1)
@case("weekly, two years", freq="W", years=2)
@case("weekly, eight years", freq="W", years=8)
@case("16-day", freq="16-day", years=15)
@case("16-day, three years", freq="16-day", years=3)
def seasonal(rng, cells, freq="MS", years=30, cycle=6, masked=False):
    time = stamps(freq, years)
    trend = np.linspace(0, 1, len(time))[:, None]
    series = {
        name: red_noise(rng, len(time), cells) + cycle * (green_season(time, 0.03 * k) + trend / 4)
        for k, name in enumerate("abcd")
    }
    ds = dataset(series, time=time)
    if masked:
        return with_gaps(rng, ds, 0.05), {"where": ds.time.dt.month.isin(range(4, 10))}, None
    return ds, {}, None


@case("annual", years=60)
@case("annual, thirty years", years=30)
def annual(rng, cells, years):
    trend = 2 * np.linspace(0, 1, years)[:, None] ** 2
    return dataset({k: red_noise(rng, years, cells, 0.3) + trend for k in "abcd"}, "YS"), {}, None


@case("curved trend", by_season=False)
@case("trend by season", by_season=True)
def trends(rng, cells, by_season):
    time = stamps("MS", 34)
    share = np.linspace(0, 1, len(time))[:, None]
    trend = 2.5 * share * np.cos(2 * np.pi * year_share(time)) if by_season else 4 * share**3
    return dataset({k: red_noise(rng, len(time), cells) + trend for k in "abcd"}), {}, None


@case("400 days, ten lags", steps=400)
@case("two daily years, ten lags", steps=730)
def many_lags(rng, cells, steps):
    series = {k: red_noise(rng, steps, cells, 0.7) for k in "abcd"}
    return dataset(series, "D"), {"tau_max": 10}, None


@case("persistent, 0.9", own=0.9)
@case("persistent, 0.95", own=0.95)
@case("persistent and gappy", own=0.95, gaps=0.03)
@case("persistent daily", own=0.95, freq="D", years=3)
def persistent_chain(rng, cells, own, freq="MS", years=30, gaps=0.0):
    """a → b → d, and a → c: neither a nor c acts on d directly."""
    time = stamps(freq, years)
    links = [(0, 1, 1, 0.4), (1, 3, 1, 0.4), (0, 2, 2, 0.4)]
    series = system(rng, len(time), cells, [own] * 4, links)
    ds = dataset({k: v + 5 * green_season(time) for k, v in series.items()}, time=time)
    return with_gaps(rng, ds, gaps), {}, ["a", "c"]


@case("memory beyond tau_max=0", tau_max=0)
@case("memory beyond tau_max=1", tau_max=1)
def long_memory(rng, cells, tau_max):
    links = [(k, k, lag, 0.3) for k in range(4) for lag in (2, 3)]
    return dataset(system(rng, 360, cells, [0.2] * 4, links)), {"tau_max": tau_max}, None


@case("seasonal variance")
@case("seasonal variance, daily", freq="D", years=3)
def seasonal_variance(rng, cells, freq="MS", years=30):
    time = stamps(freq, years)
    spread = 0.2 + green_season(time) ** 2
    noise = {k: memory(spread * rng.standard_normal((len(time), cells)), 0.4) for k in "abcd"}
    return dataset(noise, time=time), {}, None


def seasonal_rain(rng, time, cells, wet_share=1.0):
    shape = (len(time), cells)
    wet = rng.random(shape) < wet_share
    return (0.1 + green_season(time)) * rng.gamma(0.7, 1.0, shape) * wet


@case("noise that grows with rain")
@case("noise that grows with rain, daily", freq="D", years=3, wet_share=0.3)
def rain_noise(rng, cells, freq="MS", years=30, wet_share=1.0):
    time = stamps(freq, years)
    rain = seasonal_rain(rng, time, cells, wet_share)
    noise = (0.3 + rain) * rng.standard_normal(rain.shape)
    others = {k: red_noise(rng, len(time), cells) for k in "bc"}
    return dataset({"a": rain, **others, "d": memory(noise, 0.4)}, time=time), {}, None


@case("skewed rain everywhere")
@case("skewed rain, ten years", years=10)
@case("intermittent daily rain", freq="D", years=3, wet_share=0.25)
def all_rain(rng, cells, freq="MS", years=30, wet_share=1.0):
    time = stamps(freq, years)
    series = {k: seasonal_rain(rng, time, cells, wet_share) for k in "abcd"}
    return dataset(series, time=time), {}, None


@case("desert with three showers", skewed=False)
@case("desert with a skewed effect", skewed=True)
def desert(rng, cells, skewed):
    rain = np.zeros((360, cells))
    rain[rng.integers(0, 360, (3, cells)), np.arange(cells)] = rng.gamma(1.0, 10.0, (3, cells))
    shape = (360 + BURN_IN, cells)
    noise = rng.gamma(1.0, 1.0, shape) if skewed else rng.standard_normal(shape)
    others = {k: red_noise(rng, 360, cells) for k in "bc"}
    return dataset({"a": rain, **others, "d": memory(noise, 0.4)[BURN_IN:]}), {}, None


@case("deserts everywhere")
def all_desert(rng, cells):
    """Three showers each, which seldom fall in the same month of the year."""
    return dataset({k: desert(rng, cells, False)[0].a.values for k in "abcd"}), {}, None


@case("smoothed, Gaussian filter", smooth=lambda x: gaussian_filter1d(x, 3, axis=0))
@case("smoothed, running mean", smooth=lambda x: uniform_filter1d(x, 5, axis=0))
@case("smoothed, Savitzky-Golay", smooth=lambda x: savgol_filter(x, 7, 2, axis=0))
@case("smoothed daily, 31-day mean", smooth=lambda x: uniform_filter1d(x, 31, axis=0), freq="D")
def smoothed(rng, cells, smooth, freq="MS"):
    """As vegetation products often are. No few lags hold such a memory."""
    time = stamps(freq, 34 if freq == "MS" else 3)
    series = {k: smooth(red_noise(rng, len(time), cells) + 3 * green_season(time)) for k in "abcd"}
    kept = {k: v[24:-24].astype(np.float32) for k, v in series.items()}
    return dataset(kept, time=time[24:-24]), {}, None


@case("polar night")
def polar_night(rng, cells):
    time = stamps("MS", 30)
    light = np.maximum(0, 0.3 - np.cos(2 * np.pi * year_share(time)))
    series = {k: light * (5 + red_noise(rng, len(time), cells)) for k in "abcd"}
    return dataset(series), {}, None


@case("half-hourly month", days=30)
@case("half-hourly month, daytime", days=30, daytime=True)
@case("half-hourly year", days=365)
@case("half-hourly year, daytime", days=365, daytime=True)
def following_the_sun(rng, cells, days, daytime=False):
    """Light, two fluxes that follow it, and a temperature; each has weather of its own."""
    time = pd.date_range("2001-03-10", periods=48 * days, freq="30min")
    declination = np.radians(-23.44) * np.cos(2 * np.pi * (year_share(time) + 10 / 365))
    hour_angle = 2 * np.pi * np.asarray(time.hour + time.minute / 60)[:, None] / 24
    lat = np.radians(51)
    sun = np.sin(lat) * np.sin(declination) - np.cos(lat) * np.cos(declination) * np.cos(hour_angle)
    light = np.maximum(sun, 0)

    def weather(own_lag):
        return red_noise(rng, len(time), cells, own_lag)

    series = {
        "a": light * (1 + 0.25 * weather(0.8)),
        "b": 8 * np.roll(sun, 5) + 2 * weather(0.97),
        "c": light * (1 + 0.3 * weather(0.6)) + 0.03 * weather(0.3),
        "d": light / (0.4 + light) * (1 + 0.2 * weather(0.6)) + 0.04 * weather(0.3),
    }
    where = {"where": xr.DataArray(light[:, 0] > 0.02, dims="time")} if daytime else {}
    return dataset({k: v.astype(np.float32) for k, v in series.items()}, time=time), where, None
