"""One small simulated study, analysed and written once; each test gets its own copy of the files."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.api.output import save_folder
from selreport.audit.hashes import record_digest

MODELS = {"line": "y ~ x + site", "short": "y ~ x"}
QUICK = {"folds": 3, "repeats": 1, "subsamples": 20}


@pytest.fixture
def frame():
    return simulated()


def simulated():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60), "site": ["east", "west"] * 30})
    frame["y"] = 10 + 3 * frame.x + 2 * (frame.site == "west") + rng.normal(size=60)
    frame.loc[4, "x"] = np.nan
    return frame.round(2)


def _defend(data, models=MODELS, **options):
    return sr.defend(data, models, **QUICK | options)


@pytest.fixture
def defend():
    return _defend


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """trial.csv, a log of two runs, and the second of them in defense/ (the record) and full/."""
    home = tmp_path_factory.mktemp("original")
    simulated().to_csv(home / "trial.csv", index=False)
    sr.compare(home / "trial.csv", ["y ~ z"], history=home / "runs.jsonl", **QUICK)
    defense = _defend(home / "trial.csv", history=home / "runs.jsonl")
    save_folder(defense.record, defense.inputs, home / "defense", [], False, {})
    save_folder(defense.record, defense.inputs, home / "full", ["html", "pdf", "docx"], False, {})
    return home


@pytest.fixture
def home(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


@pytest.fixture
def edit():
    """Change a saved record; with `rehash`, as someone would who knows how its hash is made."""

    def edit(path, change, rehash=False):
        values = json.loads(path.read_bytes())
        change(values)
        if rehash:
            values["provenance"]["record_sha256"] = record_digest(values)
        path.write_text(json.dumps(values, indent=1))

    return edit


@pytest.fixture
def command(command):
    """The exit status, and all that was printed."""

    def joined(*arguments):
        status, *streams = command(*arguments)
        return status, "".join(streams)

    return joined
