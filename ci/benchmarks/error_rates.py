"""The share of each map that is painted where nothing is linked, by default and the usual way."""

import numpy as np

import xcausal  # noqa: F401
from ci.benchmarks.measuring import print_table
from tests.models import painted
from tests.null_cases import CASES

USUAL = {"anomalies": False, "significance": "analytic", "correction": "none"}


def rates(name: str) -> list[str]:
    cells = 2000 if name.startswith("half-hourly year") else 5000
    ds, arguments, absent = CASES[name](np.random.default_rng(1), cells)
    default, usual = (painted(ds.causal.pcmci("d", **arguments | o), absent) for o in ({}, USUAL))
    return [name, *(f"{rate:.1%}" for rate in default.values()), f"{usual['maps']:.0%}"]


def run() -> None:
    header = ["Case", "Links", "Worst map", "Driver map", "Worst map, usual recipe"]
    print_table(header, map(rates, CASES))
