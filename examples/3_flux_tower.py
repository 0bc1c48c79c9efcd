# %% [markdown]
# # A flux tower's network, month by month
#
# How the coupling of light, temperature and carbon fluxes changes through the year, as in Fig. 5
# of Krich et al. (2020).

# %%
import xcausal

# %% [markdown]
# For your own tower, change the next cell to a `pandas.read_csv(...)` with a date column, the
# variables to use, and the name of radiation.

# %% tags=["data"]
table = xcausal.synthetic.flux_tower(seasonal=True, heteroscedastic=True).to_dataframe()
variables, radiation = ["rad", "temp", "gpp", "reco"], "rad"

# %% [markdown]
# Nothing at the site drives radiation, which directs its same-day links. `by` gathers each month
# over all years. For each month of each year, use `where=xcausal.windows(table, "month")` instead.

# %%
res = xcausal.pcmciplus(
    table, drivers=variables, tau_max=2, pc_alpha=0.01, exogenous=radiation, by="time.month", ci=0.9
)
graphs = res.causal.plot.graph(col="month", col_wrap=4)

# %% [markdown]
# Do two months really differ? Compare their intervals.

# %%
strengths = res.sel(month=[4, 8]).causal.plot.strengths(hue="month")
