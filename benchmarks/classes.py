"""False alarms, planted faults and coverage for ordinal and multinomial models.

Usage: python benchmarks/classes.py [--scale 1.0] [--jobs 2] [--rows 200 1000] [--only correct|planted|odds]
Every data set is simulated from its own seed. Prints the tables of "Classes" in docs/calibration.md.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from calibration import defend, generator, outcome_of, show
from joblib import Parallel, delayed
from scipy import special
from simulated import DESIGNS, MODELS, study

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.validation.workers import numerics

FAMILIES = ("ordinal", "multinomial")
CUTS = np.array([-1.8, 0, 1.5])
FRESH_ROWS = 40_000


def chances(family, data, extra=0, cuts=CUTS):
    """Each row's probability of each of four classes."""
    signal = (data.x1 - 0.8 * data.x2 + 0.6 * data.x3 + extra).to_numpy()
    if family == "ordinal":
        return np.diff(special.expit(cuts - 1.5 * signal[:, None]), prepend=0, append=1)
    return special.softmax(np.c_[-signal, 0.8 * data.x3, data.x2 - 0.3, signal], axis=1)


def simulate(rng, family, design, rows, truth=chances, dependence=None):
    """The class is read off the noise's quantile, so dependence leaves each row's probabilities right."""
    data = study(rng, "gaussian", design, rows, extra=lambda _, s, e: (0 * s, e), dependence=dependence)
    below = truth(family, data).cumsum(axis=1)[:, :-1]
    return data.assign(y=(special.ndtr(data.y.to_numpy())[:, None] > below).sum(axis=1))


def correct(family, design, rows, number):
    rng = generator(family, design, rows, number)
    data, fresh = simulate(rng, family, design, rows), simulate(rng, family, design, FRESH_ROWS)
    try:
        defense = defend(data, family, design, goal=("prediction", "explanation")[number % 2])
    except sr.DataError:  # a class of one row
        return {"family": family, "rows": rows, "refused": 1}
    predicted = defense.predict(fresh).reindex(columns=[*"0123"], fill_value=0).to_numpy()
    loss = -np.log(predicted[np.arange(FRESH_ROWS), fresh.y].clip(2e-16)).mean()
    expected, effects, statuses = defense.expected_error, defense.effects, defense.checks.status
    low, high = (chances(family, data.assign(x1=at)).mean(axis=0) for at in data.x1.quantile([0.25, 0.75]))
    own = effects[effects.variable == "x1"]
    truth, accuracy = (high - low)[own["class"].astype(int)], defense.metrics.loc["accuracy"]
    return {
        "family": family,
        "rows": rows,
        **outcome_of(defense),
        "error covered": np.nan if expected.rough else float(expected.low <= loss <= expected.high),
        "effects covered": ((own.low <= truth) & (truth <= own.high)).mean(),
        "accuracy covered": accuracy.low <= (predicted.argmax(axis=1) == fresh.y).mean() <= accuracy.high,
        "failed": " ".join(statuses.index[statuses == "fail"]),
    }


def with_extra(extra):
    return {"truth": lambda family, data: chances(family, data, extra(data))}


def one_cut_differs(family, data):
    return chances(family, data, cuts=CUTS + np.outer(data.x4 > 0, [0, 0, 1]))


def edited(**columns):
    return {"edit": lambda data, rng: data.assign(**{k: make(data, rng) for k, make in columns.items()})}


# Each fault's checks, how its table is made, and its designs.
FAULTS = {
    "omitted square": (["nonlinearity", "challenger"], with_extra(lambda d: 0.6 * (d.x2**2 - 1)), DESIGNS),
    "omitted interaction": (["nonlinearity", "challenger"], with_extra(lambda d: 0.9 * d.x1 * d.x3), DESIGNS),
    "AR(1) errors of 0.6": (["autocorrelation"], {"dependence": 0.6}, ["time"]),
    "a predictor copies the response": (
        ["leakage"],
        edited(x1=lambda d, rng: d.y + 0.25 * rng.normal(size=len(d))),
        DESIGNS,
    ),
    "no signal": (["baseline"], {"truth": lambda _, data: np.full((len(data), 4), 0.25)}, DESIGNS),
    "gaps that follow one class": (
        ["excluded-rows"],
        edited(x1=lambda d, rng: d.x1.mask((d.y == 1) & (rng.random(len(d)) < 0.3))),
        DESIGNS,
    ),
    "one site in five differs": (
        ["weak-segments"],
        edited(
            site=lambda d, _: np.resize([*"abcde"], len(d)),
            y=lambda d, _: d.y.mask(np.arange(len(d)) % 5 == 2, 3 - d.y),
        )
        | {"options": {"segments": "site"}},
        DESIGNS,
    ),
}


def planted(fault, family, design, number):
    rng, (codes, how, _) = generator(fault, family, design, number), FAULTS[fault]
    data = simulate(rng, family, design, 1_000, how.get("truth", chances), how.get("dependence"))
    data = how["edit"](data, rng) if "edit" in how else data
    statuses = defend(data, family, design, **how.get("options", {})).checks.status
    return [
        {"fault": f"{fault} ({code})", "family": family, "caught": statuses[code] in ("caution", "fail")}
        for code in codes
    ]


def odds(setting, faulty, rows, number):
    """The check of proportional odds alone, which is quick enough for many more data sets."""
    rng, design = generator(setting, faulty, rows, number), setting if setting in DESIGNS else "independent"
    data = simulate(rng, "ordinal", design, rows, one_cut_differs if faulty else chances)
    options, terms = dict(DESIGNS[design]), f"{MODELS['m3']} + I(x4 > 0)"
    if setting == "sampling weights":
        data["w"], options["sampling_weights"] = np.exp(0.7 * rng.normal(size=rows)), "w"
    if setting == "rare levels, skew":
        data["g"], terms = rng.geometric(0.45, rows).astype(str), f"{terms} + factor(g) + exp(x5)"
    summary = sr.compare(data, [terms], family="ordinal", folds=2, repeats=1, jobs=1, **options).parts
    with numerics():
        found = registry()["proportional-odds"].run(CheckInputs(summary, 0, {}))
    return {"setting": setting, "case": f"{'caught' if faulty else 'alarm'}, {rows:,}", "open": found.is_open}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of data sets")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 200, 1_000], help="of a correct model")
    parser.add_argument("--only", choices=["correct", "planted", "odds"])
    arguments = parser.parse_args()

    def run(function, cases, count):
        numbers = range(max(1, round(count * arguments.scale)))
        return Parallel(arguments.jobs)(delayed(function)(*case, n) for case in cases for n in numbers)

    if arguments.only in (None, "correct"):
        results = pd.DataFrame(run(correct, itertools.product(FAMILIES, DESIGNS, arguments.rows), 20))
        print(results.groupby("rows").failed.value_counts(dropna=False).to_string())
        show("A correct model", results.drop(columns="failed").groupby(["family", "rows"]).mean())
    if arguments.only in (None, "planted"):
        cases = [(fault, one, design) for fault in FAULTS for one in FAMILIES for design in FAULTS[fault][2]]
        results = pd.DataFrame(itertools.chain(*run(planted, cases, 3)))
        show("A planted fault is caught", results.pivot_table("caught", "fault", "family", sort=False))
    if arguments.only in (None, "odds"):
        settings = [*DESIGNS, "sampling weights", "rare levels, skew"]
        results = pd.DataFrame(run(odds, itertools.product(settings, (False, True), (200, 1_000)), 100))
        show("Proportional odds is objected to", results.pivot_table("open", "setting", "case", sort=False))


if __name__ == "__main__":
    main()
