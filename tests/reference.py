"""PCMCI the slow and obvious way: a least-squares fit for every test, and sets for conditions."""

import numpy as np
from scipy import stats

MIN_DOF = 10


def residual(values, columns):
    design = np.column_stack(columns)
    return values - design @ np.linalg.lstsq(design, values, rcond=1e-9)[0]


def anomalies(values, basis):
    valid = ~np.isnan(values)
    out = np.full_like(values, np.nan)
    out[valid] = residual(values[valid], basis[:, valid])
    return out


def inflation(x, y, season):
    """κ of the manual's page on significance."""
    u, v = (np.array([np.mean(r[season == s] ** 2) for s in season]) for r in (x, y))
    seasonal = np.mean(u * v) / (u.mean() * v.mean())
    if 1.0001 * np.mean(x**4) / np.mean(x**2) ** 2 < np.mean(y**4) / np.mean(y**2) ** 2:
        x, y = y, x
    e, h = residual(y, [x]), x**2 / np.sum(x**2)
    return max(seasonal, np.mean((x * e / (1 - h)) ** 2) / (np.mean(x**2) * np.mean(e**2)), 0.25)


def shared_memory(x, y, steps, lags):
    """Bartlett's factor, with each lag weighed by the pairs of steps that it has."""
    total = 0.0
    for lag in range(1, min(lags, len(steps) // 10) + 1):
        early, late = np.isin(steps + lag, steps), np.isin(steps - lag, steps)
        total += (x[early] @ x[late]) * (y[early] @ y[late]) / max(early.sum(), 1)
    return 1 + 2 * max(total, 0) * len(steps) / ((x @ x) * (y @ y))


def is_persistent(table):
    given = [np.ones(table.shape[1]), *table[2:]]
    return any(residual(values, given).var() < 0.1 * values.var() for values in table[:2])


class Cell:
    """Tests on ``series[variable, step]``, between nodes (variable, lag)."""

    def __init__(self, series, depth, where=None, basis=None, season=None):
        self.series, self.season = series, season
        self.basis = np.ones((1, series.shape[1])) if basis is None else basis
        self.complete = not np.isnan(series).any()
        self.steps = np.arange(depth, series.shape[1])
        if where is not None:
            self.steps = self.steps[where[depth:]]

    def columns(self, nodes):
        table = np.array([self.series[variable, self.steps - lag] for variable, lag in nodes])
        complete = ~np.isnan(table).any(axis=0)
        return table[:, complete], self.steps[complete]

    def test(self, x, y, conditions, final=False):
        """The partial correlation, its p-value and its samples."""
        table, steps = self.columns([x, y, *conditions])
        functions = len(self.basis)
        exact = final or self.complete or is_persistent(table)
        given = [*(self.basis[:, steps] if exact else [np.ones(len(steps))]), *table[2:]]
        spent = 0 if exact else len(steps) * (functions - 1) / self.series.shape[1]
        dof = len(steps) - np.linalg.matrix_rank(np.array(given)) - 1 - spent if len(steps) else 0
        if dof < MIN_DOF:
            return np.nan, np.nan, 0
        rx, ry = residual(table[0], given), residual(table[1], given)
        r = rx @ ry / np.sqrt((rx @ rx) * (ry @ ry))
        kappa = 1
        if final and self.season is not None:
            # κ looks at each series less its lagged conditions, with a small trace of the cycle.
            weights = np.linalg.lstsq(np.column_stack(given), table[:2].T, rcond=1e-9)[0]
            kept = functions if functions > 1 else 0
            left = table[:2] - weights[kept:].T @ np.array(given)[kept:]
            if (np.sum(left**2, axis=1) > 1.5 * np.array([rx @ rx, ry @ ry])).any():
                left = rx, ry
            kappa = inflation(*left, self.season[steps])
            whole = np.sum(residual(table[:2].T, self.basis[:, steps]) ** 2, axis=0)
            if (share := max([rx @ rx, ry @ ry] / whole)) < 0.5:
                kappa *= shared_memory(*left, steps, int(np.clip(2.5 / share, 16, 96)))
        return r, 2 * stats.t.sf(abs(r) * np.sqrt(dof / kappa / (1 - r**2)), dof), len(steps)

    def aic(self, y, parents, all_parents):
        table, steps = self.columns([y, *parents, *all_parents])
        fixed = self.basis[:, steps] if self.complete else [np.ones(len(steps))]
        left = residual(table[0], [*fixed, *table[1 : 1 + len(parents)]])
        return table.shape[1] * np.log(left @ left) + 2 * len(parents)


def winnow(cell, y, candidates, alpha):
    strength = dict.fromkeys(candidates, np.inf)
    q = 0
    while q < len(candidates):
        survivors = []
        for x in candidates:
            r, p, _ = cell.test(x, y, [c for c in candidates if c != x][:q])
            strength[x] = min(strength[x], abs(r))
            if p <= alpha:
                survivors.append(x)
        candidates = sorted(survivors, key=lambda x: -strength[x])
        q += 1
    return candidates


def recall(cell, y, parents, candidates):
    while True:
        tests = {x: cell.test(x, y, parents) for x in candidates if x not in parents}
        passed = [x for x in tests if tests[x][1] <= 0.01]
        if not passed:
            return parents
        parents = [*parents, max(passed, key=lambda x: abs(tests[x][0]))]


def select(cell, effect, lags, alphas, robust):
    y = (effect, 0)
    candidates = [(v, lag) for lag in range(1, lags + 1) for v in range(len(cell.series))]
    trials = [winnow(cell, y, candidates, alpha) for alpha in alphas]
    union = sorted({node for trial in trials for node in trial})
    parents = min(trials, key=lambda trial: round(cell.aic(y, trial, union), 6))
    return recall(cell, y, parents, candidates) if robust else parents


def pcmci(series, tau_max, alphas=(0.2,), where=None, basis=None, season=None):
    """[3, cause, effect, lag] strength, p-value and samples. A ``season`` makes it robust."""
    robust, variables = season is not None, len(series)
    lags = max(tau_max, 3) if robust else tau_max
    if basis is not None:
        series = np.array([anomalies(values, basis) for values in series])
    cell = Cell(series, tau_max + lags, where, basis, season)
    parents = [select(cell, effect, lags, alphas, robust) for effect in range(variables)]
    out = np.full((3, variables, variables, tau_max + 1), np.nan)
    for cause, effect, lag in np.ndindex(out.shape[1:]):
        if (cause, lag) != (effect, 0):
            shifted = {(variable, own + lag) for variable, own in parents[cause]}
            conditions = sorted((set(parents[effect]) | shifted) - {(cause, lag)})
            out[:, cause, effect, lag] = cell.test((cause, lag), (effect, 0), conditions, True)
    return out
