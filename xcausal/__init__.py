"""Causal discovery for every cell of a gridded dataset. Importing this adds ``ds.causal``."""

from xcausal import accessor, synthetic
from xcausal.cube.basins import basin_mean
from xcausal.cube.combine import combine
from xcausal.cube.cycles import Anomalies
from xcausal.cube.growing import growing_season
from xcausal.cube.windows import windows
from xcausal.engine import notice  # noqa: F401 (listens for compiling)
from xcausal.methods.anomalies import anomalies
from xcausal.methods.ccf import ccf
from xcausal.methods.ccm import ccm
from xcausal.methods.effects import effects
from xcausal.methods.granger import granger
from xcausal.methods.path_analysis import path_analysis
from xcausal.methods.pcmci import pcmci
from xcausal.methods.pcmciplus import pcmciplus
from xcausal.methods.rank_drivers import rank_drivers
from xcausal.methods.transfer_entropy import transfer_entropy
from xcausal.results.compare import compare
from xcausal.results.schema import VERSION as __version__

__all__ = [
    "Anomalies",
    "__version__",
    "accessor",
    "anomalies",
    "basin_mean",
    "ccf",
    "ccm",
    "combine",
    "compare",
    "effects",
    "granger",
    "growing_season",
    "path_analysis",
    "pcmci",
    "pcmciplus",
    "rank_drivers",
    "synthetic",
    "transfer_entropy",
    "windows",
]
