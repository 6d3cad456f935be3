"""Intervals from `predict`, against statsmodels and planted truths."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import selreport as sr
from selreport.audit.diff import differing, result_pairs
from selreport.core.predictive import LEVELS, CountDistribution, ShareDistribution
from selreport.record.intervals import Covariance
from selreport.record.packing import pack, unpack

ROOT = Path(__file__).parents[2]
QUICK = {"folds": 3, "repeats": 1}
SIMULATION = runpy.run_path(str(ROOT / "benchmarks/intervals.py"))

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def data():
    """Simulated."""
    rng, rows = np.random.default_rng(8), 400
    x, w, site = rng.uniform(0, 2, rows), rng.integers(1, 30, rows), np.arange(rows) % 8
    s = rng.binomial(w, 0.2 + x / 4)
    return pd.DataFrame({"x": x, "w": w, "site": site, "s": s, "f": w - s}).assign(
        y=x + rng.normal(size=rows),
        fan=x + rng.normal(size=rows) * (0.1 + x**2),
        amount=np.exp(x + rng.normal(size=rows)),
        event=1 * (rng.logistic(size=rows) < x - 1),
        g=rng.choice(list("abc"), rows),
    )


@pytest.mark.parametrize(
    "case",
    [
        "The same, heavy tails",
        "Spread by level",
        "Log response, spread rises",
        "Lognormal fitted as gamma",
        "Tweedie, 20% zeros",
        "Weights",
        "Sampling weights",
        "50 groups, correlation 0.5",
        "Ridge, 64 columns",
        "Negative binomial",
        "Overdispersed proportions",
    ],
)
def test_prediction_intervals_cover_overall_and_at_low_and_high_variance(case):
    shares = np.mean([SIMULATION["coverage"](case, seed)[:3] for seed in range(6)], axis=0)
    assert 0.93 < shares[0] < 0.97
    assert_allclose(shares[1:], 0.95, atol=0.03)  # six data sets leave a quarter's share a point of noise


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ ns(x, 3) + g + I(2 * x)", {}),
        ("y ~ x * g", {"sampling_weights": "w"}),
        ("event ~ x + g", {"link": "probit"}),
        ("s ~ x + offset(log(w))", {"family": "poisson"}),
    ],
)
def test_confidence_intervals_use_the_covariance_of_the_coefficients(data, formula, options):
    found = sr.compare(data, [formula], **options, **QUICK)
    ends = found.predict(data, interval="confidence")
    result, known = found.to_statsmodels(), found.coefficients.dropna()
    matrix = pd.DataFrame(result.model.exog, columns=result.params.index)[known.index].to_numpy()
    covariance = result.cov_params().loc[known.index, known.index].to_numpy()
    reach = (
        np.sqrt((matrix @ covariance * matrix).sum(axis=1))
        * ((known.high - known.estimate) / known.std_error).mean()
    )
    link = result.model.family.link if hasattr(result.model, "family") else lambda mean: mean
    assert_allclose(link(ends.high) - link(ends.predicted), reach, rtol=1e-5)
    assert_allclose(link(ends.predicted) - link(ends.low), reach, rtol=1e-5)


def test_a_singular_cluster_robust_covariance_is_kept(data):
    found = sr.compare(data, ["y ~ poly(x, 4, raw = TRUE) * g"], group="site", **QUICK)
    ends = found.predict(pd.DataFrame({"x": [0], "g": ["a"]}), interval="confidence")
    assert_allclose(ends.loc[0], found.coefficients.loc["Intercept", ["estimate", "low", "high"]], rtol=1e-6)


def test_powers_of_a_year_give_the_intervals_of_an_orthogonal_polynomial(data):
    data = data.assign(year=1990 + 15 * data.x)
    raw, orthogonal = (
        sr.compare(data, [f"y ~ poly(year, 4, raw = {raw})"], **QUICK).predict(data, interval="confidence")
        for raw in ("TRUE", "FALSE")
    )
    assert_allclose(raw.high - raw.low, orthogonal.high - orthogonal.low, rtol=1e-4)


def test_a_wide_covariance_takes_under_two_bytes_a_cell(rng):
    data = pd.DataFrame(rng.normal(size=(1_500, 301))).add_prefix("x")
    found = sr.compare(data, ["x0 ~ ."], folds=2, repeats=1)
    covariance = found._intervals.covariance
    assert len(covariance.packed) < 2 * 301**2
    assert_allclose(np.linalg.norm(covariance.root(), axis=1), found.coefficients.std_error, rtol=1e-4)


def test_the_interval_of_a_smeared_mean_allows_for_the_smearing(data):
    found = sr.compare(data, ["log(amount) ~ 1", "amount ~ 1"], choose="m1", reason="To test.", **QUICK)
    ends = found.predict(data[:1], interval="confidence").iloc[0]
    # With no predictors the smeared estimate is the plain mean.
    reach = stats.t.ppf(0.975, 399) * data.amount.sem() / data.amount.mean()
    assert_allclose(ends, data.amount.mean() * np.exp([0, -reach, reach]), rtol=1e-6)


@pytest.mark.parametrize("trials", [None, 40])
def test_no_end_of_a_count_can_move_in(trials):
    mean = np.geomspace(0.01, 39.9, 200)
    truth, spread = stats.nbinom(3, 3 / (3 + mean)), CountDistribution(mean, mean + mean**2 / 3)
    if trials:
        truth = stats.binom(trials, mean / trials)
        spread = ShareDistribution(mean / trials, truth.var() / trials**2, np.full(200, 40.0))
    low, high = np.round(np.array(spread.interval(stats.norm.ppf(LEVELS))) * (trials or 1))
    held = truth.cdf(high) - truth.cdf(low - 1)
    assert (held >= 0.95).all()
    assert (held - np.minimum(truth.pmf(low), truth.pmf(high)) < 0.95).all()


def test_a_defense_its_record_and_a_comparison_agree(data, tmp_path):
    defense = sr.defend(data, ["fan ~ x + g"], subsamples=20, **QUICK)
    loaded, new = sr.load(defense.save(tmp_path / "results.json")), data[:5].assign(x=[0.1, 1.9, None, 1, 1])
    for kind in ("confidence", "prediction"):
        ends = loaded.predict(new, interval=kind)
        assert_frame_equal(ends, defense.predict(new, interval=kind))
        assert ends.predicted.equals(defense.predict(new))
        assert ends.isna().sum(axis=1).tolist() == [0, 0, 3, 0, 0]
    width = ends.high - ends.low
    assert width[1] > 5 * width[0]
    assert_allclose(
        sr.compare(data, ["fan ~ x + g"], **QUICK).predict(new, interval="prediction"), ends, rtol=0.1
    )

    def differences(shift):
        covariance = defense.record.intervals.covariance
        covariance = covariance.model_copy(update={"packed": pack(unpack(covariance.packed, 10) + shift)})
        intervals = defense.record.intervals.model_copy(update={"covariance": covariance})
        other = defense.record.model_copy(update={"intervals": intervals})
        return [pair.field for pair in differing(result_pairs(defense.record, other), other)]

    assert (differences(1), differences(1e6)) == ([], ["intervals.covariance.packed"])


@pytest.mark.parametrize("packed", ["not base 64!", pack(np.ones(2)), pack(np.ones(4)), "AAAA"])
def test_a_damaged_covariance_is_not_read(packed):
    with pytest.raises(ValueError, match="Covariance"):
        Covariance(columns=[0, 1], steps=[1, 1], packed=packed, critical=2, correction_error=0, caveats=[])


def test_trials_and_weights_come_from_the_new_rows(data):
    new = pd.DataFrame({"x": 1.0, "w": [4, 28, 0], "s": 0, "f": [4, 28, 0]})
    by_counts = sr.compare(data, ["cbind(s, f) ~ x"], **QUICK)
    by_weights = sr.compare(
        data.assign(p=data.s / data.w), ["p ~ x"], family="binomial", weights="w", **QUICK
    )
    ends = by_counts.predict(new, interval="prediction")
    assert_frame_equal(ends, by_weights.predict(new, interval="prediction"))
    assert_allclose(ends.high * new.w, [*stats.binom.ppf(0.975, [4, 28], 0.45), np.nan], atol=1.01)
    for found, needed in (by_counts, "number of trials"), (by_weights, "each row's weight"):
        with pytest.raises(sr.DataError, match=needed):
            found.predict(new[["x"]], interval="prediction")


@pytest.mark.parametrize(
    ("model", "rows", "options", "kind", "message"),
    [
        ("y ~ x", 400, {}, "predict", "Use 'prediction' for an outcome"),
        ("event ~ x", 400, {}, "prediction", "yes-or-no outcome has no prediction interval"),
        (sr.Lasso("y ~ x + g"), 400, {}, "confidence", "A penalty biases"),
        ("y ~ x", 9, {}, "prediction", "fewer than 10 rows"),
        ("y ~ x", 400, {"group": "g"}, "prediction", "fewer than 5 groups"),
    ],
)
def test_what_cannot_be_given_is_refused(data, model, rows, options, kind, message):
    with pytest.raises(sr.SelreportError, match=message):
        sr.compare(data[:rows], [model], **options, **QUICK).predict(data, interval=kind)


@pytest.mark.parametrize(
    ("models", "rows", "x", "kind", "message"),
    [
        (["y ~ x"], 30, 1, "prediction", "about 30 independent errors"),
        (["y ~ x"], 400, 9, "prediction", "far outside the fitted values in 1 row"),
        ([sr.Search("y ~ x + g")], 400, 1, "confidence", "no account of the search"),
        (["fan ~ x"], 400, 1, "confidence", "robust ones are clearly larger"),
        (["heavy ~ w"], 400, 1, "confidence", "predicted perfectly"),
        (["log(growth) ~ x", "growth ~ 1"], 400, 1, "confidence", "biases those means"),
    ],
)
def test_an_interval_that_may_be_too_narrow_says_so(data, models, rows, x, kind, message):
    data = data.assign(growth=np.exp(data.x + data.fan / 4))
    found = sr.compare(data.assign(heavy=data.w > 15)[:rows], models, **QUICK)
    with pytest.warns(UserWarning, match="too narrow") as warned:
        found.predict(data[:1].assign(x=x), interval=kind)
    first = warned.pop(UserWarning)
    assert message in str(first.message)
    assert first.filename == __file__


def test_an_earlier_record_gives_no_interval():
    path = next((ROOT / "tests/audit/fixtures/0.1.0").glob("*/results.json"))
    new = pd.DataFrame(
        {name: [None] for name in json.loads(path.read_text())["model"]["blueprint"]["variables"]}
    )
    with pytest.raises(sr.SelreportError, match="Run the study again"):
        sr.load(path).predict(new, interval="prediction")


def test_the_stored_root_and_aliases_do_not_hang_on_rounding(rng):
    """Another order of the rows stands in for another machine. Places are far from zero, and barely vary."""
    data = pd.DataFrame({"north": rng.normal(42, 0.002, 400), "west": rng.normal(-93, 0.002, 400)})
    data["g"], data["y"] = rng.choice(list("abcd"), 400), rng.normal(size=400)
    data["twin"] = (data.g == "b") * 1.0
    first, second = (
        sr.compare(rows, ["y ~ north + west + g + twin"], **QUICK).parts.results.model(0).aliases
        for rows in (data, data[::-1])
    )
    assert [first[0].equals, second[0].equals] == 2 * [{"g[T.b]": pytest.approx(1)}]
    first, second = (
        sr.defend(rows, ["y ~ north + west + g"], **QUICK).record.intervals.covariance
        for rows in (data, data[::-1])
    )
    assert (first.root().diagonal() > 0).all()
    assert first.packs_the_same(second)
