"""`selreport predict`, against `.predict()` on the whole file. The data are simulated."""

import csv
import gzip
import io
import signal
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.api.batch_prediction import BatchPrediction
from selreport.data import batches, delimited_batches
from selreport.models import scoring

QUICK = {"folds": 3, "repeats": 1, "subsamples": 20}
FIXTURES = Path(__file__).parents[1] / "audit" / "fixtures" / "0.1.0"


@pytest.fixture(scope="module")
def rows():
    rng, count = np.random.default_rng(3), 400
    rows = pd.DataFrame({"id": [f"{one:05}" for one in range(count)], "x": rng.uniform(1, 9, count).round(2)})
    rows["g"] = [*rng.choice(["a", "b"], count - 20), *["Zürich"] * 20]
    # Only the last rows show that the day comes first.
    rows["day"] = pd.to_datetime([*["2024-02-01", "2024-03-04"] * 195, *["2024-03-25"] * 10])
    rows["w"], rows["y"] = rng.integers(1, 4, count), (np.log(rows.x) + rng.normal(size=count)).round(3)
    return rows


@pytest.fixture(scope="module")
def report(rows, tmp_path_factory):
    defense = sr.defend(rows, ["y ~ log(x) + g + as.numeric(day)"], weights="w", **QUICK)
    return defense.save(tmp_path_factory.mktemp("report") / "results.json")


@pytest.fixture(autouse=True)
def small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(delimited_batches, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(batches, "PARQUET_ROWS", 150)


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str, "reason": object})


def german(rows):
    return rows.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y", lineterminator="\r\n")


SAVED = {
    "plain.csv": lambda rows: rows.to_csv(index=False).encode(),
    "marked.csv": lambda rows: rows.to_csv(index=False, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "titled.csv": lambda rows: f"Kredite\r\n\r\n{german(rows)}\r\nSource: simulated\r\n".encode("cp1252"),
    "wide.txt": lambda rows: rows.to_csv(index=False, sep="\t").encode("utf-16"),
    "padded.csv": lambda rows: rows.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", ").encode(),
    "total.csv": lambda rows: f"{rows.to_csv(index=False)},,,,,\nTotal,{rows.x.sum()},,,,\n".encode(),
    "notes.csv": lambda rows: rows.assign(note='two\nlines, "quoted"').to_csv(index=False).encode(),
    "packed.csv.gz": lambda rows: gzip.compress(german(rows).encode()),
    "typed.parquet": lambda rows: rows.astype({"g": "category"}).set_index("id").to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_batches_give_what_the_whole_file_gives(command, rows, report, name):
    Path(name).write_bytes(SAVED[name](rows))
    status, out, error = command("predict", report, name, "--keep", "id", "--interval", "prediction")
    assert status == 0, error
    found, defense = table(out), sr.load(report)
    assert list(found) == ["row", "id", "predicted", "low", "high", "reason", "outside_range"]
    assert (found.row.tolist(), found.id.tolist()) == (list(range(1, 401)), rows.id.tolist())
    for whole in (name, rows):
        assert_allclose(found.iloc[:, 2:5], defense.predict(whole, "prediction"), rtol=1e-12)
    assert error.endswith("Predicted 400 of 400 rows: 0 refused, 0 outside the training range.\n")


def test_a_broken_line_keeps_its_place(command, rows, report):
    lines, broken = rows.to_csv(index=False).splitlines(), [1, 2, *range(120, 190), 333, 400]
    for row in broken:
        lines[row] = f"{lines[row]},more" if row % 2 else lines[row][:12]
    lines[50] += "\n\n,,"
    Path("new.csv").write_text("\n".join(lines))
    found = table(command("predict", report, "new.csv", "--keep", "id")[1])
    assert found.id.tolist() == rows.id.tolist()
    assert found.row[found.predicted.isna()].tolist() == broken
    assert found.reason.dropna().str.contains("fields where the header has 6").sum() == len(broken)
    good = found.predicted.notna()
    assert_allclose(found.predicted[good], sr.load(report).predict(rows)[good])


def test_a_long_id_in_a_sheet_keeps_its_digits(command, rows, report):
    rows[:3].assign(id=[123456789012345, None, 7]).to_excel("new.xlsx", index=False)
    found = table(command("predict", report, "new.xlsx", "--keep", "id")[1])
    assert found.id.fillna("").tolist() == ["123456789012345", "", "7"]
    assert_allclose(found.predicted, sr.load(report).predict(rows[:3]))


def test_a_late_value_settles_the_decimal_mark(command, rows, report):
    new = rows.assign(x=[*["1,250"] * 399, "2,5"]).drop(columns="y")
    new.to_csv("new.csv", sep=";", index=False)
    found = table(command("predict", report, "new.csv")[1])
    assert_allclose(found.predicted, sr.load(report).predict(rows.assign(x=[*[1.25] * 399, 2.5])))


def test_each_warning_is_given_once_with_the_whole_count(command, rows, report, monkeypatch):
    monkeypatch.setattr(scoring, "MOST_CELLS", 1)
    new = rows.assign(x=np.where(rows.index % 50 == 49, 1e9, rows.x), w=["heavy", *rows.w[1:]])
    new.drop(index=49).to_csv("new.csv", index=False)
    with warnings.catch_warnings(action="error"):
        _, out, error = command("predict", report, "new.csv", "--interval", "prediction")
    assert error.count("Warning") == 1
    assert "in 7 rows, first in row 99." in error
    assert error.endswith("0 refused, 7 outside the training range, 1 without an interval.\n")
    assert table(out).outside_range.dropna().tolist() == ["x"] * 7


def test_text_stays_text_in_a_spreadsheet_and_parquet_is_untouched(command, rows):
    risky, safe = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1"], ["-1.5", "-2,5%", "-", "007", "a=b"]
    new = rows.rename(columns={"x": "=x"}).assign(y=np.array(["=a", "b", "c"])[rows.w - 1])
    defense = sr.defend(new, ["y ~ `=x`"], family="multinomial", **QUICK)
    new = new[:11].assign(**{"@id": risky + safe, "=x": [None, *rows.x[1:11]], "reason": "mine"})
    new.to_csv("new.csv", index=False)
    arguments = "predict", defense.save("results.json"), "new.csv", "--keep", "@id", "--keep", "reason"
    found = table(command(*arguments)[1])
    assert list(found)[:6] == ["row", "'@id", "input_reason", "predicted_=a", "predicted_b", "predicted_c"]
    assert found["'@id"].tolist() == [f"'{cell}" for cell in risky] + safe
    assert found.reason[0] == "'=x is missing"
    command(*arguments, "--interval", "confidence", "-o", "out.parquet")
    stored = pq.read_table("out.parquet").to_pandas()
    assert stored["@id"].tolist() == risky + safe
    assert_allclose(stored.iloc[:, 3:12], defense.predict(new, "confidence"))
    assert_allclose(stored.high_b, defense.predict(new, "confidence")["high", "b"])


def test_a_file_is_replaced_only_by_force_and_only_whole(command, rows, report, monkeypatch):
    rows.to_csv("new.csv", index=False)
    rows.assign(x="high").to_csv("words.csv", index=False)
    Path("quote.csv").write_text(rows.to_csv(index=False).replace("00390,", '00390,"'))
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, message in [
        (["new.csv", "-o", "out.csv"], "Add --force"),
        (["new.csv", "-o", "new.csv"], "is the file of new rows"),
        (["new.csv", "-o", "out.xlsx"], "End it in .csv or .parquet"),
        (["new.csv", "-o", "out.csv", "--force", "--keep", "ids"], "Did you mean 'id'"),
        (["words.csv", "-o", "out.csv", "--force"], "No row can be predicted"),
        (["quote.csv", "-o", "out.csv", "--force"], "is not closed"),
    ]:
        status, _, error = command("predict", report, *arguments)
        assert (status, message in error) == (2, True), error

    with monkeypatch.context() as patch:
        patch.setattr(BatchPrediction, "_gather", lambda _, __, row: row > 1 and signal.raise_signal(2))
        assert command("predict", report, "new.csv", "-o", "out.csv", "--force")[0] not in (0, 2, 3)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert command("predict", report, "new.csv", "-o", "out.csv", "--force")[0] == 0
    assert (len(pd.read_csv("out.csv")), len([*Path().iterdir()])) == (400, len(before))


@pytest.mark.parametrize("saved", ["binary/defense", "gaps/defense/results.json", "elsewhere/report.pdf"])
def test_a_record_of_the_first_release_predicts(command, saved):
    data = FIXTURES / saved.split("/")[0] / "simulated.csv"
    found = table(command("predict", FIXTURES / saved, data)[1])
    good = found.reason.isna()
    assert good.mean() > 0.3
    assert_allclose(found.predicted[good], sr.load(FIXTURES / saved).predict(pd.read_csv(data)[good]))
    assert found.reason.notna().equals(found.predicted.isna())
