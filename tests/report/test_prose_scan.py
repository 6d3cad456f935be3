"""Several hundred simulated studies, read for the kinds of fault that benchmarks/prose.py knows."""

import pytest

from benchmarks import prose


@pytest.mark.parametrize("first", range(0, 250, 50))
def test_no_report_contradicts_itself_or_loses_its_reader(first):
    records = {number: prose.study(number).record for number in range(first, first + 50)}
    assert [(number, *fault) for number, record in records.items() for fault in prose.faults(record)] == []
    assert len({record.verdict for record in records.values()}) == 3
    assert any(record.exposure for record in records.values())
    assert any(record.choice.conflict for record in records.values())


@pytest.mark.parametrize(
    "sentence",
    [
        "Its log loss was 0.693, which is worse than the 0.693 of using no predictors.",
        "It predicts worse (RMSE 12.3 against 12.4).",
        "Its RMSE was $37,244. The model is least reliable where site is North (RMSE 25,801 on 93 rows).",
        "The choice is fragile: it was picked again in all 20 subsamples.",
        "y is 2.0 percentage points higher (95% interval −0.5 to 4.5).",
        "y is not clearly different: +$3.00 (1.00 to 5.00).",
        "It has 1 parameters.",
        "RMSE 24,634 $",
        "where built is 1,900 to 1,950",
        "95% interval 0.693 to 0.693.",
        "It should remove about under 0.1% of the error.",
        "a gap of 1.4 paired standard errors",
        "1.085e+09",
        "606,838,697 ± 106,050,902",
        "untested outside the ranges seen here (smoke from 0 to 1)",
    ],
)
def test_the_scan_knows_a_fault_when_it_reads_one(sentence):
    assert [*prose.slips(sentence, prose.SLIPS | prose.ON_PAGE_ONE), *prose.contradictions(sentence)]


def test_the_scan_notices_a_table_without_its_choice_and_a_winner_that_trails():
    record = prose.study(0).record
    page = prose.lxml.html.fromstring(
        "<div><table><caption>side by side</caption><tr><th>other (lowest BIC)</th></tr></table>"
        "<table class='matrix'><thead><tr><th>k</th><th>AIC weight</th></tr></thead><tbody>"
        "<tr class='selected'><td>3</td><td>20%</td></tr>"
        "<tr><td>4</td><td>80%</td></tr></tbody></table></div>"
    )
    choice = record.choice.model_copy(update={"override": None, "rule": "aicc"})
    kinds = [kind for kind, _ in prose.against_the_record(record.model_copy(update={"choice": choice}), page)]
    assert kinds == ["conflict table without the choice", "a winner that trails in weight"]
