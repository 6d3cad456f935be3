import numpy as np
import pandas as pd
import pytest

from selreport.data import open_table
from selreport.data.starter import describe, starter_study
from selreport.errors import DataError, StudyError
from selreport.formula import parse_formula
from selreport.study import Options, ReadingOptions
from selreport.study.file import load_study

USABLE = ["body mass", "class", 'a`b\\"c', "sex", "smoker"]


@pytest.fixture
def table(tmp_path):
    rng, rows = np.random.default_rng(1), 40
    frame = pd.DataFrame(
        {
            "patient id": np.arange(rows) // 2,
            "name": [f"p{row}" for row in range(rows)],
            "day": pd.date_range("2020-01-01", periods=rows),
            "study": "one",
            "lab `x`": [*rng.normal(size=rows - 1), "<LOD"],
            "rare": [1.5, 2.5, *[None] * (rows - 2)],
            **{name: rng.normal(size=rows) for name in USABLE[:3]},
            "sex": rng.choice(["f", "m"], rows),
            "smoker": rng.random(rows) < 0.5,
        }
    )
    frame.to_csv(tmp_path / "my data.csv")
    return open_table(tmp_path / "my data.csv", ReadingOptions(missing="-999"))


def test_describe(table):
    summaries = {summary.name: summary for summary in describe(table)}
    kinds = [
        "identifier",
        "identifier",
        "date",
        "constant",
        "unreadable",
        *["number"] * 4,
        "category",
        "boolean",
    ]
    assert [summary.kind for summary in summaries.values()] == kinds
    assert (summaries["rare"].missing, summaries["rare"].example) == (38, "1.5 to 2.5")
    assert "'<LOD' in row 40" in summaries["lab `x`"].problem


@pytest.mark.parametrize("response", [*USABLE, "rare"])
def test_the_starter_works_whichever_column_is_the_response(tmp_path, table, response):
    path, text = tmp_path / "study.toml", starter_study(table, "my data.csv", None)
    for named in (
        text.replace('response = ""', f"response = '{response}'"),
        starter_study(table, "my data.csv", response),
    ):
        path.write_text(named, "utf-8")
        study = load_study(path)
        reopened = open_table(study.data, Options(**study.options))
        assert study.options["missing"] == ("-999",)
        assert list(study.models) == ["all", "refined", "stepwise"]
        for candidate in study.models.values():
            assert set(parse_formula(candidate.formula, reopened).variables) - {response} == set(USABLE) - {
                response
            }


def test_the_starter_asks_for_its_response_and_says_what_it_left_out(tmp_path, table):
    (path := tmp_path / "study.toml").write_text(text := starter_study(table, "my data.csv", None), "utf-8")
    assert '# Left out "day": it holds dates.' in text
    with pytest.raises(StudyError, match="has no response"):
        load_study(path)
    with pytest.raises(DataError, match="Did you mean 'smoker'"):
        starter_study(table, "my data.csv", "smokes")


def test_a_wide_table_gets_penalties():
    wide = open_table(pd.DataFrame(np.random.default_rng(1).normal(size=(30, 80))), ReadingOptions())
    assert starter_study(wide, "wide.csv", "0").endswith('ridge = "ridge(~ .)"\nlasso = "lasso(~ .)"\n')
