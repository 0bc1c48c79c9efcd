"""How often path analysis finds the structure, paints noise, and covers the true effects."""

import numpy as np

from ci.benchmarks.measuring import print_table
from tests.path_models import covers, is_found, links_of, simulate, true_effects
from xcausal.methods.path_analysis import path_analysis

LAG_SETS, CELLS = 20, 40


def linked(rng: np.random.Generator, shape: str) -> list[str]:
    found, covered = [], {True: [], False: []}
    for lags in rng.integers(1, 11, (LAG_SETS, 3)):
        links = links_of(shape, *lags)
        ds = simulate(rng, links, CELLS)[rng.permutation(list("abcde")).tolist()]
        for anomalies in covered:
            res = path_analysis(ds, "c", tau_max=20, anomalies=anomalies)
            truths = true_effects(links).items()
            covered[anomalies].append([covers(res.sel(cause=c), n, v) for (n, c), v in truths])
            found += [is_found(res, shape, *lags)] * anomalies
    rates = [np.mean(hits, axis=(0, 2)) for hits in covered.values()]
    return [shape, f"{np.mean(found):.1%}", *(f"{r.min():.1%} to {r.max():.1%}" for r in rates)]


if __name__ == "__main__":
    rng = np.random.default_rng(2027)
    header = ["System", "Found", "Coverage", "Coverage, anomalies=False"]
    print_table(header, (linked(rng, shape) for shape in ("chain", "collider", "triangle")))
    painted = [
        path_analysis(simulate(rng, [], 1000), "c", tau_max=20).structure > 0 for _ in range(8)
    ]
    print(
        f"Unlinked series get a structure in {np.mean(painted):.1%} of {np.size(painted):,} runs."
    )
