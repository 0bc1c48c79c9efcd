"""tigramite on one cell of a Dataset, as an oracle for the tests and a peer for the benchmarks."""

import itertools

import numpy as np
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI

TEXTBOOK = {"anomalies": False, "significance": "analytic"}
_GAP = 987654321.0


def tigramite(cell, where=None, method="pcmci", test=ParCorr, **settings):
    """Its results for a Dataset of one-dimensional series."""
    values = cell.to_dataarray().values.T.astype(np.float64)
    mask = None if where is None else np.repeat(~np.asarray(where)[:, None], len(cell), axis=1)
    gaps = {"missing_flag": _GAP} if np.isnan(values).any() else {}
    frame = DataFrame(np.nan_to_num(values, nan=_GAP), mask=mask, **gaps)
    search = PCMCI(frame, test(mask_type=None if where is None else "y"))
    return getattr(search, f"run_{method}")(**settings)


def assumptions(names, tau_max, exogenous=(), forbid=(), require=()):
    """Prior knowledge as tigramite's link_assumptions. Links must name their lag."""
    table = {j: {} for j in range(len(names))}
    for (i, cause), (j, effect) in itertools.product(enumerate(names), repeat=2):
        for lag in range(i == j, tau_max + 1):
            link, back = (cause, effect, lag), (effect, cause, 0)
            forward = link not in forbid and (effect not in exogenous or i == j)
            backward = lag == 0 and back not in forbid and cause not in exogenous
            if link in require:
                table[j][i, -lag] = "-->"
            elif backward and back in require:
                table[j][i, 0] = "<--"
            elif forward or backward:
                table[j][i, -lag] = "o?o" if forward and backward else "-?>" if forward else "<?-"
    return table
