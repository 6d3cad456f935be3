"""Penalised paths against glmnet, scikit-learn and their own optimality conditions."""

import json
import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from selreport.core.family import make_family
from selreport.core.resamples import LeaveOneOut
from selreport.errors import FitError, StudyError
from selreport.models.penalty import descent
from selreport.models.penalty.plan import require_feasible
from selreport.study.candidates import ElasticNet, Lasso, Model, Ridge
from tests.models.search.building import learner, refit, simulate

GLMNET = json.loads(Path(__file__).with_name("glmnet.json").read_text())["cases"]
FAMILIES = ["gaussian", "binomial", "poisson"]
EVERYTHING = "y ~ . + offset(o)"


def penalty(ratio, formula=EVERYTHING, **options):
    if 0 < ratio < 1:
        return ElasticNet(formula, l1_ratio=ratio, **options)
    return (Lasso if ratio else Ridge)(formula, **options)


def standardised(frame):
    x, weights = frame.filter(like="x").to_numpy(), (frame["w"] / frame["w"].sum()).to_numpy()
    sd = np.sqrt(weights @ (x - weights @ x) ** 2)
    return (x - weights @ x) / sd, sd, weights


def require_optimal(frame, path, ratio):
    """The Karush-Kuhn-Tucker conditions and the degrees of freedom, from the documented objective."""
    z, sd, weights = standardised(frame)
    family, response = path.outcome.family, (frame["y"] - frame["o"]).to_numpy()
    unit = np.sqrt(weights @ (response - weights @ response) ** 2) if family.least_squares else 1
    for step, coefficients in zip(path.steps, path.coefficient_path(), strict=True):
        assert step.failure is None
        l1, l2, slopes = step.penalty * ratio, step.penalty * (1 - ratio) / unit, coefficients[1:] * sd
        residuals = weights * (frame["y"].to_numpy() - step.fitted)
        gradient, active = residuals @ z - l2 * slopes, slopes != 0
        slack = 2e-6 * frame["y"].std()
        assert abs(residuals.sum()) < slack
        assert np.abs(gradient - l1 * np.sign(slopes))[active].max(initial=0) < slack
        assert np.abs(gradient)[~active].max(initial=0) < l1 + slack
        if int(step.label) % 10 == 0:
            curvature = weights * family.variance(step.fitted)
            centred = z[:, active] - curvature @ z[:, active] / curvature.sum()
            squares = np.linalg.svd(centred * np.sqrt(curvature)[:, None], compute_uv=False) ** 2
            freedom = (squares / (squares + l2)).sum() if l2 else active.sum()
            assert step.k == pytest.approx(freedom + 1 + family.extra_parameters, abs=1e-4)


@pytest.mark.parametrize("case", GLMNET, ids=["tall", "wide"])
def test_coefficients_match_glmnet(case):
    frame = pd.DataFrame(case["x"]).add_prefix("x").assign(w=case["w"], o=case["o"])
    for fit in case["fits"]:
        spec = penalty(fit["alpha"], penalties=fit["penalties"])
        path = learner(frame.assign(y=case["y"][fit["family"]]), spec, fit["family"])
        # Both sides stop iterating a little short of the minimum.
        assert_allclose(path.coefficient_path(), fit["coefficients"], atol=2e-5)


def test_a_screened_path_matches_scikit_learn():
    from sklearn.linear_model import lars_path

    frame = simulate(40, 500)
    path, (z, sd, _) = learner(frame, Lasso("y ~ . - o")), standardised(frame)
    knots, _, slopes = lars_path(z, (frame["y"] - frame["y"].mean()).to_numpy(), method="lasso")
    expected = [np.interp([-step.penalty for step in path.steps], -knots, column) for column in slopes]
    assert_allclose(path.coefficient_path()[:, 1:] * sd, np.transpose(expected), atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("ratio", [1, 0.1, 0])
@pytest.mark.parametrize("shape", [(120, 6), (30, 60), (30, 400)])
def test_the_default_path_is_optimal(family, ratio, shape):
    frame = simulate(*shape, family, weighted=True)
    path = learner(frame, penalty(ratio), family)
    require_optimal(frame, path, ratio)
    assert [step.label for step in path.steps] == [str(number) for number in range(1, 51)]
    assert path.steps[0].k == pytest.approx(1 + path.outcome.family.extra_parameters, abs=0.011)
    assert path.steps[0].variables == ("o",) or not ratio
    assert (path.steps[0].loglik is None) == (path.criteria_withheld is not None) == (shape[1] > 6)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(FAMILIES), st.sampled_from([1, 0.7]), st.sampled_from([8, 250]))
def test_copies_and_strong_effects_still_converge(seed, family, ratio, columns):
    frame = simulate(25, columns, family, seed, signal=2)
    frame["x3"], frame["x4"] = frame["x0"], frame["x1"] - frame["x2"]
    require_optimal(frame, learner(frame, penalty(ratio, penalties=[0.1, 1e-3]), family), ratio)


def test_rounding_does_not_decide_between_columns_that_tie():
    frame = simulate(200, 12)
    frame = frame.assign(**{f"x{12 + place}": 3 * frame[f"x{place}"] + 1 for place in range(4)})
    one, other = (learner(rows, Lasso(EVERYTHING)).coefficient_path() for rows in (frame, frame[::-1]))
    assert_allclose(one, other, rtol=2e-5, atol=1e-6)  # a jitter of 1e-11 would miss by 1e-3


def test_nearly_collinear_columns_converge_under_a_faint_penalty():
    frame = simulate(200, 4)
    frame["x3"] = frame["x0"] + 3e-6 * (frame["y"] + np.random.default_rng(0).normal(size=200))
    path = learner(frame, Lasso(EVERYTHING, penalties=[1e-8]))
    (plain,) = learner(frame, Model(EVERYTHING)).steps
    assert path.steps[0].deviance == pytest.approx(plain.deviance, rel=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("ratio", [1, 0.5, 0])
@pytest.mark.parametrize("columns", [5, 300])
def test_a_refit_learns_from_its_training_rows_alone(family, ratio, columns):
    frame = simulate(80, columns, family, weighted=True)
    frame.loc[0, "x1"] = 1e7
    spec = penalty(ratio, penalties=[0.3, 0.1, 0.02])
    train = np.random.default_rng(1).random((2, 80)) < np.array([[0.3], [0.9]])
    train[:, 0] = False
    predicted, (run,) = refit(pickle.loads(cloudpickle.dumps(learner(frame, spec, family))), train, step=2)
    for number, (rows, found) in enumerate(zip(train, predicted, strict=True)):
        alone = learner(frame[rows], spec, family)
        assert_allclose(found[:, rows], [step.fitted for step in alone.steps], atol=1e-4)
        assert_allclose(run.k[:, number], [step.k for step in alone.steps], atol=1e-3)
        assert_allclose(run.coefficients[number], alone.fit(2).coefficients, atol=1e-3)
        logliks = [alone.outcome.loglik(step.deviance) for step in alone.steps]
        assert_allclose(run.loglik[:, number], logliks, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("ratio", "columns"), [(1, 8), (0.5, 8), (0, 8), (1, 250)])
def test_one_penalty_alone_is_refitted_as_on_its_path(family, ratio, columns):
    path = learner(simulate(40, columns, family, weighted=True), penalty(ratio), family)
    train = np.random.default_rng(2).random((2, 40)) < 0.8
    predicted, (run,) = refit(path, train, step=30)
    for step in (0, 49, 30):
        alone, place = path.fixed_form(step)
        found, (own,) = refit(alone, train, step=place)
        assert_allclose(found[:, place], predicted[:, step], rtol=1e-3, atol=1e-4)
        assert_allclose(alone.fit(place).eta, path.fit(step).eta)
    assert_allclose(own.coefficients, run.coefficients, atol=1e-4)
    assert (path.columns_kept(30, train) == (run.coefficients != 0)).all()


@pytest.mark.parametrize("columns", [4, 25])
def test_resamples_solved_together_give_what_each_gives_alone(columns):
    frame = simulate(900, columns, "poisson", weighted=True)
    frame.loc[0, "x0"] = 1e4  # its prediction overflows
    path = learner(frame, penalty(0.5), "poisson").fixed_form(40)[0]
    train = np.random.default_rng(3).random((6, 900)) < np.linspace(0.2, 0.9, 6)[:, None]
    train[:, 0] = False
    alone = [refit(path, rows)[0][0] for rows in train]
    together = refit(path, train)[0][..., 1:]
    assert np.isfinite(together).all()
    assert_allclose(together, np.array(alone)[..., 1:], rtol=1e-4)


def test_spline_knots_are_relearned():
    frame, spec = simulate(80, 3), Lasso("y ~ ns(x0, 4) + x1", penalties=[0.01])
    train = (frame["x0"] > frame["x0"].quantile(0.3)).to_numpy()
    predicted, _ = refit(learner(frame, spec), train)
    assert_allclose(predicted[0, 0, train], learner(frame[train], spec).steps[0].fitted, atol=1e-8)


def with_factors(family="gaussian"):
    random, frame = np.random.default_rng(7), simulate(120, 3, family)
    frame["f"], frame["g"] = random.choice(list("abcd"), 120), random.choice(list("pq"), 120)
    return frame.assign(y=frame["y"] + (frame["f"] == "a") + (frame["f"] == "c") * (frame["g"] == "p"))


@pytest.mark.parametrize("formula", ["y ~ x0 + f + g", "y ~ f*g*x0", "y ~ f/g + f:x1", "y ~ ns(x0, 2)*g + f"])
@pytest.mark.parametrize("ratio", [1, 0])
def test_level_names_do_not_matter(formula, ratio):
    frame, spec = with_factors(), penalty(ratio, formula, penalties=[0.1, 0.01])
    renamed = frame.replace({"f": {"a": "z"}, "g": {"p": "z"}})
    train = np.array([frame.index >= 0, frame["f"] != "a"])
    paths = learner(frame, spec), learner(renamed, spec)
    assert_allclose(refit(paths[0], train)[0], refit(paths[1], train)[0], atol=1e-6)
    for path in paths:
        assert_allclose(path.fit(1).eta, path.steps[1].fitted, atol=1e-9)
        assert path.fit(1).origin == "penalty"


def test_an_absent_level_gets_the_average_effect():
    frame = with_factors()
    train = (frame["f"] != "b").to_numpy()
    predicted, (run,) = refit(learner(frame, Lasso("y ~ f")), train)
    assert_allclose(predicted[0][:, ~train], frame["y"][train].mean())
    assert run.remarks == {"undetermined": 1}


@pytest.mark.parametrize("formula", ["y ~ f*year", "y ~ f/year"])
def test_an_absent_level_is_predicted_sanely_far_from_the_origin(formula):
    frame = with_factors()
    frame["year"] = 2000 + np.random.default_rng(3).normal(size=120) * 10
    frame["y"] += (frame["year"] - 2000) / 10
    train = (frame["f"] != "b").to_numpy()
    predicted, _ = refit(learner(frame, Ridge(formula)), train)
    assert np.abs(predicted - frame["y"].mean()).max() < 5


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("ratio", [1, 0])
def test_the_path_ends_near_the_unpenalised_fit(family, ratio):
    frame, formula = with_factors(family), "y ~ x0 + x1 + f + g"
    (plain,) = learner(frame, Model(formula), family).steps
    last = learner(frame, penalty(ratio, formula), family).steps[-1]
    assert (last.k, last.loglik, last.terms) == pytest.approx((plain.k, plain.loglik, 4), abs=0.01)


def test_the_units_of_the_response_do_not_matter():
    frame = simulate(60, 5)
    small, large = (learner(frame.assign(y=frame["y"] * unit), ElasticNet("y ~ .")) for unit in (1e-6, 1e9))
    assert_allclose(small.coefficient_path() * 1e6, large.coefficient_path() / 1e9, atol=1e-7)


@pytest.mark.parametrize("ratio", [1, 0])
def test_separated_and_eventless_training_sets(ratio):
    frame = simulate(60, 3)
    frame["y"] = (frame["x0"] > 3.05).astype(float)
    path = learner(frame, penalty(ratio, "y ~ . - o"), "binomial")
    assert all(step.failure is None for step in path.steps)
    train = (frame["y"] == 0).to_numpy()
    predicted, (run,) = refit(path, train)
    assert_allclose(predicted, 0.5 / (train.sum() + 1), rtol=1e-3)
    assert run.remarks == {"separated": 1}


def test_leave_one_out_numbers_its_resamples():
    path = learner(simulate(300, 3), Ridge("y ~ .", penalties=[1e-9]))
    runs = list(path.refit(LeaveOneOut(300)))
    (plain,) = learner(simulate(300, 3), Model("y ~ .")).refit(LeaveOneOut(300))
    assert np.concatenate([run.owners for run in runs]).tolist() == list(range(300))
    assert_allclose(np.hstack([run.predicted for run in runs]), plain.predicted, atol=1e-7)


def test_a_fit_that_has_not_converged_is_never_reported(monkeypatch):
    monkeypatch.setattr(descent, "_MOST_STEPS", 1)
    path = learner(simulate(60, 3, "poisson"), Lasso(EVERYTHING), "poisson")
    assert "does not converge" in path.steps[2].failure
    assert np.isnan(path.steps[2].fitted).all()
    with pytest.raises(FitError, match="does not converge"):
        path.fit(2)


@pytest.mark.parametrize(("family", "columns"), [("gaussian", 4_000), ("binomial", 1_000)])
def test_a_path_beyond_the_size_limit_is_refused(family, columns):
    require_feasible(columns, 100_000, make_family(family, None), 1, 50)
    with pytest.raises(StudyError, match="too large to refit"):
        require_feasible(2 * columns, 100_000, make_family(family, None), 1, 50)


@pytest.mark.parametrize(
    ("formula", "family", "link", "message"),
    [
        ("y ~ x0", "negbin", None, "not for the negbin family"),
        ("y ~ x0", "gaussian", "log", "with the log link"),
        ("y ~ 0 + x0", "gaussian", None, "needs an intercept"),
        ("y ~ 1", "gaussian", None, "no terms"),
        ("y ~ x0 + x0:f", "gaussian", None, r"Write x0\*f"),
    ],
)
def test_refusals(formula, family, link, message):
    with pytest.raises(StudyError, match=message):
        learner(with_factors("poisson"), Lasso(formula), family, link)
