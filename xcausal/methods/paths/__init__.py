"""The parts of `rank_drivers`, `path_analysis` and `effects`."""
