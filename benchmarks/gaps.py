"""How often intervals hold the truth when simulated gaps depend on the outcome and on other predictors.

python benchmarks/gaps.py [--runs 200] [--only NAME ...] [--alarms]
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import selreport as sr

Maker = Callable[[pd.DataFrame, np.random.Generator], Any]


class Case(NamedTuple):
    formula: str
    truth: dict[str, float]  # the coefficients of the variables that have gaps, and of z, which has none
    outcome: Maker
    rows: int = 300
    options: dict[str, Any] | None = None
    harsh: bool = False  # every gap follows the outcome, and twice as closely


def _main_effects(t: pd.DataFrame) -> pd.Series:
    return 0.5 * t.z + 0.6 * t.x + 0.3 * t.skewed + 0.7 * (t.g == "b") - 0.8 * (t.g == "c") + 0.6 * t.flag


PLAIN = "y ~ z + x + skewed + g + flag"
TRUTH = {"z": 0.5, "x": 0.6, "skewed": 0.3, "g[T.b]": 0.7, "g[T.c]": -0.8, "flag": 0.6}
CASES = {
    "linear": Case(PLAIN, TRUTH, lambda t, rng: _main_effects(t) + rng.normal(size=len(t))),
    "small": Case(PLAIN, TRUTH, lambda t, rng: _main_effects(t) + rng.normal(size=len(t)), 80),
    "harsh": Case(PLAIN, TRUTH, lambda t, rng: _main_effects(t) + rng.normal(size=len(t)), harsh=True),
    "binary": Case(PLAIN, TRUTH, lambda t, rng: rng.binomial(1, expit(_main_effects(t) - 1.2)), 400),
    "curves": Case(
        "y ~ z * x + I(x^2) + log(skewed)",
        {"z": 0.5, "x": 0.6, "z:x": 0.5, "I(x^2)": 0.3, "log(skewed)": 0.7},
        lambda t, rng: (
            0.5 * t.z * (1 + t.x)
            + 0.6 * t.x
            + 0.3 * t.x**2
            + 0.7 * np.log(t.skewed)
            + rng.normal(size=len(t))
        ),
    ),
    "counts": Case(
        "y ~ z + x + log(skewed) + flag",
        {"z": 0.2, "x": 0.3, "log(skewed)": 0.3, "flag": 0.4},
        lambda t, rng: rng.poisson(np.exp(0.2 * t.z + 0.3 * t.x + 0.3 * np.log(t.skewed) + 0.4 * t.flag)),
        options={"family": "poisson"},
    ),
    "groups": Case(
        PLAIN,
        TRUTH,
        lambda t, rng: _main_effects(t) + rng.normal(size=len(t))[t.site] * 0.7 + rng.normal(size=len(t)),
        options={"group": "site"},
    ),
}


def simulate(case: Case, seed: int) -> pd.DataFrame:
    """Each of four predictors lacks about a fifth of its values, more often where y or z is high."""
    rng, rows = np.random.default_rng(seed), case.rows
    z = rng.normal(size=rows)
    x = 0.5 * z + rng.normal(size=rows) * 0.85
    table = pd.DataFrame(
        {
            "z": z,
            "x": x,
            "skewed": np.exp(0.3 * z + 0.2 * x + 0.7 * rng.normal(size=rows)),
            "g": np.array(["a", "b", "c"])[
                (np.c_[0 * z, 0.5 * z - 0.3, -0.4 * x - 1] + rng.gumbel(size=(rows, 3))).argmax(axis=1)
            ],
            "flag": rng.binomial(1, expit(0.6 * x - 0.5)) * 1.0,
            "site": np.arange(rows) // 10,
        }
    )
    table["y"] = y = np.asarray(case.outcome(table, rng))
    high = ((y - y.mean()) / y.std()).clip(-2, 2)
    for name, pull in {"x": high, "skewed": 0.7 * (high + z), "g": high * (z > 0), "flag": z - high}.items():
        table[name] = table[name].mask(rng.random(rows) < expit((2 * high if case.harsh else pull) - 1.6))
    return table


def coverage(case: Case, runs: int) -> None:
    truth, found = pd.Series(case.truth).rename_axis("term"), []
    for seed in range(runs):
        table = simulate(case, seed)
        for impute in (True, False):
            options = {"impute": impute, "folds": 3, "repeats": 1, "jobs": 1, **(case.options or {})}
            own = sr.compare(table, [case.formula], **options).coefficients.reindex(truth.index)
            covered = (own.low <= truth) & (truth <= own.high)
            found.append(own.assign(impute=impute, covered=covered, bias=own.estimate / truth - 1))
    by_term = pd.concat(found).groupby(["impute", "term"])
    means = by_term[["covered", "bias", "std_error"]].mean().assign(sd=by_term.estimate.std())
    imputed, complete = means.loc[True], means.loc[False]
    print(f"{imputed.covered.mean():.1%} imputed, {complete.covered.mean():.1%} complete cases")
    print(imputed.round(3).to_string(), flush=True)


def alarms(case: Case, runs: int) -> None:
    """The model is right, so every check that is raised is a false alarm."""
    options = {"impute": True, "repeats": 1, "subsamples": 20, "jobs": 1, **(case.options or {})}
    defenses = (sr.defend(simulate(case, seed), [case.formula], **options) for seed in range(runs))
    found = pd.DataFrame([{**one.checks.status, "verdict": one.verdict} for one in defenses])
    raised = found.isin(["caution", "fail"]).sum()
    print(found.verdict.value_counts().to_dict(), raised[raised > 0].to_dict(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--alarms", action="store_true", help="count the checks raised, in place of coverage")
    asked = parser.parse_args()
    for name in asked.only:
        print(f"\n{name}: ", end="")
        (alarms if asked.alarms else coverage)(CASES[name], asked.runs)


if __name__ == "__main__":
    main()
