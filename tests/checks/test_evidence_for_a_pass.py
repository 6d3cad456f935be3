"""No silent cap, no pass on what was not tested, and no verdict that turns on what cannot matter."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import selreport as sr
from selreport.checks.grading import grade
from tests.checks.test_residual_checks import FAMILIES, respond

pytestmark = pytest.mark.usefixtures("without_repairs")

QUICK = {"repeats": 1, "subsamples": 20, "jobs": 1}


def table(seed, family, curved, rows=400):
    rng = np.random.default_rng(seed)
    data = (
        pd.DataFrame(rng.standard_t(6, (rows, 12))).add_prefix("x").assign(g=rng.choice(list("pqrs"), rows))
    )
    eta = data.x0 - data.x11 + (data.g == "p") + curved * data.x11.abs()
    return data.assign(y=respond(family, eta, rng)), rng


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(FAMILIES), st.sampled_from([0, 0.4, 1.5]))
def test_the_order_of_columns_and_of_levels_changes_no_check(seed, family, curved):
    data, rng = table(seed, family, curved)
    other = data[rng.permutation(data.columns)].astype({"g": pd.CategoricalDtype(list("srqp"))})
    one, two = (sr.defend(rows, ["y ~ ."], family=family, **QUICK) for rows in (data, other))
    assert one.verdict == two.verdict
    decisive = one.checks.index.drop("coefficient-stability")  # which compares levels with the first
    assert one.checks.status[decisive].equals(two.checks.status[decisive])


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(FAMILIES))
def test_unused_columns_change_no_check(seed, family):
    data, rng = table(seed, family, 0)
    more = data.assign(
        born=pd.to_datetime(rng.integers(0, 9_000, 400), unit="D"),
        band=pd.qcut(data.x0, 20).astype(str),
        customer_id=rng.integers(0, 150, 400),
        note=[f"row {number}" for number in range(400)],
    )
    one, two = (sr.defend(rows, ["y ~ x0 + x11 + g"], family=family, **QUICK) for rows in (data, more))
    assert one.checks.status.equals(two.checks.status)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(2, 60), st.booleans())
def test_the_number_of_levels_changes_no_verdict(seed, levels, interacting):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=2_000), "g": np.arange(2_000) % levels})
    data["y"] = (1 + interacting * (data.g % 2)) * data.x + data.g % 3 + rng.normal(size=2_000)
    defense = sr.defend(data, ["y ~ x + factor(g)"], **QUICK)
    assert defense.verdict == ("not defensible" if interacting else "defensible")


@pytest.mark.parametrize("family", FAMILIES)
def test_an_interaction_of_two_wide_factors_is_named_by_its_terms(family, rng, defend):
    g, h = rng.integers(14, size=(2, 4_000))
    y = respond(family, g % 2 + 1.5 * rng.normal(size=(14, 14))[g, h], rng)
    defense = defend(
        pd.DataFrame({"g": g, "h": h, "y": y}), ["y ~ factor(g) + factor(h)"], family=family, repeats=1
    )
    assert defense.checks.status["nonlinearity"] == "fail"
    assert defense.checks.remedy["nonlinearity"].startswith("Add factor(g):factor(h)")


def test_the_last_of_many_variables_is_examined(rng, defend):
    data = pd.DataFrame(rng.normal(size=(1_500, 110))).add_prefix("x")
    noise = rng.normal(size=1_500) * np.where(data.x109 > 0.85, 3, 1)
    checks = defend(data.assign(y=data.sum(axis=1) + data.x108**2 + noise), ["y ~ ."], repeats=1).checks
    assert "x108" in checks.message["nonlinearity"]
    assert "x109" in checks.message["weak-segments"]


def test_a_logarithm_of_a_long_tailed_variable_is_found(rng, defend):
    x = rng.lognormal(0, 1.5, 500)
    checks = defend(pd.DataFrame({"x": x, "y": np.log(x) + rng.normal(size=500)}), ["y ~ x"]).checks
    assert checks.status["nonlinearity"] == "fail"


def test_a_large_effect_that_could_be_chance_is_no_pass(defend):
    assert grade(0.2, 2.4, 1.5, 2) == "not assessed"
    data = pd.DataFrame({"g": ["calm", "wild"] * 6, "y": [0, -2, 1, 1, -1, 3, 0, -1, 0.5, 0, -0.5, 5]})
    check = defend(data, ["y ~ g"]).checks.loc["unequal-variance"]
    assert (check.status, check.effect > 2, pd.isna(check.remedy)) == ("not assessed", True, True)
    assert check.message.startswith("Too few data to tell: ")


def test_a_model_whose_form_cannot_be_tested_is_conditional(rng, defend):
    data = pd.DataFrame(rng.normal(size=(200, 60))).add_prefix("x")
    defense = defend(
        data.assign(y=data.sum(axis=1) + rng.normal(size=200)), [sr.Ridge("y ~ .", penalties=(0.5,))]
    )
    assert defense.verdict == "conditional"
    assert {"challenger", "nonlinearity"} <= set(defense.record.grounds)
