import math
import re

import selreport as sr
from selreport.record.provenance import History
from selreport.report.documents import render
from selreport.report.notebook import comparison_html, defense_html


def test_no_section_is_empty_and_no_value_undefined(reports, name):
    page = reports.page(name)
    sections = page.xpath("//section")
    assert len(sections) >= 13
    for section in sections:
        text = reports.text(name, section.get("id"))
        assert len(text) > len(section.find("h2").text_content()) + 80
        assert not re.search(r"\b(nan|inf|None)\b(?!:| of)|\w \.(?!\w)| ,|\.\.", re.sub(r"~ \.", "", text))
    assert all(table.xpath("./tbody/tr") for table in page.xpath("//table"))


def test_every_finding_is_shown_with_its_remedy(reports, name):
    text = " ".join(reports.page(name).body.text_content().split())
    for check in reports.record(name).checks:
        finding = check.message.partition(": ")[2] if check.status == "pass" else check.message
        assert finding
        for sentence in filter(None, (finding, check.remedy, check.accepted)):
            assert sentence[1:].replace("\x07", "\ufffd") in text  # a pass's first letter is capitalised


def test_links_lead_somewhere_and_nothing_is_fetched(reports, name):
    page = reports.page(name)
    assert {link[1:] for link in page.xpath("//a/@href")} <= set(page.xpath("//@id"))
    assert all(address.startswith("data:") for address in page.xpath("//@src | //link/@href"))


def test_figures_and_tables_are_numbered_in_order_and_described(reports, name):
    page = reports.page(name)
    for kind, path in (("Figure", "//figcaption/b[1]/text()"), ("Table", "//caption/b[1]/text()")):
        assert page.xpath(path) == [f"{kind} {place + 1}." for place in range(len(page.xpath(path)))]
    assert all(len(caption.text_content()) > 60 for caption in page.xpath("//figcaption"))
    assert all(len(image.get("alt")) > 20 for image in page.xpath("//img"))


def test_users_text_stays_text(reports):
    page = reports.page("crowded")
    assert len(page.xpath("//script")) == 1
    assert not page.xpath("//img[not(@data-chart)]")
    assert page.findtext(".//title").startswith("<script>alert(1)</script> </title></style>")
    assert '<img src="logo.png"> {{ 7 * 191 }}' in reports.text("crowded", "summary")
    assert "number_2<a_long" in reports.text("crowded", "coefficients").replace(" ", "")


def test_a_failed_defense_leads_with_why_and_what_to_try(reports):
    record = reports.record("curved")
    gravest = next(check for check in record.checks if check.code == record.grounds[0])
    box = " ".join(reports.page("curved").find_class("verdict")[0].text_content().split())
    assert box.startswith("Not defensible.")
    assert box.index(gravest.message) < box.index("The smallest repair") < box.index(record.repair.formula)
    assert record.performance.challenger.formula in reports.text("curved", "performance")


def test_an_accepted_failure_still_shows_as_a_failure(reports):
    assert "accepted by the analyst" in reports.text("overridden", "summary")
    assert reports.page("overridden").xpath("//section[@id='risks']//tr[td='Nonlinearity']/td[2]/text()") == [
        "Fail"
    ]


def test_what_a_validator_must_be_told(reports):
    assert "3 more left out" in reports.text("clear", "summary")
    assert "spread between folds, not uncertainty" in reports.text("clear", "summary")
    assert "The analyst writes: We inspected every plot." in reports.text("clear", "residuals")
    assert "right: Both are in the protocol." in reports.text("clear", "selection")
    assert "in the analyst’s words" not in reports.text("curved", "selection")
    assert "(logit link) for the probability that y is “relapse”" in reports.text("binary", "summary")
    assert "effective sample size" in reports.text("binary", "performance")
    smearing = reports.record("logged").model.back_transform.correction
    assert f"smearing factor of {smearing:.3f}" in reports.text("logged", "coefficients")
    assert "tried 63 models" in reports.text("searched", "selection")
    assert "take no account of the search" in reports.text("searched", "coefficients")
    assert "points to a few large effects" in reports.text("wide", "selection")
    assert "no standard errors, intervals or p-values" in reports.text("wide", "coefficients")


def test_odds_ratios_are_the_exponent_of_the_coefficients(reports):
    slope = next(item for item in reports.record("binary").model.coefficients if item.term == "x1")
    row = reports.page("binary").xpath("//section[@id='coefficients']//tr[td='x1']")[0]
    assert math.isclose(float(row[-1].text_content().split()[0]), math.exp(slope.estimate), rel_tol=0.005)


def test_the_portfolio_has_three_phases_and_three_candidates(reports):
    summary = reports.page("crowded").get_element_by_id("summary")
    assert [heading[:7] for heading in summary.xpath(".//h2/text()")] == ["Phase 1", "Phase 2", "Phase 3"]
    assert len(summary.xpath(".//table[@class='matrix']/tbody/tr")) == 3


def test_a_disappointing_test_set_is_beside_the_verdict(reports):
    record = reports.record("clear")
    test = record.performance.test.model_copy(update={"versus_expected": "worse"})
    performance = record.performance.model_copy(update={"test": test})
    assert "did worse than expected" not in defense_html(record)
    assert "did worse than expected" in defense_html(record.model_copy(update={"performance": performance}))


def test_earlier_runs_are_declared_on_page_one(reports):
    record = reports.record("clear")
    assert "Earlier runs" not in reports.text("clear", "summary")
    assert record.provenance.record_sha256 in reports.text("clear", "provenance")
    history = History(
        log="yield.history.jsonl",
        entry=4,
        previous="a" * 64,
        runs=3,
        other_studies=2,
        other_candidates=["y ~ I(x2<x3)"],
        other_candidate_count=5,
        test_scorings=3,
        test_other_studies=2,
    )
    rerun = record.model_copy(
        update={"provenance": record.provenance.model_copy(update={"history": history})}
    )
    summary, _, rest = " ".join(render(rerun, ["html"], b"")["html"].decode().split()).partition(
        'id="summary-end"'
    )
    assert "run before with 5 other candidates" in summary
    assert "scored 3 times before, under 2 different studies, so it is no longer unseen" in summary
    assert "<code>y ~ I(x2&lt;x3)</code>; and 4 more." in rest


def test_a_saved_record_renders_to_the_same_bytes(reports, tmp_path):
    (tmp_path / "results.json").write_bytes(reports.attachment("clear"))
    saved = sr.load(tmp_path).record
    assert render(saved, ["html"], b"") == {"html": reports.document("clear", "html")}


def test_notebook_fragments_keep_their_styles_to_themselves(reports):
    record = reports.record("crowded")
    fragments = (
        defense_html(record),
        comparison_html(record.evidence, record.choice, record.selected, record.response, []),
    )
    for fragment in fragments:
        rules = re.findall(r"([^{}]+)\{", fragment.partition("<style>")[2].partition("</style>")[0])
        assert rules
        assert all(part.strip().startswith(".selreport") for rule in rules for part in rule.split(","))
        assert "<script" not in fragment
        assert "12 of 200 candidates" in fragment
    assert record.verdict.capitalize() in fragments[0]
