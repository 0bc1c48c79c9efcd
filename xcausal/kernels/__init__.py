"""Compiled numerics on plain arrays. Nothing here knows xarray or dask."""
