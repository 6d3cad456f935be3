"""Survival studies, on simulated data. R's answers come from reference/survival.R."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.checks import examination
from selreport.core.censoring import CensoringFactors, KaplanMeier, risk_by, standing_in
from selreport.core.survival import by_horizon
from selreport.data import open_table
from selreport.data.starter import starter_study
from selreport.findings import perturbation
from selreport.findings.metrics.concordance import concordance
from selreport.findings.proportionality import Proportionality
from selreport.study import Options

REFERENCE = Path(__file__).parents[1] / "reference"
R = json.loads((REFERENCE / "survival.json").read_text())
DATA = pd.read_csv(REFERENCE / "survival.csv")
TIED, ONES = DATA[["tied", "status"]].to_numpy(float), np.ones(len(DATA))
QUICK = {"jobs": 1, "repeats": 1, "folds": 5}


def defend(data, formula, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(perturbation, "SEEDS", 1)
        patch.setattr(examination, "GROWING", ())
        return sr.defend(data, [formula], **QUICK, **options)


def proportionality(formula, data=DATA, **options):
    summary = sr.compare(data, [formula], **QUICK, **options)._summary
    return Proportionality(summary.results.model(0), summary.validator, summary.results.splits.units)


def simulated(rows, censoring, seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=rows), "site": np.resize(list("abcd"), rows), "day": np.arange(rows)}
    )
    ends, lost = rng.exponential(np.exp(-0.8 * data.x)), censoring(data, rng.exponential(size=rows))
    return data.assign(time=np.minimum(ends, lost), status=(ends <= lost) * 1)


@pytest.fixture(scope="module")
def defense():
    return sr.defend(DATA, ["Surv(tied, status) ~ x + g"], **QUICK)


@pytest.mark.parametrize("case", R["zph"], ids=lambda case: case["formula"])
def test_the_score_tests_are_those_of_cox_zph(case):
    tests = proportionality(case["formula"], weights="w" if case["weighted"] else None).tests
    # Both sides iterate to the maximum, so they agree only to the stopping tolerance.
    assert_allclose([test.statistic for test in tests], case["chisq"], rtol=1e-5)
    assert [test.df for test in tests] == case["df"]


def test_copies_within_a_group_are_no_further_evidence():
    once = proportionality("Surv(time, status) ~ x + g").tests[1].p_value
    copies = pd.concat([DATA.assign(id=DATA.index)] * 4, ignore_index=True)
    assert (
        once / 100 < proportionality("Surv(time, status) ~ x + g", copies, group="id").tests[1].p_value < 0.01
    )


def test_concordance_is_that_of_r():
    within = (DATA.s == "u").to_numpy(np.intp)
    for key, weights, folds in (
        ("concordance", ONES, 0 * within),
        ("concordance_weighted_within", DATA.w.to_numpy(), within),
    ):
        value, influence = concordance(TIED, np.floor(DATA.x.to_numpy() * 4), weights, folds)
        assert_allclose([value, np.linalg.norm(influence)], R[key], rtol=1e-9)


def test_kaplan_meier_is_that_of_r():
    risk, influence = risk_by(TIED, ONES, 8)
    assert_allclose([1 - risk, np.linalg.norm(influence)], R["survival_at_8"][:2], rtol=1e-9)
    assert np.isnan(KaplanMeier.of(np.array([[1, 1], [2.0, 0]]), np.ones(2)).at(3))


def test_censoring_weights_give_each_part_its_kaplan_meier_risk():
    parts, weights = pd.factorize(DATA.g)[0], DATA.w.to_numpy()
    scoring, y = weights * standing_in(TIED, weights, 8, parts), TIED[:, 1] * (TIED[:, 0] <= 8)
    for rows in (parts == part for part in range(3)):
        assert_allclose(scoring[rows].sum(), weights[rows].sum())
        assert_allclose(np.average(y[rows], weights=scoring[rows]), risk_by(TIED[rows], weights[rows], 8)[0])


def test_the_true_risk_scores_best_when_censoring_follows_a_predictor():
    data = simulated(20_000, lambda data, draw: draw * np.exp(1.2 * data.x))
    follow_up, weights = data[["time", "status"]].to_numpy(), np.ones(len(data))

    def best_effect(columns):
        y, scoring, _ = by_horizon(follow_up, weights, CensoringFactors.of(columns), 0.7, "")
        return min((0.4, 0.6, 0.8, 1), key=lambda b: scoring @ (y + np.expm1(-0.7 * np.exp(b * data.x))) ** 2)

    assert best_effect({}) < best_effect({"x": data.x.to_numpy()}) == 0.8


@pytest.mark.parametrize(
    ("censoring", "options"),
    [
        (lambda data, draw: draw / np.where(data.site == "c", 3, 0.1), {"segments": "site"}),
        (lambda data, draw: 2.4 - 2 * data.day / len(data), {"time": "day"}),
    ],
)
def test_uneven_censoring_is_no_fault_of_the_model(censoring, options):
    found = defend(
        simulated(1_200, censoring), "Surv(time, status) ~ x", horizon=0.7, test_size=0.25, **options
    )
    assert found.verdict == "defensible"
    assert not found.checks.status.isin(["caution", "fail"]).any()


def test_a_changing_hazard_ratio_fails_and_is_given_early_and_late(defense):
    drift = defense.record.follow_up.drift
    assert defense.checks.status["proportional-hazards"] == "fail"
    assert (drift.early.variable, drift.early.end, drift.split) == ("g", "c", 5)
    assert_allclose([drift.early.ratio.estimate, drift.late.ratio.estimate], R["c_to_5_and_after"], rtol=1e-5)
    assert drift.course.y[0] < np.log(drift.overall) < drift.course.y[-1]
    assert "Surv(tied, status) ~ x + strata(g)" in defense.checks.remedy["proportional-hazards"]


def test_the_shorter_follow_up_can_be_pasted():
    data = DATA.assign(status=DATA.status + 1)
    tried = proportionality("Surv(tied, status) ~ x + g", data).shortened(1e-3)
    tests = proportionality(f"{tried['left']} ~ x + g", data).tests
    assert_allclose(min(1, 2 * min(test.p_value for test in tests[:-1])), tried["p"], rtol=1e-4)


def test_the_record_describes_the_follow_up(defense):
    own = defense.record.follow_up
    assert [own.median_survival, own.median_follow_up] == R["medians"]
    assert own.usual_horizon and own.events == DATA.status.sum() == sum(curve.events for curve in own.curves)
    at_risk = np.sum([curve.at_risk for curve in own.curves], axis=0)
    assert at_risk.tolist() == [(DATA.tied >= tick).sum() for tick in own.ticks]
    assert list(defense.metrics.index) == [
        "concordance",
        "auc",
        "brier",
        "observed_expected",
        "calibration_slope",
    ]
    # Times are coarse here, and a row is at risk for only a part of its last step.
    assert abs(defense.metrics.estimate["observed_expected"] - 1) < 0.03


def test_the_report_speaks_of_survival(defense, tmp_path):
    text = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]+>", "", defense.save(tmp_path / "a.html").read_text())
    assert all(words in text for words in ("(the default horizon)", "Kaplan–Meier alone", "Schoenfeld"))
    assert not re.search("logistic|cloglog|non-event|event rate|no predictors", text)
    assert not sr.verify(defense.save(tmp_path / "a.json"), DATA).differences


def test_a_copy_of_the_time_leaks_and_censored_rows_have_an_outcome():
    data = simulated(200, lambda data, draw: draw)
    data = data.assign(stay=np.log(data.time) + np.sin(data.day) / 15, x=data.x.mask(data.day % 6 == 0))
    checks = defend(data, "Surv(time, status) ~ x + stay", horizon=0.7).checks
    assert checks.status["leakage"] in ("caution", "fail")
    assert checks.status["excluded-rows"] == "pass"
    copied = defend(data.assign(stay=data.time.round(2)), "Surv(time, status) ~ x + stay").checks
    assert "stay nearly reproduces the response" in copied.message["leakage"]


@pytest.mark.parametrize(
    ("left", "words"),
    [
        ("Surv(z, time, status)", "(?i)start"),
        ("Surv(time, g)", "(?i)competing risks"),
        ("Surv(time, s)", "would be a guess"),
    ],
)
def test_what_is_not_one_time_to_one_event_is_refused(left, words):
    with pytest.raises(sr.SelreportError, match=words):
        sr.compare(DATA, [f"{left} ~ x"], **QUICK)


def test_the_codings_of_r_agree():
    data = DATA.assign(two=DATA.status + 1, flag=DATA.status == 1)
    fits = [sr.compare(data, [f"Surv(time, {name}) ~ x"], **QUICK) for name in ("status", "two", "flag")]
    assert len({fit.evidence.cv_mean.iloc[0] for fit in fits}) == 1


def test_init_offers_a_cox_model():
    table = open_table(DATA, Options())
    assert '# response = "Surv(time, status)"' in starter_study(table, "d.csv", None)
    assert "Surv" not in starter_study(table, "d.csv", "x")
    assert '\nresponse = "Surv(time, status)"' in starter_study(table, "d.csv", "Surv(time,status)")


def test_censoring_that_follows_a_predictor_makes_the_expected_error_rough(defense, tmp_path):
    data = simulated(400, lambda data, draw: draw * np.exp(data.x))
    biased = sr.defend(data, ["Surv(time, status) ~ x"], horizon=0.7, **QUICK)
    assert (biased.expected_error.rough, defense.expected_error.censoring_bias) == (True, False)
    assert "the error may be biased" in biased.save(tmp_path / "report.html").read_text()


def test_a_shared_frailty_widens_a_hazard_ratio_and_is_found(rng):
    patient, x = np.arange(400) // 4, rng.normal(size=400)
    lived = rng.exponential(np.exp(-x - rng.normal(size=100)[patient]))
    data = pd.DataFrame({"patient_id": patient, "x": x, "time": lived.clip(max=3), "status": lived < 3})
    checks = defend(data, "Surv(time, status) ~ x", goal="explanation", horizon=0.02).checks
    assert checks.status["leakage"] == "caution"
    assert "times as wide" in checks.message["leakage"]
