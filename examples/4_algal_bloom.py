# %% [markdown]
# # The drivers of an algal bloom, by path analysis
#
# The three steps of Selle (2024): screen the drivers and their lags, find how the leading two are
# chained, and split the effect into its direct and indirect parts.

# %%
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import xcausal

# %% [markdown]
# For your own river, change the next cell to a `pandas.read_csv(...)`. In the stand-in, low flow
# raises salinity five days later, salinity feeds the bloom after three more, and flow also flushes
# it directly.

# %% tags=["data"]
rng = np.random.default_rng(0)


def persistent(push=0.0):
    return lfilter([1], [1, -0.7], push + rng.standard_normal(1000))


flow = persistent()
salinity = persistent(-0.4 * np.roll(flow, 5))
algae = persistent(0.4 * np.roll(salinity, 3) - 0.3 * np.roll(flow, 8))
table = pd.DataFrame(
    {
        "chlorophyll": 20 * np.exp(0.2 * algae),
        "discharge": 300 * np.exp(0.3 * flow),
        "conductivity": 1200 + 100 * salinity,
        "temperature": 15 + persistent(),
        "nitrate": 2 + 0.2 * persistent(),
    },
    pd.date_range("2020-01-01", periods=1000),
)
target, settings = "chlorophyll", {"tau_max": 12, "log": ["chlorophyll", "discharge"]}

# %%
ranking = xcausal.rank_drivers(table, target, **settings)
importance = ranking.causal.plot.importance()

# %%
paths = xcausal.path_analysis(table, target, **settings)
diagram = paths.causal.plot.path_diagram()

# %%
paths[["dominant_lag", "direct_effect", "indirect_effect", "total_effect"]].to_dataframe().round(2)
