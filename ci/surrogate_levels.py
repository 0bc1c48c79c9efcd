"""Level and power of the default surrogate tests, as the manual's table. Takes some minutes."""

import numpy as np
import xarray as xr

from ci.benchmarks.measuring import print_table
from tests.models import painted, with_gaps
from tests.null_cases import CASES
from tests.surrogate_cases import climate
from xcausal.methods.ccm import ccm
from xcausal.methods.transfer_entropy import transfer_entropy

UNLINKED_CELLS, LINKED_CELLS = 2000, 300
UNLINKED = {
    "30 years, monthly": lambda rng, cells: climate(rng, "monthly", cells),
    "3 years, daily": lambda rng, cells: climate(rng, "daily", cells),
    "30 years, monthly, 20% gaps": lambda rng, n: with_gaps(rng, climate(rng, "monthly", n), 0.2),
    "3 years, monthly": lambda rng, cells: CASES["three monthly years"](rng, cells)[0],
    "1 year, daily": lambda rng, cells: CASES["one daily year"](rng, cells)[0],
}


def painted_shares(ds: xr.Dataset) -> list[str]:
    return [f"{max(painted(method(ds, 'd')).values()):.1%}" for method in (transfer_entropy, ccm)]


def level_row(name: str) -> list[str]:
    ds = UNLINKED[name](np.random.default_rng(2027), UNLINKED_CELLS)
    return [f"Unlinked: {name}", *painted_shares(ds)]


def smoothed_row(name: str) -> list[str]:
    rng = np.random.default_rng(2027)
    whole = CASES[name](rng, UNLINKED_CELLS)[0]
    return [name, *painted_shares(whole), *painted_shares(with_gaps(rng, whole, 0.2))]


def power_row(record: str, cause: str) -> list[str]:
    ds = climate(np.random.default_rng(2027), record, LINKED_CELLS, cause)
    maps = (method(ds, "d").max_strength.sel(cause=cause) for method in (transfer_entropy, ccm))
    name = {"a": "red noise", "b": "rain"}[cause]
    return [f"Linked: {record}, {name}", *(f"{float(m.notnull().mean()):.1%}" for m in maps)]


if __name__ == "__main__":
    header = ["Cells painted", "`transfer_entropy`", "`ccm`"]
    print_table(header, map(level_row, UNLINKED))
    print_table(header, (power_row(record, k) for record in ("monthly", "daily") for k in "ab"))
    smoothed = sorted(name for name in CASES if name.startswith("smoothed"))
    print_table([*header, *(f"{h}, 20% gaps" for h in header[1:])], map(smoothed_row, smoothed))
