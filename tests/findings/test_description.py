"""The table that describes the data, against pandas."""

import re

import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.findings.description import MOST_LINES, describe_data
from selreport.report.documents import _write_html

QUICK = {"folds": 3, "repeats": 1, "subsamples": 20}
TERMS = "year + income + smoker + town + factor(grade) + as.numeric(day)"


@pytest.fixture(scope="module")
def people():
    """Simulated."""
    rng, rows = np.random.default_rng(3), 300
    return pd.DataFrame(
        {
            "ill": rng.choice(["no", "yes"], rows),
            "year": rng.integers(1900, 2000, rows),
            "income": np.where(np.arange(rows) < 12, np.nan, rng.lognormal(10, 1, rows)),
            "smoker": rng.integers(0, 2, rows),
            "town": rng.choice([f"<t{number}>" for number in range(9)], rows),
            "grade": rng.choice([2, 10, 30], rows),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 400, rows),
            "w": rng.integers(1, 9, rows),
        }
    )


@pytest.fixture(scope="module")
def defense(people):
    return sr.defend(people, [f"ill ~ {TERMS}"], **QUICK)


def describe(found, by=None):
    summary = found._summary
    return describe_data(
        summary.results.model(summary.index), summary.results.response, summary.validator.sample, by
    )


def printed(defense, description):
    """The table's rows by their first cell."""
    page = _write_html(defense.record.model_copy(update={"description": description}), {})
    rows = re.findall("<tr>(.*?)</tr>", re.search('id="description">(.*?)</table>', page, re.S)[1], re.S)
    cells = [re.findall("<t[dh].*?>(.*?)</t[dh]>", row, re.S) for row in rows]
    return {row[0]: row[1:] for row in cells}


def test_a_binary_outcome_splits_the_table(defense, people):
    table, kept = printed(defense, defense.record.description), people.dropna()
    parts = [kept, kept[kept.ill == "no"], kept[kept.ill == "yes"]]
    assert table["Variable"][1:] == [
        f"ill = no<br>{len(parts[1])} rows",
        f"ill = yes<br>{len(parts[2])} rows",
        "Missing",
    ]
    assert table["year"] == [*(f"{one.year.mean():.1f} ({one.year.std():.1f})" for one in parts), "0"]
    quartiles = (
        "{:,.0f} [{:,.0f}; {:,.0f}]".format(*one.income.quantile([0.5, 0.25, 0.75])) for one in parts
    )
    assert table["income"] == [*quartiles, "12"]
    assert table["smoker = 1"][:3] == [f"{one.smoker.sum()} ({one.smoker.mean():.1%})" for one in parts]
    assert [name for name in table if "grade" in name] == ["grade = 2", "grade = 10", "grade = 30"]
    assert table["town: 4 other levels"][0].startswith(f"{kept.town.value_counts()[5:].sum()} (")
    assert f"town = &lt;{kept.town.mode()[0][1:-1]}&gt;" in table
    assert abs(pd.Timestamp(table["day"][0][:10]) - kept.day.median()) < pd.Timedelta(days=1)


@pytest.mark.parametrize(("by", "count"), [("smoker", 2), ("grade", 3), ("town", 4), ("year", 3), ("day", 3)])
def test_any_column_can_split_it_and_every_row_is_in_one_part(defense, by, count):
    description = describe(defense, by)
    whole, *parts = description.strata
    assert (len(parts), sum(part.rows for part in parts)) == (count, whole.rows)
    assert [one.name for one in description.variables if one.name in ("ill", by)] == ["ill"]
    assert len(printed(defense, description)["ill = yes"]) == count + 2


def test_thirds_hold_the_rows_that_their_headings_name(defense, people):
    heading = printed(defense, describe(defense, "year"))["Variable"][2]
    above, up_to, rows = map(int, re.fullmatch(r"Over (\d{4}) to (\d{4})<br>(\d+) rows", heading).groups())
    assert rows == people.dropna().year.between(above, up_to, "right").sum() == pytest.approx(96, abs=6)


def test_a_number_that_is_mostly_one_value_splits_in_two_and_a_tiny_part_is_not_shown(people):
    data = people.assign(dose=[1, 2, 3, 4] + [0] * 296)
    description = describe(sr.compare(data, ["year ~ dose + w"]), "dose")
    assert [(part.up_to, part.rows) for part in description.strata[1:]] == [(0, 296), (None, 4)]
    assert [variable.lines[0].cells[2] for variable in description.variables] == [[], []]


def test_sampling_weights_weight_all_but_the_counts(people):
    year, smoker = describe(sr.compare(people, ["year ~ smoker"], sampling_weights="w")).variables
    assert year.lines[0].cells[0][0] == round(np.average(people.year, weights=people.w), 1)
    share = round(100 * np.average(people.smoker, weights=people.w), 1)
    assert smoker.lines[0].cells == [[people.smoker.sum(), share]]


def test_a_wide_model_is_cut_short(rng):
    data = pd.DataFrame(rng.normal(size=(200, 61))).add_prefix("x")
    description = describe(sr.compare(data, ["x0 ~ ."], folds=3, repeats=1))
    assert (description.by, len(description.variables), description.left_out) == (None, MOST_LINES, 21)
