"""Data whose causal links are known."""

from xcausal.synthetic.fluxes import flux_tower
from xcausal.synthetic.globe import vegetation
from xcausal.synthetic.hydrology import rainfall_runoff, snowmelt
from xcausal.synthetic.logistic import logistic_maps
from xcausal.synthetic.truth import score, true_links

__all__ = [
    "flux_tower",
    "logistic_maps",
    "rainfall_runoff",
    "score",
    "snowmelt",
    "true_links",
    "vegetation",
]
