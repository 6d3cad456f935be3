"""How often the checks of form and influence err for Cox, ordinal, multinomial and zero-inflated models.

Usage: python benchmarks/joint_form.py [--sets 10] [--first 0] [--only correct|planted]
Every data set is simulated from its own seed. Prints the tables of docs/calibration.md.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from calibration import defend, generator, show
from scipy import special

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.validation.workers import numerics

FAMILIES = ("cox", "ordinal", "multinomial", "zip", "zinb")
SETTINGS = ("normal", "skewed", "rare levels", "rare outcomes", "grouped")
CODES = ("nonlinearity", "challenger", "influence", "few-rows", "collinearity", "coefficient-stability")


def simulate(rng, family, setting, rows, extra=None, second=None, strength=1):
    """`extra` adds to the first linear predictor, and `second` to the zeros' or the reference class's.

    Rare outcomes are 88% censoring, a class of 4%, or about 85% zeros. Groups of five share half the variance
    of their predictors.
    """
    values, rare = rng.normal(size=(rows, 4)), setting == "rare outcomes"
    if setting == "skewed":
        values = (np.exp(0.7 * values) - 1.28) / 1.02
    if setting == "grouped":
        values = (values + rng.normal(size=(rows // 5, 4)).repeat(5, axis=0)) / np.sqrt(2)
    data = pd.DataFrame(values, columns=["x1", "x2", "x3", "x4"]).assign(unit=np.arange(rows) // 5)
    shares = np.array([40, 30, 24, 3, 2, 1]) / 100 if setting == "rare levels" else np.ones(3) / 3
    data["g"] = rng.choice([*"abcdef"][: len(shares)], rows, p=shares)
    signal = strength * (data.x1 - 0.8 * data.x2 + 0.6 * data.x3 + 0.5 * (data.g == "b"))
    signal, other = (signal + (extra(data) if extra else 0)).to_numpy(), second(data) if second else 0
    if family == "cox":
        lived, seen = (
            rng.weibull(1.5, rows) * np.exp(-0.8 * signal / 1.5),
            rng.uniform(0, 0.4 if rare else 4, rows),
        )
        return data.assign(time=np.minimum(lived, seen), y=(lived <= seen) * 1)
    if family == "ordinal":
        cuts = [3, 4, 5.2] if rare else [-1.5, 0.3, 2]
        return data.assign(y=np.digitize(1.5 * signal + rng.logistic(size=rows), cuts))
    if family == "multinomial":
        odds = np.c_[other + np.zeros(rows), 1.5 * signal, strength * data.x2 - 3.2 * rare]
        return data.assign(y=np.array([*"uvw"])[(odds + rng.gumbel(size=odds.shape)).argmax(axis=1)])
    mean = np.exp((-0.7 if rare else 1.5) + 0.5 * signal)
    counts = rng.poisson(mean if family == "zip" else mean * rng.gamma(4, 1 / 4, rows))
    zeros = special.expit((0.5 if rare else -1) + 0.8 * strength * data.x2 + other)
    return data.assign(y=counts * (rng.random(rows) > zeros))


def statuses(data, family, setting, codes, goal):
    """Of the checks alone, on the rule's pick among three nested formulas. The second is the true one."""
    left, bar = "Surv(time, y)" if family == "cox" else "y", " | x2" if family.startswith("zi") else ""
    models = [f"{left} ~ g + x1 + x2{more}{bar}" for more in ("", " + x3", " + x3 + x4")]
    group = {"group": "unit"} if setting == "grouped" else {}
    if "baseline" in codes:  # it needs the expected error, and so the whole defense
        return dict(
            defend(data, family, "independent", models, goal=goal, repeats=1, **group).checks.status[[*codes]]
        )
    summary = sr.compare(data, models, family=family, goal=goal, jobs=1, **group).parts
    with numerics():
        inputs = CheckInputs(summary, summary.index, {})
        return {code: registry()[code].run(inputs).status for code in codes}


def gross_row(data):
    """A predictor is miscoded in the row with the most extreme outcome."""
    high = (
        (data.y == 1) / data.time if "time" in data else data.y == "v" if data.y.dtype.kind != "i" else data.y
    )
    data.loc[high.idxmax(), "x1"] = -40
    return data


def three_outliers(data):
    data.loc[[400, 600, 800], ["x4", "y"]] = 6, 1_000
    return data


FORM = ("nonlinearity", "challenger")
FAULTS = {
    "omitted square": ({"extra": lambda d: 0.6 * (d.x2.clip(-3, 3) ** 2 - 1)}, FORM, FAMILIES),
    "omitted interaction": ({"extra": lambda d: 0.9 * (d.x1 * d.x3).clip(-6, 6)}, FORM, FAMILIES),
    "omitted slope by level": ({"extra": lambda d: -1.5 * d.x1 * (d.g == "b")}, FORM[:1], FAMILIES),
    "square in the zeros or reference class": ({"second": lambda d: 1 - d.x2**2}, FORM[:1], FAMILIES[2:]),
    "one gross row": ({"edit": gross_row}, ("influence",), FAMILIES),
    "three outliers that decide": ({"edit": three_outliers}, ("few-rows",), FAMILIES[3:]),
    "no signal": ({"strength": 0}, ("baseline",), FAMILIES),
}


def correct(family, setting, rows, number):
    data = simulate(generator(family, setting, rows, number), family, setting, rows)
    found = statuses(data, family, setting, CODES, ("prediction", "explanation")[number % 2])
    return {"family": family, "setting": setting, "rows": rows, **found}


def planted(fault, family, setting, number):
    how, codes = dict(FAULTS[fault][0]), FAULTS[fault][1]
    edit = how.pop("edit", lambda data: data)
    data = edit(simulate(generator(fault, family, setting, number), family, setting, 1_000, **how))
    return [
        {
            "fault": f"{fault} ({code})",
            "family": family,
            "setting": setting,
            "caught": status in ("caution", "fail"),
        }
        for code, status in statuses(data, family, setting, codes, "explanation").items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=10, help="for each family, setting and size")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", choices=["correct", "planted"])
    arguments = parser.parse_args()
    numbers = range(arguments.first, arguments.first + arguments.sets)
    if arguments.only != "planted":
        cases = itertools.product(FAMILIES, SETTINGS, (200, 1_000), numbers)
        results = pd.DataFrame(itertools.starmap(correct, cases))
        found = results[list(CODES)]
        flagged = found.isin(["caution", "fail"]).where(found != "not assessed").astype(float)
        failed = (found == "fail").groupby(results.rows).mean().T.add_prefix("fail, ")
        tables = [flagged.groupby(results[key], sort=False).mean().T for key in ("family", "setting")]
        show(
            f"A correct model does not pass ({len(results)} data sets)", pd.concat([*tables, failed], axis=1)
        )
        show("Any of them fails", (found == "fail").any(axis=1).groupby(results.rows).mean().to_frame("all"))
    if arguments.only != "correct":
        some = numbers[: max(1, round(0.3 * len(numbers)))]
        cases = [
            (fault, *case)
            for fault, one in FAULTS.items()
            for case in itertools.product(one[2], SETTINGS, some)
        ]
        results = pd.DataFrame(itertools.chain(*itertools.starmap(planted, cases)))
        tables = [results.pivot_table("caught", "fault", key, sort=False) for key in ("family", "setting")]
        show(
            f"A planted fault is caught ({len(some)} data sets for each family and setting)",
            pd.concat(tables, axis=1),
        )


if __name__ == "__main__":
    main()
