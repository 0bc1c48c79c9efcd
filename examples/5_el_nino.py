# %% [markdown]
# # An El Niño index against a rainfall field
#
# An index has no grid, so it is tested against every cell.

# %%
import numpy as np
import xarray as xr
from scipy.signal import lfilter

import xcausal

# %% [markdown]
# For your own data, change the next cell to open sea surface temperature and rainfall. In the
# stand-in, a warm Pacific dries north-eastern Australia a month later.

# %% tags=["data"]
rng = np.random.default_rng(0)
time = xr.date_range("1982", periods=480, freq="MS")
warmth = xr.DataArray(lfilter([0.6], [1, -0.8], rng.standard_normal(480)), {"time": time})
pacific = {"time": time, "lat": np.arange(-4, 5, 2), "lon": np.arange(185, 250, 10)}
sst = 27 + warmth + xr.DataArray(0.2 * rng.standard_normal((480, 5, 7)), pacific)
australia = {"time": time, "lat": np.arange(-39, -10, 2), "lon": np.arange(113, 156, 2)}
rain = xr.DataArray(rng.gamma(4, 0.25, (480, 15, 22)), australia)
reach = np.exp(-(((rain.lat + 18) / 12) ** 2) - ((rain.lon - 146) / 14) ** 2)
rain = rain * (2 + np.cos(time.month.values * np.pi / 6))[:, None, None]
rain = rain * np.exp(-0.3 * reach * warmth.shift(time=1))

# %% [markdown]
# Niño 3.4 is the mean from 5°S to 5°N and from 170°W to 120°W. Ranks keep a few floods from
# deciding the result.

# %%
box = (abs(sst.lat) <= 5) & (sst.lon % 360 >= 190) & (sst.lon % 360 <= 240)
cube = xcausal.combine(rain=rain, nino34=sst.where(box).mean(["lat", "lon"]))
res = cube.causal.pcmci("rain", tau_max=3, test="rank", exogenous="nino34")
maps = res.causal.plot.maps()

# %% [markdown]
# The index changes slowly, and MCI tests only what is new in it each month, so it is a strict
# judge. Lagged correlation shows the whole footprint, without saying at which lag it arises.

# %%
footprint = cube.causal.ccf("rain", tau_max=3, test="rank").causal.plot.maps()
