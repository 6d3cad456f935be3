"""New rows are read with the decimal mark and the date order of the training data."""

import pandas as pd
import pytest

import selreport as sr
from selreport.errors import DataError

MODEL = ["y ~ x + month(day)"]


@pytest.fixture
def save(tmp_path):
    def save(text, name="new.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def training(save):
    """y is x / 100 + 10 * month, nearly."""
    rows = [(1000 + 100 * n, n % 12 + 1, n) for n in range(20)]
    lines = (f"{x // 100 + 10 * m},{n % 3};{x / 1000:.3f};{n + 5}/{m}/2020\n" for x, m, n in rows)
    return save("y;x;day\n" + "".join(lines), "training.csv")


def test_predict_reads_as_training_did_also_after_loading(training, save, tmp_path):
    defense = sr.defend(training, MODEL, folds=4, repeats=1)
    for fit in (defense, sr.load(defense.save(tmp_path / "results.json"))):
        for new in (save("x,Day\n1.250,03/04/2020\n"), {"x": ["1.250"], "day": ["03/04/2020"]}):
            assert fit.predict(new).item() == pytest.approx(52.5, abs=0.5)


def test_test_data_are_read_as_training_was(training, save):
    test = save("y,x,day\n53,1.250,03/04/2020\n76,2.550,04/05/2020\n")
    assert (
        sr.defend(training, MODEL, folds=4, repeats=1, test_data=test).record.performance.test.loss.estimate
        < 1
    )


def test_rows_that_contradict_the_training_data(training, save):
    fit = sr.compare(training, MODEL, folds=4, repeats=1)
    expected = fit.predict({"x": [1250.5], "day": [pd.Timestamp("2020-04-03")]}).item()
    assert fit.predict(save("x,day\n1250.5,2020-04-03\n")).item() == expected
    with pytest.raises(DataError, match=r"'1\.250'.*two ways.*training data's decimal mark"):
        fit.predict(save("x,day,z\n1.250,2020-04-03,0.5\n"))
    with pytest.raises(DataError, match=r"'12/31/2020' in row 2.*day first, as in the training data"):
        fit.predict(save("x,day\n1,03/04/2020\n1,12/31/2020\n"))


def test_one_column_of_decimal_commas_is_not_split(read, contents, save):
    table = read("x;y\n0,5;1\n")
    contents(table)
    assert contents(table.open_new_rows(save("x\n1,5\n2,25\n"))) == {"x": [1.5, 2.25]}


def test_a_decimal_point_is_learned_too(read, contents, save):
    table = read("x,y\n1.125,1\n")
    contents(table)
    assert contents(table.open_new_rows(save("x;y\n1.250;1,250\n"))) == {"x": [1.25], "y": [1250]}


def test_an_order_that_the_training_dates_left_open_is_not_learned(read, contents, save):
    table = read("day,y\n01/01/2020,1\n02/02/2020,2\n")
    contents(table)
    with pytest.raises(DataError, match="two dates"):
        contents(table.open_new_rows(save("day\n03/04/2020\n")))
