"""Causal discovery for every cell of a gridded dataset."""
