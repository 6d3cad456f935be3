import numpy as np
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.core.inference import uncertainty

NAMED = [
    "breusch_pagan",
    "breusch_pagan_p",
    "reset",
    "reset_p",
    "durbin_watson",
    "breusch_godfrey_1",
    "breusch_godfrey_1_p",
]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e4, 1e5)])
def test_the_classical_tests_equal_r_in_any_units(scale, shift, simulated, r_answers, defend):
    found = defend(simulated.assign(y=simulated.y * scale + shift), ["y ~ x + z + g"]).statistics
    assert_allclose([found[key] for key in NAMED], [r_answers["tests"][key] for key in NAMED], rtol=1e-8)
    assert list(found["gvif"]) == ["x", "z", "g"]
    assert_allclose(list(found["gvif"].values()), r_answers["tests"]["gvif"])


def test_a_glms_inflation_factors_equal_r(simulated, r_answers, defend):
    found = defend(simulated, ["answer ~ x + z + g"]).statistics["gvif"]
    assert_allclose(list(found.values()), r_answers["tests"]["gvif_logit"], rtol=1e-6)


def test_an_aliased_column_does_not_enter_the_tests(simulated, r_answers, defend):
    found = defend(simulated, ["y ~ x + twice + z"]).statistics
    assert found["breusch_pagan"] == pytest.approx(r_answers["tests"]["breusch_pagan_aliased"])


def test_reset_does_not_apply_to_one_factor(simulated, defend):
    defense = defend(simulated, ["y ~ g"])
    assert "reset" not in defense.statistics
    assert defense.checks.status["nonlinearity"] == "not assessed"


def test_breusch_pagan_needs_no_intercept_and_ignores_the_scale_of_weights(simulated, defend):
    found = [
        defend(simulated.assign(w=simulated.w * k), ["y ~ 0 + x + z"], weights="w").statistics
        for k in (1, 1e3)
    ]
    for key in ("breusch_pagan", "reset", "max_cooks"):
        assert found[0][key] == pytest.approx(found[1][key])


def test_leave_one_out_error_equals_the_cross_validation(simulated, defend):
    defense = defend(simulated, ["y ~ x + g"], folds="loo")
    assert defense.statistics["loo_mse"] == pytest.approx(defense.evidence.cv_mean.iloc[0])


def test_a_row_with_a_level_of_its_own_has_no_cooks_distance(simulated, defend):
    simulated.loc[0, "g"] = "alone"
    with_row, without = (defend(rows, ["y ~ x + g"]).statistics for rows in (simulated, simulated[1:]))
    assert with_row["max_leverage"] == pytest.approx(1)
    assert with_row["max_cooks"] == pytest.approx(
        without["max_cooks"] * 4 / 5
    )  # the same row, over one more coefficient


@pytest.mark.parametrize(
    ("formula", "family", "suffix"),
    [("y ~ x + z + g", "gaussian", ""), ("count ~ x + g + offset(log(exposure))", "poisson", "_poisson")],
)
def test_closed_form_deletions_and_robust_errors_equal_r(formula, family, suffix, simulated, r_answers):
    parts = sr.compare(simulated, [formula], family=family).parts
    residuals = parts.results.model(0).residuals
    assert_allclose(residuals.studentised, r_answers["tests"]["studentised" + suffix], rtol=1e-6)
    errors = uncertainty(residuals, parts.validator.sample, robust=True).of(np.eye(residuals.rank))
    assert_allclose(errors, r_answers["tests"]["hc3" + suffix], rtol=1e-6)
