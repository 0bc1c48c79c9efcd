# %% [markdown]
# # What drives vegetation, and at what lag?
#
# NDVI against radiation, temperature and precipitation in the growing season, as in Krich et al.
# (2020), with lagged correlation beside PCMCI.

# %%
import xcausal

# %% [markdown]
# For your own data, change the next cell to `xarray.open_dataset(...)` and your variables' names.

# %% tags=["data"]
ds = xcausal.synthetic.vegetation(resolution=4)
target, temperature = "ndvi", "temp"

# %% [markdown]
# The season comes from each cell's climatology. Lags may reach back before it.

# %%
season = xcausal.growing_season(ds[temperature], ds[target])
res = ds.causal.pcmci(target, tau_max=3, where=season)
res.causal.summary()

# %%
maps = res.causal.plot.maps()

# %% [markdown]
# A correlation also counts what a driver shares with the others, and with the target's own past.
# Where the two maps differ, ask which of those it is.

# %%
correlation = ds.causal.ccf(target, tau_max=3, where=season)
both = xcausal.compare(correlation=correlation, PCMCI=res)
drivers = both.causal.plot.driver_map()
