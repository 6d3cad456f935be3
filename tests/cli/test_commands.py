import json
import os
import subprocess
import sys

import pytest

import selreport as sr
from selreport.study import Options

QUICK = ["--repeats", 1, "--subsamples", 20]


@pytest.fixture(autouse=True)
def folder(tmp_path, simulated, monkeypatch):
    simulated.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_flags_a_study_file_and_keywords_are_one_schema(command, folder):
    keywords = {
        "goal": "explanation",
        "folds": 4,
        "group": "unit",
        "costs": {"x": 2.5},
        "segments": ["g", "w"],
    }
    expected = sr.compare("rows.csv", {"a": "y ~ x", "m2": "y ~ x + z:g"}, **keywords).evidence
    (folder / "study.toml").write_text(
        'data = "rows.csv"\ngoal = "explanation"\nfolds = 9\ngroup = "unit"\ncosts = { x = 2.5 }\n'
        '[models]\na = "y ~ x"\nm2 = "y ~ x + z:g"\n'
    )
    flags = [
        "--goal",
        "explanation",
        "--folds",
        "4",
        "--group",
        "unit",
        "--costs",
        "x=2.5",
        "--segments",
        "g",
        "--segments",
        "w",
    ]
    for arguments in (
        ["rows.csv", "-m", "a: y ~ x", "-m", "y ~ x + z:g", *flags],
        ["study.toml", "--folds", 4],
    ):
        status, out, _ = command("compare", *arguments, "--json")
        rows = json.loads(out)["evidence"]
        assert status == 0
        assert [(row["name"], row["cv_mean"], row["cost"]) for row in rows] == list(
            expected[["cv_mean", "cost"]].itertuples(name=None)
        )


def test_every_option_has_a_flag(command):
    shown = command("defend", "--help")[1]
    assert [name for name in Options.model_fields if f"--{name.replace('_', '-')} " not in shown] == [
        "functions"
    ]


def test_defend_prints_the_matrix_and_writes_the_report_once(command, folder):
    arguments = [
        "defend",
        "rows.csv",
        "-m",
        "[bold]: y ~ x + z + g",
        "-m",
        "y ~ x",
        *QUICK,
        "--format",
        "html",
    ]
    status, out, _ = command(*arguments)
    assert status == 0
    assert "Selected [bold] by the paired one-SE rule" in out
    assert "CV mean ± SD" in out
    assert "Wrote defense/report.html" in out
    assert {path.name for path in (folder / "defense").iterdir()} == {"report.html", "results.json"}
    assert {"format_version", "selected", "verdict", "evidence", "checks"} <= set(
        json.loads((folder / "defense/results.json").read_text())
    )

    status, _, err = command(*arguments)
    assert status == 2
    assert "--force" in err


@pytest.mark.parametrize(("formula", "status"), [("y ~ x + z + g", 0), ("y ~ fold", 1)])
def test_a_required_verdict_sets_the_exit_status(formula, status, command, folder):
    assert (
        command("defend", "rows.csv", "-m", formula, *QUICK, "--format", "json", "--require", "conditional")[
            0
        ]
        == status
    )
    assert (folder / "defense/results.json").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rows.csv", "-m", "y ~ exposur"], "Did you mean 'exposure'?"),
        (["rows.csv", "-m", "y ~ x +* z"], "y ~ x +* z"),
        (["rows.csv", "-m", "y ~ x", "-m", "count ~ x"], "different responses"),
        (["rows.csv", "-m", "y ~ x", "--folds", 500], "too few rows"),
        (["rows.csv", "-m", "y ~ x", "--gaol", "prediction"], "--goal"),
        (["rows.csv", "-m", "y ~ x", "--goal", "predict"], "Did you mean 'prediction'?"),
        (["rows.csv", "-m", "y ~ x", "--costs", "x"], "KEY=VALUE"),
        (["rows.csv", "-m", "y ~ x", "--format", "pfd"], "Did you mean 'pdf'?"),
        (["rows.csv", "-m", "y ~ x", "--out", "rows.csv/inside"], "rows.csv"),
        (
            ["rows.csv", "-m", "y ~ x", "--title", "caf\udce9"],
            "Option 'title' holds bytes that are not UTF-8",
        ),
        (["rows.csv", "-m", "caf\udce9: y ~ x"], "not UTF-8"),
        (["caf\udce9.csv", "-m", "y ~ x"], "The file name in 'data' holds bytes"),
        (["rows.csv", "-m", "y ~ x + z", "--costs", "x=1e308", "--costs", "z=1e308"], "larger units"),
        (["rows.csv"], "no candidates"),
        (["row.csv", "-m", "y ~ x"], "row.csv"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_file(arguments, words, command, folder):
    status, out, err = command("defend", *arguments)
    assert (status, out) == (2, "")
    assert words in err
    assert err.count("Error") == 1
    assert [path.name for path in folder.iterdir()] == ["rows.csv"]


def test_a_missing_library_is_found_before_the_test_set_is_scored(command, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "weasyprint", None)
    monkeypatch.setattr("selreport.defend", lambda *_, **__: pytest.fail("the work began"))
    status, _, err = command("defend", "rows.csv", "-m", "y ~ x", "--test-size", 20, "--format", "pdf")
    assert (status, "Pango" in err) == (2, True)
    assert [path.name for path in folder.iterdir()] == ["rows.csv"]


def test_an_unexpected_error_is_not_taken_for_a_finding(command, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("a\x1b[2Jb")

    monkeypatch.setattr("selreport.compare", broken)
    status, _, err = command("compare", "rows.csv", "-m", "y ~ x")
    assert (status, "RuntimeError: a\\x1b[2Jb" in err) == (3, True)


def test_init_writes_a_study_that_runs_once_the_response_is_named(command, folder, simulated):
    simulated[["x", "z", "g", "day", "positive"]].to_csv(folder / "rows.csv", index=False)
    status, out, _ = command("init", "rows.csv")
    assert status == 0
    assert "120 rows" in out
    assert "Name the column" in command("compare", "study.toml")[2]
    study = folder / "study.toml"
    study.write_text(study.read_text().replace('response = ""', 'response = "positive"'))
    assert command("defend", "study.toml", *QUICK, "--format", "json")[0] == 0
    assert command("init", "rows.csv")[0] == 2


def test_plan_prints_both_sizes(command):
    status, out, _ = command("plan")
    assert status == 0
    assert "381 for a rate" in out
    assert "738 for any loss" in out


def test_a_terminal_that_has_only_ascii_keeps_the_minus_signs():
    arguments = [sys.executable, "-m", "selreport", "compare", "rows.csv", "-m", "é: I(y / 1000) ~ x"]
    done = subprocess.run(arguments, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert done.returncode == 0
    assert b" -1," in done.stdout


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "selreport", "--help"],
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"pandas", "numpy", "statsmodels", "matplotlib", "weasyprint"}
