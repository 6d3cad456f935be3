"""Ordinal and multinomial studies, on simulated data: the response, effects, metrics and checks."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from statsmodels.tools.numdiff import approx_fprime

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.validation.workers import numerics

GRADES = np.array(["low", "mid", "high"])
QUICK = {"folds": 3, "repeats": 1, "jobs": 1}


def ratings(rows=300, top=0.0, seed=1):
    """`top` is what g adds to the log odds of the highest class alone."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.integers(0, 2, rows)})
    latent = data.x + 0.5 * data.g + rng.logistic(size=rows)
    rank = (latent > -0.7) * 1 + (latent + top * data.g > 1.2)
    return data.assign(
        rank=rank,
        word=GRADES[rank],
        y=pd.Categorical.from_codes(rank, GRADES, ordered=True),
        w=rng.uniform(1, 4, rows),
    )


def run_check(code, data, formula, **options):
    summary = sr.compare(data, [formula], **QUICK, **options).parts
    with numerics():
        return registry()[code].run(CheckInputs(summary, 0, {}))


@pytest.fixture(scope="module")
def defended():
    models = {"own": "y ~ x + g", "sklearn": sr.Estimator(LogisticRegression(), "y ~ x + g")}
    return sr.defend(ratings(400), models, test_size=150, sampling_weights="w", segments="g", **QUICK)


@pytest.mark.parametrize(
    "left",
    ["word", "ordered(word)", 'ordered(ifelse(rank > 1, "high", ifelse(rank > 0, "mid", "low")))'],
)
def test_words_are_never_ordered_by_the_alphabet(left):
    with pytest.raises(sr.StudyError, match="no declared order"):
        sr.compare(ratings(), [f"{left} ~ x"], family="ordinal")


@pytest.mark.parametrize(
    ("left", "family", "classes"),
    [
        ("y", "ordinal", GRADES),
        ('ordered(word, c("low", "mid", "high"))', "ordinal", GRADES),
        ("ordered(rank + 8)", "ordinal", ["8", "9", "10"]),
        ("word", "multinomial", sorted(GRADES)),
        ('factor(word, levels = c("low", "mid", "high"))', "multinomial", GRADES),
    ],
)
def test_the_left_side_settles_the_family_and_the_order(left, family, classes):
    found = sr.compare(ratings(60), [f"{left} ~ x"], **QUICK).parts
    assert (found.model.family, found.model.classes) == (family, list(classes))
    assert found.response.ordered == (family == "ordinal")


def test_labels_follow_their_codes_only_if_an_order_is_asked_for(tmp_path):
    path, labels = tmp_path / "survey.sav", {"rank": dict(enumerate(GRADES.tolist()))}
    pyreadstat.write_sav(ratings(60)[["x", "rank"]], path, variable_value_labels=labels)
    found = sr.compare(path, ["ordered(rank) ~ x", "rank ~ x"], **QUICK)
    assert list(found.evidence.family) == ["ordinal", "multinomial"]
    assert found.parts.model.classes == list(GRADES)


@pytest.mark.parametrize("words", [["Yes", "yes", "No"], ["Y", "Yes", "No"], ["Yes", "No", "NA"], [*"12?"]])
def test_a_stray_value_makes_no_class(words):
    data = ratings(60)
    with pytest.raises(sr.DataError, match=r"Spell them alike|letter.case|missing ="):
        sr.compare(data.assign(y=pd.Categorical(np.array(words)[data["rank"]])), ["y ~ x"])


def test_what_does_not_go_with_classes_is_refused():
    data = ratings(80)
    with pytest.raises(sr.StudyError, match="cut-off for two classes"):
        sr.compare(data, ["y ~ x"], threshold=0.3)
    with pytest.raises(sr.StudyError, match="one column cannot hold"):
        sr.compare(data, {"own": "y ~ x", "old": sr.Scores("w")}, **QUICK)
    with pytest.raises(sr.DataError, match="'other', which no fitted row is"):
        sr.defend(data[:60], ["word ~ x"], test_data=data[60:].replace({"word": {"mid": "other"}}), **QUICK)


def test_multinomial_effects_agree_with_statsmodels():
    data = ratings()
    effects = sr.compare(data, ["factor(rank) ~ x * g"], **QUICK).effects.query("variable == 'g'")

    def columns(g):
        return np.column_stack(np.broadcast_arrays(1, data.x, g, data.x * g))

    fit = sm.MNLogit(data["rank"].to_numpy(), columns(data.g)).fit(disp=0)

    def change(flat):
        off, on = (fit.model.predict(flat.reshape(2, 4).T, columns(g)).mean(axis=0) for g in (0, 1))
        return on - off

    slopes = approx_fprime(fit.params.T.ravel(), change, centered=True)
    assert list(effects["class"]) == ["0", "1", "2"]
    assert_allclose(effects.estimate, change(fit.params.T.ravel()), atol=1e-7)
    assert_allclose(effects.std_error, np.sqrt(np.diag(slopes @ fit.cov_params() @ slopes.T)), rtol=1e-4)
    assert_allclose(effects.ratio, [np.nan, *np.exp(fit.params[2] + fit.params[3] * data.x.mean())], 1e-6)


def test_an_exposure_has_an_estimate_for_every_class_under_both_families():
    data = ratings()
    models = {"ordinal": "y ~ x + g", "multinomial": "factor(y) ~ g"}
    found = sr.compare(data, models, exposure="g", **QUICK)
    off, on = (found.predict(data.assign(g=g)).mean() for g in (0, 1))
    own, other = found.exposure.loc["ordinal"], found.exposure.loc["multinomial"]
    assert list(own["class"]) == list(GRADES)
    assert_allclose(own.estimate, on - off, atol=1e-9)
    assert_allclose(own.ratio, np.exp(found.coefficients.estimate["g"]))
    assert_allclose(other.estimate, pd.crosstab(data.g, data.y, normalize="index").diff().iloc[1], atol=1e-7)
    assert other.ratio.isna().all()  # it is not the ordinal model's odds


def test_metrics_agree_with_scikit_learn(defended):
    tested, found = defended.test_predictions, defended.test_metrics.estimate
    shares, weights = tested.filter(like="p(").to_numpy(), ratings(400).w[tested.row].to_numpy()
    y, called = tested.observed.cat.codes.to_numpy(), shares.argmax(axis=1)
    pairs = np.outer(weights, weights) * (y[:, None] > y)
    expected = {
        "accuracy": metrics.accuracy_score(y, called, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, called, sample_weight=weights),
        "brier": metrics.brier_score_loss(y, shares, sample_weight=weights),
        "auc(mid)": metrics.roc_auc_score(y == 1, shares[:, 1], sample_weight=weights),
        "concordance": np.average((ranks := shares @ [0, 1, 2])[:, None] > ranks, weights=pairs),
    }
    assert_allclose(found[list(expected)], list(expected.values()))
    confusion = metrics.confusion_matrix(y, called, sample_weight=weights / weights.mean())
    assert_allclose([one.called for one in defended.record.metrics.test.classes], confusion)
    assert set(defended.segment_metrics.query("metric == 'auc(low)'").level) == {"0", "1"}


def test_a_classifier_is_scored_on_every_class(defended):
    data, tested = ratings(400), defended.test_predictions.row
    rest, test = data.drop(tested), data.loc[tested]
    fit = LogisticRegression().fit(rest[["x", "g"]], rest["rank"], rest.w / rest.w.mean())
    loss = metrics.log_loss(test["rank"], fit.predict_proba(test[["x", "g"]]), sample_weight=test.w)
    assert defended.record.benchmarks[0].test.loss == pytest.approx(loss, rel=1e-4)


def test_the_report_leads_with_the_common_odds_ratio_and_the_order_is_fingerprinted(defended, tmp_path):
    page = " ".join(defended.save(tmp_path / "report.html").read_text().split())
    assert f"the odds of a higher class of y are <b>{defended.effects.ratio[0]:.2f} times" in page
    assert "The confusion matrix on the test set" in page
    unordered = ratings(400).assign(y=lambda data: data.y.cat.as_unordered())
    saved, estimators = defended.save(tmp_path / "results.json"), {"sklearn": LogisticRegression()}
    assert "column 'y'" in sr.verify(saved, unordered, estimators=estimators).differences[0]


def test_proportional_odds_agrees_with_brants_test_and_tries_the_remedy():
    data = ratings(3_000, top=0.8)
    found = run_check("proportional-odds", data, "y ~ x + g")
    matrix = sm.add_constant(data[["x", "g"]].to_numpy())
    low, high = (sm.Logit(data["rank"].to_numpy() > cut, matrix).fit(disp=0) for cut in (0, 1))
    between = (
        low.cov_params() @ (matrix.T * high.predict() * (1 - low.predict())) @ matrix @ high.cov_params()
    )
    brant = (high.params - low.params)[2] ** 2 / (low.cov_params() + high.cov_params() - 2 * between)[2, 2]
    worst = found.facts["worst"]
    assert (found.status, worst["term"], found.facts["tried"]["standing"]) == ("caution", "g", "better")
    assert_allclose(list(worst["ratios"].values()), np.exp([low.params[2], high.params[2]]), rtol=1e-6)
    # The score and Wald forms agree only as the rows grow.
    assert special.chdtri(1, worst["p"]) == pytest.approx(brant, rel=0.1)


def test_proportional_odds_counts_groups_and_ignores_the_scale_of_weights():
    data = ratings(top=0.5).rename_axis("unit").reset_index()
    once = run_check("proportional-odds", data, "y ~ x + g", sampling_weights="w")
    copied = pd.concat([data.assign(w=data.w * 50)] * 4, ignore_index=True)
    grouped = run_check("proportional-odds", copied, "y ~ x + g", sampling_weights="w", group="unit")
    assert stats.norm.isf(grouped.p) == pytest.approx(stats.norm.isf(once.p), abs=0.2)
    assert run_check("proportional-odds", data, "word ~ x").reason == "multinomial"


def test_a_fault_in_any_one_class_is_found_and_named():
    data = ratings()
    gaps = data.assign(x=data.x.mask((data.word == "mid") & (data.index % 3 == 0)))
    lost = run_check("excluded-rows", gaps, "y ~ x")
    assert (lost.status, lost.facts["of_class"]) == ("caution", "mid")
    leak = run_check("leakage", data.assign(x=data.x + 9 * (data.word == "mid")), "word ~ x")
    assert (leak.status, leak.facts["leaks"][0]["name"]) == ("caution", "mid")
    rare = run_check("sample-size", data.assign(word=data.word.mask(data.index < 6, "odd")), "word ~ x")
    assert (rare.status, rare.facts["rarest"]) == ("caution", "odd")
