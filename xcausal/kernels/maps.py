"""From the tests of single links to the maps of each cell."""

import math

import numpy as np
from numpy.typing import NDArray

from xcausal.kernels.compiling import Bools, Codes, Floats, Ints, Singles, inlined, kernel
from xcausal.kernels.flags import NO_DRIVER, Link, Status


@inlined
def sidak(pvalue: float, choices: int) -> float:
    """1 - (1 - p)^choices, as a geometric sum that stays exact for small p."""
    total = 0.0
    for _ in range(choices):
        total = 1.0 + total * (1.0 - pvalue)
    return min(pvalue * total, 1.0)


@kernel
def summarise_tests(
    pvalue: Singles, kind: Codes, wanted: Bools, pair_pvalue: Singles, status: Codes
) -> None:
    """Each pair's p-value over its tested lags, and the status of effects that were analysed.

    A reversed link is the other pair's, so it is no evidence for this one.
    """
    cells, causes, effects, lags = pvalue.shape
    for cell in range(cells):
        for effect in range(effects):
            made = asked = 0
            for cause in range(causes):
                tested, least = 0, 1.0
                for lag in range(lags):
                    p = pvalue[cell, cause, effect, lag]
                    made += not math.isnan(p)
                    if kind[cell, cause, effect, lag] != Link.REVERSED.value:
                        tested += not math.isnan(p)
                        least = p if p < least else least
                    asked += wanted[cause, effect, lag]
                pair_pvalue[cell, cause, effect] = sidak(least, tested) if tested else np.nan
            if status[cell, effect] == Status.OK.value and made < asked:
                status[cell, effect] = (
                    Status.PARTIAL.value if made else Status.TOO_FEW_SAMPLES.value
                )


@kernel
def strongest_links(
    strength: Singles,
    link: Codes,
    pair_passes: Bools,
    driver_passes: Bools,
    lags: Floats,
    codes: Ints,
    max_strength: Singles,
    dominant_lag: Singles,
    dominant_driver: NDArray[np.int16],
) -> None:
    """Each significant pair's strongest link, and the strongest driver among those that pass."""
    cells, causes, effects, _ = strength.shape
    for cell in range(cells):
        for effect in range(effects):
            driver, driver_size = NO_DRIVER, -1.0
            for cause in range(causes):
                best, best_lag, size = np.nan, np.nan, -1.0
                if pair_passes[cell, cause, effect]:
                    for lag in range(len(lags)):
                        kind, value = (
                            link[cell, cause, effect, lag],
                            strength[cell, cause, effect, lag],
                        )
                        counts = kind > Link.NONE.value and kind != Link.REVERSED.value
                        if counts and abs(value) > size:
                            best, best_lag, size = value, lags[lag], abs(value)
                max_strength[cell, cause, effect] = best
                dominant_lag[cell, cause, effect] = best_lag
                if driver_passes[cell, cause, effect] and size > driver_size:
                    driver, driver_size = codes[cause], size
            dominant_driver[cell, effect] = driver
