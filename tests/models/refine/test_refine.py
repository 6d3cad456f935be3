"""The search for changes, as a candidate. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import selreport as sr
from selreport.core import Resamples
from selreport.core.residuals import handful
from selreport.models.refine import learner as refine
from selreport.models.refine.changes import SPLINE_DFS, columns_in, logs_of, predictors_of
from selreport.models.refine.search import ChangeSearch
from selreport.models.refine.spans import curve_spans
from selreport.validation.workers import numerics
from tests.models.search import building


@pytest.fixture
def data(line, rng):
    return line(400).assign(
        size=lambda d: np.exp(d.c), g=rng.choice(["p", "q", "r"], 400), n=rng.integers(4, size=400)
    )


def path(data, formula, **options):
    return sr.compare(data, [f"refine({formula})"], folds=2, repeats=1, **options)


@pytest.mark.parametrize(
    ("missing", "given", "found"),
    [
        ("2 * c", "a + b + size", "a + b + log(size)"),
        ("a * a", "a + b", "a + I(a^2) + b"),
        ("a * b", "a + b + g", "a + b + g + a:b"),
        ("2 * (n == 1) + 3 * (n == 3)", "a + b + n", "a + b + factor(n)"),
        ("3", "0 + a + b", "a + b"),
        ("3 * tanh(2 * c) + 2 * c * (g == 'q')", "a + b + c * g", "a + b + ns(c, 3) + g + ns(c, 3):g"),
    ],
)
def test_the_planted_change_comes_first(missing, given, found, data):
    study = sr.compare(
        data.eval(f"y = y + {missing}"), [sr.Refine(f"y ~ {given}", max_changes=1)], folds=2, repeats=1
    )
    assert study.evidence.formula["m1[1]"].replace("ns(c, 5)", "ns(c, 3)") == f"y ~ {found}"
    assert study.coefficients.estimate.notna().all()


def test_too_many_levels_for_a_slope_each_are_merged(line):
    data = line(900).assign(g=lambda d: [f"g{row % 35}" for row in d.index])
    data["y"] += 3 * data.a * (data.index % 35 % 2)
    study = sr.compare(data, [sr.Refine("y ~ a + b + g", max_changes=1)], folds=2, repeats=1)
    assert study.evidence.formula["m1[1]"] == "y ~ a + b + g + a:lump(g, n = 30)"


def test_a_sound_formula_is_left_alone(data):
    assert list(path(data, "y ~ a + b").evidence.formula) == ["y ~ a + b"]


def test_a_product_that_serves_three_rows_is_not_added(data):
    data.loc[:2, ["a", "b", "y"]] = [[6, 6, 16], [7, 6, 18], [6, 7, 15]]
    assert smf.ols("y ~ a * b", data).fit().tvalues["a:b"] > 8
    assert not path(data, "y ~ a + b").evidence.formula.str.contains("a:b").any()


def test_the_worth_of_a_change_equals_refits_without_its_handful(data):
    data.loc[:2, ["a", "b"]] = [[4, 4], [-4, 4], [4, -4]]
    data = data.eval("y = y + a * b / 2")
    learner = path(data, "y ~ a + b").parts.results.learner(0)
    search = ChangeSearch(learner.designs, learner.design.formula, learner.outcome, {}, ())
    before, after = (search._fit(learner.fit(step).formula) for step in (0, 1))
    rows = handful(before.residuals.deletion - after.residuals.deletion)
    for fit, formula in ((before, "y ~ a + b"), (after, "y ~ a * b")):
        rest = np.delete(fit.residuals.deviances, rows).sum()
        assert rest - fit.pull(rows) == pytest.approx(smf.ols(formula, data.drop(rows)).fit().ssr)


def test_held_out_outcomes_have_no_say(data):
    data, test = data.eval("y = y + a * b + c"), np.arange(400) < 150
    spoiled = data.assign(y=data.y + test * 9 * data.b**2)
    predictions = []
    for rows in (data, spoiled):
        learner = path(rows, "y ~ a + b + size").parts.results.learner(0).shortened(1)
        with numerics():
            predictions.append(next(learner.refit(Resamples(~test[None], test[None]))).predicted)
    assert_allclose(*predictions, atol=1e-8)


def test_many_pairs_and_many_rows_are_screened(rng, monkeypatch):
    monkeypatch.setattr(refine, "MOST_SEARCHED_ROWS", 200)
    data = pd.DataFrame(rng.normal(size=(500, 14))).add_prefix("x")
    data["y"] = data.x3 * data.x11 + rng.normal(size=500)
    study = sr.compare(data, [sr.Refine("y ~ .", max_changes=1)], folds=2, repeats=1)
    assert study.evidence.formula["m1[1]"].endswith("x3:x11")


def test_own_functions_and_awkward_names_survive(data):
    data = data.rename(columns={"b": "my {b}"}).assign(y=data.y + 2 * np.tanh(data.a) * data.b)
    study = path(data, "y ~ soft(a) + ns(`my {b}` / 2, 3)", functions={"soft": np.tanh})
    assert "soft(a):I(`my {b}` / 2)" in study.evidence.formula[study.selected]
    assert_allclose(study.predict(data), study.parts.results.step(study.parts.index).fitted)


def test_too_large_a_formula_is_refused(data, monkeypatch):
    monkeypatch.setattr(refine, "MOST_WORK", 1_000)
    with pytest.raises(sr.StudyError, match=r"too many to refine.*fewer terms"):
        path(data, "y ~ a + b")


@pytest.mark.parametrize("outcome", ["y", "I(y > 2)", "n", "g"])
def test_a_ceiling_is_never_below_its_score(data, outcome):
    data = data.eval("y = y + a * b + 2 * c").assign(n=lambda d: d.n + (d.a * d.b > 0) + 2 * (d.c > 1))
    data.loc[3, "b"] *= 100
    others = " + ".join(name for name in ("g", "n") if name != outcome)
    family = {"n": "poisson", "g": "multinomial", "y": "gaussian"}.get(outcome, "binomial")
    plain = sr.compare(
        data, [f"{outcome} ~ a + ns(b, 3) + size + {others}"], family=family, folds=2, repeats=1
    )
    learner, designs = plain.parts.results.learner(0), plain.parts.validator.designs
    formula = learner.design.formula
    with numerics():
        predictors = predictors_of(columns_in(designs, formula), formula)
        search = ChangeSearch(designs, formula, learner.outcome, logs_of(predictors), ())
        fit = search._fit(formula)
        changes = list(search._changes(fit, predictors))
        ceilings, scores = (
            search._ceilings(fit, changes),
            np.array([search._score(fit, one) for one in changes]),
        )
    assert {"log", "square", "curve", "interaction"} <= {one.kind for one in changes}
    assert (ceilings.clip(0) >= scores).all()
    assert (ceilings <= 0).mean() > 0.3


def test_a_search_that_is_taken_further_ends_where_a_whole_one_does(data):
    data, test = data.eval("y = y + a * b + 2 * c + a ** 2"), np.arange(400) < 100
    resumed, whole = (path(data, "y ~ a + b + size").parts.results.learner(0) for _ in range(2))
    assert len(whole.changes) > 2
    with numerics():
        next(resumed.shortened(1).refit(split := Resamples(~test[None], test[None])))
        assert_allclose(*(next(one.refit(split)).predicted for one in (resumed, whole)))


@pytest.mark.parametrize("df", SPLINE_DFS)
def test_a_curves_span_is_that_of_its_own_columns(data, df):
    variables = np.array([data.a, data["size"], data.n.clip(2)])
    *found, tied = curve_spans(variables, df)
    assert tied is None
    for name, span in zip(["a", "size"], found, strict=True):
        own = building.learner(data, sr.Model(f"y ~ ns({name}, {df})")).design.matrix()
        own -= own.mean(axis=0)
        assert len(span) == df
        assert_allclose(span.T @ (span @ own), own, atol=1e-7)
