"""Titles, costs, house phrases and the house style of a monitoring report."""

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


def test_a_monitoring_report_takes_the_house_style_and_not_its_words(line, tmp_path, monkeypatch, command):
    monkeypatch.setattr("selreport.report.figures.monitoring.draw_monitoring", lambda *_: {})
    monkeypatch.chdir(tmp_path)
    (house := tmp_path / "house").mkdir()
    (house / "custom.css").write_text("h1 { color: teal }")
    (house / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    (house / "head.html").write_text("<title>Only for a defense</title>")
    sr.defend(line(80), ["y ~ a + b"], templates=house).save("defense.json")
    line(80).to_csv("new.csv", index=False)
    assert command("monitor", "defense.json", "new.csv", "--out", "watch", "--format", "html")[0] == 0
    page = (tmp_path / "watch/report.html").read_text()
    assert [text in page for text in ("color: teal", 'class="logo"', "Only for")] == [True, True, False]

    def compared(**given):
        outcome = sr.verify("watch", **given)
        assert outcome.differences == []
        assert "house style" in " ".join(outcome.notes)
        return "byte for byte" in " ".join(outcome.confirmed)

    assert compared()
    moved = house.rename(tmp_path / "moved")
    assert (compared(), compared(templates=moved)) == (False, True)
    (moved / "custom.css").write_text(".verdict { display: none }")
    assert not compared(templates=moved)
