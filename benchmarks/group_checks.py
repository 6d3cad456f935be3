"""On simulated data: how often the checks of a mixed model's groups raise a finding, rightly or not.

python benchmarks/group_checks.py --sets 100
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.validation.workers import numerics

CODES = ("singular-fit", "effect-distribution", "influential-groups")


class Case(NamedTuple):
    groups: int
    size: int
    outcome: str = "gaussian"
    effects: str = "normal"
    design: str = "plain"


CASES = {
    "6 groups of 20": Case(6, 20),
    "20 groups of 8": Case(20, 8),
    "100 groups of 5": Case(100, 5),
    "30 uneven groups, skewed predictors": Case(30, 8, design="skewed"),
    "30 groups of 8, random slopes": Case(30, 8, design="slopes"),
    "20 groups crossed with 12": Case(20, 12, design="crossed"),
    "binary, 40 groups of 25": Case(40, 25, "binomial"),
    "rare events, 40 groups of 25": Case(40, 25, "rare"),
    "counts, 30 groups of 10": Case(30, 10, "poisson"),
    "no variance, 20 groups of 8": Case(20, 8, effects="none"),
    "lognormal effects, 30 groups of 8": Case(30, 8, effects="lognormal"),
    "lognormal effects, 100 groups of 5": Case(100, 5, effects="lognormal"),
    "two clusters, 100 groups of 5": Case(100, 5, effects="clusters"),
    "one of 20 groups 7 SDs out": Case(20, 8, effects="outlier"),
    "one of 20 groups with the opposite slope": Case(20, 8, effects="opposite"),
    "counts, one of 20 groups 7 SDs out": Case(20, 10, "poisson", "outlier"),
}


def simulate(case: Case, rng: np.random.Generator) -> tuple[pd.DataFrame, str]:
    count, skewed = case.groups, case.design == "skewed"
    g = np.arange(count).repeat(rng.geometric(1 / case.size, count) if skewed else case.size)
    x, w, effects = rng.normal(size=len(g)), rng.normal(size=count)[g], rng.normal(size=count)
    if skewed:
        x, w = np.exp(x), np.exp(w)
    effects = {
        "none": 0 * effects,
        "lognormal": np.exp(effects) - 1.65,
        "clusters": effects / 4 + rng.choice([-1.5, 1.5], count),
        "outlier": np.append(7, effects[1:]),
    }.get(case.effects, effects)
    slopes = 1 + rng.normal(size=count) / 2 * (case.design == "slopes")
    if case.effects == "opposite":
        slopes[0] = -1.5
    h = np.arange(len(g)) % case.size
    eta = slopes[g] * x + w / 2 + effects[g] + rng.normal(size=case.size)[h] * (case.design == "crossed")
    if case.outcome == "gaussian":
        y = eta + rng.normal(size=len(g))
    elif case.outcome == "poisson":
        y = rng.poisson(np.exp(1 + eta / 2))
    else:
        y = 1 * (rng.random(len(g)) < expit(eta - 4 * (case.outcome == "rare")))
    random = {"slopes": "(x | g)", "crossed": "(1 | g) + (1 | h)"}.get(case.design, "(1 | g)")
    return pd.DataFrame({"y": y, "x": x, "w": w, "g": g, "h": h}), f"y ~ x + w + {random}"


def statuses(case: Case, rng: np.random.Generator) -> list[str]:
    data, formula = simulate(case, rng)
    family = "poisson" if case.outcome == "poisson" else None
    summary = sr.compare(data, [formula], family=family, group="g", folds=2, repeats=1, jobs=1).parts
    with numerics():
        inputs = CheckInputs(summary, 0, {})
        return [registry()[code].run(inputs).status for code in CODES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100)
    sets = parser.parse_args().sets
    print("| Data |", " | ".join(f"`{code}`" for code in CODES), "|\n|---|---|---|---|")
    for number, (name, case) in enumerate(CASES.items()):
        found = np.array([statuses(case, np.random.default_rng([number, one])) for one in range(sets)])
        raised, skipped = (
            np.isin(found, ("caution", "fail")).mean(axis=0),
            (found == "not assessed").mean(axis=0),
        )
        cells = (
            f"{one:.0%}" + (f" ({other:.0%})" if other else "")
            for one, other in zip(raised, skipped, strict=True)
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
