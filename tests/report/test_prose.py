import math
import re
import subprocess
import sys

import lxml.html
import numpy as np
import pandas as pd

import selreport as sr
from selreport.record.selection import Conflict, Contender, Override
from selreport.report.documents import _write_html
from selreport.report.prose import write_paragraphs


def test_three_whole_paragraphs(reports, name):
    paragraphs = reports.record(name).paragraphs
    assert len(paragraphs) == 3
    for paragraph in paragraphs:
        assert paragraph.endswith((".", ".”", "…”"))
        assert not re.search(r"\bnan\b|None|–|&\w+;| [.,;)]|\.\.|  ", paragraph)


def test_a_penalty_is_said_to_be_picked_again_only_if_it_had_a_rival(simulated):
    lasso, quick = sr.Lasso("y ~ x + g", penalties=[0.1, 0.01]), {"folds": 3, "repeats": 1, "subsamples": 20}
    alone, contested = (sr.defend(simulated, models, **quick) for models in ([lasso], [lasso, "y ~ 1"]))
    assert alone.checks.status["selection-stability"] == "not assessed"
    assert "picked again" not in alone.record.paragraphs[0]
    assert "picked again, at some penalty" in contested.record.paragraphs[0]


def test_a_lone_path_quotes_no_share_for_the_model_and_says_why_once(simulated, tmp_path):
    defense = sr.defend(simulated, [sr.Lasso("y ~ x + g")], folds=3, repeats=1, subsamples=20)
    text = " ".join(defense.save(tmp_path / "report.html").read_text(encoding="utf-8").split())
    assert "The share of reruns that each penalty wins, which is not" in text
    assert "wins –" not in text
    page, reason = lxml.html.fromstring(text), defense.checks.message["selection-stability"]
    names = [name.text for name in page.xpath("//p[@class='note skipped']/i") if name.tail.strip() == reason]
    assert names == ["Selection stability; 1% change of the data; a few decisive rows:"]


def test_predicts_better_only_when_the_record_says_so(reports, name):
    record = reports.record(name)
    proven = record.choice.margin in ("clear", "behind") or (
        record.choice.conflict is not None and record.choice.conflict.distinguishable
    )
    assert ("predicts better" in " ".join(record.paragraphs[:2])) == proven


def test_errors_are_rmse_in_the_outcomes_unit(reports):
    record = reports.record("clear")
    chosen, expected = record.evidence[0], record.performance.expected
    first = record.paragraphs[0]
    assert f"RMSE of “right” was {math.sqrt(chosen.cv_mean):.2f} kg" in first
    summary = reports.text("clear", "summary")
    assert f"95% interval {math.sqrt(expected.low):.2f} to {math.sqrt(expected.high):.2f}" in summary
    assert f"RMSE {math.sqrt(record.performance.test.loss.estimate):.2f} kg" in summary
    assert f"{math.sqrt(chosen.cv_mean):.2f} kg ± {chosen.cv_rmse_sd:.2f}" in summary


def test_a_model_that_cannot_be_defended_is_not_defended(reports):
    record = reports.record("curved")
    assert record.verdict == "not defensible"
    assert record.paragraphs[0].startswith("This study does not support using “line”")
    assert "no rival" in record.paragraphs[0]
    assert "picked" not in record.paragraphs[0]


def test_an_override_quotes_the_analyst_and_admits_the_better_rival(reports):
    first, second, third = reports.record("overridden").paragraphs
    assert "It is not the most accurate candidate" in first
    assert "the analyst chose “line”, giving this reason: “The field kit has no squares.”" in second
    assert "The analyst accepts this" in third
    assert "the rule alone picked “square”" in first
    assert "fragile" not in first


def test_page_one_says_when_the_verdict_rests_on_an_acceptance(reports):
    warning = "Without the analyst’s acceptance it would not be defensible."
    assert warning in reports.text("overridden", "summary")
    assert warning not in reports.text("clear", "summary")


def test_an_override_by_the_checks_gives_its_reason_and_no_analyst(reports):
    record = reports.record("overridden")
    override = Override(by="checks", reason="Only “square” fails the dispersion check.")
    choice = record.choice.model_copy(update={"override": override})
    second = write_paragraphs(record.model_copy(update={"choice": choice}))[1]
    assert f"{override.reason} So “line” is defended" in second
    assert "analyst" not in second


def test_a_baseline_that_keeps_an_offset_says_so(reports):
    record = reports.record("clear")
    blueprint = record.model.blueprint.model_copy(update={"offsets": ["x1"]})
    model = record.model.model_copy(update={"blueprint": blueprint})
    assert "the offset alone" in write_paragraphs(record.model_copy(update={"model": model}))[0]
    assert "with no predictors" in record.paragraphs[0]


def test_a_conflict_is_a_tie_unless_the_gap_is_real(reports):
    record = reports.record("clear")

    def told(gap):
        conflict = Conflict(
            bic=Contender(name="right", checks={}),
            cv=Contender(name="short", checks={}),
            cv_gap=gap,
            cv_gap_se=1,
            bic_gap=3.25,
            distinguishable=gap > 2,
            settled_by="rule",
        )
        choice = record.choice.model_copy(update={"conflict": conflict})
        return " ".join(_write_html(record.model_copy(update={"choice": choice}), {}).split())

    assert "“short” has the lowest error (a gap of 0.7 paired standard errors, too small" in told(0.7)
    assert "“short” predicts better (a gap of 2.6 paired standard errors)" in told(2.6)
    assert "just under 2 paired" in told(1.98)
    assert "just over 2 paired" in told(2.02)


def test_the_weights_are_those_of_the_criterion_that_decided():
    """On twelve rows AIC takes a weak second term, which AICc charges too much for."""
    random = np.random.default_rng(0)
    basis = np.linalg.qr(np.column_stack([np.ones(12), random.normal(size=(12, 3))]))[0]
    data = pd.DataFrame({"a": basis[:, 1], "b": basis[:, 2], "y": basis[:, 1:] @ [5, 0.52, 1]})
    defense = sr.defend(data, {"one": "y ~ a", "two": "y ~ a + b"}, rule="aicc", folds=4, repeats=1, jobs=1)
    assert (defense.selected, defense.record.choice.by_rule["aic"]) == ("one", "two")
    gap = 2 + 2 * 4 * 5 / 7 - 2 * 3 * 4 / 8 - 12 * math.log(1 + 0.52**2)
    weight = 1 / (1 + math.exp(-gap / 2))
    page = lxml.html.document_fromstring(_write_html(defense.record, {}))
    for table, shown in (("matrix", f"{weight:.0%}"), ("specifications", f"{weight:.2f}")):
        headings = page.xpath(f"//table[contains(@class, '{table}')]//th/text()")
        cells = page.xpath(f"//table[contains(@class, '{table}')]//tr[@class='selected']/td")
        assert cells[headings.index("AICc weight")].text == shown
    assert page.xpath("//table[contains(@class, 'weights')]//td/text()") == ["b", f"{1 - weight:.2f}", "1"]
    assert (
        f"first of 2 on AICc, which weighs fit against size, and holds {weight:.0%}" in defense.paragraphs[1]
    )


def test_the_conflict_table_adds_a_choice_that_is_neither_contender(reports):
    record = reports.record("overridden")
    sides = {
        "bic": Contender(name="square", checks={}),
        "cv": Contender(name="cube", checks={"nonlinearity": "pass"}),
    }
    conflict = Conflict(
        **sides, cv_gap=1, cv_gap_se=1, bic_gap=3, distinguishable=False, settled_by="analyst"
    )
    record = record.model_copy(update={"choice": record.choice.model_copy(update={"conflict": conflict})})
    (table,) = lxml.html.document_fromstring(_write_html(record, {})).xpath(
        "//table[contains(., 'side by side')]"
    )
    assert table.xpath(".//th/text()")[1:] == ["square (lowest BIC)", "cube (lowest error)", "line (chosen)"]
    assert table.xpath(".//tr[td='Nonlinearity']/td/text()")[1:] == ["Not assessed", "Pass", "Fail"]


def test_a_searched_model_admits_its_optimism(reports):
    assert "AIC and BIC are optimistic" in reports.record("searched").paragraphs[1]


def test_prose_needs_no_drawing_library():
    script = "import sys, selreport.report.prose; print({'matplotlib', 'weasyprint'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
