"""How time and memory grow with ten times the cells, steps, variables or lags."""

import tracemalloc
from collections.abc import Iterator

import dask

from ci.benchmarks.calls import CALLS, Call, seasonal_data
from ci.benchmarks.measuring import cpu_seconds, duration, print_table

# The size of the data, tau_max, and how many times fewer cells are timed.
TENFOLD = {
    "steps": ({"steps": 4080}, 3, 10),
    "variables": ({"variables": 40}, 3, 20),
    "lags": ({}, 30, 20),
}


def cost(call: Call, cells: int, size: dict[str, int], tau_max: int) -> tuple[float, float]:
    """CPU seconds, and the most bytes allocated at once besides the input."""
    ds = seasonal_data(cells, **size)
    seconds = cpu_seconds(lambda: call.run(ds, tau_max), 2)
    tracemalloc.start()
    call.run(ds, tau_max)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def rows() -> Iterator[list[str]]:
    for name, call in CALLS.items():
        call.run(seasonal_data(2))  # loads the kernels
        seconds, peak = cost(call, call.cells, {}, 3)
        row = [name, f"{duration(seconds / call.cells)}, {peak / 1e6:.0f} MB"]
        for size, tau_max, fewer in [({}, 3, 0.1), *TENFOLD.values()]:
            cells = max(round(call.cells / fewer), 2)
            if name == "pcmciplus" and "variables" in size:
                row.append("past its limit")
                continue
            more, peak = cost(call, cells, size, tau_max)
            growth = more / seconds * (call.cells / cells if fewer > 1 else 1)
            row.append(f"{growth:.3g}×, {peak / 1e6:.0f} MB")
        yield row


def run() -> None:
    with dask.config.set(num_workers=1):
        print_table(["Method", "Per cell", "Cells", *map(str.capitalize, TENFOLD)], rows())
