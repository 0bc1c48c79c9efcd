"""Slow, obvious versions of the path kernels, and tigramite's linear mediation."""

import numpy as np

from tests.path_models import ODRA


def odra_terms(cell):
    """[3, step] the two drivers at the paper's lags, and the target, standardised."""
    lags = ODRA | {"al": 0}
    terms = np.array([cell[k].shift(time=lag).values[ODRA["q"] :] for k, lag in lags.items()])
    return (terms - terms.mean(axis=1, keepdims=True)) / terms.std(axis=1, keepdims=True)


def residual(target, conditions):
    design = np.column_stack([np.ones(len(target)), *conditions])
    return target - design @ np.linalg.lstsq(design, target)[0]


def block_steps(starts, length, steps):
    """[resample, step] from ``starts[resample, block]``."""
    return (starts[:, :, None] + np.arange(length)).reshape(len(starts), -1)[:, :steps]


def gathering_bootstrap(terms, starts, length):
    """[statistic, resample] steps 2 and 3, in the order of `triple.ROWS`, where ``a`` leads."""
    steps = block_steps(starts, length, terms.shape[1])
    a, b, y = (term[steps] for term in terms)
    for term in (a, b, y):
        term -= term.mean(axis=1, keepdims=True)

    def dot(u, v):
        return np.einsum("rt,rt->r", u, v)

    aa, bb, yy = dot(a, a), dot(b, b), dot(y, y)
    ay, by, ab = (
        dot(a, y) / (aa * yy) ** 0.5,
        dot(b, y) / (bb * yy) ** 0.5,
        dot(a, b) / (aa * bb) ** 0.5,
    )
    only_a, only_b = (ay - ab * by) / (1 - ab**2) ** 0.5, (by - ab * ay) / (1 - ab**2) ** 0.5
    partial = [
        only_a / (1 - by**2) ** 0.5,
        only_b / (1 - ay**2) ** 0.5,
        (ab - ay * by) / ((1 - ay**2) * (1 - by**2)) ** 0.5,
    ]

    def refit(target, parents):
        solver = np.linalg.pinv(parents.T)
        fitted = solver @ target @ parents
        return solver @ (fitted + (target - fitted)[steps]).T

    direct, (link,) = refit(terms[2], terms[:2]), refit(terms[1], terms[:1])
    indirect = np.array([link * direct[1], 0 * link])
    return np.array(
        [ay, by, ab, *partial, only_a, only_b, *direct, link, *indirect, *direct + indirect]
    )


def walk_paths(links, source, tau_max):
    """Every path from a source that visits no (variable, lag) twice, as (end, lag, its links)."""

    def extend(at, lag, taken, seen):
        yield at, lag, taken
        for k, (cause, effect, delay) in enumerate(links):
            if cause == at and lag + delay <= tau_max and (effect, lag + delay) not in seen:
                yield from extend(effect, lag + delay, [*taken, k], seen | {(effect, lag + delay)})

    return extend(source, 0, [], {(source, 0)})


def mediation(cell, graph):
    """tigramite's LinearMediation, in the data's units, on the directed links of one cell."""
    from tigramite.data_processing import DataFrame
    from tigramite.models import LinearMediation

    links = graph.link.transpose("effect", "cause", "lag").values == 1
    parents = {
        effect: [(int(cause), -int(graph.lag[lag])) for cause, lag in np.argwhere(found)]
        for effect, found in enumerate(links)
    }
    model = LinearMediation(DataFrame(cell.to_dataarray().values.T.copy()), data_transform=None)
    model.fit_model(parents, tau_max=int(graph.lag.max()))
    return model
