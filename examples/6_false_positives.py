# %% [markdown]
# # False positives under seasonality and uneven noise
#
# The experiment of Figs. 2 and 3 in Krich et al. (2020): the usual recipe beside the defaults, on
# series that are known to be unlinked.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import xcausal

# %% [markdown]
# Each case needs a `realisation` dimension, such as sites or ensemble members. For your own data,
# change the next cell. Pairing one realisation's target with another's drivers keeps their seasons
# and removes every link.

# %% tags=["data"]
cases = {
    name: xcausal.synthetic.flux_tower(realisations=300, seasonal=seasonal, heteroscedastic=uneven)
    for name, seasonal, uneven in [
        ("baseline", False, False),
        ("uneven noise", False, True),
        ("seasonal", True, False),
        ("both", True, True),
    ]
}
target, true_link = "gpp", {"cause": "temp", "lag": 1}

# %%
recipes = {
    "usual recipe": {"anomalies": False, "significance": "analytic"},
    "anomalies only": {"significance": "analytic"},
    "defaults": {},
}
false, true = pd.DataFrame(index=cases), pd.DataFrame(index=cases)
for case, ds in cases.items():
    unlinked = ds.assign({target: ds[target].roll(realisation=1)})
    for recipe, settings in recipes.items():
        links = unlinked.causal.pcmci(target, **settings).link.drop_sel(cause=target)
        false.loc[case, recipe] = 100 * float((links > 0).sum() / (links >= 0).sum())
        found = ds.causal.pcmci(target, **settings).link.sel(true_link) > 0
        true.loc[case, recipe] = 100 * float(found.mean())
false.round(1)

# %%
rates, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
colours = ["#D55E00", "#E6C229", "#0072B2"]
false.plot.bar(ax=left, rot=0, color=colours, ylabel="absent links that pass (%)")
left.axhline(5, color="black", linewidth=0.8, linestyle="--", label="the level, 5%")
left.legend(frameon=False)
true.plot.bar(ax=right, rot=0, color=colours, ylabel="true link found (%)", legend=False)
