"""Run a global grid on a dask cluster. Run it again after a kill, and it resumes.

python examples/global_cluster.py                          # a synthetic globe, on this machine
python examples/global_cluster.py cube.zarr ndvi --scheduler tcp://scheduler:8786
"""

import argparse

import xarray as xr
from distributed import Client

import xcausal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="a Zarr store or NetCDF file")
    parser.add_argument("target", nargs="?", default="ndvi", help="the effect (default: ndvi)")
    parser.add_argument("--scheduler", help="its address; the default starts a local cluster")
    parser.add_argument("--resolution", type=float, default=0.5, help="of the synthetic globe")
    parser.add_argument("--output", default="output/global.zarr", help="workers must reach it")
    args = parser.parse_args()

    if args.path is None:
        ds = xcausal.synthetic.vegetation(args.resolution, lazy=True)
    else:
        ds = xr.open_dataset(args.path, chunks={})
    res = ds.causal.pcmci(args.target)
    print(res.causal.estimate(), end="\n\n")

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with Client(args.scheduler) if args.scheduler else Client(**local):
        saved = res.causal.save(args.output)
        print(saved.causal.summary())


if __name__ == "__main__":  # worker processes import this file
    main()
