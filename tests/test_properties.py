"""No mix of gaps, constants, ties, scales and short records takes a method out of its ranges.

Compiled kernels check no index, so `make test` runs this file as plain Python too.
"""

import re

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, note, settings
from hypothesis import strategies as st

from tests.awkward import ANOMALIES, UNITS, USUAL_UNITS, awkward_run, mostly, pick
from xcausal.kernels.flags import Link, Status
from xcausal.results.path_outputs import Identification, Structure

pytestmark = [
    pytest.mark.interpreted,
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    # Kernels rely on NaN and on integers that wrap, of which only plain Python warns.
    pytest.mark.filterwarnings("ignore::RuntimeWarning:xcausal.kernels"),
]

TOO_SHORT = re.compile(
    "too long for a record|under three years|too few for surrogates|cross mapping needs"
)


def own_test(x, y, z):
    assert x.shape == y.shape == z.shape[:1]
    assert np.isfinite(np.c_[x, y, z]).all()
    return 0.5, (len(x) + z.shape[1]) % 10 / 30


# Each argument, with the values that it is drawn from.
EITHER = [False, True]
LAGS = {"target": [None, "a", "b"], "tau_min": [0, 0, 1], "tau_max": [0, 1, 1, 2, 2, 4]}
PAST_LAGS = LAGS | {"tau_min": [1, 1, 2], "tau_max": [1, 2, 4]}
LINEAR = {
    "significance": ["robust", "analytic"],
    "correction": ["selection", "fdr", "none", "field"],
    "ci": [0.9],
}
SEARCH = LAGS | {f"max_conds_{of}": mostly([None], [0, 1]) for of in ("dim", "py", "px")}
SEARCH |= {"exogenous": [None, None, "a"]}
LINEAR_SEARCH = SEARCH | LINEAR | {"test": ["parcorr", "rank"]}
PCMCI = LINEAR_SEARCH | {"pc_alpha": [0.2, 0.9, [0.1, 0.5]]}
PCMCIPLUS = LINEAR_SEARCH | {"pc_alpha": [0.05, 0.4]}
BOOTSTRAP = LINEAR_SEARCH | {"bootstrap": [2]}
OWN_TEST = SEARCH | {"test": [own_test]}
SURROGATES = {"surrogates": [2], "alpha": [0.5], "correction": ["none"]}
KNN = SEARCH | SURROGATES | {"test": ["cmi_knn"], "tau_max": [0, 1], "pc_alpha": [0.5]}
CCF = LAGS | LINEAR | {"test": ["pearson", "rank"], "one_way": EITHER}
GRANGER = PAST_LAGS | {"conditional": EITHER, "one_way": EITHER}
FOREST = {"test": ["forest"], "trees": [2], "folds": [2]}
PAIRWISE = SURROGATES | {"early_stop": EITHER, "one_way": EITHER}
CCM = LAGS | PAIRWISE | {"significance": ["surrogate", "threshold"]}
CCM |= {"embedding_dim": [1, 2, 4], "embedding_delay": [1, 3], "exclusion_radius": [0, 2]}
CURVES = {"library_sizes": [2, [12, 500]], "samples": [2]}
ENTROPY = PAST_LAGS | PAIRWISE | {"bins": [2, 11, 100], "significance": ["surrogate", "shuffle"]}
RECIPES = {"recipe": ["robust", "robust", "paper"], "memory": [1, 3], "folds": [2], "trees": [30]}
RECIPES |= {"log": [None, None, None, "b"], "detrend": [None, None, "b"]}
RANKING = LAGS | RECIPES | {"model": mostly([None], ["tree", "tree", "forest"])}
RESAMPLES = {"bootstrap": [100], "block_length": [None, None, 1, 2]}

CORRELATION, GAIN, NATS, BITS = (-1, 1), (-np.inf, 1), (-5, 5), (0, np.log2(101))
ANY, SEVERAL = {"variables": (1, 2, 3, 4)}, {}
SMALL, TINY = {"variables": (2, 2, 3), "longest": 60}, {"variables": (1, 2), "longest": 20}

# By method and variant: the data, the arguments, the range of strengths, and the examples.
LINK_CASES = {
    "pcmci": (ANY, PCMCI, CORRELATION, 16),
    "pcmci bootstrap": (ANY, BOOTSTRAP, CORRELATION, 3),
    "pcmci cmi_knn": (TINY, KNN, NATS, 3),
    "pcmci own": (ANY, OWN_TEST, CORRELATION, 3),
    "pcmciplus": (ANY, PCMCIPLUS, CORRELATION, 16),
    "pcmciplus bootstrap": (ANY, BOOTSTRAP, CORRELATION, 3),
    "pcmciplus cmi_knn": (TINY, KNN, NATS, 3),
    "pcmciplus own": (ANY, OWN_TEST, CORRELATION, 3),
    "ccf": (ANY, CCF, CORRELATION, 12),
    "granger": (SEVERAL, GRANGER | LINEAR, CORRELATION, 12),
    "granger forest": ({"variables": (2, 3)}, GRANGER | FOREST, GAIN, 3),
    "ccm": (SMALL, CCM, CORRELATION, 4),
    "ccm choice": (SMALL, CCM | {"embedding_dim": [[2, 4]]}, CORRELATION, 2),
    "ccm curves": (SMALL, CCM | CURVES, CORRELATION, 3),
    "transfer_entropy": (SMALL, ENTROPY, BITS, 7),
}


def example(seed, data, choices):
    rng = np.random.default_rng([seed, *repr(list(choices)).encode()])
    ds, options = awkward_run(rng, **data)
    options |= {name: pick(rng, values) for name, values in choices.items()}
    if "tau_min" in options:
        options["tau_min"] = min(options["tau_min"], options["tau_max"])
    if options.get("target") not in ds:
        options.pop("target", None)
    return ds, options


def for_all(check, examples, data, choices):
    """Run a check until so many examples have left it something to judge, as it returns.

    All of an example follows from one seed. Drawn part by part, so few would all be much alike.
    """
    effort = settings().max_examples / settings.get_profile("seeded").max_examples

    @settings(
        max_examples=round(examples * effort),
        suppress_health_check=[HealthCheck.filter_too_much, HealthCheck.too_slow],
    )
    @given(st.integers(0, 2**32))
    def holds(seed):
        ds, options = example(seed, data, choices)
        note(f"{ds}\n{options}")
        try:
            judged = check(ds, **options)
        except ValueError as error:
            if not TOO_SHORT.search(str(error)):
                raise
            judged = False
        assume(judged)

    holds()


def assert_within(res, names, low, high):
    for name in set(names) & set(res):
        values = res[name].values[res[name].notnull().values]
        assert np.isfinite(values).all(), name
        assert ((values >= low) & (values <= high)).all(), name


def assert_sound(res, ds):
    """What holds for any result: known flags, no infinity, and intervals in order."""
    for name, variable in res.data_vars.items():
        assert not np.isinf(variable.values).any(), name
        if "flag_values" in variable.attrs:
            assert np.isin(variable.values, variable.flag_values).all(), name
        if f"{name}_low" in res:
            assert not (res[f"{name}_low"].values > res[f"{name}_high"].values).any(), name
    assert (res.status != Status.PENDING).all()
    assert_within(res, ["n_samples"], 0, ds.a.size)
    assert_within(res, ["pvalue", "pair_pvalue", "reverse_pvalue", "link_frequency"], 0, 1)
    if "lag" in res.coords:
        assert_within(res, ["dominant_lag"], res.lag.values[0], res.lag.values[-1])


def assert_drivers_named(res):
    assert not ((res.first_driver >= 0) & (res.status > Status.PARTIAL)).any()
    assert not ((res.first_driver == res.second_driver) & (res.first_driver >= 0)).any()
    assert_within(res, [name for name in res if "correlation" in name], -1, 1)


@pytest.mark.parametrize("case", LINK_CASES)
def test_links(case):
    data, choices, bounds, examples = LINK_CASES[case]

    def check(ds, **options):
        res = getattr(ds.causal, case.split()[0])(**options)
        assert_sound(res, ds)
        strengths = ["strength", "strength_low", "strength_high", "max_strength", "convergence"]
        assert_within(res, strengths, *bounds)
        assert_within(res, ["gain"], *(GAIN if bounds == GAIN else (0, 1)))
        tested = res.link != Link.UNTESTED
        assert (tested == res.strength.notnull()).all()
        assert (tested == res.pvalue.notnull()).all()
        assert (res.max_strength.notnull() == res.dominant_lag.notnull()).all()
        if "ci" in options and "bootstrap" not in options:
            assert not (res.strength_low > res.strength).any()
            assert not (res.strength_high < res.strength).any()
        any_tested = tested.any(["cause", "lag"])
        assert ((res.n_samples >= 12) == any_tested).all()
        assert not (any_tested & (res.status > Status.PARTIAL)).any()
        assert not (~any_tested & (res.dominant_driver >= 0)).any()
        return any_tested.any()

    for_all(check, examples, data, choices)


def test_a_perfect_correlation_without_degrees_of_freedom_has_an_interval():
    ds, options = example(923, ANY, CCF)
    res = ds.causal.ccf(**options)
    assert (abs(res.strength) == 1).any()
    assert (res.strength_low.notnull() == res.strength.notnull()).all()
    assert (res.strength_high.notnull() == res.strength.notnull()).all()


def test_rank_drivers():
    def check(ds, **options):
        res = ds.causal.rank_drivers(**options)
        assert_sound(res, ds)
        assert_drivers_named(res)
        assert_within(res, ["importance", "driver_importance"], 0, 1)
        assert_within(res, ["cv_error", "cv_standard_error", "leaves"], 0, np.inf)
        return res.importance.notnull().any()

    for_all(check, 7, {"pool": False}, RANKING)


PATH_CASES = {
    "screened": (LAGS | RECIPES | {"recipe": ["robust"], "alpha": [0.05, 0.5]}, 7),
    "modelled": (RANKING, 3),
    "components": (RANKING | {"components": [True]}, 3),
    "given": (RECIPES | {"lags": [{"a": a, "b": b} for a in (0, 1, 3) for b in (0, 1, 3)]}, 6),
}


@pytest.mark.parametrize("case", PATH_CASES)
def test_path_analysis(case):
    def check(ds, **options):
        res = ds.causal.path_analysis(**options)
        assert_sound(res, ds)
        assert_drivers_named(res)
        assert ((res.structure == Structure.UNTESTED) == (res.status > Status.PARTIAL)).all()
        assert_within(res, ["explained_variance", "unique_variance"], 0, 1)
        return (res.structure != Structure.UNTESTED).any()

    choices, examples = PATH_CASES[case]
    data = {"variables": (3, 4), "pool": False}
    for_all(check, examples, data, choices | RESAMPLES | {"target": ["c"]})


@pytest.mark.filterwarnings("ignore:result lacks the links")
@pytest.mark.parametrize("standardise", [True, False])
def test_effects(standardise):
    own = RESAMPLES | {"mediator": [None, "b"], "standardise": [standardise]}

    def check(ds, method, longest, **options):
        sizes = {name: options.pop(name) for name in own}
        graph = getattr(ds.causal, method)(alpha=0.3, **options)
        steps = {name: options.get(name) for name in ("where", "by")}
        res = ds.causal.effects(graph, tau_max=longest, **steps, **sizes)
        assert_sound(res, ds)
        for kind in ("direct", "total"):
            identified = res[f"{kind}_identified"] == Identification.IDENTIFIED
            assert (res[f"{kind}_effect"].notnull() == identified).all()
            assert not (identified & (res.status > Status.PARTIAL)).any()
        return (abs(res.direct_effect) > 0).any()

    search = LAGS | {"target": [None, None, "b"], "method": ["pcmci", "pcmciplus"]}
    # An effect in the data's units is a ratio of two scales, which must itself be a number.
    data = SMALL | {"units": UNITS if standardise else USUAL_UNITS}
    for_all(check, 6, data, search | own | {"longest": [None, 6]})


def test_anomalies():
    def check(ds, anomalies, **unused):
        stored = ds.to_dataarray().values.astype(float)
        res = ds.causal.anomalies(anomalies=anomalies).to_dataarray().values
        valid = np.isfinite(stored) & (stored != -9999)
        assert not np.isinf(res).any()
        assert np.isnan(res[~valid]).all()
        # Least squares leaves no more than there was.
        largest = np.abs(np.where(valid, stored, 0)).max(axis=1, keepdims=True)
        assert not (np.abs(res) > largest * np.sqrt(ds.time.size)).any()
        return np.isfinite(res).any()

    for_all(check, 16, SEVERAL, {"anomalies": [None, *ANOMALIES[2:]]})
