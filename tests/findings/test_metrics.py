"""The metrics against scikit-learn, statsmodels and closed forms, on simulated data."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
from sklearn import metrics as sk
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import selreport as sr
from selreport.report.context import report_context
from selreport.report.environment import render_template
from selreport.study import Options

QUICK = {"repeats": 2, "subsamples": 20, "jobs": 1}


def table(seed, rows):
    rng = np.random.default_rng(seed)
    x, years, side = rng.normal(size=rows), rng.uniform(0.2, 3, rows), rng.choice(["a", "a", "b"], rows)
    return pd.DataFrame(
        {
            "x": x,
            "side": side,
            "years": years,
            "site": np.arange(rows) + seed * 10_000,
            "event": rng.random(rows) < scipy.special.expit(np.where(side == "a", 1.6, 0.2) * x - 0.7),
            "claims": rng.poisson(years * np.exp(0.5 * x - 0.5) * np.where(side == "a", 1, 2)),
            "price": np.exp(5 + 0.4 * x + 0.2 * rng.normal(size=rows)),
            "people": rng.choice([1, 5], rows),
        }
    )


DATA, TEST = table(1, 500), table(2, 600)


def defend(formula, data=DATA, test=TEST, **options):
    return sr.defend(data, [formula], test_data=test, **QUICK | options)


def text_of(defense, folder):
    page = defense.save(folder / "report.html").read_text()
    section = page.partition('<section id="metrics">')[2].partition("</section>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", section)).split())


def headline(record, folder):
    (folder / "_line.html").write_text(
        '{% import "wording/measures.html" as measures with context %}{{ measures.headline() }}'
    )
    return render_template("_line.html", folder, report_context(record))


@pytest.fixture(scope="module")
def binary():
    return defend("event ~ x", segments="side", threshold=0.4)


def test_binary_estimates_agree_with_scikit_learn_and_statsmodels(binary):
    y, p = binary.test_predictions.observed, binary.test_predictions.predicted
    assert p.to_numpy() == pytest.approx(binary.predict(TEST).to_numpy(), abs=1e-6)  # two fits
    odds, family = scipy.special.logit(p), sm.families.Binomial()
    expected = {
        "auc": sk.roc_auc_score(y, p),
        "gini": 2 * sk.roc_auc_score(y, p) - 1,
        "ks": scipy.stats.ks_2samp(p[y == 1], p[y == 0]).statistic,
        "lift": y[p.nlargest(60).index].mean() / y.mean(),
        "brier": sk.brier_score_loss(y, p),
        "observed_expected": y.sum() / p.sum(),
        "calibration_slope": sm.GLM(y, sm.add_constant(odds), family).fit().params.iloc[1],
        "calibration_intercept": sm.GLM(y, np.ones(len(y)), family, offset=odds).fit().params.iloc[0],
        "sensitivity": sk.recall_score(y, p > 0.4),
        "specificity": sk.recall_score(y, p > 0.4, pos_label=0),
        "ppv": sk.precision_score(y, p > 0.4),
        "npv": sk.precision_score(y, p > 0.4, pos_label=0),
        "accuracy": sk.accuracy_score(y, p > 0.4),
        "net_benefit": np.mean((p > 0.4) * (y - (1 - y) * 0.4 / 0.6)),
    }
    assert binary.test_metrics.estimate.to_dict() == pytest.approx(expected, rel=1e-6)
    scores = binary.record.metrics.test
    assert [*dict(scores.confusion).values()] == sk.confusion_matrix(y, p > 0.4).T.ravel()[::-1].tolist()
    curve = [np.mean((p > cut) * (y - (1 - y) * cut / (1 - cut))) for cut in scores.net_benefit.x]
    assert scores.net_benefit.y == pytest.approx(curve, abs=y.mean() / 399)
    grades = binary.test_predictions.groupby(pd.qcut(p, 10), observed=True).sum()
    assert [cell.ratio.estimate for cell in scores.grades] == pytest.approx(
        (grades.observed / grades.predicted).tolist()
    )


def test_the_intervals_are_delongs_and_wilsons(binary):
    y, p = binary.test_predictions.observed.to_numpy(), binary.test_predictions.predicted.to_numpy()
    wins = p[y == 1][:, None] > p[y == 0]
    error = np.sqrt(sum(wins.mean(axis=side).var(ddof=1) / wins.shape[1 - side] for side in (0, 1)))
    ends = binary.test_metrics[["low", "high"]]
    assert ends.loc["auc"].tolist() == pytest.approx(scipy.stats.norm.interval(0.95, wins.mean(), error))
    wilson = proportion_confint((p[y == 1] > 0.4).sum(), y.sum(), method="wilson")
    assert ends.loc["sensitivity"].tolist() == pytest.approx(wilson)


def test_a_figure_shown_elsewhere_has_one_value(binary):
    row, test = binary.evidence.iloc[0], binary.record.performance.test
    assert binary.metrics.estimate[["auc", "brier"]].tolist() == pytest.approx([row.auc, row.brier])
    assert binary.test_metrics.estimate[["auc", "calibration_slope"]].tolist() == pytest.approx(
        [test.auc, test.slope]
    )


def test_a_planted_gap_between_segments_is_found_with_newcombes_interval(binary, tmp_path):
    found = binary.segment_metrics.set_index(["scored", "level", "metric"])
    assert found.gap_high["out of fold", "b", "auc"] < 0
    assert found.gap.xs("a", level="level").isna().all()
    events = binary.test_predictions[TEST.event].assign(caught=lambda rows: rows.predicted > 0.4)
    counts = events.groupby(TEST.side).caught.agg(["sum", "size"])
    newcombe = confint_proportions_2indep(*counts.loc["b"], *counts.loc["a"], method="newcomb")
    gap = found.loc[("test", "b", "sensitivity")]
    assert (gap.gap_low, gap.gap_high) == pytest.approx(newcombe)
    assert "Bold marks a gap whose interval excludes zero" in text_of(binary, tmp_path)


def test_copies_within_a_group_do_not_narrow_the_intervals(binary):
    copied = defend("event ~ x", test=pd.concat([TEST] * 4, ignore_index=True), group="site", threshold=0.4)
    widths = [(one.test_metrics.high - one.test_metrics.low) for one in (copied, binary)]
    assert copied.test_metrics.estimate.tolist() == pytest.approx(binary.test_metrics.estimate.tolist())
    assert (widths[0] / widths[1]).between(0.9, 1.1).all()


def test_sampling_weights_count_and_their_scale_does_not():
    one, other = (
        defend(
            "event ~ x",
            *(rows.assign(people=rows.people * scale) for rows in (DATA, TEST)),
            sampling_weights="people",
        )
        for scale in (1, 1_000)
    )
    y, p = one.test_predictions.observed, one.test_predictions.predicted
    area = sk.roc_auc_score(y, p, sample_weight=TEST.people)
    assert one.test_metrics.estimate["auc"] == pytest.approx(area)
    pd.testing.assert_frame_equal(one.test_metrics, other.test_metrics)
    assert sum(dict(other.record.metrics.test.confusion).values()) == pytest.approx(len(TEST))


def test_counts_are_ranked_and_compared_per_unit_of_exposure(tmp_path):
    defense = defend("claims ~ x + offset(log(years))", family="poisson", segments="side")
    rows = TEST.assign(predicted=defense.test_predictions.predicted).sort_values("x", ascending=False)
    top = np.interp(rows.years.sum() / 10, rows.years.cumsum(), rows.claims.cumsum())
    assert defense.test_metrics.estimate["lift"] == pytest.approx(10 * top / rows.claims.sum())
    assert "r_squared" not in defense.test_metrics.index
    fifths = rows.groupby(pd.qcut(rows.x, 5), observed=True)[["claims", "predicted"]].sum()
    ratios = [cell.ratio.estimate for cell in defense.record.metrics.test.factors["x"]]
    assert ratios == pytest.approx((fifths.claims / fifths.predicted).tolist())
    ratio = defense.segment_metrics.query("metric == 'observed_expected' and level == 'b'")
    assert (ratio.gap_low > 0).all()
    assert {"lift", "observed-expected:x"} <= defense.figures.keys()
    assert "times the average rate" in headline(defense.record, tmp_path)


def test_a_log_response_has_errors_in_percent_and_in_its_own_units(tmp_path):
    defense = defend("log(price) ~ x")
    y, p = defense.test_predictions.observed, defense.test_predictions.predicted
    expected = {
        "r_squared": sk.r2_score(y, p),
        "mae": sk.mean_absolute_error(y, p),
        "bias": np.mean(y - p),
        "mae_original": sk.mean_absolute_error(TEST.price, np.exp(p)),
        "mean_percent_error": 100 * sk.mean_absolute_percentage_error(TEST.price, np.exp(p)),
        "median_percent_error": 100 * np.median(np.abs(np.exp(p) / TEST.price - 1)),
    }
    assert defense.test_metrics.estimate[list(expected)].to_dict() == pytest.approx(expected)
    loss = defense.record.performance.test.loss
    assert (defense.test_metrics.loc["rmse"] ** 2).tolist() == pytest.approx([*dict(loss).values()])
    assert defense.metrics.estimate["rmse"] ** 2 == pytest.approx(defense.evidence.cv_mean.iloc[0])
    assert f"within {expected['median_percent_error']:.1f}% of the observed price" in headline(
        defense.record, tmp_path
    )


def test_rows_that_the_model_cannot_tell_apart_stay_in_one_grade():
    scores = defend("claims ~ side", test=None, family="poisson").record.metrics.held_out
    assert [cell.ratio.estimate for cell in scores.grades] == pytest.approx([1, 1], abs=0.01)
    true = DATA.claims[DATA.side == "b"].mean() / DATA.claims.mean()
    assert scores.measures["lift"].estimate == pytest.approx(true, rel=0.03)


def test_an_exposure_alone_has_no_slope_or_lift_and_a_given_score_is_ranked():
    found = defend("claims ~ offset(log(years))", family="poisson").metrics
    assert list(found.index) == ["observed_expected", "rmse", "mae"]
    found = defend("event ~ offset(x)").test_metrics
    assert found.estimate["auc"] == pytest.approx(sk.roc_auc_score(TEST.event, TEST.x))
    assert "calibration_slope" not in found.index


def test_perfect_predictions_and_a_test_set_without_events_get_no_empty_interval():
    sure = TEST.assign(event=TEST.x > 0).head(60)
    found = defend("event ~ x", test=sure).test_metrics
    assert found.estimate["auc"] == pytest.approx(1)
    assert found.low["auc"] < 0.9
    none = defend("event ~ x", test=sure.assign(event=False)).test_metrics
    assert not {"auc", "sensitivity", "calibration_intercept"} & set(none.index)
    assert none.estimate["observed_expected"] == 0 < none.high["observed_expected"]
    assert not (pd.concat([found, none]).eval("low >= high")).any()


def test_the_threshold_is_the_event_rate_or_follows_from_the_costs(tmp_path):
    plain = defend("event ~ x", test=None)
    assert plain.record.metrics.threshold.value == round(DATA.event.mean(), 2)
    assert "The analyst set no threshold" in text_of(plain, tmp_path)
    costed = defend("event ~ x", threshold={"false_positive": 1, "false_negative": 4})
    y, p = costed.test_predictions.observed, costed.test_predictions.predicted
    assert costed.test_metrics.estimate["cost"] == pytest.approx(np.where(p > 0.2, 1 - y, 4 * y).mean())
    assert "above 20%, the point of least expected cost" in text_of(costed, tmp_path)
    for name in ("test_metrics", "test_predictions"):
        with pytest.raises(sr.SelreportError, match="No test set was sealed"):
            getattr(plain, name)


def test_a_flag_and_a_study_file_give_the_threshold(tmp_path, command):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    study = tmp_path / "study.toml"
    study.write_text(
        'data = "data.csv"\nmodels.m = "event ~ x"\nrepeats = 1\nsubsamples = 20\n'
        "threshold = {false_positive = 3, false_negative = 1}\n"
    )
    for flags, value in (([], 0.75), (["--threshold", "false_positive=1, false_negative=9"], 0.1)):
        out = tmp_path / str(value)
        assert command("defend", str(study), "--out", str(out), "--format", "html", *flags)[0] == 0
        assert sr.load(out / "results.json").record.metrics.threshold.value == value
    assert sr.verify(out / "results.json").ok
    assert Options(threshold="0.3").threshold == 0.3


@pytest.mark.parametrize(
    "bad", [0, 1, 20, "high", True, {"false_positive": 1}, {"false_positive": 0, "false_negative": 1}, "fp=1"]
)
def test_a_bad_threshold_is_refused(bad):
    with pytest.raises(sr.SelreportError, match="Option 'threshold' cannot be"):
        Options(threshold=bad)


def test_a_threshold_needs_a_probability():
    with pytest.raises(sr.SelreportError, match="price is not modelled as a binary outcome"):
        defend("price ~ x", threshold=0.5)


def test_a_record_without_metrics_says_nothing_of_them(binary, tmp_path):
    assert headline(binary.record, tmp_path).startswith("On the test set, flagging probabilities above 40%")
    assert headline(binary.record.model_copy(update={"metrics": None}), tmp_path) == ""
