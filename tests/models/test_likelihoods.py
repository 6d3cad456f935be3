"""Likelihoods that the libraries get silently wrong, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import selreport as sr


def least_squares(matrix, y):
    return np.linalg.lstsq(matrix, y)[0]


def test_a_column_with_gaps_cannot_win_by_shrinking_its_sample(simulated, rng):
    simulated["noise"] = np.where(simulated.index < 20, np.nan, rng.normal(size=120))
    found = sr.compare(simulated, {"plain": "y ~ x", "gappy": "y ~ x + noise"})
    assert list(found.evidence.n) == [100, 100]
    assert found.evidence.aic["plain"] == pytest.approx(
        sr.compare(simulated[20:], ["y ~ x"]).evidence.aic.iloc[0]
    )
    assert list(found.excluded.row) == list(range(20))
    assert set(found.excluded.reason) == {"noise is missing"}


def test_rows_where_a_transform_is_undefined_are_dropped_for_all(simulated):
    with pytest.raises(sr.SelreportError, match=r"only 54 are also complete for 'm2'.*log\(x\)"):
        sr.compare(simulated, ["y ~ z", "y ~ log(x)"])
    simulated["x"] += 1
    found = sr.compare(simulated, ["y ~ z", "y ~ log(x)"])
    assert set(found.evidence.n) == {(simulated.x > 0).sum()}
    assert list(found.excluded.row) == list(simulated.index[simulated.x < 0])


def test_a_missing_value_is_not_counted_as_false(simulated):
    simulated.loc[:9, "x"] = np.nan
    assert set(sr.compare(simulated, ["y ~ I(x > 0)", "y ~ center(x)", "y ~ bs(x, df = 4)"]).evidence.n) == {
        110
    }


@pytest.mark.parametrize(
    ("left", "transform", "slope"),
    [
        ("log(positive)", np.log, lambda y: 1 / y),
        ("log10(positive + 1)", lambda y: np.log10(y + 1), lambda y: 1 / ((y + 1) * np.log(10))),
        ("sqrt(positive)", np.sqrt, lambda y: 0.5 / np.sqrt(y)),
        ("I(positive / 1000)", lambda y: y / 1000, lambda y: 0 * y + 1e-3),
    ],
)
def test_a_transformed_response_is_compared_through_its_jacobian(left, transform, slope, simulated):
    y, matrix = simulated.positive.to_numpy(), np.column_stack([np.ones(120), simulated.x])
    residuals = transform(y) - matrix @ least_squares(matrix, transform(y))
    loglik = stats.norm.logpdf(residuals, scale=residuals.std()).sum() + np.log(slope(y)).sum()
    evidence = sr.compare(simulated, {"raw": "positive ~ x", "other": f"{left} ~ x"}).evidence
    assert evidence.loglik["other"] == pytest.approx(loglik)
    assert np.isnan(evidence.adj_r2["other"])


def test_a_log_response_is_scored_on_the_original_scale_with_each_folds_own_smearing(simulated):
    y, matrix = simulated.positive.to_numpy(), np.column_stack([np.ones(120), simulated.x])

    def smeared(train):
        fitted = matrix @ least_squares(matrix[train], np.log(y[train]))
        return np.exp(fitted) * np.mean(y[train] / np.exp(fitted[train]))

    held_out = np.choose(simulated.fold - 1, [smeared(simulated.fold != fold) for fold in range(1, 6)])
    models = {"raw": "positive ~ 1", "log": "log(positive) ~ x"}
    found = sr.compare(simulated, models, fold_column="fold", rule="min-cv")
    assert found.evidence.cv_mean["log"] == pytest.approx(np.mean((y - held_out) ** 2))
    assert_allclose(found.predict(simulated), smeared(y > 0))
    assert "smearing" in found.evidence.notes["log"]


def test_a_shared_transform_is_the_response_as_in_r(simulated):
    simulated["logged"] = np.log(simulated.positive)
    ours, plain = (sr.compare(simulated, [f"{left} ~ x"]).evidence for left in ("log(positive)", "logged"))
    assert_allclose(ours[["aic", "cv_mean"]], plain[["aic", "cv_mean"]])


def test_a_transform_without_a_known_way_back_is_refused(simulated):
    with pytest.raises(sr.SelreportError, match="cannot be brought to one scale"):
        sr.compare(simulated, ["y ~ x", "sin(y) ~ x"])


def test_a_log_of_zero_fails_that_candidate_and_drops_no_row(simulated):
    evidence = sr.compare(simulated, {"raw": "count ~ x", "log": "log(count) ~ x"}).evidence
    assert set(evidence.n) == {120}
    assert "log(count + 1)" in evidence.failure["log"]


def test_densities_and_probabilities_get_no_rank_and_cross_validation_decides(simulated):
    models = {
        "normal": "count ~ exposure",
        "poisson": sr.Model("count ~ x + log(exposure)", family="poisson"),
    }
    found = sr.compare(simulated, models, goal="explanation")
    assert found.evidence[["aic_rank", "bic_rank", "aic_weight", "delta_bic"]].isna().all().all()
    assert found.parts.choice.rule == "paired-one-se"
    assert "cannot be compared" in found.parts.choice.rule_replaced


def test_poisson_and_negative_binomial_share_one_loss(simulated):
    models = {family: sr.Model("spread ~ g", family=family) for family in ("poisson", "negbin")}
    evidence = sr.compare(simulated, models).evidence
    # With one factor both predict the level means, so any difference would come from the yardstick.
    assert evidence.cv_mean["poisson"] == pytest.approx(evidence.cv_mean["negbin"], rel=1e-6)
    assert list(evidence.k) == [3, 4]
    assert list(evidence.aic_rank) == [2, 1]


def test_a_negative_binomial_without_overdispersion_equals_the_poisson(rng):
    data = pd.DataFrame({"x": rng.normal(size=200)}).assign(
        y=lambda d: rng.binomial(8, 1 / (1 + np.exp(-d.x / 3)))
    )
    evidence = sr.compare(data, {f: sr.Model("y ~ x", family=f) for f in ("poisson", "negbin")}).evidence
    assert evidence.loglik["negbin"] == pytest.approx(evidence.loglik["poisson"], abs=0.01)
    assert "no overdispersion" in evidence.notes["negbin"]


def test_a_negative_binomial_does_not_depend_on_units(simulated):
    evidence = sr.compare(simulated, ["spread ~ x", "spread ~ big"], family="negbin").evidence
    assert_allclose(
        evidence.iloc[0][["aic", "cv_mean"]].astype(float), evidence.iloc[1][["aic", "cv_mean"]].astype(float)
    )


def test_weighted_gamma_treats_weights_as_precisions(simulated):
    found = sr.compare(simulated, ["positive ~ x"], family="gamma", weights="w")
    y, mean, w = simulated.positive, found.predict(simulated), simulated.w
    shape = w / np.mean(2 * w * (y / mean - 1 - np.log(y / mean)))
    assert found.evidence.loglik.iloc[0] == pytest.approx(
        stats.gamma.logpdf(y, shape, scale=mean / shape).sum()
    )


def test_rows_of_zero_weight_are_removed_first(simulated):
    simulated.loc[:4, "w"] = 0
    with_zeros, without = (sr.compare(rows, ["y ~ x"], weights="w") for rows in (simulated, simulated[5:]))
    pd.testing.assert_frame_equal(with_zeros.evidence, without.evidence)
    pd.testing.assert_frame_equal(with_zeros.coefficients, without.coefficients)


@pytest.mark.parametrize("formula", ["y ~ x + g", "answer ~ x"])
def test_frequencies_equal_repeated_rows(formula, simulated):
    counted = sr.compare(simulated, [formula], frequency="w")
    repeated = sr.compare(simulated.loc[simulated.index.repeat(simulated.w)], [formula])
    assert counted.evidence.n.iloc[0] == simulated.w.sum()
    pd.testing.assert_frame_equal(counted.evidence, repeated.evidence)
    pd.testing.assert_frame_equal(counted.coefficients, repeated.coefficients)


def test_weights_are_a_column_and_follow_their_rows(simulated):
    straight, shuffled = (sr.compare(rows, ["y ~ x"], weights="w") for rows in (simulated, simulated[::-1]))
    assert_allclose(straight.coefficients, shuffled.coefficients)
    with pytest.raises(sr.SelreportError, match="'weights'"):
        sr.compare(simulated, ["y ~ x"], weights=simulated.w)


def test_r_squared_without_an_intercept_is_withheld(simulated):
    evidence = sr.compare(simulated, ["y ~ x", "y ~ 0 + x"]).evidence
    assert list(evidence.adj_r2.isna()) == [False, True]


@pytest.mark.parametrize(
    ("values", "options", "event"),
    [
        (["no", "yes"], {}, "yes"),
        (["zero", "Yes"], {}, "Yes"),
        ([False, True], {}, "True"),
        ([0, 1], {}, "1"),
        ([0.0, 5.0], {}, "5"),
        (["alive", "dead"], {}, "dead"),
        (["dead", "alive"], {"event": "Alive"}, "alive"),
        ([1, 2], {"event": 2}, "2"),
        ([1, 0], {"event": "0"}, "0"),
    ],
)
def test_the_event_is_modelled_and_stated(values, options, event, simulated, r_answers):
    simulated["answer"] = simulated.answer.map(dict(zip(["no", "yes"], values, strict=True)))
    found = sr.compare(simulated, ["answer ~ x + z + g"], **options)
    assert found.event == event
    assert_allclose(found.coefficients.estimate, r_answers["cases"]["logit"]["estimates"], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("count ~ x", {"family": "gamma"}, "above zero"),
        ("y ~ x", {"family": "poisson"}, "whole counts"),
        ("count ~ x", {"family": "binomial"}, "two values"),
        ("I(hits / trials) ~ x", {"family": "binomial"}, "trials as 'weights'"),
        ("hits + trials ~ x", {"family": "binomial"}, "cbind"),
        ("cbind(hits, hits - trials) ~ x", {}, "non-negative"),
        ("cbind(hits, trials) ~ x", {"family": "poisson"}, "binomial response"),
        ("count ~ x", {"family": "quasipoisson"}, "'poisson'"),
        ("count ~ x", {"family": "poisson", "link": "logit"}, "no logit link"),
        ("g ~ x", {"family": "gaussian"}, "3 categories"),
        ("answer ~ x", {"event": "yess"}, "Did you mean 'yes'"),
        ("y ~ x", {"event": 1}, "two values"),
        ("y ~ x", {"loss": "brier"}, "binary outcomes"),
        ("y ~ x", {"weights": "x"}, "0 or more"),
        ("y ~ x", {"frequency": "z"}, "whole numbers"),
        ("log(count) ~ x", {}, "undefined or infinite in rows"),
    ],
)
def test_a_response_or_weight_outside_its_range_is_refused(formula, options, words, simulated):
    with pytest.raises(sr.SelreportError, match=words):
        sr.compare(simulated, [formula], **options)


def test_the_jacobian_is_not_weighted(simulated):
    simulated["logged"] = np.log(simulated.positive)
    alone = sr.compare(simulated, ["logged ~ x"], weights="w").evidence.loglik.iloc[0]
    mixed = sr.compare(simulated, ["log(positive) ~ x", "positive ~ x"], weights="w").evidence.loglik.iloc[0]
    assert mixed == pytest.approx(alone - simulated.logged.sum())


def test_a_contingency_table_given_as_weights_is_pointed_to_frequency(simulated):
    table = simulated.assign(high=simulated.x > 0).value_counts(["answer", "g", "high"]).reset_index()
    with pytest.raises(sr.SelreportError, match="frequency = 'count'"):
        sr.compare(table, ["answer ~ g + high"], weights="count")
    assert sr.compare(table, ["answer ~ 1", "answer ~ high"], frequency="count").selected == "m2"
