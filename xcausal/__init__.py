"""Causal discovery for every cell of a gridded dataset. Importing this adds ``ds.causal``."""

from xcausal import accessor, synthetic
from xcausal.cube.basins import basin_mean
from xcausal.cube.combine import combine
from xcausal.cube.cycles import Anomalies
from xcausal.cube.growing import growing_season
from xcausal.cube.windows import windows
from xcausal.methods.anomalies import anomalies
from xcausal.methods.pcmci import pcmci
from xcausal.methods.pcmciplus import pcmciplus
from xcausal.results.schema import VERSION as __version__

__all__ = [
    "Anomalies",
    "__version__",
    "accessor",
    "anomalies",
    "basin_mean",
    "combine",
    "growing_season",
    "pcmci",
    "pcmciplus",
    "synthetic",
    "windows",
]
