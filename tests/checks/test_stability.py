import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import selreport as sr

NESTED = {"a": "y ~ a", "ab": "y ~ a + b", "abc": "y ~ a + b + c"}


def test_coefficients_across_folds_equal_refits_and_get_advice(line, defend):
    data = line(100).assign(fold=np.arange(100) % 10)
    # Take c's chance effect out, so that its sign is a toss-up.
    data["y"] -= smf.ols("y ~ a + b + c", data).fit().params["c"] * 0.98 * data.c
    defense = defend(data, ["y ~ a + b + c"], fold_column="fold")
    refits = pd.DataFrame([smf.ols("y ~ a + b + c", data[data.fold != f]).fit().params for f in range(10)])
    spreads = {spread.term: spread for spread in defense.record.stability.coefficients}
    for term, spread in spreads.items():
        assert (spread.fold_low, spread.fold_high, spread.fold_sd) == pytest.approx(
            tuple(refits[term].agg(["min", "max", "std"]))
        )
    assert [spread.advice for spread in spreads.values()] == ["keep", "keep", "drop"]
    assert defense.checks.status["coefficient-stability"] == "caution"


def test_a_clear_winner_holds_under_every_perturbation(line, defend):
    stability = defend(line(), {"a": "y ~ a", "ab": "y ~ a + b"}).record.stability
    assert stability.subsample_shares == stability.seed_shares == {"ab": 1}
    assert [(step.removed, step.same) for step in stability.perturbations] == [
        (share, 1) for share in (0.01, 0.05, 0.1, 0.2, 0.37)
    ]
    assert stability.overturn is None


def test_a_lone_penalty_path_has_no_rival_that_could_overturn_it(line, defend):
    lasso = sr.Lasso("y ~ a + b + c", penalties=[1, 0.1, 0.01])
    alone = defend(line(), {"lasso": lasso})
    assert alone.checks.status["one-percent"] == "not assessed"
    assert "one model by degrees" in alone.checks.message["one-percent"]
    assert [step.removed for step in alone.record.stability.perturbations] == [0.37]
    beside = defend(line(), {"lasso": lasso, "a": "y ~ a"})
    assert beside.checks.status["one-percent"] == "pass"
    assert len(beside.record.stability.perturbations) == 5


def test_two_different_models_that_tie_are_flagged(line, defend):
    half = line(100).eval("y = y + 3 * b")
    data = pd.concat([half, half.rename(columns={"a": "b", "b": "a"})], ignore_index=True)
    defense = defend(data, ["y ~ a", "y ~ b"], goal="explanation")
    assert defense.checks.status["one-percent"] == "caution"
    assert defense.verdict != "defensible"
    assert defense.checks.status["few-rows"] == "pass"  # a tie flips without any outlier
    assert len(defense.record.stability.overturn.rows) == 1


def test_near_duplicates_that_trade_places_raise_no_alarm(line, defend):
    data = line().eval("c = a + c / 1000")
    assert defend(data, ["y ~ a + b", "y ~ c + b"]).checks.status["one-percent"] == "pass"


@pytest.mark.parametrize("rule", ["bic", "min-cv"])
def test_outliers_that_decide_the_choice_are_found_and_confirmed(rule, line, defend):
    data = line(100)
    data["y"] -= smf.ols("y ~ a + b + c", data).fit().params["c"] * data.c  # so that c has not even luck
    data.loc[[10, 50, 90], ["c", "y"]] = 5, 25
    defense = defend(data, NESTED, rule=rule)
    overturn = defense.record.stability.overturn
    assert (defense.selected, overturn.winner, overturn.rows) == ("abc", "ab", [10, 50, 90])
    assert defense.verdict == "not defensible"
    assert defense.record.grounds[0] == "few-rows"
    assert sr.compare(data.drop(overturn.rows), NESTED, rule=rule).selected == "ab"


def test_the_error_still_falling_at_the_largest_model_is_flagged(rng, defend):
    data = pd.DataFrame(rng.normal(size=(300, 6))).add_prefix("x")
    ladder = ["y ~ " + " + ".join(data.columns[:size]) for size in range(1, 7)]
    noise = rng.normal(size=300)
    assert (
        defend(data.assign(y=data.sum(axis=1) + noise), ladder).checks.status["complexity-edge"] == "caution"
    )
    assert defend(data.assign(y=data.x0 + data.x1 + noise), ladder).checks.status["complexity-edge"] == "pass"
    assert defend(data.assign(y=noise), ladder[:4]).checks.status["complexity-edge"] == "not assessed"


def test_many_small_effects_set_aic_against_bic(rng, defend):
    data = pd.DataFrame(rng.normal(size=(400, 25))).add_prefix("x")
    data["y"] = data.x0 + 0.08 * data.sum(axis=1) + rng.normal(size=400)
    assert defend(data, ["y ~ x0", "y ~ ."]).checks.status["criteria-conflict"] == "caution"


def test_a_counted_row_is_dropped_whole_and_named_once(line, defend):
    data = line(100).assign(times=1)
    data["y"] -= smf.ols("y ~ a + b + c", data).fit().params["c"] * data.c
    data.loc[10, ["c", "y", "times"]] = 5, 25, 4
    assert defend(data, NESTED, goal="explanation", frequency="times").record.stability.overturn.rows == [10]
