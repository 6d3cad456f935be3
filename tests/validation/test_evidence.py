import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

import selreport as sr

MODELS = {
    "one": "y ~ x",
    "two": "y ~ x + z",
    "three": "y ~ x + z + g",
    "noisy": "y ~ x + z + g + w + exposure",
}


def row_losses(data, formula):
    found = sr.compare(data, [formula]).predictions
    return ((found.observed - found.predicted) ** 2).groupby(found.row).mean(), found


def test_the_matrix_follows_its_definitions(simulated):
    evidence = sr.compare(simulated, MODELS).evidence
    losses = pd.DataFrame({name: row_losses(simulated, formula)[0] for name, formula in MODELS.items()})
    gaps = losses.sub(losses[losses.mean().idxmin()], axis=0)
    assert_allclose(evidence.cv_mean, losses.mean())
    assert_allclose(evidence.cv_diff, gaps.mean(), atol=1e-12)
    assert_allclose(evidence.cv_diff_se, gaps.sem(), atol=1e-12)
    found = row_losses(simulated, MODELS["two"])[1]
    by_fold = ((found.observed - found.predicted) ** 2).groupby([found.repeat, found.fold]).mean()
    assert evidence.cv_sd["two"] == pytest.approx(by_fold.std())

    k = evidence.k
    assert_allclose(evidence.aicc, evidence.aic + 2 * k * (k + 1) / (120 - k - 1))
    support = np.exp(-(evidence.aic - evidence.aic.min()) / 2)
    assert_allclose(evidence.aic_weight, support / support.sum())
    assert_allclose(evidence[["aic_rank", "bic_rank", "cv_rank"]], evidence[["aic", "bic", "cv_mean"]].rank())
    rss = evidence.train_loss * 120
    assert_allclose(evidence.cp, rss / (rss["noisy"] / (120 - 7)) - 120 + 2 * (k - 1))


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("log_loss", metrics.log_loss),
        ("brier", metrics.brier_score_loss),
        ("mae", metrics.mean_absolute_error),
        ("error_rate", lambda y, p: metrics.zero_one_loss(y, p > 0.5)),
        ("deviance", lambda y, p: 2 * metrics.log_loss(y, p)),
    ],
)
def test_binary_losses_auc_and_brier_equal_scikit_learn(loss, metric, simulated):
    found = sr.compare(simulated, ["answer ~ g + w"], fold_column="fold", loss=loss)
    y, predicted, row = found.predictions.observed, found.predictions.predicted, found.evidence.iloc[0]
    assert row.cv_mean == pytest.approx(metric(y, predicted))
    folds = [fold for _, fold in found.predictions.groupby("fold")]
    areas = [metrics.roc_auc_score(fold.observed, fold.predicted) for fold in folds]
    pairs = [fold.observed.sum() * (1 - fold.observed).sum() for fold in folds]
    assert row.auc == pytest.approx(np.average(areas, weights=pairs))
    assert row.brier == pytest.approx(metrics.brier_score_loss(y, predicted))


def test_a_model_without_predictors_has_an_auc_of_one_half_or_none(simulated):
    assert sr.compare(simulated, ["answer ~ 1"]).evidence.auc.iloc[0] == pytest.approx(0.5)
    assert np.isnan(sr.compare(simulated, ["answer ~ 1"], folds="loo").evidence.auc.iloc[0])


@pytest.mark.parametrize("seed", range(6))
def test_each_rule_picks_what_its_definition_says(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(80, 5))).add_prefix("x")
    data["y"] = data @ [1, 0.4, 0.3, 0.2, 0.1] + rng.normal(size=80)
    models = {f"m{size}": "y ~ " + " + ".join(data.columns[:size]) for size in range(1, 6)}
    found = sr.compare(data, models)
    evidence, best = found.evidence, found.evidence.cv_mean.idxmin()
    assert found.parts.choice.by_rule == {
        "paired-one-se": evidence.k[evidence.cv_diff <= evidence.cv_diff_se].idxmin(),
        "one-se": evidence.k[evidence.cv_diff <= row_losses(data, models[best])[0].sem()].idxmin(),
        "min-cv": best,
        **{criterion: evidence[criterion].idxmin() for criterion in ("aic", "aicc", "bic")},
    }
    assert found.selected == found.parts.choice.by_rule["paired-one-se"]
    assert sr.compare(data, models, goal="explanation").selected == evidence.bic.idxmin()
    told_apart = evidence.gap.abs() > 2 * evidence.gap_se
    assert list(evidence.versus_selected.isin(["better", "worse"])) == list(told_apart)


def test_two_spellings_of_one_model_tie(simulated):
    found = sr.compare(simulated, {"raw": "y ~ x + I(x^2)", "poly": "y ~ poly(big, 2)"})
    assert (found.evidence[["aic_rank", "bic_rank", "cv_rank"]] == 1).all().all()
    assert list(found.evidence.standing) == ["selected", "equivalent"]


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    family=st.sampled_from(["gaussian", "binomial", "poisson", "gamma"]),
    order=st.permutations(range(4)),
    names=st.permutations(["north", "South", "é", "10"]),
    unit=st.sampled_from([1e-9, 0.001, -3.0, 1e9]),
)
def test_order_units_and_level_names_change_nothing(seed, family, order, names, unit):
    rng = np.random.default_rng(seed)
    levels = np.append([3, 3], rng.integers(3, size=118))  # the rare level is missing from some training sets
    data = pd.DataFrame(
        {"a": rng.normal(size=120), "b": rng.normal(size=120), "g": np.array(list("pqrs"))[levels]}
    )
    y = rng.gamma(5, np.exp(data.a / 2 + levels / 5))
    data["y"] = {"binomial": np.append([0, 1], y[2:] > 6), "poisson": np.ceil(y)}.get(family, y)
    models = [("a", "y ~ a"), ("ab", "y ~ a * b"), ("ag", "y ~ a + g"), ("curve", "y ~ ns(a, 2) + b + g")]
    changed = data.assign(a=data.a * unit, b=data.b + 1000, g=np.array(names)[levels]).iloc[:, ::-1]
    first = sr.compare(data, dict(models), family=family)
    second = sr.compare(changed, dict(models[place] for place in order), family=family)
    columns = ["k", "loglik", "aic_rank", "bic_rank", "cv_mean", "cv_rank"]
    assert_allclose(second.evidence.loc[first.evidence.index, columns], first.evidence[columns], rtol=1e-6)
    assert second.selected == first.selected


def test_an_override_is_recorded_beside_the_rules_pick(simulated):
    found = sr.compare(simulated, MODELS, choose="noisy", reason="The protocol names it.")
    assert found.selected == "noisy"
    assert found.parts.choice.override.reason == "The protocol names it."
    assert found.evidence.standing[found.parts.choice.rule_pick] == "overridden"
    assert "exposure" in found.coefficients.index


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        (["y ~ x", "count ~ x"], {}, "different responses"),
        (["y ~ exposur"], {}, "Did you mean 'exposure'"),
        (["y ~ x +"], {}, "Candidate 'm1'"),
        ([], {}, "no candidates"),
        ([3], {}, "not a formula"),
        (["a: y ~ x", "a: y ~ z"], {}, "used twice"),
        (["y ~ x"] * 2001, {}, "limit of 2,000"),
        (MODELS, {"gaol": "prediction"}, "Did you mean 'goal'"),
        (MODELS, {"goal": "explain"}, "Did you mean 'explanation'"),
        (MODELS, {"repeats": 10**6}, "200"),
        (MODELS, {"subsamples": 10**6}, "10000"),
        (MODELS, {"choose": "two"}, "Give a 'reason'"),
        (MODELS, {"choose": "twoo", "reason": "r"}, "Did you mean 'two'"),
        (MODELS, {"accept": {"influense": "r"}}, "Did you mean 'influence'"),
        (MODELS, {"labels": {"exposur": "E"}}, "Did you mean 'exposure'"),
        (MODELS, {"coordinates": ["g"]}, "columns of numbers"),
    ],
)
def test_a_study_that_cannot_be_run_is_refused(models, options, words, simulated):
    with pytest.raises(sr.SelreportError, match=words):
        sr.compare(simulated, models, **options)


def test_the_library_prints_nothing_and_keeps_its_own_view_of_the_data(simulated, capsys):
    expected = sr.compare(simulated, MODELS).coefficients
    before = simulated.copy()
    found = sr.compare(simulated, MODELS)
    pd.testing.assert_frame_equal(simulated, before)
    simulated.loc[:, ["x", "y"]] = 0.0
    pd.testing.assert_frame_equal(found.coefficients, expected)
    assert capsys.readouterr() == ("", "")
