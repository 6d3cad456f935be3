"""Effects against brute force, statsmodels and planted truths. All data are simulated."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup
from numpy.testing import assert_allclose

import selreport as sr
from selreport.numbers import sig
from selreport.report.prose import write_headlines

QUICK = {"folds": 3, "repeats": 1, "subsamples": 20}


def table(seed=3, rows=240):
    """A skewed predictor, a rare level, and a response of each kind."""
    rng = np.random.default_rng(seed)
    x, z = rng.lognormal(0, 0.6, rows), rng.normal(size=rows)
    g = rng.permutation(np.resize(["a"] * 10 + ["b"] * 8 + ["c"] * 2, rows))
    eta, time = 0.8 * np.log(x) - 0.5 * z + 0.6 * (g == "b"), rng.uniform(1, 3, rows)
    return pd.DataFrame({"x": x, "z": z, "g": g, "time": time, "on": rng.integers(0, 2, rows)}).assign(
        y=np.exp(1 + eta + rng.normal(0, 0.4, rows)),
        event=1 * (rng.logistic(size=rows) < 2 * eta),
        count=rng.poisson(time * np.exp(eta)),
    )


def defend(data, formula, **options):
    return sr.defend(data, [formula], **QUICK | options)


def by_brute_force(predict, data, variable, weights=None):
    column = data[variable]
    values = sorted(set(column)) if column.nunique() < 4 else column.quantile([0.25, 0.75])
    start, *ends = (np.average(predict(data.assign(**{variable: one})), weights=weights) for one in values)
    return np.array(ends) - start


@settings(max_examples=25)
@given(
    seed=st.integers(0, 100),
    left=st.sampled_from([("y", "gaussian"), ("y", "gamma"), ("event", "binomial"), ("count", "poisson")]),
    terms=st.sets(
        st.sampled_from(
            ["ns(x, 3)", "poly(z, 2)", "g", "on * z", "g * log(x)", "I(x * z)", "offset(log(time))"]
        ),
        min_size=2,
        max_size=4,
    ),
)
def test_an_effect_is_the_mean_change_in_the_predictions(seed, left, terms):
    data = table(seed)
    found = sr.compare(data, [f"{left[0]} ~ {' + '.join(sorted(terms))}"], family=left[1], folds=2, repeats=1)
    assert "time" not in set(found.effects.variable)
    assert len(found.effects)
    for variable, own in found.effects.groupby("variable"):
        assert_allclose(own.estimate, by_brute_force(found.predict, data, variable), rtol=1e-7, atol=1e-10)


def test_standard_errors_equal_the_delta_method_on_statsmodels():
    data, formula = table(), "event ~ np.log(x) * g + z + I(z**2) + on"
    fit = smf.glm(formula, data, family=sm.families.Binomial()).fit(tol=1e-12)
    effects = sr.compare(data, [formula], **QUICK).effects
    for variable, own in effects.groupby("variable"):

        def effect(params, variable=variable):
            def predict(rows):
                return fit.model.predict(params, smf.glm(formula, pd.concat([rows, data])).exog[: len(rows)])

            column = data[variable]
            values = sorted(set(column)) if column.nunique() < 4 else column.quantile([0.25, 0.75])
            start, *ends = (predict(data.assign(**{variable: one})).mean() for one in values)
            return np.array(ends) - start

        gradient = np.atleast_2d(sm.tools.numdiff.approx_fprime(fit.params.to_numpy(), effect))
        errors = np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T))
        assert_allclose(own.std_error, errors, rtol=1e-4)  # the gradient is numerical
        assert_allclose(own.high - own.estimate, 1.959964 * errors, rtol=1e-4)
    on = effects.set_index("variable").loc["on", ["ratio", "ratio_low", "ratio_high"]]
    assert_allclose(on.astype(float), np.exp([fit.params["on"], *fit.conf_int().loc["on"]]), rtol=1e-6)


def test_a_term_is_tested_with_the_interactions_that_contain_it():
    data = table()
    tests = {one.term: one for one in defend(data, "np.log(y) ~ np.log(x) + g * z").record.effects.tests}
    assert len(tests) == 4
    full = smf.ols("np.log(y) ~ np.log(x) + g * z", data).fit()
    for term, without, df in (("g", "z", 4), ("z", "g", 3), ("g:z", "g + z", 2)):
        p = full.compare_f_test(smf.ols(f"np.log(y) ~ np.log(x) + {without}", data).fit())[1]
        assert (tests[term].df, tests[term].p_value) == (df, pytest.approx(p, rel=1e-6))


def test_levels_are_set_against_the_reference_that_the_formula_chose():
    data = table()
    plain = sr.compare(data, ["y ~ g"], **QUICK).effects
    moved = sr.compare(data, ["y ~ relevel(g, 'b')"], **QUICK).effects
    summed = sr.compare(data, ["y ~ C(g, Sum)"], **QUICK).effects
    means = data.groupby("g").y.mean()
    assert (list(plain.contrast), list(moved.contrast)) == (["b vs a", "c vs a"], ["a vs b", "c vs b"])
    assert_allclose(moved.estimate, means[["a", "c"]] - means["b"])
    assert_allclose(summed[["estimate", "std_error"]], plain[["estimate", "std_error"]])


def test_an_effect_that_the_rows_cannot_determine_has_no_number():
    data = table().assign(twin=lambda d: 2 * d.z)
    effects = sr.compare(data, ["y ~ x + z + twin"], **QUICK).effects.set_index("variable").estimate
    assert effects.isna().to_dict() == {"x": False, "z": True, "twin": True}


def test_effects_are_averaged_over_the_population_that_the_rows_stand_for():
    data = table().assign(stands_for=lambda d: np.where(d.z > 0, 9, 1))
    found = sr.compare(data, ["event ~ g * z"], sampling_weights="stands_for", **QUICK)
    own = found.effects.query("variable == 'g'").estimate
    assert_allclose(own, by_brute_force(found.predict, data, "g", data.stands_for))


def test_a_date_has_an_effect_between_two_days():
    data = table().assign(day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.index, "D"))
    data["trend"] = data.index / 10 + data.z / 1000
    (own,) = sr.compare(data, ["trend ~ as.numeric(day)"], **QUICK).effects.itertuples()
    assert (own.contrast, own.estimate) == ("2020-06-28 vs 2020-03-01", pytest.approx(11.9, rel=1e-4))


@pytest.mark.parametrize(("left", "undo"), [("log(y)", np.exp), ("log10(y)", lambda value: 10**value)])
def test_a_log_response_is_told_in_percent(left, undo):
    defense = defend(table(), f"{left} ~ log(x) + z + g")
    percent = 100 * (undo(defense.coefficients.estimate["g[T.b]"]) - 1)
    assert f"Where g is b rather than a, y is {percent:.1f}% higher" in write_headlines(defense.record)


def test_a_root_response_is_told_in_the_outcomes_own_units():
    data = table()
    defense = defend(data, "sqrt(y) ~ log(x) + z + on")
    own = next(one for one in defense.record.effects.contrasts if one.variable == "z")
    expected = by_brute_force(lambda rows: defense.predict(rows) ** 2, data, "z")  # the smearing cancels
    assert own.original.estimate == pytest.approx(expected[0])
    assert f"y is {-expected[0]:.2f} lower" in write_headlines(defense.record)


def test_an_interaction_is_shown_at_each_value_of_its_partner():
    data = table().assign(y=lambda d: d.y + 20 * d.on * (d.g == "b"))
    defense = defend(data, "y ~ on * g + z")
    found = {one.at: one.effect for one in defense.record.effects.subgroups if one.effect.variable == "on"}
    assert list(found) == ["a", "b", "c"]
    for level, effect in found.items():
        assert_allclose(effect.change.estimate, by_brute_force(defense.predict, data.assign(g=level), "on"))
    most = max(one.change.estimate for one in found.values())
    assert f"{sig(most)} depending on g" in write_headlines(defense.record)


def test_importance_is_what_shuffling_a_variable_costs(line):
    importance = defend(line(4000), "y ~ c + b + a").record.effects.importance
    # Shuffling adds twice the variance of a term to a squared error of 1.
    assert importance == pytest.approx({"a": 9**0.5 - 1, "b": 3**0.5 - 1, "c": 0}, abs=0.1)
    assert list(importance) == ["a", "b", "c"]


def test_every_curved_variable_has_a_curve_on_the_outcomes_scale():
    data = table().assign(**{f"v{n}": np.random.default_rng(n).uniform(1, 2, 240) for n in range(7)})
    curved = " + ".join(f"log(v{n})" for n in range(7))
    defense = defend(data, f"event ~ ns(x, 3) * on + I(z > 0) + scale(time) + {curved}")
    curves = {one.variable: one for one in defense.record.effects.curves}
    assert set(curves) == {"x", "z", *(f"v{n}" for n in range(7))}
    x = curves["x"]
    assert_allclose(x.y, [defense.predict(data.assign(x=value)).mean() for value in x.x])
    assert all(0 <= low < y < high <= 1 for low, y, high in zip(x.low, x.y, x.high, strict=True))


def test_page_one_states_the_findings_and_lists_the_variables_behind_a_dot(tmp_path):
    defense = defend(table()[["event", "x", "z", "on"]], "event ~ .", labels={"z": "the score"})
    page = defense.save(tmp_path / "report.html").read_text().partition('summary-end"></div>')[0]
    text = Markup(page.partition("<body>")[2]).striptags()
    z = defense.effects.set_index("variable").loc["z"]
    assert f"{-100 * z.estimate:.1f} percentage points lower" in text
    assert f"{-100 * z.high:.1f} to {-100 * z.low:.1f}; odds ratio {z.ratio:.3f}" in text
    assert "Where on is 1 rather than 0, the probability is not clearly different" in text
    assert set(re.search(r"the dot stands for (.*?), (.*?) and (.*?)\)", text).groups()) == {
        "x",
        "the score",
        "on",
    }
    assert "not proof of cause" in text


def test_a_penalised_model_has_effects_without_intervals():
    data = table()
    found = sr.compare(data, [sr.Ridge("y ~ x + z", penalties=[0.5])], **QUICK)
    assert_allclose(found.effects.estimate[:1], by_brute_force(found.predict, data, "x"))
    assert found.effects[["std_error", "low", "high"]].isna().all(axis=None)


def test_a_loaded_record_has_the_same_effects(tmp_path):
    defense = defend(table(), "count ~ g + ns(x, 2) + offset(log(time))", family="poisson")
    pd.testing.assert_frame_equal(sr.load(defense.save(tmp_path / "results.json")).effects, defense.effects)
    assert re.search(r"the rate of count is \d+[.\d]*% higher", write_headlines(defense.record))


@pytest.mark.parametrize(("levels", "said"), [(4, False), (12, True)])
def test_page_one_says_when_a_level_is_the_clearest_of_many(levels, said, rng):
    codes = np.arange(240) % levels
    data = pd.DataFrame({"g": [f"g{code}" for code in codes], "y": codes / 2 + rng.normal(size=240)})
    text = write_headlines(sr.defend(data, ["y ~ g"], repeats=1).record)
    assert (f"(the clearest of {levels - 1} comparisons), y is" in text) == said
