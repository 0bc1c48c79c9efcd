"""Map what drives vegetation in each cell, and at what lag.

Without arguments this runs on a synthetic globe whose true drivers are known. For your own data:

    python examples/ndvi_drivers.py cube.nc ndvi --temperature tas
"""

import argparse
from pathlib import Path

import xarray as xr

import xcausal

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("path", nargs="?", help="a NetCDF file or Zarr store")
parser.add_argument("target", nargs="?", default="ndvi", help="the effect (default: ndvi)")
parser.add_argument("--drivers", nargs="+", help="the default is every other series")
parser.add_argument("--temperature", help="keep the warm season, by this variable")
parser.add_argument("--tau-max", type=int, default=3, help="the longest lag (default: 3)")
parser.add_argument("--output", type=Path, default=Path("output"), help="the folder to write to")
args = parser.parse_args()

if args.path is None:
    ds = xcausal.synthetic.vegetation(resolution=1)
    season = ds.temp > 0
else:
    ds = xr.open_dataset(args.path, chunks={})
    season = None if args.temperature is None else xcausal.growing_season(ds[args.temperature])

res = ds.causal.pcmci(args.target, args.drivers, tau_max=args.tau_max, where=season)
res = res.causal.save(args.output / "drivers.nc", overwrite=True)
res.causal.plot.maps().savefig(args.output / "maps.png", dpi=150)
res.causal.plot.driver_map().savefig(args.output / "driver_map.png", dpi=150)
print(res.causal.summary())
print(f"\nWrote drivers.nc, maps.png and driver_map.png to {args.output}")
