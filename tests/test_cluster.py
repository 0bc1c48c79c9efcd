"""A real LocalCluster, with worker processes on the loopback address."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr
from distributed import Client, LocalCluster

from tests.test_engine import GLOBE, analyse, expected, small_memory  # noqa: F401
from xcausal.engine import progress

pytestmark = [
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
    pytest.mark.usefixtures("small_memory"),
]


def start_cluster(**environment):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        env=environment,
    )


def die_once(block, marker):
    """Take the worker down, the first time that any gets here."""
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return block
    os._exit(1)


def test_a_cluster_with_a_cold_cache_agrees_and_survives_losing_a_worker(
    expected,  # noqa: F811
    monkeypatch,
    capsys,
    tmp_path,
):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    GLOBE.chunk(time=3).to_zarr(tmp_path / "by_time.zarr")
    # Made before there is a Client, as in a notebook.
    by_time = analyse(xr.open_zarr(tmp_path / "by_time.zarr"))
    with start_cluster(NUMBA_CACHE_DIR=str(tmp_path / "cache")) as cluster, Client(cluster):
        xr.testing.assert_identical(by_time.causal.save(tmp_path / "a.zarr").compute(), expected)
        assert list((tmp_path / "cache").rglob("*pcmci_cells*.nbc"))
        assert "Saving: 100%" in capsys.readouterr().err
        xr.testing.assert_identical(analyse(GLOBE.chunk(lon=9)).compute(), expected)

        for name, chunks in {"b.zarr": {"lat": 3}, "c.nc": {"time": 3}}.items():
            ds, marker = GLOBE.chunk(chunks), tmp_path / f"{name}.killed"
            rad = ds.rad.data
            deadly = rad.blocks[-1:, -1:].map_blocks(die_once, marker, meta=rad._meta)
            ds["rad"] = ds.rad.copy(data=rad + 0 * deadly.sum())
            saved = analyse(ds).causal.save(tmp_path / name)
            assert marker.exists()
            xr.testing.assert_identical(saved.compute(), expected)


# Root may write anywhere, so every place that numba tries is made to lie under a plain file.
UNWRITABLE = """
import sys
import xarray as xr
from distributed import Client
import xcausal
from tests.test_cluster import GLOBE, analyse, start_cluster

if __name__ == "__main__":
    assert xcausal.__file__.startswith(sys.argv[1])
    with start_cluster() as cluster, Client(cluster):
        analyse(GLOBE.chunk(lat=9)).causal.save(sys.argv[1] + "/maps.zarr")
"""


def test_a_cluster_runs_where_no_cache_can_be_written(expected, tmp_path):  # noqa: F811
    root = Path(__file__).parents[1]
    shutil.copytree(
        root / "xcausal", tmp_path / "xcausal", ignore=shutil.ignore_patterns("__pycache__")
    )
    blocker = tmp_path / "xcausal" / "kernels" / "__pycache__"
    blocker.touch()
    (tmp_path / "job.py").write_text(UNWRITABLE)
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocker / "x"))
    environment = os.environ | places | {"PYTHONPATH": os.pathsep.join(map(str, [tmp_path, root]))}
    subprocess.run([sys.executable, tmp_path / "job.py", tmp_path], env=environment, check=True)
    assert not list(tmp_path.rglob("*.nbc"))
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "maps.zarr").compute(), expected)
