from pathlib import Path

import pytest

from selreport.errors import StudyError
from selreport.study import Lasso, Model, Options, Search
from selreport.study.file import MOST_BYTES, load_study

STUDY = """data = "data/trial.csv"
response = "blood pressure"
title = "Café study"
folds = 5
test_data = "new.csv"
labels = { dose = ["Dose", "mg"] }

[models]
lean = "~ dose"
own = "log(y) ~ dose"
path = "lasso(~ .)"
time = { kind = "search", formula = "~ .", family = "gamma" }
"""
MODELS = '\n[models]\na = "y ~ x"\n'
DATA = 'data = "t.csv"\n'


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "study.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_study(tmp_path / "study.toml")

    return load


def test_a_study_file(load, tmp_path):
    study = load(STUDY)
    assert study.data == tmp_path / "data" / "trial.csv"
    assert study.models == {
        "lean": Model("`blood pressure` ~ dose"),
        "own": Model("log(y) ~ dose"),
        "path": Lasso("`blood pressure` ~ ."),
        "time": Search("`blood pressure` ~ .", family="gamma"),
    }
    assert set(study.options) == {"title", "folds", "test_data", "labels"}
    options = Options(**study.options)
    assert (options.test_data, options.labels["dose"].unit) == (tmp_path / "new.csv", "mg")


@pytest.mark.parametrize(
    "variant",
    [
        STUDY.encode("utf-8-sig"),
        STUDY.encode("utf-16"),
        STUDY.encode("cp1252"),
        STUDY.replace("\n", "\r\n"),
        STUDY.replace("\n", "\r"),
        STUDY.replace(" = ", "\xa0= "),
        STUDY.replace("é", "e\u0301"),
        STUDY.replace("= 5", '= "5"'),
        STUDY.replace("data/trial", r"data\trial"),
        STUDY.replace("data/trial", r"data\\trial"),
        STUDY.replace('"data/trial.csv"', r"'data\trial.csv'"),
    ],
    ids=range(11),
)
def test_variants_give_the_same_study(load, variant):
    assert load(variant) == load(STUDY)


def test_absolute_paths_and_a_list_of_models(load):
    study = load(f"data = '{Path.home() / 't.csv'}'\nresponse = 'y'\nmodels = ['lean: ~ x', '~ x + z']")
    assert study.data == Path.home() / "t.csv"
    assert study.models == {"lean": Model("y ~ x"), "m2": Model("y ~ x + z")}


MISTAKES = [
    (DATA + "flods = 5" + MODELS, "no key 'flods'. Did you mean 'folds'"),
    (DATA + '[model]\na = "y ~ x"', "Did you mean 'models'"),
    (DATA + 'lean = "y ~ x"', r"Formulas go below a line that says \[models\]"),
    (DATA + "folds = 1" + MODELS, "Option 'folds' cannot be 1"),
    (DATA + 'goal = "predict"' + MODELS, "Did you mean 'prediction'"),
    (DATA + MODELS + "seed = 3", "'seed' is a setting of the whole study"),
    (MODELS + DATA, "'data' is a setting of the whole study"),
    (DATA + '[models.a]\nformula = "y ~ x"\ngroup = "id"', "'group' is a setting of the whole study"),
    (DATA + '[models.a]\nformla = "y ~ x"', "'formula'"),
    (DATA + '[models]\nv1.2 = "y ~ x"', "has a dot"),
    (DATA + '[models]\na = "~ x"', "'a' has no response"),
    (DATA + 'response = ""\n[models]\na = "ridge(~ .)"', "'a' has no response"),
    (DATA + "response = 3" + MODELS, "'response' cannot be 3"),
    (DATA + 'functions = { f = "abs" }' + MODELS, "cannot set 'functions'"),
    (DATA, "no candidates"),
    ("", "names no data"),
    ("data = 3" + MODELS, "'data' cannot be 3"),
    ('data = "file:///t.csv"' + MODELS, "nothing is fetched"),
    ("data = “t.csv”" + MODELS, "line 1.*curly quotes"),
    (DATA + "[models]\na = y ~ x", "line 3.*quotes around text"),
    (DATA + "nested = True" + MODELS, "lower case"),
    (DATA + DATA + MODELS, "once"),
    (DATA + "seed = " + "9" * 5000 + MODELS, "digits"),
    ("a = " + "[" * 5000, "nest deeper"),
    ("a" + ".a" * 5000 + " = 1", "nest deeper"),
    ("#" * (MOST_BYTES + 1), "larger than the limit"),
    (bytes(range(256)), "Save it as UTF-8"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_mistakes_name_the_file_and_the_cause(load, text, message):
    with pytest.raises(StudyError, match=f"^study.toml: .*{message}"):
        load(text)


def test_brackets_in_text_are_not_nesting(load):
    assert load(f'{DATA}title = "{"[." * 30}"  # {"{" * 30}{MODELS}').options["title"] == "[." * 30


def test_a_missing_file(tmp_path):
    with pytest.raises(StudyError, match="cannot be opened"):
        load_study(tmp_path / "study.toml")
