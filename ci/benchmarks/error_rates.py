"""The share of each map that is painted where nothing is linked, by default and the usual way."""

import numpy as np

import xcausal
from ci.benchmarks.measuring import print_table
from tests.models import painted
from tests.null_cases import CASES

TEXTBOOK = {"anomalies": False, "significance": "analytic"}
USUAL = TEXTBOOK | {"correction": "none"}
LINEAR_CASES = {
    "Season, trend and memory, 30 monthly years": "seasonal",
    "The same, 3 daily years": "three daily years",
    "Seasonal variance, monthly": "seasonal variance",
    "Seasonal variance, daily": "seasonal variance, daily",
    "Skewed monthly rain": "skewed rain everywhere",
    "Intermittent daily rain": "intermittent daily rain",
    "Three showers in 30 years, skewed effect": "desert with a skewed effect",
    "Memory longer than `tau_max`": "memory beyond tau_max=1",
    "Smoothed by a running mean": "smoothed, running mean",
    "One year of 8-day steps": "8-day, one year",
}
LINEAR_TESTS = {
    "`ccf`": (xcausal.ccf, {}),
    "rank": (xcausal.ccf, {"test": "rank"}),
    "`granger`": (xcausal.granger, {}),
    "conditional": (xcausal.granger, {"conditional": True}),
    "textbook `ccf`": (xcausal.ccf, TEXTBOOK),
    "textbook `granger`": (xcausal.granger, TEXTBOOK),
}


def rates(name: str) -> list[str]:
    cells = 1000 if name.startswith("half-hourly year") else 5000
    ds, arguments, absent = CASES[name](np.random.default_rng(1), cells)
    default, usual = (painted(ds.causal.pcmci("d", **arguments | o), absent) for o in ({}, USUAL))
    return [name, *(f"{rate:.1%}" for rate in default.values()), f"{usual['maps']:.0%}"]


def linear_rates(label: str) -> list[str]:
    ds, arguments, _ = CASES[LINEAR_CASES[label]](np.random.default_rng(1), 2000)
    results = (method(ds, "d", **arguments | options) for method, options in LINEAR_TESTS.values())
    return [label, *(f"{100 * max(painted(result).values()):.1f}" for result in results)]


def run() -> None:
    header = ["Case", "Links", "Worst map", "Driver map", "Worst map, usual recipe"]
    print_table(header, map(rates, sorted(CASES)))
    print_table(["Unlinked series", *LINEAR_TESTS], map(linear_rates, LINEAR_CASES))
