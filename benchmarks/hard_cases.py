"""The verdict on a correct model, and on pure noise, where the data are not normal and well filled.

Usage: python benchmarks/hard_cases.py [--sets 20] [--rows 200 1000] [--only SETTING ...] [--jobs 2]
Every data set is simulated from its own seed. Prints the tables of docs/calibration.md.
"""

import argparse
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from calibration import FRESH_ROWS, defend, generator, losses, outcome_of, show
from joblib import Parallel, delayed
from scipy import special, stats
from simulated import FAMILIES, MODELS, outcome

import selreport as sr

COUNTS, PENALISED = ("poisson", "negbin"), ("gaussian", "binomial", "poisson")
FULL = MODELS["m5"]
LEVELS = 0.6 ** np.arange(14) / np.sum(0.6 ** np.arange(14))  # the last four hold under 1% between them


def normal(rng, shape):
    return rng.normal(size=shape)


def skewed(rng, shape):
    return (rng.lognormal(size=shape).clip(max=40) - 1.65) / 2.16


def heavy(rng, shape):
    return rng.standard_t(3, shape).clip(-25, 25) / 1.73


def plain(rng, family, data, signal):
    return data.assign(y=outcome(family, signal, rng.normal(size=len(data))))


def tamed(rng, family, data, signal):
    """Under a log link a long tail in the signal would give counts in the millions."""
    return plain(rng, family, data, signal / (1 if family in ("gaussian", "binomial") else 2))


def rare_levels(rng, family, data, signal):
    level = rng.choice(len(LEVELS), len(data), p=LEVELS)
    return plain(
        rng,
        family,
        data.assign(g=[f"g{one:02}" for one in level]),
        signal + signal.any() * 0.6 * np.sin(2 * level),
    )


def rare_events(rng, family, data, signal):
    if family == "binomial":
        return data.assign(y=1 * (rng.random(len(data)) < special.expit(-3.6 + 0.8 * signal)))
    mean = np.exp(-3.2 + 0.6 * signal)
    return data.assign(y=rng.poisson(mean * (rng.gamma(2, 0.5, len(data)) if family == "negbin" else 1)))


def offsets(rng, family, data, signal):
    years = rng.lognormal(-0.5, 0.8, len(data))
    return plain(rng, family, data.assign(years=years), signal + 2 * np.log(years))


def weights(rng, family, data, signal):
    data = data.assign(w=(w := rng.integers(1, 12, len(data))))
    if family == "binomial":
        return data.assign(y=rng.binomial(w, special.expit(signal)) / w)
    if family == "gamma":
        return data.assign(y=rng.gamma(w, np.exp(0.5 * signal) / w))
    return data.assign(y=signal + 2 * rng.normal(size=len(data)) / np.sqrt(w))


def logged(rng, family, data, signal):
    return data.assign(y=np.exp(3 + 0.3 * (signal + rng.normal(size=len(data)))))


@dataclass
class Setting:
    families: tuple = FAMILIES
    predictors: object = normal
    respond: object = plain
    models: dict = field(default_factory=lambda: MODELS)
    options: dict = field(default_factory=dict)
    oversampled: bool = False

    def draw(self, rng, family, rows, strength=1, population=False):
        many = 12 * rows if self.oversampled and not population else rows
        data = pd.DataFrame(self.predictors(rng, (many, 5)), columns=[f"x{j}" for j in range(1, 6)])
        data = self.respond(
            rng, family, data, strength * (data.x1 - 0.8 * data.x2 + 0.6 * data.x3).to_numpy()
        )
        if many == rows:
            return data
        # Rows with high outcomes are five times as likely to be drawn.
        chance = np.where(stats.rankdata(data.y) > 0.7 * many, 1, 0.2)
        return data.assign(w=1 / chance)[rng.random(many) < chance][:rows]


def adding(term):
    return {name: f"{formula} + {term}" for name, formula in MODELS.items()}


SETTINGS = {
    "skewed predictors": Setting(predictors=skewed, respond=tamed),
    "heavy-tailed predictors": Setting(predictors=heavy, respond=tamed),
    "rare levels": Setting(respond=rare_levels, models=adding("g")),
    "rare events": Setting(("binomial", *COUNTS), respond=rare_events),
    "offsets": Setting((*COUNTS, "gamma"), respond=offsets, models=adding("offset(log(years))")),
    "weights and trials": Setting(
        ("gaussian", "binomial", "gamma"), respond=weights, options={"weights": "w"}
    ),
    "sampling weights": Setting(options={"sampling_weights": "w"}, oversampled=True),
    "transformed response": Setting(
        ("gaussian",),
        respond=logged,
        models={f"log {name}": f"log(y){formula[1:]}" for name, formula in MODELS.items()} | {"raw": FULL},
    ),
    "search": Setting(PENALISED, models={"search": sr.Search(FULL, method="forward")}),
    "lasso": Setting(PENALISED, models={"lasso": sr.Lasso(FULL)}),
    "ridge": Setting(PENALISED, models={"ridge": sr.Ridge(FULL)}),
    "test set": Setting(options={"test_size": 0.25}),
}


def run(name, rows, number, strength):
    """The family and the goal alternate."""
    setting, rng = SETTINGS[name], generator(name, rows, number, strength)
    family = setting.families[number // 2 % len(setting.families)]
    goal, data = ("prediction", "explanation")[number % 2], setting.draw(rng, family, rows, strength)
    case = {"setting": name, "rows": rows, "number": number, "family": family, "goal": goal}
    try:
        defense = defend(data, family, "independent", setting.models, goal=goal, **setting.options)
    except sr.DataError:  # one event, or none
        return case | {"refused": True}
    errors, expected = defense.evidence.cv_mean, defense.expected_error
    fresh = setting.draw(rng, family, FRESH_ROWS, strength, population=True)
    fresh = fresh[fresh.g.isin(data.g)] if "g" in data else fresh
    truth = np.average(losses(family, defense, fresh), weights=fresh.get("w"))
    return case | {
        **outcome_of(defense),
        "not defensible": defense.verdict == "not defensible",
        "covered": np.nan if expected.rough else float(expected.low <= truth <= expected.high),
        "regret": errors[defense.selected] / errors.min(),
        "grounds": " ".join(defense.record.grounds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=120, help="data sets for each setting and size")
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 1_000])
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--first", type=int, default=0, help="the number of the first data set")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--save", help="a CSV file for each data set's result")
    arguments = parser.parse_args()
    numbers = range(arguments.first, arguments.first + arguments.sets)
    cases = [
        (name, rows, number, 1) for name in arguments.only for rows in arguments.rows for number in numbers
    ]
    cases += [
        (name, arguments.rows[number // 2 % len(arguments.rows)], number, 0)
        for name in arguments.only
        for number in numbers
    ]
    results = pd.DataFrame(Parallel(arguments.jobs)(delayed(run)(*case) for case in cases))
    results["signal"] = [bool(case[-1]) for case in cases]
    if arguments.save:
        results.to_csv(arguments.save, index=False)
    correct, noise = results[results.signal], results[~results.signal]
    measures = ["false alarm", "too few rows", "defensible", "covered"]
    for rows, part in correct.groupby("rows"):
        show(
            f"A correct model, {rows:,} rows",
            part.astype(dict.fromkeys(measures, float)).groupby("setting", sort=False)[measures].mean(),
        )
    show(
        "Pure noise",
        noise.astype({"not defensible": float}).groupby("setting", sort=False)[["not defensible"]].mean(),
    )
    print(f"\nThe pick's held-out loss is at most {results.regret.max():.2f} times the best candidate's.")


if __name__ == "__main__":
    main()
