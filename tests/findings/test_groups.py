"""What a study with random effects reports and checks, on the simulated rows of reference/groups.R."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.errors import FitError
from selreport.findings.groups import variance_shares
from selreport.models.joint import learner
from selreport.models.mixed.groups import one_step_shifts, refit_without
from selreport.report.display import Display
from selreport.report.documents import _write_html
from selreport.report.figures import groups as charts
from selreport.validation.workers import numerics

REFERENCE = Path(__file__).parents[1] / "reference"
DATA = pd.read_csv(REFERENCE / "groups.csv")
ANSWERS = json.loads((REFERENCE / "groups.json").read_text())["answers"]
SLOPES, CROSSED = list(ANSWERS)[:2]
QUICK = {"folds": 3, "repeats": 1, "subsamples": 20, "jobs": 1}
KNOWN = QUICK | {"predict_for": "known-groups"}


def defended(formula, **options):
    return sr.defend(DATA, [formula], **QUICK, **options)


def text_of(defense):
    page = re.sub(r"(?s)<(style|script).*?</\1>", "", _write_html(defense.record, {}))
    return " ".join(re.sub("<[^>]*>", "", page).split())


def checked(data, formula, code, **options):
    with numerics():
        return registry()[code].run(CheckInputs(sr.compare(data, [formula], **QUICK, **options).parts, 0, {}))


@pytest.mark.parametrize("formula", ANSWERS)
def test_variances_shares_and_effects_equal_those_of_lme4_and_performance(formula):
    r = ANSWERS[formula]
    found = sr.compare(DATA, [formula], family=r["family"], group="g", **QUICK)
    # lme4 stops its search, and its search for the modes, sooner than we do.
    parts, close = found.variance_components, {"rtol": 3e-3, "atol": 5e-4}
    assert_allclose(parts.variance, r["variance"], **close)
    assert_allclose(parts.filter(like="corr").stack().dropna().to_numpy(float), r["correlation"], **close)
    for column in ("estimate", "std_error"):
        assert_allclose(found.group_effects[column], r[column], **close)
    assert found.group_effects.group[0] == "unit-A"
    shares = variance_shares(found.parts.results.model(0), found.parts.validator)
    assert shares.summary == pytest.approx(r["shares"], abs=1e-3)


def test_the_other_error_is_that_of_the_other_study(tmp_path):
    new = sr.defend(DATA, ["y ~ x + (1 | g)"], **QUICK | {"folds": 10})
    known = sr.defend(DATA, ["y ~ x + (1 | g)"], **KNOWN | {"folds": 10})
    for one, other in ((new, known), (known, new)):
        (split,) = one.record.groups.others
        assert split.loss.estimate == pytest.approx(other.evidence.cv_mean.iloc[0])
        assert split.baseline == pytest.approx(other.record.performance.baseline.cv_mean)
    assert "Predicts forNew g groups; the errors below are for those. For more rows of known g" in text_of(
        new
    )
    page = text_of(known)
    for words in ("mixed-effects linear", "REML", "Satterthwaite", "The groups’ effects alone give"):
        assert words in page
    assert "Rows were treated as independent" not in page
    loaded = sr.load(known.save(tmp_path / "results.json"))
    pd.testing.assert_frame_equal(loaded.variance_components, known.variance_components)
    between, within = loaded.variance_components.variance
    assert loaded.statistics["icc"] == pytest.approx(between / (between + within))
    with pytest.raises(sr.SelreportError, match="holds no rows"):
        _ = loaded.group_effects


def test_crossed_factors_say_which_groups_are_new():
    defense = defended(CROSSED, group="g")
    assert [(one.new, one.known) for one in defense.record.groups.others] == [
        ([], ["h", "g"]),
        (["h"], ["g"]),
    ]
    assert "New g groups with known h groups" in text_of(defense)
    assert defense.checks.status["few-groups"] == "pass"
    assert checked(DATA, CROSSED, "few-groups", group="h").status == "caution"
    assert checked(DATA[DATA.g < "unit-E"], "y ~ x + (1 | g)", "few-groups").status == "fail"


def test_no_group_is_named_unless_that_is_asked_for():
    wild = DATA.assign(y=DATA.crossed + 15 * (DATA.g == "unit-C"))
    hidden, shown = (
        sr.defend(wild, ["y ~ x + (1 | g)"], exposure="x", group_labels=asked, **QUICK)
        for asked in (False, True)
    )
    assert "unit-" not in text_of(hidden) + hidden.record.model_dump_json()
    assert "the g group of row 14" in hidden.checks.message["influential-groups"]
    assert hidden.checks.status["influential-groups"] == "fail"
    assert "g “unit-C”" in shown.checks.message["influential-groups"]
    ((_, axes),) = charts.draw(shown.record, Display.of(shown.record))
    assert axes.get_yticklabels()[0].get_text() == "unit-C"


def test_a_gain_from_the_groups_is_not_credited_to_the_predictors(rng):
    data = DATA.assign(y=DATA.crossed - DATA.x, idle=rng.normal(size=len(DATA)))
    predicting, explaining = (
        sr.defend(data, ["y ~ idle + (1 | g)"], goal=goal, **KNOWN) for goal in ("prediction", "explanation")
    )
    assert predicting.checks.status["baseline"] == "pass"
    assert "The gain may all be the groups’." in predicting.checks.message["baseline"]
    assert "predictors are not shown to add anything" in text_of(predicting)
    assert (explaining.verdict, explaining.record.grounds) == ("not defensible", ["baseline"])


def test_a_plain_winner_has_clustered_errors_under_either_prediction():
    models, choice = ["y ~ x + w", SLOPES], {"choose": "m1", "reason": "To test."}
    known, grouped = (
        sr.compare(DATA, models, **KNOWN, **choice),
        sr.compare(DATA, models[:1], group="g", **QUICK),
    )
    assert_allclose(known.coefficients, grouped.coefficients)
    with pytest.raises(sr.SelreportError, match="no random effects"):
        _ = known.variance_components


@pytest.mark.parametrize("formula", ["count ~ x + (scale(x) | g)", "event ~ x + (1 | g)"])
def test_the_equation_gives_a_new_groups_prediction(formula):
    defense = defended(formula, family=ANSWERS[formula[:5] + " ~ x + w + (1 | g)"]["family"])
    page, x = text_of(defense), 1.5
    written = re.search("v = (.*?) That is", page)[1].replace("−", "-").replace("×", "*")
    v = eval(written.replace("scale(x)", f"({(x - DATA.x.mean()) / DATA.x.std()})"))
    eta, (z, weights) = (
        defense.coefficients.estimate @ np.array([1, x]),
        np.polynomial.hermite_e.hermegauss(40),
    )
    counts = "exp(η + v / 2)" in page
    by_hand = np.exp(eta + v / 2) if counts else np.average(expit(eta + z * np.sqrt(v)), weights=weights)
    assert defense.predict(pd.DataFrame({"x": [x], "g": ["new"]}))[0] == pytest.approx(by_hand, rel=1e-6)
    assert ("How the columns are computed" in page) == counts


@pytest.mark.parametrize("formula", list(ANSWERS)[:3])
def test_leaving_out_a_group_equals_fitting_without_it(formula):
    options = QUICK | {"family": ANSWERS[formula]["family"], "group": "g"}
    model = sr.compare(DATA, [formula], **options).parts.results.model(0)
    groups = model.design.random[0][1]
    with numerics():
        steps = dict(one_step_shifts(model, groups))
        group = max(steps, key=lambda one: np.abs(steps[one]).max())
        deletion = refit_without(model, groups.codes == group, groups.size)
    fresh = sr.compare(DATA[groups.codes != group], [formula], **options).coefficients
    assert_allclose(deletion.coefficients, fresh.estimate, atol=1e-5)
    # The step holds the variances, and Laplace's errors come from the whole Hessian.
    assert_allclose(deletion.shifts, (fresh.estimate - model.coefficients) / fresh.std_error, rtol=0.05)
    assert_allclose(steps[group], deletion.shifts, atol=0.2)


def test_one_step_is_generalised_least_squares_without_the_group():
    found = sr.compare(DATA, [SLOPES], **QUICK)
    model, recorded, x = (
        found.parts.results.model(0),
        found.parts.model,
        np.c_[DATA.x * 0 + 1, DATA.x, DATA.w],
    )
    groups = model.design.random[0][1]
    within = (
        x[:, :2] @ recorded.random[0].covariance @ x[:, :2].T * np.equal.outer(groups.codes, groups.codes)
    )
    precision = np.linalg.inv(within + recorded.dispersion * np.eye(len(x)))
    for group, shifts in one_step_shifts(model, groups):
        weighted = x.T @ precision * (groups.codes != group)
        change = np.linalg.solve(weighted @ x, weighted @ DATA.y) - model.coefficients
        assert_allclose(shifts, change / found.coefficients.std_error, atol=1e-5)


def test_a_level_that_one_group_alone_has_makes_no_group_influential():
    data = DATA.assign(f=np.where(DATA.g == "unit-D", "rare", "usual"))
    assert checked(data, "y ~ x + f + (x | g)", "influential-groups").status == "pass"


def test_a_singular_fit_is_named_with_a_simpler_formula():
    # Every group has the same slope exactly.
    own = DATA.groupby("g").apply(lambda one: np.polyfit(one.x, one.crossed, 1)[0], include_groups=False)
    data = DATA.assign(y=DATA.crossed + (1 - DATA.g.map(own)) * DATA.x)
    found = checked(data, "y ~ x + (x | g)", "singular-fit")
    assert (found.status, found.facts["simpler"]["formula"]) == ("caution", "y ~ x + (1 | g)")
    aic = sr.compare(data, ["y ~ x + (x | g)", "y ~ x + (1 | g)"], **QUICK).evidence.aic
    assert found.facts["simpler"]["aic_change"] == pytest.approx(aic.diff().iloc[1])
    assert checked(DATA, SLOPES, "singular-fit").status == "pass"


@pytest.mark.parametrize("shape", [None, "skewed", "light"])
def test_the_shape_of_the_effects_is_seen(shape, rng):
    g, normal = np.arange(120).repeat(4), rng.normal(size=120)
    effects = {None: normal, "skewed": np.exp(normal), "light": np.sign(normal)}[shape]
    data = pd.DataFrame({"g": g, "y": effects[g] + rng.normal(size=len(g)) / 3})
    found = checked(data, "y ~ 1 + (1 | g)", "effect-distribution")
    assert found.status == ("caution" if shape else "pass")
    assert (found.facts["shape"] == "light") == (shape == "light") or not shape


def test_clustered_errors_are_offered_a_mixed_formula_that_was_tried():
    data = DATA.assign(y=DATA.crossed + 3 * DATA.w)[["y", "x", "g"]]
    defense = sr.defend(data, ["y ~ x"], **QUICK)
    aic = sr.compare(data, ["y ~ x", "y ~ x + (1 | g)"], **QUICK).evidence.aic
    gain = -aic.diff().iloc[1]
    assert (
        f"y ~ x + (1 | g). In a trial, its AIC is {gain:.1f} points lower" in defense.checks.remedy["leakage"]
    )
    assert defense.record.groups is None
    assert "singular-fit" not in defense.checks.index


@pytest.mark.parametrize("folds", [3, "holdout"])
def test_every_group_of_two_rows_keeps_one_for_training(folds, rng):
    g = np.arange(60).repeat(2)
    data = pd.DataFrame({"g": g, "y": rng.normal(size=60)[g] + rng.normal(size=120)})
    resamples = sr.compare(
        data, ["y ~ 1 + (1 | g)"], **KNOWN | {"folds": folds}
    ).parts.results.splits.resamples
    assert all(len(set(g[train])) == 60 for train in resamples.train)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (CROSSED, {}, "is crossed, so say what is to be predicted"),
        ("y ~ x", {"predict_for": "new-groups"}, "no candidate has any"),
        (SLOPES, {"group": "g", "predict_for": "known-groups"}, "no group would be known"),
        (SLOPES, {"fold_column": "h"}, "split groups of 'g'.*predict_for = 'known-groups'"),
        (SLOPES, {"fold_column": "w", "predict_for": "known-groups"}, "no group would be known"),
        (SLOPES, {"test_data": DATA.assign(x=-DATA.x)}, "shares values of 'g'.*predict_for = 'known-groups'"),
        (
            SLOPES,
            {"test_data": DATA.assign(g="other"), "predict_for": "known-groups"},
            "not test known groups",
        ),
    ],
)
def test_a_contradiction_is_refused_with_the_way_out(formula, options, message):
    with pytest.raises(sr.SelreportError, match=message):
        sr.compare(DATA, [formula], **options)


def test_a_candidate_that_does_not_converge_stays_in_the_matrix(monkeypatch):
    def never(*_):
        raise FitError("the fit does not converge")

    monkeypatch.setattr(learner, "highest_maximum", never)
    defense = sr.defend(DATA, ["y ~ x", SLOPES], **QUICK)
    assert defense.evidence.failure["m2"] == "the fit does not converge"
    assert "the fit does not converge" in text_of(defense)
    assert defense.record.model.errors == "cluster-robust"


def test_a_study_file_and_flags_set_the_options(command, tmp_path):
    DATA.to_csv(tmp_path / "rows.csv", index=False)
    study = tmp_path / "study.toml"
    study.write_text('data = "rows.csv"\npredict_for = "known-groups"\nmodels.own = "y ~ x + (1 | g)"\n')
    status, out, _ = command("compare", study, "--repeats", 1, "--group-labels")
    assert (status, "more rows of known groups" in out) == (0, True)
    status, out, _ = command("compare", study, "--repeats", 1, "--predict-for", "new-groups")
    assert (status, "new g groups" in out) == (0, True)
