"""Compiled kernels on disk, in a folder that several processes write at once."""

import shutil

import numba
import numpy as np
import pytest

from xcausal.kernels import compiling

BY_ROW = np.arange(6.0).reshape(2, 3)
BY_COLUMN = np.asfortranarray(BY_ROW)


def second_in_row(matrix):
    return matrix[0, 1]


@pytest.fixture
def start(monkeypatch):
    """The kernel as a new process would have it."""

    def with_cache_in(folder):
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(folder))
        return compiling.kernel(second_in_row)

    return with_cache_in


def test_versions_compiled_at_the_same_time_are_not_mistaken_for_each_other(start, tmp_path):
    # Each finds the cache empty, and the other's code is written last.
    start(tmp_path / "shared")(BY_ROW)
    start(tmp_path / "other")(BY_COLUMN)
    only_code = shutil.ignore_patterns("*.nbi")
    shutil.copytree(tmp_path / "other", tmp_path / "shared", ignore=only_code, dirs_exist_ok=True)

    later = start(tmp_path / "shared")
    assert later(BY_ROW) == later(BY_COLUMN) == 1.0
    assert not later.stats.cache_misses


def test_code_of_other_sources_is_not_used(start, tmp_path, monkeypatch):
    start(tmp_path)(BY_ROW)
    monkeypatch.setattr(compiling, "_SOURCES", "edited")
    later = start(tmp_path)
    assert later(BY_ROW) == 1.0
    assert not later.stats.cache_hits
