"""selreport against its peers, side by side on simulated data, one thread each.

Usage: python benchmarks/speed.py [matrix] [formulas] [levels] [defend] [frequency] [command] [scale] [jobs]
Each time is the best of a few runs. A slow peer runs some of the 50 folds, and its time is scaled up.
The R peers run where Rscript is on the PATH.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import compileall
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import selreport as sr

HERE = Path(__file__).parent
SIZES = [(1_000, 20), (100_000, 40)]


def table(rows, columns, family="gaussian"):
    """Correlated predictors, half of which matter."""
    rng = np.random.default_rng(rows + columns)
    x = rng.normal(size=(columns, rows))
    x += 0.5 * rng.normal(size=rows)
    eta = (rng.normal(size=columns // 2) / np.sqrt(columns / 2)) @ x[: columns // 2]
    mean = np.exp(1 + eta / 2)
    y = {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "binomial": lambda: (rng.logistic(size=rows) < eta) * 1.0,
        "poisson": lambda: rng.poisson(mean),
        "negbin": lambda: rng.negative_binomial(3, 3 / (3 + mean)),
        "gamma": lambda: rng.gamma(3, mean / 3),
    }[family]()
    return pd.DataFrame(x.T, copy=False).add_prefix("x").assign(y=y)


def widths(columns):
    return np.linspace(columns / 8, columns, 8).round().astype(int).tolist()


def ladder(columns, first="x0"):
    return ["y ~ " + " + ".join([first, *(f"x{j}" for j in range(1, width))]) for width in widths(columns)]


def evidence(data, models, jobs=1, **options):
    return sr.compare(data, models, jobs=jobs, **options).evidence


def seconds(work, runs=3):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run(*command):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True).stdout


def report(work, ours, **peers):
    ratios = "; ".join(f"{peer} {theirs:.3g} s ({theirs / ours:.1f}x)" for peer, theirs in peers.items())
    print(f"{work}: selreport {ours:.3g} s; {ratios}", flush=True)


def scikit_learn(data, columns, family):
    """`cross_val_score` on arrays, with whichever solver is the quickest here."""
    from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
    from sklearn.model_selection import RepeatedKFold, cross_val_score

    models, scoring = [LinearRegression(), Ridge(1e-10, solver="cholesky")], "neg_mean_squared_error"
    if family == "binomial":
        models = [LogisticRegression(C=np.inf, solver=solver) for solver in ("newton-cholesky", "lbfgs")]
        scoring = "neg_log_loss"
    repeats = 5 if len(data) < 10_000 else 1
    folds, y = RepeatedKFold(n_splits=10, n_repeats=repeats, random_state=0), data.y.to_numpy()
    matrices = [np.ascontiguousarray(data.iloc[:, :width]) for width in widths(columns)]

    def score(model):
        return [cross_val_score(model, x, y, cv=folds, scoring=scoring) for x in matrices]

    return min(seconds(partial(score, model), 2) for model in models) * 5 / repeats


def matrix():
    for rows, columns in SIZES:
        for family in ("gaussian", "binomial"):
            data, formulas = table(rows, columns, family), ladder(columns)
            peers = {"scikit-learn": scikit_learn(data, columns, family)}
            if shutil.which("Rscript"):
                with tempfile.NamedTemporaryFile(suffix=".csv") as file:
                    data.to_csv(file.name, index=False)
                    folds = 50 if rows < 10_000 else 5
                    taken = run("Rscript", HERE / "refit_loop.R", file.name, family, folds, *widths(columns))
                peers["R loop"] = float(taken) * 50 / folds
            ours = seconds(partial(evidence, data, formulas), 5)
            report(f"compare, {rows:,} x {columns}, {family}", ours, **peers)


def statsmodels_loop(data, formulas, family, folds):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    families = {
        "binomial": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(sm.families.links.Log()),
    }
    for fold in range(folds):
        test = np.arange(len(data)) % 10 == fold
        for formula in formulas:
            formula = formula.replace("ns(x0, 4)", "cr(x0, df=4, constraints='center')")
            if family == "negbin":
                fit = smf.negativebinomial(formula, data[~test]).fit(disp=False)
            else:
                fit = (
                    smf.ols(formula, data[~test])
                    if family == "gaussian"
                    else smf.glm(formula, data[~test], family=families[family])
                ).fit()
            fit.predict(data[test])


def formulas():
    cases = [
        ("splines", "gaussian", "ns(x0, 4)", {}),
        ("splines, logistic", "binomial", "ns(x0, 4)", {}),
        ("a 50-level factor", "gaussian", "x0 + level", {}),
        *((family, family, "x0", {}) for family in ("poisson", "negbin", "gamma")),
        ("grouped folds", "gaussian", "x0", {"group": "unit"}),
    ]
    for rows, columns in SIZES:
        for name, family, first, options in cases:
            data = table(rows, columns, family).assign(
                unit=np.arange(rows) // 5,
                level=[f"l{row % 50}" for row in np.random.default_rng(0).permutation(rows)],
            )
            models, folds = ladder(columns, first), 5 if rows < 10_000 else 1
            with warnings.catch_warnings(action="ignore"):
                theirs = seconds(
                    partial(statsmodels_loop, data, models, family, folds), 2 if folds > 1 else 1
                )
            ours = seconds(
                partial(evidence, data, models, family=family, **options),
                3 if folds > 1 else 1,
            )
            report(f"compare, {rows:,} x {columns}, {name}", ours, statsmodels=theirs * 50 / folds)


def levels():
    rng, rows = np.random.default_rng(0), 20_000
    models = ["y ~ x0 + x1 + level", "y ~ x0 + x1 + x2 + x3 + x4 + level"]
    for family in ("gaussian", "binomial", "poisson"):
        for count in (100, 1_000, 5_000):
            data = table(rows, 5, family).assign(level=[f"l{one}" for one in rng.integers(count, size=rows)])
            peers = {}
            if shutil.which("Rscript"):
                with tempfile.NamedTemporaryFile(suffix=".csv") as file:
                    data.to_csv(file.name, index=False)
                    peers["fixest"] = float(
                        run("Rscript", HERE / "fixest_loop.R", file.name, family, *models)
                    )
            ours = seconds(partial(evidence, data, models, family=family), 2)
            report(f"compare, {rows:,} rows, {count:,} levels, {family}", ours, **peers)


def defend():
    sr.defend(table(100, 8), ladder(8))  # imports
    for family in ("gaussian", "binomial"):
        data = table(100_000, 40, family)
        ours = seconds(partial(sr.defend, data, ladder(40), jobs=1), 2)
        report(
            f"defend, 100,000 x 40, {family}", ours, **{"scikit-learn's CV": scikit_learn(data, 40, family)}
        )


def frequency():
    sr.defend(table(100, 8), ladder(8))  # imports
    for rows in (4, 1_000):
        rng = np.random.default_rng(rows)
        cells = pd.DataFrame({"x": np.arange(rows) // 2 / rows, "y": np.arange(rows) % 2})
        shares = np.where(cells.y, 0.1 + cells.x / 2, 0.9 - cells.x / 2)
        cells["n"] = rng.multinomial(10**7, shares / shares.sum())
        for name, models in (("formulas", ["y ~ 1", "y ~ x"]), ("lasso", [sr.Lasso("y ~ x + I(x^2)")])):
            compare, defend = (
                seconds(partial(call, cells, models, frequency="n", jobs=1), 2)
                for call in (sr.compare, sr.defend)
            )
            print(f"10,000,000 in {rows:,} rows, {name}: compare {compare:.2g} s, defend {defend:.2g} s")


def command():
    compileall.compile_dir(Path(sr.__file__).parent, quiet=1)
    program = [sys.executable, "-m", "selreport"]
    print(f"selreport --help: {seconds(lambda: run(*program, '--help')):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        path, models = Path(folder, "table.csv"), ladder(10)[1::2]
        table(400, 10).to_csv(path, index=False)
        peers = {}
        if shutil.which("Rscript"):
            peers["R report"] = seconds(
                lambda: run("Rscript", HERE / "report.R", path, Path(folder, "r.pdf"), *models)
            )
        ours = [
            *program,
            "defend",
            path,
            *(f"--model={model}" for model in models),
            "--out",
            Path(folder, "out"),
            "--force",
            "--jobs=1",
        ]
        for formats in ("html", "html,pdf"):
            report(
                f"command, 400 x 10, {formats}",
                seconds(partial(run, *ours, "--format", formats)),
                **peers,
            )
        print(f"selreport verify: {seconds(lambda: run(*program, 'verify', Path(folder, 'out'))):.2f} s")


def scale():
    """Each size in a process of its own, so that peak memory is its own, the table included."""
    for family in ("gaussian", "binomial"):
        (small, _), (large, peak) = (
            map(float, run(sys.executable, __file__, "--one", rows, family).split())
            for rows in (10**5, 10**6)
        )
        print(
            f"defend, 1,000,000 x 50, {family}: {large:.3g} s, {large / small:.1f}x the time of 100,000 "
            f"rows; peak memory {peak / (8 * 51e6):.1f}x the design matrix",
            flush=True,
        )


def one(rows, family):
    sr.defend(table(100, 8), ladder(8))
    data = table(int(rows), 50, family)
    taken = seconds(lambda: sr.defend(data, ladder(50), jobs=1), 1)
    print(
        taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    )


def jobs():
    for rows, columns in [*SIZES, (10_000, 20)]:
        data, models = table(rows, columns, "binomial"), ladder(columns)
        alone, together = (seconds(partial(evidence, data, models, jobs=jobs), 5) for jobs in (1, None))
        print(
            f"compare, {rows:,} x {columns}, binomial: {alone:.3g} s with one job, {together:.3g} s on "
            f"{os.cpu_count()} cores"
        )


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (matrix, formulas, levels, defend, frequency, command, scale, jobs)
    }
    if sys.argv[1:2] == ["--one"]:
        one(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or parts:
            parts[name]()
