"""The notice of a long study, on a clock that the tests move."""

import threading

import pytest

import selreport as sr
from selreport import forecast
from selreport.validation import validator, workers

MODELS = {"small": "y ~ a", "large": "y ~ a + b + c"}


@pytest.fixture
def lasting(monkeypatch):
    """Makes every task last as many seconds as a function of its name and size says. Gives the clock."""
    now, call = [0.0], workers.Task.__call__
    monkeypatch.setattr(forecast, "monotonic", lambda: now[0])

    def arrange(seconds):
        def timed(task, shared):
            now[0] += (spent := seconds(task.name, task.size) * (task.function is not validator._fit))
            return call(task, shared)[0], spent

        monkeypatch.setattr(workers.Task, "__call__", timed)
        return now

    return arrange


def test_a_short_study_is_silent(line, lasting, capsys):
    lasting(lambda name, size: 20)
    sr.compare(line(), MODELS)
    assert capsys.readouterr() == ("", "")


def test_the_figure_comes_early_and_is_the_time_that_it_takes(line, lasting, monkeypatch):
    monkeypatch.setattr(workers, "_TASK_SIZE", 1)  # a fold each
    now, said = lasting(lambda name, size: {"small": 0.6, "large": 7.8}[name]), []
    monkeypatch.setattr(forecast.Forecast, "_say", lambda self, text: said.append((now[0], text)))
    sr.compare(line(), MODELS)
    assert now[0] == pytest.approx(7 * 60)
    assert said == [(pytest.approx(8.4), "This study will take roughly 7 minutes, most of it for 'large'.")]


def test_a_defense_counts_its_reruns_and_only_stderr_hears(line, lasting, command, tmp_path):
    line(60).to_csv(rows := tmp_path / "rows.csv", index=False)
    lasting(lambda name, size: size / 5)
    study = rows, "-m", "y ~ a", "-m", "y ~ a + b", "--no-history"
    assert command("compare", *study)[2] == ""
    status, out, err = command("defend", *study, "--format=json", "--out", tmp_path / "out")
    assert (status, "roughly" in out) == (0, False)
    assert err.splitlines()[0] == (
        "This study will take roughly 3 minutes. To shorten it while you explore, try compare in place of "
        "defend, fewer repeats, fewer candidates or terms, or a sample of the rows."
    )
    assert command("verify", tmp_path / "out")[2].splitlines()[0] == "This study will take roughly 3 minutes."


def test_a_first_fit_that_does_not_end_is_announced_without_a_figure(line, monkeypatch, capsys):
    fit = validator._fit

    def slow(*arguments):
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.join(5)
        return fit(*arguments)

    monkeypatch.setattr(forecast, "OVERDUE", 0)
    monkeypatch.setattr(validator, "_fit", slow)
    sr.compare(line(), ["y ~ a"], repeats=1)
    assert capsys.readouterr().err.startswith("This study may take minutes or more")
