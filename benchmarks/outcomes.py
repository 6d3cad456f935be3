"""Survival, class, zero-inflated and Tweedie outcomes against R, on simulated data, one thread each.

Usage: python benchmarks/outcomes.py [--defend] [--rows N] [FAMILY ...]
Times are CPU seconds for 8 nested candidates of up to 20 predictors and 10 x 5 folds. R runs some of the
folds, and its time is scaled up. It runs where Rscript is on the PATH, and needs pscl and statmod.
"""

import argparse
import shutil
import tempfile
import time

import speed  # before numpy, which it holds to one thread

# isort: split
import numpy as np
import pandas as pd

import selreport as sr

COLUMNS = 20
# R's function, and the folds that it runs on the small table and on the large one.
PEERS = {
    "cox": ("coxph.fit", 50, 5),
    "ordinal": ("polr", 5, 1),
    "multinomial": ("multinom", 5, 1),
    "zip": ("zeroinfl", 5, 1),
    "zinb": ("zeroinfl", 5, 1),
    "tweedie": ("glm", 20, 2),
}


def table(rows, family):
    """Correlated predictors, half of which matter. A third of the times are censored; classes are four."""
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, COLUMNS)) + 0.5 * rng.normal(size=(rows, 1))
    etas = x[:, : COLUMNS // 2] @ rng.normal(size=(COLUMNS // 2, 4)) / np.sqrt(COLUMNS / 2)
    eta, data = etas[:, 0], pd.DataFrame(x).add_prefix("x")
    mean, counted = np.exp(1 + eta / 2), rng.logistic(size=rows) > x[:, 0] / 2 - 1
    if family == "cox":
        lived, followed = rng.exponential(np.exp(-eta)), rng.exponential(2.5, rows)
        return data.assign(y=np.minimum(lived, followed), died=1 * (lived < followed))
    draw = {
        "ordinal": lambda: np.digitize(eta + rng.logistic(size=rows), [-1.2, 0, 1.2]),
        "multinomial": lambda: (etas / 2 + rng.gumbel(size=etas.shape)).argmax(axis=1),
        "zip": lambda: rng.poisson(mean) * counted,
        "zinb": lambda: rng.negative_binomial(3, 3 / (3 + mean)) * counted,
        "tweedie": lambda: rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
    }
    return data.assign(y=draw[family]())


def study(run, data, family):
    left = "Surv(y, died)" if family == "cox" else "y"
    zeros = " | x0" if family in ("zip", "zinb") else ""
    formulas = [left + formula.removeprefix("y") + zeros for formula in speed.ladder(COLUMNS)]
    return run(data, formulas, family=family, jobs=1, **({"power": 1.5} if family == "tweedie" else {}))


def seconds(run, data, family, runs):
    times = []
    for _ in range(runs):
        start = time.process_time()
        study(run, data, family).evidence  # noqa: B018
        times.append(time.process_time() - start)
    return min(times)


def in_r(data, family):
    if not shutil.which("Rscript"):
        return {}
    name, few_rows, many_rows = PEERS[family]
    folds = few_rows if len(data) < 10_000 else many_rows
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name, index=False)
        script = speed.HERE / "outcomes.R"
        taken = speed.run("Rscript", script, file.name, family, folds, *speed.widths(COLUMNS))
    return {name: float(taken) * 50 / folds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(PEERS))
    parser.add_argument("--rows", type=int)
    parser.add_argument("--defend", action="store_true", help="time the whole defense, without R")
    asked = parser.parse_args()
    run = sr.defend if asked.defend else sr.compare
    for rows in [asked.rows] if asked.rows else [1_000, 50_000]:
        for family in asked.families:
            data = table(rows, family)
            ours = seconds(run, data, family, 1 if rows > 10_000 else 2 if asked.defend else 5)
            peers = {} if asked.defend else in_r(data, family)
            speed.report(f"{run.__name__}, {rows:,} x {COLUMNS}, {family}", ours, **peers)
