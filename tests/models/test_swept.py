"""A factor that is swept out gives what its indicator columns give, on simulated tables."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import selreport as sr
from selreport.core.resamples import LeaveOneOut, Resamples
from selreport.models.glm import swept_basis
from selreport.validation.workers import numerics


def table(rng, rows=500, towns=60):
    """Towns of very unequal size within regions, a skewed predictor, and a flag that only two rows have."""
    town = np.minimum(rng.geometric(4 / towns, rows), rng.integers(1, towns, rows))
    x, wealth = rng.lognormal(size=rows), rng.normal(size=towns)[town]
    eta = 0.4 * np.log(x) + 0.4 * wealth
    return pd.DataFrame(
        {
            "town": [f"t{one:02}" for one in town],
            "region": [f"r{one % 4}" for one in town],
            "kind": rng.choice(["a", "b", "c", "d"], rows, p=[0.6, 0.3, 0.09, 0.01]),
            "x": x,
            "epoch": 1.7e9 + 1e5 * rng.normal(size=rows),
            "wealth": wealth,
            "flag": np.arange(rows) < 2,
            "w": rng.integers(1, 4, rows),
            "y": np.exp(eta + rng.normal(size=rows) / 3),
            "event": (rng.logistic(size=rows) < eta - 1) * 1,
            "count": rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        }
    )


def learners(data, formula, monkeypatch, **options):
    """Swept, then plain."""
    for choose in (lambda design: next(one for one in design.terms if "town" in one.name), lambda _: None):
        monkeypatch.setattr(swept_basis, "factor_to_sweep", choose)
        yield sr.compare(data, [formula], folds=2, repeats=1, **options).parts.results.learner(0)


def refits(learner, resamples, **asked):
    with numerics():
        runs = list(learner.refit(resamples, likelihood=True, **asked))
    found = {key: np.hstack([getattr(run, key) for run in runs]) for key in ("predicted", "k", "loglik")}
    if asked:
        found["coefficients"] = np.vstack([run.coefficients for run in runs])
    return found | {
        key: sum(run.remarks.get(key, 0) for run in runs) for key in ("undetermined", "separated")
    }


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ town", {}),
        ("log(y) ~ x * kind + epoch + flag + town + offset(w / 9)", {"weights": "w"}),
        ("y ~ 0 + town + x + flag", {}),
        ("y ~ town + region + wealth + x + I(2 * x)", {}),
        ("y ~ x + wealth + region + relevel(town, 't03') + flag", {}),
        ("y ~ I(x + wealth) + x + town", {}),
        ("y ~ ns(x, 3) + lump(kind) + town", {}),
        ("y ~ x + flag + town", {"family": "gamma"}),
        ("event ~ x + flag + region + town", {}),
        ("event ~ ns(x, 2) + town", {"link": "cloglog"}),
        ("I(y > 0.7) ~ x + town", {"weights": "w"}),
        ("count ~ x + town + offset(log(w))", {"family": "poisson"}),
        ("count ~ x + town", {"family": "negbin"}),
    ],
    ids=str,
)
def test_fits_and_refits_equal_those_on_the_plain_matrix(formula, options, rng, monkeypatch):
    data = table(rng)
    swept, plain = learners(data, formula, monkeypatch, **options)
    assert isinstance(swept.basis, swept_basis.SweptBasis)
    ours, theirs = swept.steps[0], plain.steps[0]
    assert (ours.k, ours.notes) == (theirs.k, theirs.notes)
    assert ours.loglik == pytest.approx(theirs.loglik, rel=1e-8)
    assert_allclose(swept.fit().coefficients, plain.fit().coefficients, rtol=1e-5, atol=1e-5)
    train = rng.random((4, len(data))) < 0.8
    train[0, :2] = False
    ours, theirs = (refits(one, Resamples(train, ~train), coefficients_of=0) for one in (swept, plain))
    assert ours["undetermined"]
    for key, values in theirs.items():
        assert_allclose(ours[key], values, rtol=2e-5, atol=2e-5, err_msg=key)


def test_a_fold_that_alone_is_separated_gets_firths_estimate(rng, monkeypatch):
    data = table(rng, 300, 9).assign(town=np.repeat(list("abcdefghij"), 30))
    data["event"] = np.where(data.town == "c", data.index == 60, data.index % 3 == 0) * 1
    train = np.array([data.index != 60, data.index != 61])
    ours, theirs = (
        refits(one, Resamples(train, ~train)) for one in learners(data, "event ~ x + town", monkeypatch)
    )
    assert ours["separated"] == theirs["separated"] == 1
    assert_allclose(ours["predicted"], theirs["predicted"], atol=1e-6)


def test_leaving_one_out_equals_that_on_the_plain_matrix(rng, monkeypatch):
    both = learners(table(rng), "y ~ x + town", monkeypatch)
    ours, theirs = (refits(one, LeaveOneOut(500)) for one in both)
    for key, values in theirs.items():
        assert_allclose(ours[key], values, rtol=1e-9, err_msg=key)


def test_a_large_factor_is_swept_out_unasked_and_equals_statsmodels(rng):
    data = table(rng, 1_500, 150)
    found, theirs = sr.compare(data, ["y ~ x + town"]), smf.ols("y ~ x + town", data).fit()
    assert isinstance(found.parts.results.learner(0).basis, swept_basis.SweptBasis)
    assert_allclose(found.coefficients.estimate[theirs.params.index], theirs.params, atol=1e-9)
    assert found.evidence.loglik.iloc[0] == pytest.approx(theirs.llf)


@pytest.mark.parametrize("others", ["x", "x + kind"])
def test_a_missing_level_is_predicted_alike_with_and_without_an_intercept(others, rng):
    data = table(rng, 120, 20).assign(town=["lone", *np.resize(list("abc"), 119)])
    scores = sr.compare(data, [f"y ~ town + {others}", f"y ~ 0 + town + {others}"]).evidence.cv_mean
    assert scores.iloc[0] == pytest.approx(scores.iloc[1])


def test_no_level_among_hundreds_overshoots(rng):
    """Firth's estimate for a level alone adds half an event and half a non-event."""
    town = rng.integers(400, size=4_000)
    data = pd.DataFrame(
        {"town": town.astype(str), "event": (rng.random(4_000) < 0.9 * (town < 3) + 0.003) * 1}
    )
    found = sr.compare(data.assign(town="t" + data.town), ["event ~ town"], folds=2, repeats=1)
    events = data.groupby("town").event
    expected = (events.transform("sum") + 0.5) / (events.transform("size") + 1)
    assert_allclose(found.parts.results.step(0).fitted, expected, rtol=1e-6)
