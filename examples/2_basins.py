# %% [markdown]
# # From fields to basins, with and without snow
#
# Reanalysis and evaporation products become basin means, and four methods are compared in the
# snow-cover and snow-free periods, as in Liang et al.

# %%
import geopandas
import numpy as np
import shapely
import xarray as xr

import xcausal

# %% [markdown]
# For your own data, change the next cell: open the two products, and give the path of your
# outlines. The stand-ins are on different grids, under different names and stamps, as ERA5 and
# GLEAM are. In them, rain wets the soil a day later, and warmth drives evaporation.

# %% tags=["data"]
rng = np.random.default_rng(0)
days = xr.date_range("2011-01-01", "2014-12-31")
grid = {"valid_time": days, "latitude": np.arange(50, 44, -0.5), "longitude": np.arange(6, 14, 0.5)}


def weather():
    regional = rng.standard_normal((len(days), 1, 1))
    return xr.DataArray(regional + 0.3 * rng.standard_normal((len(days), 12, 16)), grid)


t2m = 278 - 10 * np.cos(2 * np.pi * weather().valid_time.dt.dayofyear / 365) + 3 * weather()
tp = 4 * np.maximum(weather(), 0)
era5 = xr.Dataset(
    {"t2m": t2m, "tp": tp, "sd": np.maximum(275 - t2m.rolling(valid_time=20).mean(), 0)}
)
soil = sum(0.7**k * tp.shift(valid_time=k + 1) for k in range(12)) + weather()
gleam = xr.Dataset({"SMs": soil, "E": 0.2 * (t2m - 265) + 0.5 * weather()})
gleam = gleam.coarsen(latitude=2, longitude=2).mean()
gleam = gleam.rename(valid_time="time", latitude="lat", longitude="lon")
gleam["time"] = gleam.time + np.timedelta64(12, "h")
outlines = geopandas.GeoDataFrame(
    {"name": ["Upper Rhine", "Inn"]},
    geometry=[shapely.box(7, 46.5, 9.8, 48), shapely.box(10, 46.4, 13, 48.2)],
    crs="EPSG:4326",
)
names, snow, basin = "name", "sd", "Inn"

# %%
means = xcausal.combine(era5, gleam).causal.basin_mean(outlines, names=names).compute()
period = xr.where(means[snow] > 0, "snow cover", "snow free").rename("period")
ds = means.drop_vars(snow)

# %%
results = xcausal.compare(
    CCF=ds.causal.ccf(tau_max=2, by=period),
    CCM=ds.causal.ccm(tau_max=2, by=period),
    TE=ds.causal.transfer_entropy(tau_max=2, by=period),
    **{"PCMCI+": ds.causal.pcmciplus(tau_max=2, by=period)},
)
graphs = results.sel(basin=basin).causal.plot.graph(row="period")
