"""On simulated data: how often a sound model is given a repair, and whether Refine's expected error holds.

python benchmarks/repairs.py sound --sets 100
python benchmarks/repairs.py optimism --sets 60
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import selreport as sr
from selreport.validation.expected import expected_error
from selreport.validation.workers import numerics

FORMULA = "y ~ a + b + c + d + g"
FRESH_ROWS = 50_000
# Rows, whether the predictors are lognormal, and the outcome.
CASES = {
    "normal": (200, False, "gaussian"),
    "skewed predictors": (200, True, "gaussian"),
    "binary": (500, False, "binomial"),
    "rare events": (2_000, True, "rare"),
    "counts": (400, False, "poisson"),
}


def simulate(case: str, bend: float, rng: np.random.Generator, rows: int | None = None) -> pd.DataFrame:
    """FORMULA is right if `bend` is 0. Otherwise it lacks a curve and an interaction of that strength."""
    usual, skewed, outcome = CASES[case]
    rows = rows or usual
    normal = rng.normal(size=(4, rows))
    a, b, c, d = np.exp(0.7 * normal) if skewed else normal
    g = rng.choice(["p", "q", "r"], rows, p=[0.6, 0.3, 0.1])
    eta = (
        0.6 * a
        - 0.5 * b
        + 0.2 * c
        + 0.4 * (g == "q")
        + bend * (np.abs(normal[0]) - 0.8 + normal[1] * (g == "q"))
    )
    if outcome == "gaussian":
        y = eta + rng.normal(size=rows)
    elif outcome == "poisson":
        y = rng.poisson(np.exp(0.5 + eta / 2))
    else:
        y = 1 * (rng.random(rows) < expit(eta - 4.3 * (outcome == "rare")))
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "g": g, "y": y})


def options(case: str) -> dict[str, str]:
    return {"family": "poisson"} if CASES[case][2] == "poisson" else {}


def sound(case: str, sets: int) -> None:
    studies = (simulate(case, 0, np.random.default_rng(seed)) for seed in range(sets))
    suggested = sum(sr.defend(data, [FORMULA], **options(case)).suggestion is not None for data in studies)
    print(f"{case}: a repair for {suggested} of {sets}", flush=True)


def optimism(case: str, sets: int) -> None:
    for bend in (0, 2 if CASES[case][2] == "rare" else 0.6):
        found = []
        for seed in range(sets):
            rng = np.random.default_rng(seed)
            study = sr.compare(simulate(case, bend, rng), [sr.Refine(FORMULA)], repeats=2, **options(case))
            summary, fresh = study.parts, simulate(case, bend, rng, FRESH_ROWS)
            with numerics():
                expected = expected_error(
                    summary.results, summary.index, summary.options, summary.validator.workers
                )
            true = summary.results.response.metric.of(
                fresh.y.to_numpy(float), study.predict(fresh).to_numpy()
            ).mean()
            found.append((expected.estimate, true, expected.low <= true <= expected.high, summary.index > 0))
        estimates, truths, covered, changed = np.array(found).T
        error = (estimates - truths).std(ddof=1) / np.sqrt(sets) / truths.mean()
        print(
            f"{case}, bend {bend}: expected / true {estimates.mean() / truths.mean():.3f} (SE {error:.3f}), "
            f"covered {covered.mean():.0%}, changed {changed.mean():.0%}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sound", "optimism"])
    parser.add_argument("--sets", type=int, default=60)
    arguments = parser.parse_args()
    for name in CASES:
        {"sound": sound, "optimism": optimism}[arguments.what](name, arguments.sets)
