"""Searches that stop fitting a subset once it cannot win, against those that fit every one to the end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from selreport.models.glm.newton import maximise
from selreport.models.search import canonical, routes
from selreport.models.search.squares import ScaledDesign
from selreport.study.candidates import Search
from tests.models.search.building import learner, refit, simulate

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 + g + offset(o)"


def awkward(family, seed=0):
    """A skewed predictor, one wild value, and a level of three rows."""
    frame = simulate(160, 5, family, seed, weighted=True)
    frame["x1"] = np.exp(1.5 * (frame["x1"] - 3) / frame["x1"].std())
    frame.loc[7, "x2"] += 300 * frame["x2"].std()
    return frame.assign(g=np.where(frame.index < 3, "rare", np.resize(["a", "b"], len(frame))))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_no_fit_falls_below_its_bound(family, seed):
    search = learner(awkward(family, seed), Search(FORMULA.replace(" + g", ""), max_terms=1), family)
    pool, outcome, offset = search.pool, search.outcome, search.offset
    values, everything = ScaledDesign(search.design, outcome).values, np.ones((1, len(offset)), dtype=bool)
    subsets = np.vstack(list(pool.by_size()))
    owners = np.zeros(len(subsets), dtype=int)
    with np.errstate(all="ignore"):
        likelihood = canonical.CanonicalLikelihood(pool, values, outcome, offset, everything)
        early, finished = (likelihood.start(owners, subsets) for _ in range(2))
        least = likelihood.improve(early, np.full(len(subsets), -np.inf))  # stops at the first bound
        likelihood.improve(finished, np.full(len(subsets), np.inf))
        exact = np.array([maximise(values[own].T, outcome, offset).deviance for own in pool.covered(subsets)])
    assert_allclose(finished.deviance - finished.deviance[0], exact - exact[0], atol=1e-5)
    assert (early.deviance > finished.deviance + 0.01).any()
    assert np.isfinite(least).all()
    assert (least <= finished.deviance + 1e-9).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize(
    "options", [{"method": "forward"}, {"method": "backward"}, {"max_terms": 2}, {"force": "x4"}]
)
def test_searching_together_changes_nothing(monkeypatch, family, options):
    frame = awkward(family)
    train = np.random.default_rng(1).random((3, len(frame))) < 0.7
    train[0, :3], train[1, 7] = False, False
    predicted, (run,) = refit(learner(frame, Search(FORMULA, **options), family), train)
    monkeypatch.setattr(routes, "is_canonical", lambda _: False)
    expected, (alone,) = refit(learner(frame, Search(FORMULA, **options), family), train)
    assert_allclose(np.log(predicted + 1e-9), np.log(expected + 1e-9), atol=1e-5)
    assert_allclose([run.k, run.loglik], [alone.k, alone.loglik], rtol=1e-8)
    assert run.remarks == alone.remarks


def test_nearly_collinear_columns_are_left_to_the_careful_route():
    frame = simulate(200, 3, "binomial")
    frame["twin"] = frame["x0"] + 1e-7 * (frame["y"] + np.random.default_rng(0).normal(size=200))
    search = learner(frame, Search("y ~ x0 + x1 + twin + o", method="forward", force="x0"), "binomial")
    assert search.steps[1].variables == ("x0", "twin")


def test_remembered_subsets_are_those_of_a_fresh_search():
    frame, spec = simulate(120, 6, "binomial", signal=0.1), Search("y ~ . - o", method="forward")
    train = np.random.default_rng(1).random((6, 120)) < 0.6
    used, fresh = learner(frame, spec, "binomial"), learner(frame, spec, "binomial")
    (run,) = refit(used, train, step=1)[1]
    for search in (used, fresh):
        assert (search.columns_kept(1, train) == (run.coefficients != 0)).all()
    others = [[step and step.formula for step in search.other_terms(1, train)] for search in (used, fresh)]
    assert others[0] == others[1]
    assert any(others[0])
