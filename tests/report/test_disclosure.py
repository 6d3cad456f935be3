"""A shared report gives away no more than its pages show."""

import json
import zipfile

import numpy as np
import pandas as pd
import pypdf
import pytest

import selreport as sr

QUICK = {"repeats": 1, "subsamples": 20}


@pytest.fixture(scope="module")
def staff():
    rng = np.random.default_rng(4)
    age = rng.uniform(20, 65, 200).round(2)
    return pd.DataFrame({"age": age, "salary": (20_000 + 900 * age + rng.normal(0, 8_000, 200)).round()})


@pytest.fixture(scope="module")
def shared(staff, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    (home := out / "secret-merger").mkdir()
    (home / "secret-house").mkdir()
    staff.to_csv(home / "pay.csv", index=False)
    (staff + 1).to_csv(home / "later.csv", index=False)
    own = {"test_data": home / "later.csv", "templates": home / "secret-house", "history": home / "a.jsonl"}
    defense = sr.defend(home / "pay.csv", ["salary ~ age"], **own, **QUICK)
    return {kind: defense.save(out / f"report.{kind}") for kind in ("pdf", "html", "docx")}


@pytest.fixture(scope="module")
def attached(shared):
    return pypdf.PdfReader(shared["pdf"]).attachments["results.json"][0]


def test_no_document_names_a_folder(shared, attached):
    word = zipfile.ZipFile(shared["docx"])
    for content in (
        attached,
        shared["pdf"].read_bytes(),
        shared["html"].read_bytes(),
        *map(word.read, word.namelist()),
    ):
        assert b"secret" not in content


def test_rows_cannot_be_worked_back_from_the_attachment(attached, staff):
    record = json.loads(attached)
    intercept, slope = (one["estimate"] for one in record["model"]["coefficients"])
    fitted, residual = (np.array(record["charts"]["residuals"][axis]) for axis in "xy")
    age = (fitted - intercept) / slope
    leverage = 1 / 200 + (age - age.mean()) ** 2 / (200 * age.var())
    salary = fitted + residual * np.sqrt(record["model"]["dispersion"] * (1 - leverage))
    gaps = np.abs(np.column_stack([age, salary])[:, None] - staff.to_numpy())
    assert (gaps < [0.3, 700]).all(axis=2).any(axis=1).all()  # the dots are where the rows are
    assert not (gaps < [0.005, 1]).all(axis=2).any()


def test_every_cloud_is_sorted_on_a_grid_of_dots(attached):
    charts = json.loads(attached)["charts"]
    influence = {"x": charts["influence"]["leverage"][3:], "y": charts["influence"]["cooks"][3:]}
    for cloud in (charts["residuals"], charts["quantiles"], influence):
        points = list(zip(cloud["x"], cloud["y"], strict=True))
        assert points == sorted(points)
        for axis, steps in (("x", 100), ("y", 50)):
            assert np.diff(np.unique(cloud[axis])).min() > 0.9 * np.ptp(cloud[axis]) / steps


def test_no_row_has_its_own_loss_stored(staff):
    assert sr.defend(staff, ["salary ~ age"], folds="loo", **QUICK).record.charts.fold_losses == {}


def test_what_the_text_quotes_from_a_chart_is_exact(staff):
    defense = sr.defend(staff, ["salary ~ age", "salary ~ 1"], **QUICK)
    charts, rows = defense.record.charts, defense.predictions
    assert max(charts.influence.cooks) == pytest.approx(defense.statistics["max_cooks"], rel=1e-5)
    losses, stored = (
        ((rows.observed - rows.predicted) ** 2).groupby(rows.fold).mean(),
        charts.fold_losses["m1"],
    )
    assert (min(stored), max(stored)) == pytest.approx((losses.min(), losses.max()), rel=1e-5)
