"""The algebra of path analysis, for many resamples at once."""

import math

from xcausal.kernels.compiling import Codes, Floats, Ints, inlined, kernel


@kernel
def correlate_triples(sums: Floats, steps: int, out: Floats) -> None:
    """Correlations of two drivers a and b and a target y, from sums over each resample.

    The rows of ``sums`` are a, b, y, aa, bb, yy, ay, by and ab. Those of ``out`` are the marginal
    correlations ay, by and ab, the three partial ones, and the semipartial ones of a and b with y.
    An absent driver is all zeros, and uncorrelated.
    """
    share = 1.0 / steps
    for r in range(sums.shape[1]):
        a, b, y = sums[0, r], sums[1, r], sums[2, r]
        per_a = _inverse_root(sums[3, r] - a * a * share)
        per_b = _inverse_root(sums[4, r] - b * b * share)
        per_y = _inverse_root(sums[5, r] - y * y * share)
        ay = (sums[6, r] - a * y * share) * per_a * per_y
        by = (sums[7, r] - b * y * share) * per_b * per_y
        ab = (sums[8, r] - a * b * share) * per_a * per_b
        past_ay, past_by = _inverse_root(1.0 - ay * ay), _inverse_root(1.0 - by * by)
        past_ab = _inverse_root(1.0 - ab * ab)
        only_a, only_b = (ay - ab * by) * past_ab, (by - ab * ay) * past_ab
        out[0, r], out[1, r], out[2, r] = ay, by, ab
        out[3, r], out[4, r] = only_a * past_by, only_b * past_ay
        out[5, r] = (ab - ay * by) * past_ay * past_by
        out[6, r], out[7, r] = only_a, only_b


@inlined
def _inverse_root(square: float) -> float:
    """Zero where only rounding is left, so that what is determined correlates with nothing."""
    return 1.0 / math.sqrt(square) if square > 1e-10 else 0.0


@kernel
def propagate(links: Ints, weights: Floats, total: Floats) -> None:
    """Fill ``total[cause, effect, lag, resample]`` with the sums over all paths of their products.

    ``links`` are (cause, effect, lag), with ``weights[link, resample]``. Links into a variable
    must come before the lag-0 links out of it. ``total`` starts as zeros.
    """
    variables, _, lags, resamples = total.shape
    for source in range(variables):
        for r in range(resamples):
            total[source, source, 0, r] = 1.0
        for lag in range(lags):
            for k in range(len(links)):
                cause, effect, delay = links[k, 0], links[k, 1], links[k, 2]
                if delay <= lag:
                    reached, before = total[source, effect, lag], total[source, cause, lag - delay]
                    for r in range(resamples):
                        reached[r] += weights[k, r] * before[r]


@kernel
def worst_links(grade: Codes, worst: Codes) -> None:
    """Fill ``worst[cause, effect, lag]`` with the highest grade on any path; zero if there is none.

    ``grade[cause, effect, lag]`` is zero where there is no link. Loops at lag 0 are allowed, but
    no path returns to its source, which is held fixed. ``worst`` starts as zeros.
    """
    variables, _, delays = grade.shape
    for source in range(variables):
        reached = worst[source]
        reached[source, 0] = 1
        for lag in range(worst.shape[2]):
            changed = True
            while changed:
                changed = False
                for cause in range(variables):
                    for delay in range(min(delays, lag + 1)):
                        before = reached[cause, lag - delay]
                        for effect in range(variables if before else 0):
                            link = grade[cause, effect, delay]
                            is_source = effect == source and lag == 0
                            if link and not is_source and max(link, before) > reached[effect, lag]:
                                reached[effect, lag], changed = max(link, before), True
