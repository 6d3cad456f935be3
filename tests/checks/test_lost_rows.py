"""Rows lost to gaps, and candidates that could not be fitted."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import selreport as sr

pytestmark = pytest.mark.usefixtures("without_repairs")


@pytest.mark.parametrize("kept", [2, 200])
def test_a_failed_candidate_costs_no_rows_and_is_a_condition(kept, line, defend):
    data = line().assign(c=lambda d: d.c.where(d.index < kept), zero=0.0)
    defense = defend(data, ["y ~ a + b", "y ~ a + b + c + log(zero)"])
    assert list(defense.evidence.n) == [300, 300]
    assert defense.excluded.empty
    assert (defense.verdict, defense.record.grounds) == ("conditional", ["lost-candidate"])


def test_a_failed_candidate_costs_no_test_rows(line, defend):
    test = line(60).assign(zero=0.0, c=lambda d: d.c.where(d.index < 10))
    defense = defend(line().assign(zero=0.0), ["y ~ a + b", "y ~ c + log(zero)"], test_data=test)
    assert defense.record.performance.test.rows == 60


def test_the_challenger_draws_on_a_failed_candidates_variables(line, rng, defend):
    data = line(80).join(pd.DataFrame(rng.normal(size=(80, 100))).add_prefix("x"))
    defense = defend(data.eval("y = y + 4 * x57"), ["y ~ a + b", "y ~ ."])
    assert defense.verdict == "not defensible"
    assert "x57" in defense.record.performance.challenger.formula


def test_a_failed_candidate_that_offers_nothing_new_is_no_condition(line, defend):
    data = line().assign(a=lambda d: d.a - d.a.min())
    assert defend(data, ["y ~ a + b", "y ~ log(a) + b"]).verdict == "defensible"


@pytest.mark.parametrize("rival", ["y ~ a + c", sr.Lasso("y ~ a + c")])
def test_losing_most_rows_to_a_rival_is_refused(rival, line):
    data = line().assign(c=lambda d: d.c.where(d.index < 100))
    with pytest.raises(sr.SelreportError, match=r"300 rows, but only 100 .* 'm2'.* c \(200\)"):
        sr.compare(data, ["y ~ a", rival])
    assert sr.compare(data.dropna(), ["y ~ a", rival]).evidence.n.iloc[0] == 100


def test_lost_rows_are_counted_traced_and_compared(line, defend):
    data = line(1_000)
    assert defend(data.assign(b=data.b.mask(data.index < 80))).checks.status["excluded-rows"] == "pass"
    lost = data.y.rank() > 920
    check = defend(data.assign(c=data.c.mask(lost)), ["y ~ a + b", "y ~ ."]).checks.loc["excluded-rows"]
    assert (check.status, check.effect) == ("caution", 0.08)
    assert "gaps in c (80). Only “m2” cannot use 80" in check.message
    assert f"{data.y[lost].mean():.2f} in the 80 lost rows" in check.message


def test_the_comparison_of_events_is_the_chi_square_test(line, defend):
    data = line(600).assign(y=lambda d: np.where(d.y > 0, "yes", "no"))
    lost = data.a.between(0.2, 0.4)
    p = stats.chi2_contingency(stats.contingency.crosstab(data.y, lost).count, correction=False).pvalue
    assert defend(data.assign(b=data.b.mask(lost))).checks.p_value["excluded-rows"] == pytest.approx(p)


@pytest.mark.parametrize("option", ["weights", "frequency", "sampling_weights"])
def test_rows_that_count_for_nothing_are_no_loss(option, line, defend):
    data = line(600).assign(w=lambda d: 1 * (d.index < 200), b=lambda d: d.b.mask(d.index > 400))
    defense = defend(data, ["y ~ a", "y ~ a + b"], **{option: "w"})
    assert (defense.checks.effect["excluded-rows"], defense.record.data.heavy_exclusions) == (0, False)
