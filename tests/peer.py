"""tigramite on one cell of a Dataset, as an oracle for the tests and a peer for the benchmarks."""

import numpy as np
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI

TEXTBOOK = {"anomalies": False, "significance": "analytic"}
_GAP = 987654321.0


def tigramite(cell, where=None, method="pcmci", test=ParCorr, **settings):
    """Its results for a Dataset of one-dimensional series."""
    values = cell.to_array().values.T.astype(np.float64)
    mask = None if where is None else np.repeat(~np.asarray(where)[:, None], len(cell), axis=1)
    gaps = {"missing_flag": _GAP} if np.isnan(values).any() else {}
    frame = DataFrame(np.nan_to_num(values, nan=_GAP), mask=mask, **gaps)
    search = PCMCI(frame, test(mask_type=None if where is None else "y"))
    return getattr(search, f"run_{method}")(**settings)
