"""Figures of results. matplotlib and cartopy load when the first one is drawn."""

from xcausal.plot.plots import Plots

__all__ = ["Plots"]
