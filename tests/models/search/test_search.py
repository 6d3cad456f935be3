"""Searches against brute force: every subset is fitted as a plain formula."""

import pickle
from itertools import combinations

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz

from selreport.core.family import make_family
from selreport.core.resamples import LeaveOneOut
from selreport.errors import FitError, StudyError
from selreport.formula import Scale
from selreport.models.glm.learner import Regression
from selreport.models.search import exhaustive, squares, stepwise, winners
from selreport.models.search.likelihood import make_scorer
from selreport.models.search.plan import make_plan
from selreport.models.search.pool import TermPool
from selreport.models.search.squares import ScaledDesign
from selreport.study.candidates import Model, Search
from tests.models.search.building import learner, plus, refit, simulate

METHODS = ["exhaustive", "forward", "backward"]
FAMILIES = [
    ("gaussian", None),
    ("gaussian", "log"),
    ("binomial", None),
    ("binomial", "cloglog"),
    ("poisson", None),
    ("negbin", None),
    ("gamma", None),
    ("gamma", "inverse"),
]
MIXED = "y ~ x0*f + x1 + g + ns(x2, 3) + offset(o)"


def mixed(family="gaussian", rows=150, seed=0, **options):
    random = np.random.default_rng(seed + 1)
    frame = simulate(rows, 4, family, seed, **options)
    return frame.assign(f=random.choice(list("abc"), rows), g=random.choice(list("pqrst"), rows))


def all_aics(search):
    """The AIC of every subset that has its margins, by its set of places among the terms."""
    design, aics = search.design, {}
    for size in range(1, len(design.terms) + 1):
        for places in combinations(range(len(design.terms)), size):
            if all(set(design.terms[place].margins) <= set(places) for place in places):
                formula = design.formula.with_terms([design.formula.terms[place] for place in places])
                with np.errstate(all="ignore"):
                    (step,) = Regression(search.designs.build(formula), search.outcome).steps
                aics[frozenset(places)] = 2 * step.k - 2 * step.loglik
    return aics


def brute_force(aics, method):
    sizes, chosen = sorted({len(subset) for subset in aics}, reverse=method == "backward"), []
    for size in sizes:
        rivals = [subset for subset in aics if len(subset) == size]
        if chosen and method != "exhaustive":
            rivals = [subset for subset in rivals if subset < chosen[-1] or subset > chosen[-1]]
        chosen.append(min(rivals, key=aics.get))
    return [aics[subset] for subset in sorted(chosen, key=len)]


def aics_of(search):
    return [2 * step.k - 2 * step.loglik for step in search.steps]


def through_bounds(search):
    """The exact search by branch and bound, although so few subsets would be enumerated."""
    scorer = make_scorer(
        search.pool, ScaledDesign(search.design, search.outcome).training(np.ones(search.design.n_rows, bool))
    )
    hints = np.zeros((0, len(search.pool)), dtype=bool)
    with np.errstate(all="ignore"):
        if search.outcome.family.least_squares:
            return scorer, exhaustive.by_squares([scorer], len(search.pool), hints)[0]
        return scorer, exhaustive.by_likelihood(scorer, len(search.pool), hints)


@pytest.mark.parametrize(("family", "link"), FAMILIES)
def test_every_method_matches_brute_force(family, link):
    frame = mixed(family, link=link, weighted=True)
    formula = MIXED.removesuffix(" + offset(o)") if link == "inverse" else MIXED
    searches = {method: learner(frame, Search(formula, method=method), family, link) for method in METHODS}
    aics = all_aics(searches["exhaustive"])
    for method, search in searches.items():
        assert [step.label for step in search.steps] == list("123456")
        assert_allclose(aics_of(search), brute_force(aics, method), rtol=1e-8)
    assert searches["exhaustive"].models_tried == len(aics)
    found = through_bounds(searches["exhaustive"])[1][1:]
    scores = [aics[frozenset(np.flatnonzero(subset).tolist())] for subset in found]
    assert_allclose(scores, brute_force(aics, "exhaustive"), rtol=1e-8)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.integers(0, 10**6), st.sampled_from([0, 0.2, 3]), st.sampled_from([1, 1e-2, 1e-6, 0]), st.booleans()
)
def test_bounds_never_cut_the_best_subset(seed, signal, apart, factors):
    frame = simulate(60, 9, seed=seed, signal=signal)
    frame["x8"] = frame["x7"] - frame["x3"] + apart * frame["x8"]
    frame["f"] = np.random.default_rng(seed).choice(list("abcd"), 60)
    search = learner(frame, Search(f"y ~ {plus(9)}" + " + f + f:x0" * factors, method="forward", max_terms=1))
    scorer, found = through_bounds(search)
    every = exhaustive.by_enumeration(scorer, len(search.pool))
    scores = [scorer.misfit(subsets[1:]) + search.pool.charge(subsets[1:]) for subsets in (found, every)]
    assert_allclose(*scores, atol=1e-3 if apart == 0 else 1e-6)


@pytest.mark.parametrize(
    ("link", "effects"), [(0.8, [0.05]), (0.95, [0.2, -0.2]), (-0.8, [0.1]), (0.5, [1e4, 0])]
)
def test_bounds_match_brute_force_on_chains_of_correlated_effects(link, effects):
    random = np.random.default_rng(7)
    x = random.normal(size=(300, 12)) @ np.linalg.cholesky(toeplitz(link ** np.arange(12))).T
    y = x @ np.resize(effects, 12) + random.normal(size=300)
    search = learner(pd.DataFrame(x).add_prefix("x").assign(y=y), Search("y ~ ."))
    assert search.plan.route == "bounds"
    train = random.random((2, 300)) < 0.5
    predicted, _ = refit(search, train)
    for rows, found in zip(train, predicted, strict=True):
        centred = np.column_stack([x, y])[rows] - np.column_stack([x, y])[rows].mean(axis=0)
        factor = np.linalg.qr(centred, mode="r")
        for size, rss in enumerate(((found - y)[:, rows] ** 2).sum(axis=1), start=1):
            every = np.array([[*places, 12] for places in combinations(range(12), size)])
            least = np.abs(np.linalg.qr(factor.T[every].mT, mode="r")[:, -1, -1]).min() ** 2
            assert rss == pytest.approx(least, rel=1e-8)


def test_thirty_orthogonal_terms_are_taken_in_order_of_effect():
    random = np.random.default_rng(3)
    x = np.linalg.qr(np.column_stack([np.ones(200), random.normal(size=(200, 30))]))[0][:, 1:]
    frame = pd.DataFrame(x).add_prefix("x").assign(y=random.normal(size=200))
    search = learner(frame, Search("y ~ ."))
    order = np.argsort(-np.abs(frame["y"].to_numpy() @ x))
    for size, step in enumerate(search.steps, start=1):
        assert set(step.variables) == {f"x{number}" for number in order[:size]}
    assert search.models_tried == 2**30 - 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "negbin"])
def test_a_refit_is_the_whole_search_on_the_training_rows(method, family):
    frame = mixed(family, weighted=True, signal=0.03)
    search = learner(frame, Search(MIXED, method=method), family)
    train = np.random.default_rng(5).random(len(frame)) < 0.55
    (predicted,), (run,) = refit(pickle.loads(cloudpickle.dumps(search)), train, step=3)
    alone = learner(frame[train], Search(MIXED, method=method), family)
    assert [step.formula for step in alone.steps] != [step.formula for step in search.steps]
    assert_allclose(predicted[:, train], [step.fitted for step in alone.steps], atol=1e-6)
    assert_allclose(run.loglik[:, 0], [step.loglik for step in alone.steps], rtol=1e-7)
    assert_allclose(run.k[:, 0], [step.k for step in alone.steps])
    assert_allclose(run.coefficients[0], alone.coefficient_path()[3], atol=1e-5)


@pytest.mark.parametrize(("rows", "family"), [(300, "gaussian"), (60_000, "gaussian"), (3_000, "poisson")])
def test_resamples_searched_together_match_each_alone(rows, family):
    frame = simulate(rows, 14 if family == "gaussian" else 8, family, signal=0.05, weighted=True)
    spec = Search("y ~ . - o")
    train = np.random.default_rng(1).random((2, rows)) < np.array([[0.2], [0.9]])
    predicted, _ = refit(learner(frame, spec, family), train)
    for rows_used, found in zip(train, predicted, strict=True):
        fitted = [step.fitted for step in learner(frame[rows_used], spec, family).steps]
        assert np.abs(found[:, rows_used] - fitted).max() < 1e-6


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negbin"])
def test_an_absent_level_is_treated_as_in_a_plain_formula(family):
    frame, formula = mixed(family), "y ~ x0 + g"
    train = (frame["g"] != "p").to_numpy()
    predicted, (run,) = refit(learner(frame, Search(formula), family), train)
    expected, (plain,) = refit(learner(frame, Model(formula), family), train)
    assert_allclose(predicted[0, -1], expected[0, 0], rtol=1e-6)
    assert_allclose([run.k[-1], run.loglik[-1]], [plain.k[0], plain.loglik[0]], rtol=1e-6)
    assert run.remarks == {"undetermined": 1}


@pytest.mark.parametrize("method", METHODS)
def test_absent_levels_beside_aliased_columns_are_treated_as_in_plain_formulas(monkeypatch, method):
    frame = mixed(weighted=True).assign(z=lambda d: d.x0 - 2 * d.x1)
    frame["h"] = np.where(frame.g.isin(["p", "q"]), frame.g, np.where(frame.x3 > 3, "u", "v"))
    frame["y"] += frame.g.map({"p": 1, "q": -2}).fillna(0) + (frame.f == "a")
    train = np.array([frame.g != "p", (frame.f != "a") & (frame.g != "s"), frame.index > 9])
    search = learner(frame, Search("y ~ z + h + x0 + f + g + x1 + x2", method=method))
    monkeypatch.setattr(winners, "_as_formula", None)
    predicted, (run,) = refit(search, train, step=-1)
    monkeypatch.undo()
    monkeypatch.setattr(winners.DeficientSquares, "fit", lambda *_: None)
    expected, (plain,) = refit(search, train, step=-1)
    assert_allclose(predicted, expected, atol=1e-7)
    assert_allclose(run.coefficients, plain.coefficients, atol=1e-7)
    assert ((run.coefficients == 0) == (plain.coefficients == 0)).all()
    assert (run.k.tolist(), run.remarks) == (plain.k.tolist(), {"undetermined": 2})


def test_a_separated_training_set_is_treated_as_in_a_plain_formula():
    frame, formula = mixed("binomial"), "y ~ x0 + g"
    train = ((frame["g"] != "p") | (frame["y"] == 0)).to_numpy()
    predicted, (run,) = refit(learner(frame, Search(formula), "binomial"), train)
    assert_allclose(predicted[0, -1], refit(learner(frame, Model(formula), "binomial"), train)[0][0, 0])
    assert run.remarks == {"separated": 1}


def test_a_separated_step_stays_on_the_path_until_nothing_is_left_to_explain():
    frame = mixed("binomial", signal=1)
    frame["rare"] = np.where(frame.index == 0, "yes", "no")
    search = learner(frame, Search("y ~ x0 + x1 + x2 + rare", method="forward"), "binomial")
    assert [search.fit(step).separated for step in range(4)] == [0, 0, 0, 1]
    leaked = learner(frame.assign(x1=frame.y), Search("y ~ x0 + x1 + x2", method="forward"), "binomial")
    assert [step.variables for step in leaked.steps] == [("x1",)]
    assert np.isfinite(refit(search, frame.index != 0)[0]).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_forward_finds_planted_columns_among_many_more_than_rows(family):
    frame = simulate(150, 600, family, signal=0)
    eta = 1.3 * frame[["x50", "x300"]].apply(lambda x: (x - x.mean()) / x.std()).sum(axis=1)
    noise = np.random.default_rng(2).logistic(size=150)
    frame["y"] = eta + noise if family == "gaussian" else eta > noise
    search = learner(frame, Search("y ~ .", method="forward", max_terms=4), family)
    assert set(search.steps[1].variables) == {"x50", "x300"}
    assert all(step.loglik is None for step in search.steps)
    assert "601 columns" in search.criteria_withheld
    assert search.models_tried == 601 + 600 + 599 + 598


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize(
    ("rows", "terms", "family"), [(300, 45, "binomial"), (5_000, 11, "negbin"), (14_000, 8, "poisson")]
)
def test_the_shortlist_finds_what_fitting_every_move_finds(monkeypatch, method, rows, terms, family):
    frame, spec = simulate(rows, terms, family, signal=0.1), Search("y ~ . - o", method=method)
    assert stepwise.shortlist_size(rows) < terms
    shortlisted = [step.formula for step in learner(frame, spec, family).steps]
    monkeypatch.setattr(stepwise, "shortlist_size", lambda _: terms)
    assert shortlisted == [step.formula for step in learner(frame, spec, family).steps]


def test_a_small_study_fits_every_move():
    assert [stepwise.shortlist_size(rows) for rows in (20, 240, 1_333, 1_334, 10**6)] == [30, 30, 30, 29, 3]


@pytest.mark.parametrize(
    ("family", "method", "rows", "accepted"),
    [
        ("gaussian", "exhaustive", 100, 40),
        ("binomial", "exhaustive", 1_000, 40),
        ("binomial", "exhaustive", 100_000, 29),
        ("negbin", "exhaustive", 1_000, 36),
        ("binomial", "backward", 10_000, 842),
    ],
)
def test_the_documented_limits(family, method, rows, accepted):
    def plan(terms):
        none = np.arange(0)
        pool = TermPool(none, np.arange(terms), np.arange(-1, terms), none, none)
        return make_plan(pool, Search("y ~ .", method=method), make_family(family, None), rows)

    assert plan(accepted).most == accepted
    with pytest.raises(StudyError, match="too large to rerun"):
        plan(accepted + 1)


def test_a_qr_in_runs_of_rows_is_a_qr(monkeypatch):
    monkeypatch.setattr(squares, "_QR_WORK", 0)
    matrix = np.random.default_rng(0).normal(size=(122, 4)) * [1, 1e6, 1e-6, 0]
    basis, factor = squares.tall_qr(matrix)
    assert_allclose(basis.T @ basis, np.eye(4), atol=1e-12)
    assert_allclose(basis @ factor, matrix, rtol=1e-9)
    assert_allclose(np.abs(squares.tall_factor(matrix)), np.abs(np.linalg.qr(matrix, mode="r")), rtol=1e-9)


def test_forward_tells_apart_columns_that_are_nearly_collinear():
    random = np.random.default_rng(0)
    year = random.uniform(1990, 2020, 200)
    frame = simulate(200, 3).assign(t=year, y=((year - 2005) / 10) ** 3 + random.normal(size=200) / 10)
    for method in METHODS:
        search = learner(
            frame, Search("y ~ x0 + x1 + t + I(t^2) + I(t^3)", method=method, force=["t", "I(t^2)"])
        )
        assert search.steps[1].variables == ("t",)


def test_forced_terms_count_and_bring_their_margins():
    search = learner(mixed(), Search(MIXED, force="f : x0", max_terms=5))
    assert [step.label for step in search.steps] == ["3", "4", "5"]
    assert search.steps[0].formula == "y ~ x0 + f + x0:f + offset(o)"
    aics = {subset: aic for subset, aic in all_aics(search).items() if 5 in subset and len(subset) <= 5}
    assert_allclose(aics_of(search), brute_force(aics, "exhaustive"))
    assert (search.available, search.fit(1).origin, len(search.fit(1).design.terms)) == (3, "search", 4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_without_an_intercept(method, family):
    search = learner(simulate(80, 4, family), Search(f"y ~ 0 + {plus(4)}", method=method), family)
    assert_allclose(aics_of(search), brute_force(all_aics(search), method))


def test_leave_one_out_on_a_transformed_response():
    frame, scale = simulate(30, 3), Scale("log", 1, 0, 0)
    with np.errstate(all="ignore"):
        (run,) = learner(frame, Search("y ~ . - o"), scale=scale).refit(LeaveOneOut(30))
        (plain,) = learner(frame, Model("y ~ . - o"), scale=scale).refit(LeaveOneOut(30))
    assert_allclose(run.predicted[-1], plain.predicted[0])


def test_too_few_training_rows_fail_with_a_reason():
    frame, train = simulate(100, 12), np.arange(100) < 8
    predicted, (run,) = refit(learner(frame, Search("y ~ . - o", method="forward")), train)
    assert np.isfinite(predicted[0, :, 0]).tolist() == [True] * 6 + [False] * 6
    assert "as many coefficients" in run.failure
    predicted, (run,) = refit(learner(frame, Search("y ~ . - o", method="backward")), train)
    assert np.isnan(predicted).all()
    assert "too few training rows" in run.failure


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (Search("y ~ ."), "method='forward'"),
        (Search("y ~ .", method="backward"), "forward search or a Lasso"),
        (Search("y ~ x0 + x10", force="x100"), "Did you mean 'x10'"),
        (Search("y ~ x0 + x1", force=["x0", "x1"]), "no terms to choose"),
        (Search("y ~ x0*x1 + x2", force="x0:x1", max_terms=2), "3 terms are forced"),
        (Search("y ~ 0 + f + g"), "depend on which other terms"),
    ],
)
def test_refusals(spec, message):
    frame = simulate(60, 70).assign(f=list("abc") * 20, g=list("pqrs") * 15)
    with pytest.raises(StudyError, match=message):
        learner(frame, spec)


def test_an_exact_search_for_a_few_terms_among_many():
    frame = simulate(40, 60, seed=4, signal=0)
    search = learner(frame, Search("y ~ . - o", max_terms=2))
    x, y = frame.filter(like="x").to_numpy(), frame["y"]
    pairs = (np.column_stack([np.ones(40), x[:, pair]]) for pair in combinations(range(60), 2))
    assert search.steps[1].deviance == pytest.approx(min(np.linalg.lstsq(pair, y)[1][0] for pair in pairs))


@pytest.mark.parametrize(
    ("family", "bounds"), [("poisson", "CanonicalBounds"), ("gamma", "LikelihoodBounds")]
)
def test_an_exact_search_gives_up_rather_than_run_for_ever(monkeypatch, family, bounds):
    frame = simulate(100, 14, family, signal=0)
    search = learner(frame, Search("y ~ . - o"), family)
    monkeypatch.setattr(getattr(exhaustive, bounds), "most_nodes", 5)
    predicted, (run,) = refit(search, np.arange(100) < 80)
    assert np.isnan(predicted).all()
    assert "cannot finish" in run.failure
    with pytest.raises(FitError, match="cannot finish"):
        learner(frame, Search("y ~ . - o"), family)
