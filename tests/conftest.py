import gc
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from selreport.audit import history
from selreport.cli import run_command

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

REFERENCE = Path(__file__).parent / "reference"


def pytest_collection_finish():
    """Spares the garbage collector the thousands of tests and modules, which live to the end."""
    gc.freeze()
    gc.set_threshold(200_000)


@pytest.fixture(autouse=True)
def as_a_new_process(monkeypatch):
    monkeypatch.setattr(history, "_SCORINGS", [])


@pytest.fixture
def fewer_reruns(monkeypatch):
    """Shortens the reruns of the rule that no check reads, for tests that defend very many studies."""
    monkeypatch.setattr("selreport.checks.examination.GROWING", ())
    monkeypatch.setattr("selreport.findings.perturbation.SEEDS", 2)


@pytest.fixture
def simulated():
    """120 simulated rows with a response for every family; see reference/answers.R."""
    return pd.read_csv(REFERENCE / "simulated.csv")


@pytest.fixture(scope="session")
def r_answers():
    return json.loads((REFERENCE / "answers.json").read_text())


@pytest.fixture
def rng():
    return np.random.default_rng(2)


@pytest.fixture
def line(rng):
    """Makes simulated rows on which `y ~ a + b` is right and `c` is idle."""

    def make(rows=300):
        data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
        return data.assign(y=2 * data.a - data.b + rng.normal(size=rows))

    return make


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `selreport` in this process; gives its exit status, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["selreport", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            run_command()
        return stop.value.code, *capsys.readouterr()

    return run
