"""Series on which transfer entropy and cross mapping are tried. The effect is ``d``."""

import numpy as np
from hypothesis import strategies as st

from tests.models import dataset, green_season, red_noise
from tests.null_cases import seasonal_rain, stamps

RECORDS = {"monthly": ("MS", 30), "daily": ("D", 3)}


def climate(rng, record, cells, linked=None):
    """Season and trend in all; memory in ``a`` and ``d``; ``b`` is intermittent rain.

    The ``linked`` cause explains half of the effect's anomalies, two steps later.
    """
    time = stamps(*RECORDS[record])
    steps = len(time)
    cycle = 3 * green_season(time) + np.linspace(0, 1.5, steps)[:, None]
    causes = {"a": red_noise(rng, steps, cells), "b": seasonal_rain(rng, time, cells, 0.3)}
    effect = red_noise(rng, steps, cells)
    if linked:
        effect += np.roll(causes[linked] / causes[linked].std(axis=0), 2, axis=0)
    return dataset({"a": causes["a"] + cycle, "b": causes["b"], "d": effect + cycle}, time=time)


@st.composite
def awkward_pairs(draw):
    """A short cause and effect with ties, zeros, gaps or no variation, a mask, and a unit."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    steps = draw(st.integers(26, 70))
    kinds = {
        "smooth": lambda: rng.standard_normal(steps),
        "tied": lambda: rng.integers(-2, 4, steps).astype(float),
        "dry": lambda: rng.gamma(1, 1, steps) * (rng.random(steps) < 0.3),
        "constant": lambda: np.full(steps, 3.0),
    }
    choice = st.sampled_from(["smooth", "tied", "dry"] * 3 + ["constant"])
    pair = np.array([kinds[draw(choice)]() for _ in range(2)])
    for values in pair:
        values[rng.random(steps) < draw(st.sampled_from([0, 0, 0.05, 0.3]))] = np.nan
    where = rng.random(steps) < draw(st.sampled_from([1, 0.8]))
    return *pair, where, draw(st.sampled_from([1.0, 1e-150, 3e150, 0.1]))
