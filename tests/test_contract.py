"""What every kind of model must do. A new kind adds a line to KINDS; a new family is found by itself."""

import warnings
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.checks.registry import registry
from selreport.core import FittedModel, Learner, Resamples, Response
from selreport.core.metrics import Metric
from selreport.data import open_table
from selreport.models.glm import learner as glm
from selreport.models.scoring import score_rows
from selreport.study.options import FamilyName
from selreport.validation.crossvalidation import RefitInputs, cross_validate
from selreport.validation.workers import Workers, numerics

pytestmark = pytest.mark.usefixtures("fewer_reruns")

TERMS = "x + z + g"
SETTINGS = {"tweedie": {"power": 1.5}, "cox": {"horizon": 5}}  # by family, the options that it needs
LEFT = {"cox": "Surv(months, died)"}  # by family, a response that is not named after it
KINDS = {
    **{name: sr.Model(f"{LEFT.get(name, name)} ~ {TERMS}", family=name) for name in get_args(FamilyName)},
    "strata": sr.Model("Surv(months, died) ~ ns(x, 2) + z + strata(g)", family="cox"),
    "own zeros": sr.Model("zip ~ x + g + offset(z / 4) | z", family="zip"),
    "another link": sr.Model(f"binomial ~ {TERMS}", link="cloglog"),
    "spline": sr.Model("gaussian ~ ns(x, 3) * g"),
    "offset": sr.Model("poisson ~ x + offset(z / 4)", family="poisson"),
    "separated": sr.Model("binomial ~ x + decisive"),
    "exhaustive": sr.Search(f"gaussian ~ {TERMS}"),
    "forward": sr.Search(f"negbin ~ {TERMS}", method="forward", family="negbin"),
    "backward": sr.Search(f"binomial ~ {TERMS}", method="backward"),
    "refine": sr.Refine("bent ~ x + z", max_changes=1),
    "joint search": sr.Search("Surv(months, died) ~ x + z + strata(g)", method="forward", family="cox"),
    "joint refine": sr.Refine("ranked ~ x + z", max_changes=1, family="ordinal"),
    "lasso": sr.Lasso(f"binomial ~ {TERMS}", penalties=[0.05, 0.01]),
    "ridge": sr.Ridge(f"gaussian ~ {TERMS}", penalties=[1, 0.1]),
    "elastic net": sr.ElasticNet(f"poisson ~ {TERMS}", family="poisson", penalties=[0.2, 0.02]),
    "mixed": sr.Model("clustered ~ x + z + (1 | site)"),
    "mixed counts": sr.Model("clustered_counts ~ x + g + (1 | site)", family="poisson"),
    "bare": sr.Model("gaussian ~ x + z", rationale="bare"),
}
MIXED = ("mixed", "mixed counts")
each_kind = pytest.mark.parametrize("kind", KINDS)


@dataclass(frozen=True, kw_only=True)
class BareModel(FittedModel):
    """No likelihood, coefficients or residuals."""

    linear: FittedModel

    def record(self, designs, errors):
        return self.linear.record(designs, errors)


class BareLearner(Learner):
    """Gives only what a learner must, and leaves its refits to the default loop."""

    size = 1

    def __init__(self, design, outcome):
        self.design, self.outcome, self.linear = design, outcome, glm.Regression(design, outcome).fit()
        self.steps = (replace(self.linear.step, loglik=None),)

    def fit(self, step):
        return BareModel(self.design, self.outcome, self.steps[0], self.linear.eta, linear=self.linear)

    def pinned(self, step):
        return KINDS["bare"]

    def predict_from(self, train):
        matrix = self.design.matrix()
        return (matrix @ np.linalg.lstsq(matrix[train], self.outcome.y[train])[0])[None]


@pytest.fixture(autouse=True)
def with_the_bare_kind(monkeypatch):
    def make_learner(spec, designs, design, outcome):
        return (BareLearner if spec.rationale == "bare" else glm.Regression)(design, outcome)

    monkeypatch.setattr(glm, "make_learner", make_learner)


@pytest.fixture(scope="module")
def data():
    """Simulated, with a response named after each family."""
    rng, rows = np.random.default_rng(5), 150
    x, z, g = rng.normal(size=rows), rng.normal(size=rows), rng.choice(["a", "b", "c"], rows)
    mean = np.exp(0.8 + 0.6 * x - 0.3 * z + 0.5 * (g == "b"))
    event = (rng.logistic(size=rows) < 3.5 * np.log(mean) - 3.5) * 1
    return pd.DataFrame({"x": x, "z": z, "g": g, "decisive": event * (rng.random(rows) < 0.3)}).assign(
        gaussian=np.log(mean) + rng.normal(size=rows) / 2,
        binomial=event,
        poisson=rng.poisson(mean),
        negbin=rng.negative_binomial(2, 2 / (2 + mean)),
        gamma=rng.gamma(3, mean / 3),
        tweedie=rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        bent=x + z + x * z + rng.normal(size=rows) / 2,
        zip=rng.poisson(2 * mean) * (rng.random(rows) > 0.3),
        zinb=rng.negative_binomial(3, 3 / (3 + 4 * mean)) * (rng.random(rows) > 0.3),
        ordinal=np.digitize(3 * np.log(mean) + rng.logistic(size=rows), [1, 3, 4.5]),
        multinomial=np.array([*"uvw"])[
            (np.c_[0 * x, 2 * x, 2 * z] + rng.gumbel(size=(rows, 3))).argmax(axis=1)
        ],
        months=np.minimum(lived := np.ceil(rng.exponential(40 / mean**2)), seen := rng.integers(2, 30, rows)),
        died=lived <= seen,
        ranked=np.digitize(2 * (x + z + x * z) + rng.logistic(size=rows), [-1, 1]),
        site=(site := np.arange(rows) % 15),
        clustered=np.log(mean) + (effect := rng.normal(size=15)[site] / 2) + rng.normal(size=rows) / 2,
        clustered_counts=rng.poisson(mean * np.exp(effect)),
    )


def quickly(kind):
    own = {"predict_for": "known-groups"} if kind in MIXED else SETTINGS.get(KINDS[kind].family, {})
    return {"folds": 3, "repeats": 1, "subsamples": 20, **own}


@each_kind
def test_fast_refits_equal_fresh_fits(kind, data, rng):
    study = [KINDS[kind]], quickly(kind)
    learner = sr.compare(data, study[0], **study[1]).parts.results.learner(0)
    train = rng.random((3, len(data))) < 0.8
    with numerics():
        runs = list(learner.refit(Resamples(train, ~train), likelihood=True))
    owners, predicted, k = (
        np.hstack([getattr(run, name) for run in runs]) for name in ("owners", "predicted", "k")
    )
    for number, rows in enumerate(train):
        evidence = sr.compare(data[rows], study[0], **study[1]).evidence
        assert_allclose(k[:, number], evidence.k, rtol=1e-3)
        if kind not in ("bare", "separated"):  # one has no likelihood, and the other's is a limit
            assert_allclose(np.hstack([run.loglik for run in runs])[:, number], evidence.loglik, rtol=1e-5)
        for step, name in enumerate(evidence.index):
            fresh = sr.compare(data[rows], study[0], choose=name, reason="To test.", **study[1])
            expected = fresh.predict(data[~rows])
            if kind == "mixed":  # folds are fitted by maximum likelihood, and `predict` by REML
                assert_allclose(predicted[step, owners == number], expected, atol=0.02)
            else:
                assert_allclose(predicted[step, owners == number], expected, rtol=1e-4, atol=1e-5)


@each_kind
def test_an_exposure_is_defended_or_its_interval_is_refused(kind, data, tmp_path):
    if kind == "bare":
        with pytest.raises(sr.SelreportError, match="gives no estimate"):
            sr.defend(data, [KINDS[kind]], exposure="x", **quickly(kind))
        return
    defense = sr.defend(data, [KINDS[kind]], exposure="x", **quickly(kind))
    has_interval = defense.record.model.errors != "none"
    assert (defense.exposure.low[[defense.selected]] > 0).any() == has_interval
    assert (defense.verdict == "not defensible") != has_interval
    assert "the estimate for x" in defense.save(tmp_path / "report.html").read_text()


@each_kind
def test_it_is_defended_and_saves_predicts_renders_and_verifies(kind, data, tmp_path):
    defense = sr.defend(data, [KINDS[kind]], test_size=30, **quickly(kind))
    own = {
        "ordinal": ["proportional-odds"],
        "multinomial": ["proportional-odds"],
        "cox": ["proportional-hazards"],
    }.get(defense.record.model.family, [])
    assert set(defense.checks.index) == {
        code
        for code, one in registry().items()
        if one.with_exposure != "only" and one.only_with in (None, kind in MIXED and "random_effects")
    }.union(own)
    assert defense.checks.status["baseline"] == "pass"

    loaded = sr.load(defense.save(tmp_path / "results.json"))
    summary = defense._summary
    assert_allclose(
        loaded.predict(data.loc[summary.validator.sample.rows]),
        summary.results.step(summary.index).fitted,
        **({"atol": 0.02} if kind == "mixed" else {"rtol": 1e-6} if kind in MIXED else {}),
    )
    assert_allclose(
        loaded.predict(data.loc[summary.sealed.sample.rows]),
        defense.test_predictions.filter(
            regex=r"^p\(" if defense.record.model.classes else "^predicted"
        ).squeeze(),
        rtol=1e-4,
    )

    spoilt = data.astype({"x": object})
    spoilt.loc[0, "x"] = "unknown"
    scored = score_rows(loaded.record, open_table(spoilt, loaded.record.study.options))
    assert np.flatnonzero(scored.refused).tolist() == [0]
    assert_allclose(scored.predicted[1:], loaded.predict(data)[1:])

    if defense.record.response.kind in ("classes", "survival"):
        with pytest.raises(sr.SelreportError, match="no prediction interval"):
            loaded.predict(data, interval="prediction")
    elif defense.event is None:
        ends = loaded.predict(data, interval="prediction")
        # With extra zeros no row can lie below, and 150 may all be inside: test_extra_zeros.py has more rows.
        inside = data[defense.record.response.name].between(ends.low, ends.high).mean()
        assert inside > 0.9
        assert inside < 0.995 or defense.record.model.predictors

    if defense.record.model.errors != "none":
        with warnings.catch_warnings(action="ignore"):  # of a search, or of separation
            ends = loaded.predict(data, interval="confidence")
        assert_allclose(ends.predicted, loaded.predict(data))
        assert np.all((ends.low <= ends.predicted) & (ends.predicted <= ends.high) & (ends.low < ends.high))

    page = loaded.save(tmp_path / "report.html").read_text()
    assert defense.run_id in page
    refitted = kind not in ("bare", "separated", "mixed counts")
    assert ("fitted values differ by" in page or "relative hazards differ by" in page) == refitted
    assert (defense.record.model.statsmodels_gap is not None) == refitted
    assert ("None: statsmodels has no such estimate" in page) != refitted
    outcome = sr.verify(tmp_path / "report.html", data)
    assert (outcome.differences, outcome.not_rechecked) == ([], [])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("bare", *MIXED)])
def test_it_becomes_a_statsmodels_result(kind, data):
    found = sr.compare(data, [KINDS[kind]], **quickly(kind))
    result, ours = found.to_statsmodels(), found.coefficients
    if found.parts.model.predictors:  # statsmodels orders, names and transforms these in its own way
        assert_allclose(result.llf, found.evidence.loglik[found.selected])
        slopes = ours[~ours.index.str.contains("|", regex=False)].sort_values("estimate")
        params, errors = (np.ravel(one) for one in (result.params, result.bse))
        nearest = np.abs(params[:, None] - slopes.estimate.to_numpy()).argmin(axis=0)
        assert_allclose([params[nearest], errors[nearest]], slopes[["estimate", "std_error"]].T, rtol=1e-5)
        return
    assert list(result.params.index) == list(ours.index)
    assert_allclose(result.params, ours.estimate, rtol=1e-5, atol=1e-7)
    if ours.std_error.notna().all() and kind != "separated":
        assert_allclose(result.bse, ours.std_error, rtol=1e-5)
    assert_allclose(result.fittedvalues, found.predict(data), rtol=1e-5, atol=1e-7)


def test_checks_say_what_a_model_lacks_and_its_verdict_is_conditional_at_best(data):
    defense = sr.defend(data, [KINDS["bare"]], **quickly("bare"))
    lacking = [
        code
        for code, check in registry().items()
        if {"residuals", "coefficients"} & set(check.requires) and not check.only_with
    ]
    assert len(lacking) >= 8
    assert set(defense.checks.status[lacking]) == {"not assessed"}
    assert defense.checks.message["influence"] == "This kind of model has no residuals that can be tested."
    assert (defense.verdict, set(defense.record.grounds)) == ("conditional", {"challenger", "nonlinearity"})
    with pytest.raises(sr.SelreportError, match="no model of this kind"):
        defense.to_statsmodels()


def test_a_prediction_may_be_more_than_a_mean(data):
    class Classes(Response):
        prediction_shape = (3,)

    class Shares(BareLearner):
        def predict_from(self, train):
            return np.tile(np.bincount(y[train]) / train.sum(), (1, len(y), 1))

    y, results = pd.factorize(data.g)[0], sr.compare(data, ["gaussian ~ x"]).parts.results
    log_loss = Metric(
        "log_loss", "log loss", lambda seen, shares: -np.log((shares * np.eye(3)[seen]).sum(axis=-1))
    )
    response, learner = Classes("g", None, y, np.ones(len(y)), log_loss, False), results.learner(0)
    inputs = RefitInputs({"shares": Shares(learner.design, learner.outcome)}, response, results.splits)
    by_hand = [
        [-np.log(np.mean(y[folds != folds[row]] == y[row])) for row in range(len(y))]
        for folds in results.splits.folds
    ]
    assert_allclose(cross_validate(inputs, Workers(1))["shares"].losses[0], np.mean(by_hand, axis=0))
