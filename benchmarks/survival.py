"""The calibration study for Cox models: false alarms, planted faults and coverage.

Usage: python benchmarks/survival.py [--scale 1.0] [--jobs 2] [--only correct|censoring|planted|exposure]
Every data set is simulated from its own seed. Prints the tables of docs/calibration.md.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from calibration import FRESH_ROWS, copied, defend, generator, outcome_of, show
from joblib import Parallel, delayed
from scipy import special
from simulated import DESIGNS, MODELS, study

HORIZON = 0.7
SIZE = 1  # of the signal; beside the noise of a log time, it is about as strong as in the binomial studies
COX = {name: formula.replace("y ~", "Surv(time, status) ~") for name, formula in MODELS.items()}
# When each row would be censored, given a standard exponential; and the options that go with it.
CENSORING = {
    "at random": (lambda data, draw: draw / 0.4, {}),
    "by predictors": (
        lambda data, draw: draw / (0.6 * np.exp(0.5 * data.x2 - 0.8 * data.x1)),
        {"test_size": 0.2},
    ),
    "by segment": (
        lambda data, draw: draw / np.where(data.site == "c", 3, 0.2),
        {"segments": "site", "test_size": 0.2},
    ),
    "by entry date": (lambda data, draw: 2.4 - 2 * np.arange(len(data)) / len(data), {"test_size": 0.25}),
}


def followed(rng, design, rows, censoring="at random", signal=None, times=None, dependence=None):
    """Exponential times with proportional hazards, unless `signal` or `times` plants a fault."""

    def keep(data, own, noise):
        data["site"], data["arm"] = (
            np.resize(list("abcde"), rows),
            (rng.random(rows) < special.expit(data.x1)) * 1,
        )
        data["risk"], data["draw"] = (
            np.exp(SIZE * (signal(data, own) if signal else own)),
            -special.log_ndtr(-noise),
        )
        return own, noise

    data = study(rng, "gaussian", design, rows, extra=keep, dependence=dependence)
    ends, lost = (
        times(data) if times else data.draw / data.risk,
        CENSORING[censoring][0](data, rng.exponential(size=rows)),
    )
    data = data.assign(time=np.minimum(ends, lost), status=(ends <= lost) * 1)
    return data.drop(columns=["y", "risk", "draw"]), ends


def run(data, design, models=COX, **options):
    return defend(data, "cox", design, models, horizon=HORIZON, **options)


def correct(design, rows, censoring, number):
    rng = generator("cox", design, rows, censoring, number)
    goal, options = ("prediction", "explanation")[number % 2], CENSORING[censoring][1]
    models = COX if censoring == "at random" else {"m3": COX["m3"], "wrong": COX["m3"].replace("x1 + ", "")}
    defense = run(followed(rng, design, rows, censoring)[0], design, models, goal=goal, **options)
    fresh, ends = followed(rng, design, FRESH_ROWS)
    truth, expected = np.mean(((ends <= HORIZON) - defense.predict(fresh)) ** 2), defense.expected_error
    raised = defense.checks.status.isin(["caution", "fail"])
    return {
        "case": f"{design if censoring == 'at random' else censoring}, {rows:,} rows",
        **outcome_of(defense),
        "covered": np.nan if expected.rough else float(expected.low <= truth <= expected.high),
        "wrong model": np.nan if censoring == "at random" else float(defense.selected == "wrong"),
        **{
            code: raised[code]
            for code in ("proportional-hazards", "calibration", "weak-segments", "test-set")
        },
        "raised": list(raised.index[raised]),
    }


def fading(data):
    """x1 has twice its effect up to time 0.4, and none after."""
    early, late = (data.risk * np.exp(side * SIZE * data.x1) for side in (1, -1))
    return np.where(data.draw < 0.4 * early, data.draw / early, 0.4 + (data.draw - 0.4 * early) / late)


# What plants each fault, how the table is then edited, the checks that should notice, and the options.
FAULTS = {
    "an effect that fades": ({"times": fading}, None, ["proportional-hazards"], {}),
    "omitted square": (
        {"signal": lambda d, s: s + 0.6 * (d.x2**2 - 1)},
        None,
        ["nonlinearity", "challenger"],
        {},
    ),
    "omitted interaction": (
        {"signal": lambda d, s: s + 0.9 * d.x1 * d.x3},
        None,
        ["nonlinearity", "challenger"],
        {},
    ),
    "one site in five differs": (
        {"signal": lambda d, s: np.where(d.site == "c", -s, s)},
        None,
        ["weak-segments"],
        {"segments": "site"},
    ),
    "one site has twice the hazard": (
        {"signal": lambda d, s: s + (d.site == "c") * np.log(2) / SIZE},
        None,
        ["calibration"],
        {"segments": "site"},
    ),
    "a predictor copies the time": (
        {},
        lambda d, rng: d.assign(x1=np.log(d.time) + 0.06 * rng.normal(size=len(d))),
        ["leakage"],
        {},
    ),
    "gaps that follow the outcome": (
        {},
        lambda d, rng: d.assign(
            x1=d.x1.mask((d.status == 1) & (d.time < HORIZON) & (rng.random(len(d)) < 0.3))
        ),
        ["excluded-rows"],
        {},
    ),
    "every row entered twice": ({}, lambda d, rng: copied(d, rng, "cox"), ["leakage"], {}),
    "AR(1) errors of 0.6": ({"dependence": 0.6}, None, ["autocorrelation"], {}),
    "no signal": ({"signal": lambda d, s: 0 * s}, None, ["baseline"], {}),
}
ONLY_IN = {"every row entered twice": ["independent"], "AR(1) errors of 0.6": ["time"]}


def planted(fault, design, number):
    rng, (how, edit, codes, options) = generator("cox", fault, design, number), FAULTS[fault]
    data = followed(rng, design, 1_000, **how)[0]
    statuses = run(edit(data, rng) if edit else data, design, [COX["m3"]], **options).checks.status
    return [{"fault": f"{fault} ({code})", "caught": statuses[code] in ("caution", "fail")} for code in codes]


def exposure(design, number):
    """A confounded treatment with a hazard ratio of 0.7."""
    rng = generator("cox exposure", design, number)
    data = followed(rng, design, 300, signal=lambda d, s: s + d.arm * np.log(0.7) / SIZE)[0]
    defense = run(data, design, [COX["m3"] + " + arm"], exposure="arm")
    ratio = defense.record.exposure.estimates[0].candidates[defense.selected].ratio
    return {
        "design": design,
        "covered": ratio.low <= 0.7 <= ratio.high,
        "defensible": defense.verdict == "defensible",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of data sets")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", choices=["correct", "censoring", "planted", "exposure"])
    arguments = parser.parse_args()

    def each(part, function, cases, count):
        numbers = range(max(1, round(count * arguments.scale)) if arguments.only in (None, part) else 0)
        return Parallel(arguments.jobs)(
            delayed(function)(*case, number) for case in cases for number in numbers
        )

    hard = [("time" if "date" in name else "independent", 1_000, name) for name in list(CENSORING)[1:]]
    plain = itertools.product(DESIGNS, (200, 1_000), ["at random"])
    if found := each("correct", correct, plain, 30) + each("censoring", correct, hard, 30):
        results = pd.DataFrame(found)
        show("A correct model", results.drop(columns="raised").groupby("case", sort=False).mean())
        print("\nCautions and failures in all:", results.raised.explode().value_counts().to_dict())
    faults = [(fault, design) for fault in FAULTS for design in ONLY_IN.get(fault, DESIGNS)]
    if found := each("planted", planted, faults, 5):
        show(
            "A planted fault at 1,000 rows",
            pd.DataFrame(itertools.chain(*found)).groupby("fault", sort=False).mean(),
        )
    if found := each("exposure", exposure, [(design,) for design in DESIGNS], 60):
        show("An exposure's hazard ratio at 300 rows", pd.DataFrame(found).groupby("design").mean())


if __name__ == "__main__":
    main()
