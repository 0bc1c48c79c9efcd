"""Every Python block of the README and the manual runs, and so does every example."""

import re
import runpy
import sys
from pathlib import Path

import dask_jobqueue
import matplotlib.pyplot as plt
import pytest
import xarray as xr
from distributed import LocalCluster

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]
NOTEBOOKS = sorted((ROOT / "examples").glob("[0-9]_*.py"))
IN_PROCESS = {
    "n_workers": 1,
    "processes": False,
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
}


class ClusterWithoutSlurm(LocalCluster):
    """Writes the job script that SLURM would get, and then works on this machine."""

    def __init__(self, **job):
        assert "#SBATCH" in dask_jobqueue.slurm.SLURMJob("tcp://127.0.0.1:1", **job).job_script()
        super().__init__(**IN_PROCESS)

    def scale(self, n=None, jobs=None):
        super().scale(1 if jobs else n)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dask_jobqueue, "SLURMCluster", ClusterWithoutSlurm)
    with plt.rc_context({"figure.max_open_warning": 0}):
        yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run_in_order(page):
    names = {}
    for number, block in enumerate(BLOCK.findall(page.read_text(encoding="utf-8")), start=1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), names)
    assert "xcausal" in names


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_run_and_draw(notebook):
    runpy.run_path(str(notebook))
    assert plt.get_fignums()


def run_script(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


@pytest.mark.parametrize(
    ("file", "target"), [("netherlands_ndvi_climate.nc", "ndvi"), ("global_gpp_climate.nc", "gpp")]
)
def test_the_demo_runs_on_real_files(data_dir, monkeypatch, file, target):
    run_script(monkeypatch, "ndvi_drivers.py", data_dir / file, target, "--temperature", "tas")
    assert {path.name for path in Path("output").iterdir()} == {
        "drivers.nc",
        "maps.png",
        "driver_map.png",
    }
    assert (xr.load_dataset("output/drivers.nc").dominant_driver > 0).sum() > 50


def test_the_cluster_example_takes_a_scheduler_address(monkeypatch, capsys):
    with LocalCluster(**IN_PROCESS) as cluster:
        run_script(
            monkeypatch,
            "global_cluster.py",
            "--resolution=10",
            "--scheduler",
            cluster.scheduler_address,
        )
    assert "core-hours" in capsys.readouterr().out
    assert (xr.open_zarr("output/global.zarr").status == 0).sum() > 100
