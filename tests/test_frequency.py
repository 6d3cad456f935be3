"""A table of counts in bundles, against the same table with its rows repeated.

Dealt into the same pools, the two must give one record, field by field. So a check or a finding that takes
the length of an array for n, or a plain mean of its rows, fails here.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.checks import repair
from selreport.core import Copies, bundles, exclusions
from selreport.findings import perturbation
from selreport.validation import comparison, shortcuts
from selreport.validation.candidates import BUNDLED_FAMILIES

RESPONSES = {
    "gaussian": "y",
    "binomial": "cbind(wins, losses)",
    "poisson": "visits",
    "negbin": "visits",
    "gamma": "amount",
    "ordinal": "grade",
    "multinomial": "grade",
}
# Hashes and the note on pools; what needs an order of the copies; dots, of which a bundle draws one.
DIFFERENT = re.compile(
    r"provenance|run_id|data\.notes|packed|statsmodels_gap|durbin|godfrey|charts\.(residuals|influence)\."
)


def counted(seed, total=2_000, rows=12):
    """Simulated, with skewed counts. The outcomes bend in `x`, and `w` matters only to `y`'s spread."""
    rng = np.random.default_rng(seed)
    x, g = rng.lognormal(0, 0.5, rows).round(2), rng.choice(list("abc"), rows)
    table = pd.DataFrame({"x": x, "g": g, "z": rng.integers(0, 2, rows), "w": rng.integers(1, 4, rows)})
    table = pd.concat([table] * 3, ignore_index=True)
    eta, size = (table.x - 1.2) ** 2 * 2 - 0.5 * table.x + 0.6 * (table.g == "b"), len(table)
    grade = np.digitize(eta + rng.logistic(size=size), [-0.5, 0.7])
    wins = rng.binomial(5, 1 / (1 + np.exp(-eta)))
    return table.assign(
        y=8 + eta + rng.normal(size=size) / np.sqrt(table.w),
        amount=rng.gamma(4, np.exp(eta / 3)),
        visits=rng.negative_binomial(2, 2 / (2 + np.exp(eta.clip(upper=2)))),
        event=(eta + rng.logistic(size=size) > 0).astype(int),
        grade=pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
        wins=wins,
        losses=5 - wins,
        n=1 + rng.multinomial(total - size, rng.dirichlet(np.full(size, 0.5))),
    )


@pytest.fixture
def small_bundles(monkeypatch):
    """Bundles from the smallest table, and the same shortcuts however many rows are held."""
    monkeypatch.setattr(bundles, "BUNDLED_BEYOND", 0)
    monkeypatch.setattr(bundles, "POOLS", 10)
    monkeypatch.setattr(shortcuts, "SMALL", 0)
    monkeypatch.setattr(perturbation, "FRESH_FOLDS", 0)


def repeated(sample):
    return replace(sample, counts=None).take(np.arange(len(sample)).repeat(sample.counts.astype(int)))


def written_out(monkeypatch, table, models, options):
    """The defense of the repeated rows, dealt into the same pools."""
    deal, seal = bundles.counted_out, comparison.seal

    def seal_then_repeat(*given):
        rest, test = seal(*given)
        return repeated(rest), replace(test, sample=repeated(test.sample))

    monkeypatch.setattr(comparison, "seal", seal_then_repeat)
    if "test_size" not in options:
        monkeypatch.setattr(exclusions, "counted_out", lambda *given: repeated(deal(*given)))
    return sr.defend(table, models, **options)


def fields(value, path=""):
    if not isinstance(value, dict | list | tuple):
        # A planted fault's p-value would pass for zero whatever n was.
        yield path, np.log(value) - 1 if path.endswith("p_value") and value else value
        return
    for key, one in value.items() if isinstance(value, dict) else enumerate(value):
        yield from fields(one, f"{path}.{key}")


def assert_same_record(found, expected):
    found, expected = (
        {path: value for path, value in fields(one.record.model_dump()) if not DIFFERENT.search(path)}
        for one in (found, expected)
    )
    # The solvers stop within a millionth, which a small gap or p-value magnifies.
    assert found == {
        path: pytest.approx(value, rel=1e-4, abs=1e-7) if isinstance(value, float) else value
        for path, value in expected.items()
    }


@pytest.mark.parametrize(
    ("response", "options", "fault"),
    [
        ("y", {"weights": "w", "goal": "explanation", "segments": ["g"]}, "nonlinearity"),
        ("event", {"test_size": 0.25}, "challenger"),
        ("visits", {"family": "poisson", "folds": "holdout"}, "influence"),
        ("grade", {"exposure": "z"}, "nonlinearity"),
    ],
)
def test_bundles_give_the_record_of_repeated_rows(small_bundles, monkeypatch, response, options, fault):
    table = counted(3, total=1_000)
    if fault == "influence":
        table.loc[0, ["x", "visits", "n"]] = 6, 300, 1
    monkeypatch.setattr(repair, "MOST_CHANGES", 1)
    models = [f"{response} ~ g", f"{response} ~ x + g + z"]
    options = {"frequency": "n", "folds": 3, "repeats": 1, "subsamples": 20} | options
    bundled = sr.defend(table, models, **options)
    assert len(bundled.predictions) <= 10 * len(table)
    assert bundled.checks.status[fault] == "fail"

    assert_same_record(bundled, written_out(monkeypatch, table, models, options))

    if response == "event":
        new = counted(4).assign(week=lambda own: own.index % 2, x=lambda own: own.x.mask(own.index < 2))
        found = sr.monitor(bundled, new, period="week")
        monkeypatch.setattr(bundles, "BUNDLED_BEYOND", np.inf)
        assert_same_record(found, sr.monitor(bundled, new, period="week"))


@pytest.mark.parametrize(
    ("models", "options"),
    [
        (["y ~ scale(x):g + center(z)", "y ~ poly(x, 2) + standardize(z)", "y ~ ns(scale(x), 3)"], {}),
        ([sr.Search("y ~ x + g + z + I(x^2)")], {"weights": "w"}),
        ([sr.Search("event ~ x + g + z", method="forward")], {}),
        ([sr.Search("amount ~ x + g + z", method="backward")], {"family": "gamma", "goal": "explanation"}),
        ([sr.ElasticNet("event ~ x + g + z", penalties=[0.1, 0.01]), "event ~ g"], {}),
        ([sr.Lasso("log(amount) ~ x + g + z")], {"goal": "explanation"}),
    ],
)
def test_so_do_learned_terms_searches_and_penalties(small_bundles, monkeypatch, models, options):
    monkeypatch.setattr(repair, "MOST_CHANGES", 1)
    table = counted(3, total=1_000)
    options = {"frequency": "n", "folds": 3, "repeats": 1, "subsamples": 20} | options
    bundled = sr.defend(table, models, **options)
    assert len(bundled.predictions) <= 10 * len(table)
    assert_same_record(bundled, written_out(monkeypatch, table, models, options))


@pytest.mark.parametrize("family", BUNDLED_FAMILIES)
def test_fits_equal_those_of_the_table_written_out(small_bundles, family):
    table, left = counted(1), RESPONSES[family]
    models = {"curve": f"{left} ~ ns(x, 3) + g", "steps": f"{left} ~ bin(x, bins = 3) + lump(g, n = 1)"}
    options = {"family": family, "folds": 2, "repeats": 1, "rule": "bic"}
    found = sr.compare(table, models, frequency="n", **options)
    expected = sr.compare(table.loc[table.index.repeat(table.n)].reset_index(drop=True), models, **options)
    exact = ["n", "k", "loglik", "aicc", "bic", "train_loss"]
    assert_allclose(found.evidence[exact], expected.evidence[exact], rtol=1e-7)
    assert_allclose(found.coefficients, expected.coefficients, rtol=1e-4, atol=1e-7)
    # The folds differ, and so do the knots that each learns.
    assert_allclose(found.evidence.cv_mean, expected.evidence.cv_mean, rtol=0.1)


def test_ten_million_on_four_rows():
    counts = np.array([6_900_000, 600_000, 2_000_000, 500_000])
    table = pd.DataFrame({"smoker": [0, 0, 1, 1], "ill": [0, 1, 0, 1], "n": counts})
    found = sr.compare(table, ["ill ~ 1", "ill ~ smoker"], frequency="n", repeats=1)
    row, losses = found.evidence.loc["m2"], -np.log([0.92, 0.08, 0.8, 0.2])
    assert row.n == found.predictions["count"].sum() == 10**7
    assert row.bic == pytest.approx(2 * counts @ losses + 2 * np.log(1e7), rel=1e-12)
    assert row.cv_mean == pytest.approx(counts @ losses / 1e7, rel=1e-5)
    slope = found.coefficients.loc["smoker"]
    assert (slope.estimate, slope.std_error) == pytest.approx((np.log(2.875), np.sqrt(np.sum(1 / counts))))
    gaps = losses + np.log([0.89, 0.11, 0.89, 0.11])
    error = np.sqrt(np.cov(gaps, fweights=counts) / 1e7)
    assert found.evidence.cv_diff_se["m1"] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("size", [4e6, 4e8])
def test_a_separated_table_gets_firths_estimate_however_large(size):
    table = pd.DataFrame({"x": [0, 1], "y": [0, 1], "n": [size, size]})
    found = sr.compare(table, ["y ~ x"], frequency="n", repeats=1)
    # Here it adds a half to each cell.
    assert_allclose(found.coefficients.estimate, np.log(2 * size + 1) * np.array([-1, 2]), rtol=1e-6)


def test_each_copy_draws_its_own_pool():
    frequency = np.tile([1.0, 30, 50_000], 100)
    rows, pools, sizes = bundles._deal(frequency)
    assert (np.bincount(rows, sizes) == frequency).all()
    in_fold = np.bincount(rows, sizes * (pools % 10 == 3))
    scores = (in_fold - 0.1 * frequency) / np.sqrt(0.09 * frequency)
    assert abs(scores.mean()) < 0.2
    assert scores.std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_copies_give_what_numpy_would_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    values, counts, levels = rng.normal(size=9).round(1), rng.geometric(0.2, 9), [0, *rng.random(4), 1]
    copies, whole = Copies(9, counts.astype(float)), values.repeat(counts)
    assert_allclose(copies.quantile(values, levels), np.quantile(whole, levels), atol=1e-12)
    assert_allclose([copies.mean(values), copies.std(values)], [whole.mean(), whole.std()])
    assert (values[copies.spaced(7)] == whole[Copies(len(whole)).spaced(7)]).all()
    drawn = (one.drawn(9, np.random.default_rng(0)) for one in (copies, Copies(len(whole))))
    assert (values[next(drawn)] == whole[next(drawn)]).all()


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("y ~ cr(x, df=3)", {}, r"cr\(x, df=3\) in 'm1'"),
        ("y ~ x + (1 | g)", {"predict_for": "known-groups"}, "the random effects"),
        ("y ~ x", {"time": "w"}, "the option 'time'"),
        ("amount ~ x", {"family": "tweedie"}, "the family"),
        ("y ~ x", {"group": "g"}, "the option 'group'"),
        ("y ~ x", {"folds": "loo"}, "more than 50 folds"),
    ],
)
def test_what_needs_every_copy_is_refused_before_they_are_made(model, options, cause):
    with pytest.raises(sr.SelreportError, match=f"counts 20,000,000 rows. With {cause}"):
        sr.compare(counted(0, 2 * 10**7), [model], frequency="n", **options)
