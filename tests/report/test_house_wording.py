"""Titles, costs and house phrases, in sentences that no other test reads."""

import pytest

import selreport as sr
from selreport.api import demo

pytestmark = pytest.mark.usefixtures("fewer_reruns")


@pytest.fixture
def page_of(tmp_path, monkeypatch):
    monkeypatch.setattr("selreport.report.figures.draw_figures", lambda _: {})
    return lambda defense: defense.save(tmp_path / "report.html").read_text()


def test_a_house_phrase_needs_only_the_arguments_that_it_had_in_the_first_release(tmp_path, page_of):
    (tmp_path / "wording").mkdir()
    phrases = (
        f"{{% macro {one} %}}our words{{% endmacro %}}"
        for one in ("amount(value)", "scheme()", "why_lost(row)", "settlement()")
    )
    (tmp_path / "wording/phrases.html").write_text("".join(phrases))
    models = [demo.MODELS[name] for name in ("lean", "clinical")]  # BIC and cross-validation disagree on them
    defense = sr.defend(demo.simulated_trial(), models, templates=tmp_path, subsamples=20)
    assert "settles it for" in (page := page_of(defense))
    assert "our words" in page


@pytest.mark.parametrize(("costs", "share"), [({"a": 1, "c": 3}, "25%"), ({"a": 1, "b": 2}, "all")])
def test_page_one_gives_costs_as_a_share_since_they_have_no_unit(costs, share, line):
    assert f"make up {share} of the costs" in sr.defend(line(80), ["y ~ a + b"], costs=costs).paragraphs[2]


def test_a_survival_reports_title_is_not_its_formula(line, page_of):
    page = page_of(sr.defend(line(80), ["Surv(exp(y)) ~ a + b"], repeats=1))
    assert "<title>Model defense: time to event</title>" in page
