"""Input past a limit is refused before the memory is taken. The cases run in a process with caps on both."""

import gzip
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import selreport as sr
from selreport.study.file import load_study


def cases(folder):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(2_000, 61))).add_prefix("x").assign(many=10**9)
    (folder / "bomb.csv.gz").write_bytes(
        gzip.compress(b"x0,x1\n") + gzip.compress(b"1,2\n" * 2_500_000) * 300
    )
    (folder / "deep.toml").write_text("a = " + "[" * 100_000)
    formulas = [
        "x0 ~ (.)^5",
        "x0 ~ poly(x1, 10**9)",
        "x0 ~ ns(x1, df = 10**8)",
        "x0 ~ " + "(" * 5_000 + "x1" + ")" * 5_000,
        "x0 ~ " + "x1 + " * 1_000_000 + "x2",
        "x0 ~ " + "*".join(data.columns[1:40]),
        "search(x0 ~ . - many)",
    ]
    yield from (lambda formula=formula: sr.compare(data, [formula]) for formula in formulas)
    options = [{"repeats": 10**9}, {"folds": 10**9}, {"subsamples": 10**9}, {"frequency": "many"}]
    yield from (lambda given=given: sr.defend(data, ["x0 ~ x1"], **given) for given in options)
    yield lambda: sr.compare(data, ["x0 ~ x1"] * 100_000)
    yield lambda: sr.compare(pd.concat([data[["x0", "x1"]]] * 5), ["x0 ~ x1"], folds=1_000, repeats=200)
    yield lambda: sr.compare(folder / "bomb.csv.gz", ["x0 ~ x1"])
    yield lambda: load_study(folder / "deep.toml")


def test_each_limit_refuses_within_the_caps(tmp_path):
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, __file__, tmp_path], env=one_thread, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["refused"] * 15


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
    for case in cases(Path(sys.argv[1])):
        try:
            case()
            print("accepted")
        except sr.SelreportError:
            print("refused")
