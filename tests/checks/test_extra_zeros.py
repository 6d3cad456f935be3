"""Zero-inflated and Tweedie models: their distribution, its checks and the report. All simulated."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.validation.workers import numerics

pytestmark = pytest.mark.usefixtures("without_repairs")
QUICK = {"folds": 3, "repeats": 1}


def table(rows=500, theta=None, odds=-1.0, seed=2):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.integers(0, 2, rows)})
    mean = np.exp(1.5 + data.a / 2) * (rng.gamma(theta, 1 / theta, rows) if theta else 1)
    return data.assign(y=rng.poisson(mean) * (rng.random(rows) > special.expit(odds + 1.5 * data.b)))


def fit(data, formula, family):
    summary = sr.compare(data, [formula], family=family, **QUICK).parts
    return summary.results.model(0), summary.model


def words(defense, tmp_path):
    return " ".join(re.sub("<[^>]+>", " ", defense.save(tmp_path / "report.html").read_text()).split())


@np.errstate(all="ignore")  # as a study runs
def test_each_row_has_its_own_distribution():
    data = table(200, theta=2)
    model, record = fit(data, "y ~ a | b", "zinb")
    one, slope, zero, by_b = (row.estimate for row in record.coefficients)
    mean, share = np.exp(one + slope * data.a.to_numpy()), special.expit(zero + by_b * data.b.to_numpy())
    counts, values = stats.nbinom(record.theta, record.theta / (record.theta + mean)), np.arange(600)[:, None]
    chances = (1 - share) * counts.pmf(values) + share * (values == 0)
    residuals, y, rows = model.outcome_residuals, data.y.to_numpy(), np.arange(200)
    variance = ((values - residuals.mean) ** 2 * chances).sum(axis=0)
    assert residuals.pearson == pytest.approx((y - residuals.mean) / np.sqrt(variance))
    assert model.variance_at(residuals.mean) == pytest.approx(variance)
    assert residuals.chance_of_zero == pytest.approx(chances[0])
    upper, uniform = chances.cumsum(axis=0)[y, rows], special.ndtr(residuals.normal)
    assert ((upper - chances[y, rows] - 1e-9 < uniform) & (uniform < upper + 1e-9)).all()

    above = chances[1:] / chances[1:].sum(axis=0)
    deviations = values[1:] - (values[1:] * above).sum(axis=0)
    moments = [(deviations**power * above).sum(axis=0) for power in (2, 3, 4)]
    assert np.array(residuals._above_zero[1:4]) == pytest.approx(np.array(moments), rel=1e-6)


def test_the_zeros_of_a_plain_model_get_a_formula_that_was_tried(defend):
    plain = defend(data := table(), ["y ~ a + b"], family="poisson", **QUICK)
    assert (plain.record.grounds[0], plain.checks.follows["dispersion"]) == ("zeros", "zeros")
    formula, gain = re.match(
        r"Use (.*) with family = 'zip'.* by ([\d.]+)", plain.checks.remedy["zeros"]
    ).groups()
    bic = sr.compare(data, ["y ~ a + b", formula], family="poisson", **QUICK).evidence.bic
    assert bic["m1"] - bic["m2"] == pytest.approx(float(gain), abs=0.06)


def test_overdispersion_points_to_zinb_and_misplaced_zeros_to_their_term(defend):
    checks = defend(table(theta=2), ["y ~ a + b | 1"], **QUICK).checks
    assert checks.status["dispersion"] == "fail"
    assert "family = 'zinb'" in checks.remedy["dispersion"]
    assert "Use y ~ a + b | b " in checks.remedy["zeros"]


def test_a_correct_model_passes_and_its_report_gives_the_extra_zeros(defend, tmp_path):
    data, fresh = table(), table(3_000, seed=3)
    defense = defend(
        data, {"plain": "y ~ a + b", "zip": "y ~ a | b"}, family="poisson", goal="explanation", **QUICK
    )
    assert (defense.checks.status[["dispersion", "zeros", "unequal-variance", "normality"]] == "pass").all()
    zero, by_b = defense.coefficients.iloc[2], defense.coefficients.iloc[3]
    found = defense.record.extra_zeros
    assert found.share.estimate == pytest.approx(special.expit(zero.estimate + by_b.estimate * data.b).mean())
    ratio = found.contrasts[0].ratio
    assert np.log([ratio.estimate, ratio.low]) == pytest.approx([by_b.estimate, by_b.low], rel=1e-5)
    assert f"It takes {found.share.estimate:.0%} of the rows" in words(defense, tmp_path)
    assert "scores only the mean; on BIC" in defense.paragraphs[1]
    ends = sr.load(defense.save(tmp_path / "results.json")).predict(
        fresh[fresh.a.abs() < 3], interval="prediction"
    )
    assert 0.94 < fresh.y[ends.index].between(ends.low, ends.high).mean() < 0.985


def test_a_fit_on_the_boundary_is_named(defend, rng, tmp_path):
    data = table(150).assign(y=lambda d: rng.binomial(8, special.expit(d.a / 3)))
    data["y"] = data.y.clip(1)
    defense = defend(data, ["y ~ a | b"], family="zinb", **QUICK)
    model, notes = defense.record.model, " ".join(defense.record.evidence[0].notes)
    assert (model.lacks, model.theta) == (["extra zeros", "overdispersion"], None)
    assert "no extra zeros" in notes
    assert "no finite maximum" not in notes
    assert "so it is in effect a Poisson regression" in words(defense, tmp_path)
    plain = sr.compare(data, ["y ~ a"], family="poisson", **QUICK)
    assert defense.evidence.loglik.iloc[0] == pytest.approx(plain.evidence.loglik.iloc[0], abs=0.01)


def test_a_wrong_tweedie_power_shows_in_the_zeros(defend, rng):
    data = table(400)
    mean = np.exp(1 + data.a / 2)
    rate = mean**0.7 / 0.7 / 2
    data["y"] = rng.gamma(rng.poisson(rate) * 7 / 3, mean / rate * 3 / 7)
    right, wrong = (defend(data, ["y ~ a"], family="tweedie", power=p, **QUICK).checks for p in (1.3, 1.8))
    assert right.status["zeros"] == "pass"
    assert "Leave 'power' out" in wrong.remedy["zeros"]


def found(code, data, formulas, family):
    summary = sr.compare(data, formulas, family=family, **QUICK).parts
    with numerics():
        return registry()[code].run(CheckInputs(summary, 0, {}))


def test_zeros_that_follow_a_variable_of_a_rival_alone_are_misplaced():
    finding = found("zeros", table(), ["y ~ a | 1", "y ~ a + b | 1"], "zip")
    assert (finding.status, finding.facts["column"]) == ("fail", "b")
    assert finding.facts["better"]["formula"].endswith("| b")


def test_extra_zeros_do_not_hide_unequal_spread_among_the_counts(rng):
    b = rng.integers(0, 2, 800)
    counts = rng.poisson(30 * np.where(b, rng.gamma(8, 1 / 8, 800), 1))
    data = pd.DataFrame({"b": b, "y": counts * (rng.random(800) > 0.7)})
    finding = found("unequal-variance", data, ["y ~ b | 1"], "zinb")
    assert finding.effect == pytest.approx(np.sqrt(1 + 30 / 8), rel=0.2)


def test_an_estimated_power_gives_no_pass_but_can_show_added_zeros(defend, rng):
    x = rng.normal(size=1_000)
    data = pd.DataFrame({"x": x, "y": rng.gamma(rng.poisson(3 * np.exp(0.6 * x)), np.exp(0.6 * x))})
    assert found("zeros", data, ["y ~ x"], "tweedie").reason == "estimated power"
    checks = defend(
        data.assign(y=data.y * (rng.random(1_000) > 0.3)), ["y ~ x"], family="tweedie", **QUICK
    ).checks
    assert "at high fitted values" in checks.message["zeros"]
