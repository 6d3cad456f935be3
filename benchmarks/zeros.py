"""The calibration study for zero-inflated and Tweedie models, and what estimating the power costs.

Usage: python benchmarks/zeros.py correct|planted|power|speed [scale] [first seed]
Every data set is simulated from its own seed. Prints the figures of docs/calibration.md.
"""

import itertools
import sys
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from calibration import defend, generator, leaked, losses, noisy_site, outcome_of, show
from scipy import special, stats
from simulated import DESIGNS, MODELS, study

import selreport as sr
from selreport.checks import examination
from selreport.core.families.tweedie import Tweedie
from selreport.core.links import LINKS

FAMILIES = ("zip", "zinb", "tweedie")
POWER, DISPERSION = 1.4, 2.5  # about a fifth of the amounts are zero


def table(rng, family, design, rows, extra=None, zeros_by="x1"):
    """As `study`. About 30% of the counts are extra zeros, by a chance that falls with one variable."""

    def keep(data, signal, noise):
        data["signal"], data["noise"] = extra(data, signal, noise) if extra else (signal, noise)
        return signal, noise

    data = study(rng, "gaussian", design, rows, extra=keep)
    mean = np.exp(1.5 + 0.5 * data.pop("signal"))
    quantile = special.ndtr(data.pop("noise")).clip(1e-12, 1 - 1e-12)
    if family == "tweedie":
        rate, shape = mean ** (2 - POWER) / (2 - POWER) / DISPERSION, (2 - POWER) / (POWER - 1)
        return data.assign(y=rng.gamma(stats.poisson.ppf(quantile, rate) * shape, mean / rate / shape))
    share = special.expit(-1 - 0.7 * data[zeros_by])
    quantile = ((quantile - share) / (1 - share)).clip(1e-300)
    counts = stats.poisson(mean) if family == "zip" else stats.nbinom(4, 4 / (4 + mean))
    return data.assign(y=counts.ppf(quantile))


def run(data, family, design, **options):
    examination.smallest_repair = lambda *_: None  # it judges nothing, and takes most of the time
    bar = " | x1" if family in ("zip", "zinb") else ""
    return defend(data, family, design, {name: text + bar for name, text in MODELS.items()}, **options)


def correct(family, design, rows, number):
    rng = generator(family, design, rows, number)
    defense = run(
        table(rng, family, design, rows), family, design, goal=("prediction", "explanation")[number % 2]
    )
    fresh, expected = table(rng, family, design, 20_000), defense.expected_error
    if power := defense.record.response.power:
        truth = Tweedie(LINKS["log"], power=power.estimate).deviance(fresh.y, defense.predict(fresh)).mean()
    else:
        truth = losses(family, defense, fresh).mean()
    try:
        with warnings.catch_warnings(action="ignore"):
            ends = defense.predict(fresh[:3_000], interval="prediction")
        held = fresh.y[:3_000].between(ends.low, ends.high).mean()
    except sr.SelreportError:  # too few groups
        held = np.nan
    statuses = defense.checks.status
    return {
        "case": (family, design, rows),
        **outcome_of(defense),
        "covered": np.nan if expected.rough else float(expected.low <= truth <= expected.high),
        "new outcomes held": held,
        **statuses.isin(["caution", "fail"]),
        "failed": list(statuses.index[statuses == "fail"]),
    }


def changed(extra=None, edit=None, drawn=None, zeros_by="x1", **options):
    def make(rng, family, design):
        data = table(rng, drawn or family, design, 1_000, extra, zeros_by)
        return run(edit(data, rng, family) if edit else data, family, design, repeats=1, **options)

    return make


def thinned(data, rng, _):
    return data.assign(y=data.y * (rng.random(len(data)) > 0.2))


FAULTS = {
    "omitted square": (changed(lambda d, s, e: (s + 0.6 * (d.x2**2 - 1), e)), "nonlinearity", FAMILIES),
    "noise SD of exp(x / 2)": (
        changed(lambda d, s, e: (s, e * np.exp(d.x2 / 2))),
        "unequal-variance",
        FAMILIES,
    ),
    "a predictor copies the response": (changed(edit=leaked), "leakage", FAMILIES),
    "one site in five differs": (changed(noisy_site, segments="site"), "weak-segments", FAMILIES),
    "no signal": (
        changed(
            lambda d, s, e: (0 * s, e),
            zeros_by="x5",
            edit=lambda d, rng, _: d.assign(x5=rng.normal(size=len(d))),
        ),
        "baseline",
        FAMILIES,
    ),
    "negative binomial counts": (changed(drawn="zinb"), "dispersion", ["zip"]),
    "the zeros follow another variable": (changed(zeros_by="x2"), "zeros", FAMILIES[:2]),
    "a power of 1.7 is given for 1.4": (changed(power=1.7), "zeros", ["tweedie"]),
    "a fifth of the amounts set to zero": (changed(edit=thinned), "zeros", ["tweedie"]),
}


def study_correct(scale, first):
    sets = {50: 4, 200: 10, 1_000: 6}
    cases = itertools.product(FAMILIES, DESIGNS, sets)
    results = pd.DataFrame(
        correct(*case, first + number) for case in cases for number in range(round(sets[case[2]] * scale))
    )
    keys = pd.DataFrame(results.pop("case").tolist())
    print(keys.assign(failed=(failed := results.pop("failed")))[results["false alarm"] & failed.map(bool)])
    results = results.astype(float)
    means = pd.concat(
        [*(results.groupby(keys[key]).mean() for key in keys), results.mean().to_frame("all").T]
    )
    show(f"{len(results)} correct models, {results.covered.count()} not rough", means.T[means.any()])


def study_planted(scale, first, faults=FAULTS):
    numbers = range(first, first + round(2 * scale))
    for fault in faults:
        make, code, families = FAULTS[fault]
        for family in families:
            statuses = []
            for case in itertools.product([family], DESIGNS, numbers):
                try:
                    statuses.append(make(generator(fault, *case), *case[:2]).checks.status[code])
                except sr.SelreportError:
                    statuses.append("refused")
            print(f"{fault} ({code}), {family}: {dict(Counter(statuses))}", flush=True)


def study_power(scale, first):
    """Against the same folds with the power estimated again from each one's training rows."""
    settings = {"models": [MODELS["m3"]], "family": "tweedie", "jobs": 1}
    for rows in (50, 200, 1_000):
        covered, flattery = [], []
        for number in range(first, first + round(100 * scale)):
            data = table(generator("power", rows, number), "tweedie", "independent", rows)
            data["fold"] = np.arange(rows) % 10
            found = sr.compare(data, fold_column="fold", **settings)
            power = found.parts.response.power
            covered.append(power.low is not None and power.low <= POWER <= power.high)
            if number % 10 == 0:
                folds = (data.fold == fold for fold in range(10))
                apart = pd.concat(
                    sr.compare(data[~own], folds=2, repeats=1, **settings).predict(data[own]) for own in folds
                )
                honest = Tweedie(LINKS["log"], power=power.estimate).deviance(data.y, apart).mean()
                flattery.append(100 * (1 - found.evidence.cv_mean.iloc[0] / honest))
        print(
            f"{rows:,} rows: the interval covers in {np.mean(covered):.0%} of {len(covered)}; the loss is "
            f"lower by {np.mean(flattery):.3f}% on average, {np.max(flattery):.3f}% at most"
        )


def study_speed(scale, first):
    """Eight candidates of up to 20 predictors in 10 x 5 folds; the table is left for `glm` to be timed on."""
    for rows in (1_000, 50_000):
        rng = generator("speed", rows, first)
        data = table(rng, "tweedie", "independent", rows).assign(
            **{f"x{j}": rng.normal(size=rows) for j in range(6, 21)}
        )
        models = [
            "y ~ " + " + ".join(f"x{j + 1}" for j in range(size)) for size in (1, 2, 3, 5, 8, 12, 16, 20)
        ]
        sr.compare(data[:200], models, family="tweedie", power=1.5, jobs=1)  # the imports
        for power in (None, POWER):
            start = time.process_time()
            sr.compare(data, models, family="tweedie", power=power, jobs=1).evidence  # noqa: B018
            print(f"{rows:,} rows, power {power or 'estimated'}: {time.process_time() - start:.2f} s of CPU")
        data.to_csv(f"tweedie-{rows}.csv", index=False)


if __name__ == "__main__":
    part, scale, first = [*sys.argv[1:], *("correct", "1", "0")[len(sys.argv) - 1 :]]
    globals()[f"study_{part}"](float(scale), int(first))
