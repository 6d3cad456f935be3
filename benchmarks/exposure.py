"""How often the interval of an exposure's estimate holds the true effect, under confounding.

Usage: python benchmarks/exposure.py [--sets 200] [--rows 150 1000] [--only SETTING ...] [--jobs 2]
Every data set is simulated from its own seed. Prints a table of docs/calibration.md.

z is tied strongly to the exposure and weakly to the outcome, so a choice by fit tends to drop it.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from calibration import generator, show
from joblib import Parallel, delayed
from scipy.special import expit

import selreport as sr

MODELS = {"crude": "y ~ t", "partly": "y ~ t + a", "full": "y ~ t + a + z + idle"}
MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}


@dataclass(frozen=True)
class Setting:
    family: str = "gaussian"
    effect: float = 0.5
    level: float = 0  # the intercept
    exposed: float = 0  # the log odds of exposure at z = 0
    skewed: bool = False
    spread: float = 1  # of the exposed rows' errors, relative to the others'
    overdispersed: bool = False
    grouped: bool = False  # whole groups of five are exposed, and share a part of their error
    dose: bool = False  # the exposure is a skewed quantity
    bend: float = 0  # a square of z in both the exposure and the outcome, which no candidate has


SETTINGS = {
    "continuous outcome": Setting(),
    "no effect": Setting(effect=0),
    "binary outcome": Setting("binomial"),
    "rare events": Setting("binomial", level=-2.8),
    "counts": Setting("poisson"),
    "overdispersed counts": Setting("poisson", overdispersed=True),
    "skewed confounder": Setting(skewed=True),
    "rare exposure": Setting(exposed=-2.8),
    "rare exposure, 1.4 times the spread": Setting(exposed=-2.2, spread=1.4),
    "rare exposure, twice the spread": Setting(exposed=-2.2, spread=2),
    "skewed dose": Setting(dose=True),
    "exposed by group": Setting(grouped=True),
    "curved confounding": Setting(bend=0.4),
}


def simulate(setting, rows, rng):
    """A table, and the true effect averaged over its rows."""
    unit = np.arange(rows) // (5 if setting.grouped else 1)
    z = ((rng.lognormal(size=rows) - 1.65) / 2.16 if setting.skewed else rng.normal(size=rows))[unit]
    a, idle, noise = rng.normal(size=(3, rows))
    curve = setting.bend * (z**2 - 1)
    t = 1 * (rng.logistic(size=rows)[unit] < setting.exposed + 1.5 * z + 2 * curve)
    start, end = 0, 1
    if setting.dose:
        t = np.exp(0.4 * z + rng.normal(0, 0.5, rows))
        start, end = np.quantile(t, [0.25, 0.75])
    eta, mean = setting.level + 0.5 * a + 0.2 * z + curve, MEANS[setting.family]
    expected = mean(eta + setting.effect * t)
    if setting.family == "gaussian":
        y = expected + noise * np.where(t, setting.spread, 1) + setting.grouped * rng.normal(size=rows)[unit]
    elif setting.family == "binomial":
        y = rng.binomial(1, expected)
    else:
        y = rng.poisson(expected * (rng.gamma(2, 0.5, rows) if setting.overdispersed else 1))
    table = pd.DataFrame({"y": y, "t": t, "a": a, "z": z, "idle": idle, "site": unit})
    return table, np.mean(mean(eta + setting.effect * end) - mean(eta + setting.effect * start))


def study(name, rows, number):
    setting = SETTINGS[name]
    data, truth = simulate(setting, rows, generator(name, rows, number))
    options = {"group": "site"} if setting.grouped else {}
    defense = sr.defend(
        data if setting.grouped else data.drop(columns="site"),
        MODELS,
        exposure="t",
        family=setting.family,
        repeats=1,
        **options,
    )
    covers = defense.exposure.eval(f"low <= {truth} <= high")
    return {
        "setting": name,
        "rows": rows,
        "covered": covers[defense.selected],
        "BIC's pick covered": covers[defense.evidence.bic.idxmin()],
        "defensible": defense.verdict == "defensible",
        "not defensible": defense.verdict == "not defensible",
        "defensible and missed": defense.verdict == "defensible" and not covers[defense.selected],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--rows", type=int, nargs="+", default=[150, 1000])
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    tasks = ((name, rows, one) for name in given.only for rows in given.rows for one in range(given.sets))
    results = pd.DataFrame(Parallel(given.jobs)(delayed(study)(*task) for task in tasks))
    for rows, part in results.groupby("rows"):
        show(f"{rows:,} rows", part.drop(columns="rows").groupby("setting", sort=False).mean())


if __name__ == "__main__":
    main()
