"""How often the checks raise a false alarm, catch a planted fault, and how often the interval covers.

Usage: python benchmarks/calibration.py [--scale 1.0] [--jobs 2] [--only PART ...]
    [--families NAME ...] [--rows 50 ...]
Every data set is simulated from its own seed. Prints the tables of docs/calibration.md.
"""

import argparse
import itertools
import warnings
import zlib
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from simulated import (
    AWKWARD,
    CLASSES,
    CUTS,
    DESIGNS,
    FAMILIES,
    FURTHER,
    HORIZON,
    INFLATED,
    MODELS,
    POWER,
    spelled,
    study,
)

import selreport as sr
from selreport.checks import examination
from selreport.findings import perturbation

FRESH_ROWS = 40_000
SETS = {50: 60, 200: 60, 1_000: 40, 100_000: 3}  # of correct models, by rows, for each family and design


def losses(family, defense, fresh):
    predicted = defense.predict(fresh)
    y, mean = fresh.y.to_numpy(), predicted.to_numpy()
    if family == "gaussian":
        return (y - mean) ** 2
    if family == "cox":
        return ((y <= HORIZON) - mean) ** 2
    if family in CLASSES:
        return -np.log(
            (mean * (y[:, None] == predicted.columns.astype(int).to_numpy())).sum(axis=1).clip(2e-16)
        )
    if family == "tweedie":
        power = defense.record.response.power.estimate
        a, b = 1 - power, 2 - power
        return 2 * (y**b / (a * b) - y * mean**a / a + mean**b / b)
    if family == "binomial":
        return -special.xlogy(y, mean.clip(2e-16)) - special.xlogy(1 - y, (1 - mean).clip(2e-16))
    if family == "gamma":
        return 2 * (y / mean - 1 - np.log(y / mean))
    return 2 * (special.xlogy(y, y / mean) - (y - mean))


def defend(data, family, design, models=MODELS, **options):
    # These are only shown, never judged, and take most of the time.
    perturbation.SEEDS, examination.GROWING, examination.smallest_repair = 1, (), lambda *_: None
    examination.learning_curve = examination.variance_by_complexity = lambda *_: []
    if family in FURTHER or design in AWKWARD:
        models = {name: spelled(formula, family, design) for name, formula in models.items()}
    options = DESIGNS.get(design, {}) | ({"horizon": HORIZON} if family == "cox" else {}) | options
    return sr.defend(data, models, family=family, subsamples=20, jobs=1, **options)


def generator(*case):
    return np.random.default_rng(zlib.crc32(repr(case).encode()))


def outcome_of(defense):
    """A correct model that is not shown to beat the baseline had too few rows, which is no false alarm."""
    statuses = defense.checks.status
    failed = set(statuses.index[statuses == "fail"])
    thin = defense.record.performance.shortfall in ("too few rows", "no signal")
    return {
        "false alarm": bool(failed - ({"baseline", "sample-size"} if thin else set())),
        "too few rows": thin and "baseline" in failed,
        "defensible": defense.verdict == "defensible",
    }


def correct(family, design, rows, number):
    """The true model is among the candidates. The goal alternates."""
    rng = generator(family, design, rows, number)
    goal = ("prediction", "explanation")[number % 2]
    own, how, options = design, {}, {}
    if design in CENSORING:
        own, how["censoring"], options = CENSORING[design]
    data = study(rng, family, own, rows, extra=sites if how else None, **how)
    try:
        defense = defend(data, family, own, goal=goal, **options)
    except sr.SelreportError as error:
        print(f"Refused: {family}, {design}, {rows} rows: {error}")
        return {}
    fresh = study(rng, family, own, max(FRESH_ROWS, 10 * rows), censoring=lambda *_: np.inf)
    if "g" in fresh:
        fresh = fresh[fresh.g.isin(data.g)]
    truth = losses(family, defense, fresh).mean()
    expected, statuses = defense.expected_error, defense.checks.status
    return {
        "family": family,
        "design": design,
        "rows": rows,
        **outcome_of(defense),
        "covered": np.nan if expected.rough else float(expected.low <= truth <= expected.high),
        **statuses,
    }


def planted(fault, family, design, number):
    """Whether each of the fault's own checks notices it."""
    rng = generator(fault, family, design, number)
    make, codes, _ = FAULTS[fault]
    try:  # none of these checks reads the rule's reruns
        with mock.patch.object(examination, "picks_without", return_value=None):
            statuses = make(rng, family, design).checks.status
    except sr.SelreportError as error:  # it counts as a miss
        print(f"Refused: {family}, {design}, {fault}: {error}")
        statuses = dict.fromkeys(codes)
    return [
        {
            "fault": f"{fault} ({code})",
            "family": family,
            "design": design,
            "caught": statuses[code] in ("caution", "fail"),
            "status": statuses[code],
        }
        for code in codes
    ]


def exposure(family, design, number):
    """A confounded treatment with a hazard ratio of 0.7."""
    rng = generator(family, "exposure", design, number)

    def treated(data, signal, noise):
        data["arm"] = (rng.random(len(data)) < special.expit(data.x1)) * 1
        return signal - np.log(0.7) * data.arm, noise

    data = study(rng, family, design, 300, extra=treated)
    defense = defend(data, family, design, {"m": MODELS["m3"] + " + arm"}, exposure="arm")
    ratio = defense.record.exposure.estimates[0].candidates["m"].ratio
    return {"covered": ratio.low <= 0.7 <= ratio.high, "defensible": defense.verdict == "defensible"}


def absorbed(fault, family, number):
    """Whether any check objects, and how many new outcomes with the same fault their intervals hold."""
    rng, make = generator("absorbed", fault, family, number), FAULTS[fault][0] if fault else changed()
    defense = make(rng, family, "independent")
    fresh = pd.concat([make.draw(rng, family, "independent") for _ in range(3)], ignore_index=True)
    with warnings.catch_warnings(action="ignore"):
        ends = defense.predict(fresh, interval="prediction")
    held = fresh.y.between(ends.low, ends.high)
    return {
        "case": f"{family}, {fault or 'correct'}",
        "any check objects": defense.checks.status.isin(["caution", "fail"]).any(),
        "new outcomes held": held.mean(),
        "in the worst third of x2": held.groupby(pd.qcut(fresh.x2, 3, labels=False)).mean().min(),
    }


def changed(extra=None, edit=None, dependence=None, drawn=None, truth=None, **options):
    """A fault made by changing the signal, noise, family or other `truth`, or the finished table."""

    def draw(rng, family, design):
        data = study(rng, drawn or family, design, 1_000, extra=extra, dependence=dependence, **truth or {})
        return edit(data, rng, family) if edit else data

    def make(rng, family, design):
        return defend(draw(rng, family, design), family, design, **options)

    make.draw = draw
    return make


def sites(data, signal, noise):
    data["site"] = np.resize(list("abcde"), len(data))
    return signal, noise


def risky_site(data, signal, noise):
    sites(data, signal, noise)
    return signal - np.log(2) * (data.site == "c"), noise


def fading(data, signal, noise):
    """x1 has twice its effect up to time 0.4, and none after."""
    draw, early, late = -special.log_ndtr(-noise), np.exp(signal + data.x1), np.exp(signal - data.x1)
    return np.log(np.where(draw * early < 0.4, draw * early, 0.4 + (draw - 0.4 / early) * late) / draw), noise


def noisy_site(data, signal, noise):
    sites(data, signal, noise)
    inside = data.site == "c"
    return np.where(inside, -signal, signal), np.where(inside, 2 * noise, noise)


def gross_row(data, rng, family):
    data.loc[500, ["x1", "y"]] = -40, data.y.max()
    return data


def three_outliers(data, rng, family):
    data.loc[[400, 600, 800], ["x4", "y"]] = 6, 40 if family == "gaussian" else 1_000
    return data


def leaked(data, rng, family):
    copy = np.log(data.y) if family == "cox" else data.y
    noise = rng.normal(size=len(data)) * copy.std()
    return data.assign(
        x1=copy + noise * (0.55 if family == "binomial" else 0.22 if family in CLASSES else 0.03)
    )


def copied(data, rng, family):
    return pd.concat([data[:500], data[:500]], ignore_index=True)


def gaps_by_outcome(data, rng, family):
    return data.assign(x1=data.x1.mask((data.y > data.y.mean()) & (rng.random(len(data)) < 0.3)))


def undeclared_groups(rng, family, design):
    return defend(study(rng, family, design, 1_000, dependence=0.5), family, "independent")


def many_weak_effects(rng, family, design):
    weak = {f"w{j}": rng.normal(size=1_000) for j in range(40)}
    # Each is about 1.9 standard errors.
    sizes = [0.06, 0.11, 0.05, 0.08, 0.06, 0.075, 0.08, 0.11, 0.06, 0.095, 0.125]
    size = dict(zip(FAMILIES + FURTHER, sizes, strict=True))[family]
    data = study(
        rng, family, design, 1_000, extra=lambda _, signal, noise: (signal + size * sum(weak.values()), noise)
    )
    return defend(
        data.assign(**weak),
        family,
        design,
        {"m3": MODELS["m3"], "all": f"{MODELS['m3']} + {' + '.join(weak)}"},
        goal="explanation",
    )


def only(*families):
    return list(itertools.product(families, DESIGNS))


# Correct Cox models that are not censored at random: the design, the time of censoring, and the options.
CENSORING = {
    "censored by predictors": (
        "independent",
        lambda d, draw: draw / (0.6 * np.exp(0.8 * d.x1 - 0.5 * d.x2)),
        {"test_size": 0.2},
    ),
    "censored by site": (
        "independent",
        lambda d, draw: draw / np.where(d.site == "c", 3, 0.2),
        {"segments": "site", "test_size": 0.2},
    ),
    "censored by entry date": (
        "time",
        lambda d, _: 2.4 - 2 * np.arange(len(d)) / len(d),
        {"test_size": 0.25},
    ),
}
ALL = only(*FAMILIES, *FURTHER)
WITH_SPREAD = [case for case in ALL if case[0] not in ("binomial", "cox", *CLASSES)]
FAULTS = {
    "omitted square": (
        changed(lambda d, s, e: (s + 0.6 * (d.x2**2 - 1), e)),
        ["nonlinearity", "challenger"],
        ALL,
    ),
    "omitted interaction": (
        changed(lambda d, s, e: (s + 0.9 * d.x1 * d.x3, e)),
        ["nonlinearity", "challenger"],
        ALL,
    ),
    "noise SD of exp(x / 2)": (
        changed(lambda d, s, e: (s, e * np.exp(d.x2 / 2))),
        ["unequal-variance"],
        WITH_SPREAD,
    ),
    "twice the Poisson variance": (
        changed(lambda d, s, e: (s, e * np.sqrt(2))),
        ["dispersion"],
        only("poisson"),
    ),
    "AR(1) errors of 0.6": (changed(dependence=0.6), ["autocorrelation"], [c for c in ALL if c[1] == "time"]),
    "one gross row": (changed(edit=gross_row), ["influence"], ALL),
    "three outliers that decide": (
        changed(edit=three_outliers, goal="explanation"),
        ["few-rows"],
        WITH_SPREAD,
    ),
    "a predictor copies the response": (changed(edit=leaked), ["leakage"], ALL),
    "every row entered twice": (changed(edit=copied), ["leakage"], [c for c in ALL if c[1] == "independent"]),
    "groups not declared": (undeclared_groups, ["leakage"], [c for c in ALL if c[1] == "grouped"]),
    "one site in five differs": (changed(noisy_site, segments="site"), ["weak-segments"], ALL),
    "no signal": (changed(lambda d, s, e: (0 * s, e), truth={"others": lambda d: 0 * d}), ["baseline"], ALL),
    "a fifth of the counts set to zero": (
        changed(edit=lambda data, rng, _: data.assign(y=data.y * (rng.random(len(data)) > 0.2))),
        ["zeros"],
        only("poisson", "negbin", "tweedie"),
    ),
    "gaps that follow the outcome": (changed(edit=gaps_by_outcome), ["excluded-rows"], ALL),
    "the list stops too early": (
        changed(lambda d, s, e: (s + 0.7 * (d.x4 + d.x5), e)),
        ["complexity-edge"],
        ALL,
    ),
    "40 weak effects": (many_weak_effects, ["criteria-conflict"], ALL),
    "omitted square, flat beyond 3 SDs": (  # of a skewed predictor, it would otherwise give counts of 1e20
        changed(lambda d, s, e: (s + 0.6 * (d.x2.clip(-3, 3) ** 2 - 1), e)),
        ["nonlinearity", "challenger"],
        [],
    ),
    "an effect that fades": (changed(fading), ["proportional-hazards"], only("cox")),
    "one site has twice the hazard": (changed(risky_site, segments="site"), ["calibration"], only("cox")),
    "one cut-point differs": (
        changed(
            truth={"cuts": lambda d: CUTS + np.outer(d.x4 > 0, [0, 0, 1])},
            models={"m": MODELS["m3"] + " + I(x4 > 0)"},
        ),
        ["proportional-odds"],
        only("ordinal"),
    ),
    "a square in the zeros or the middle classes": (
        changed(truth={"others": lambda d: d + d**2 - 1}),
        ["nonlinearity"],
        only("multinomial", *INFLATED),
    ),
    "noise SD of exp(x / 2), in the count alone": (
        changed(truth={"others": lambda d: d.assign(spread=np.exp(d.x2 / 2))}),
        ["unequal-variance"],
        only(*INFLATED),
    ),
    "negative binomial counts": (changed(drawn="zinb"), ["dispersion"], only("zip")),
    "the zeros follow another variable": (
        changed(truth={"others": lambda d: d.assign(x1=d.x2)}),
        ["zeros"],
        only(*INFLATED),
    ),
    f"a power of 1.7 for {POWER}": (changed(power=1.7), ["zeros"], only("tweedie")),
}


def show(title, table):
    """A Markdown table of percentages."""
    print(
        f"\n{title}\n\n| | "
        + " | ".join(map(str, table.columns))
        + " |\n|---"
        + "|--:" * table.shape[1]
        + "|"
    )
    for name, row in table.iterrows():
        print(
            f"| {name} | "
            + " | ".join("–" if pd.isna(share) else f"{100 * share:.1f}" for share in row)
            + " |"
        )


def by_each(results, value):
    """Families down the side; designs, then sizes, along the top."""
    across = [
        results.pivot_table(value, "family", key, margins=True, margins_name="all")
        for key in ("design", "rows")
    ]
    return pd.concat([across[0].drop(columns="all"), across[1]], axis=1)


def checks_raised(results, keys):
    statuses = results.iloc[:, 7:].drop(columns="test-set").sort_index(axis=1)
    assessed = statuses.notna() & (statuses != "not assessed")
    flagged = statuses.isin(["caution", "fail"]).where(assessed).astype(float)
    failed = (statuses == "fail").groupby(results.rows).mean().T.add_prefix("fail, ")
    show(
        "A correct model does not pass, where assessed",
        pd.concat([flagged.groupby(results[key]).mean().T for key in keys] + [failed], axis=1),
    )


def main():
    parts = ["correct", "planted", "awkward", "absorbed", "survival"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of data sets")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--families", nargs="+", choices=FAMILIES + FURTHER, default=FAMILIES + FURTHER)
    parser.add_argument("--rows", type=int, nargs="+", choices=SETS, default=SETS, help="of a correct model")
    arguments = parser.parse_args()

    def run(function, cases, count):
        numbers = range(max(1, round(count * arguments.scale)))
        cases = [case for case in cases if set(case) & set(arguments.families)]
        found = Parallel(arguments.jobs)(delayed(function)(*case, n) for case in cases for n in numbers)
        return [one for one in found if one]

    def show_caught(cases, count):
        results = pd.DataFrame(itertools.chain(*run(planted, cases, count)))
        tables = [results.pivot_table("caught", "fault", key, sort=False) for key in ("family", "design")]
        show(
            f"A planted fault is caught at 1,000 rows "
            f"({count * arguments.scale:.0f} data sets for each family and design)",
            pd.concat(tables, axis=1),
        )

    measures = ["false alarm", "too few rows", "defensible", "covered"]
    if "correct" in arguments.only:
        results = pd.DataFrame(
            one
            for rows in arguments.rows
            for one in run(correct, [(*case, rows) for case in ALL], SETS[rows])
        )
        print(
            f"Data sets by rows: {results.rows.value_counts().to_dict()}; "
            f"{results.covered.count():,} intervals are not rough."
        )
        for measure in measures:
            show(f"A correct model: {measure}", by_each(results, measure))
        checks_raised(results, ["family", "design"])
    if "planted" in arguments.only:
        show_caught([(fault, *case) for fault, (*_, where) in FAULTS.items() for case in where], 8)
    if "awkward" in arguments.only:
        cases = list(itertools.product(arguments.families, AWKWARD))
        results = pd.DataFrame(run(correct, [(*case, rows) for case in cases for rows in (200, 1_000)], 10))
        show("A correct model in an awkward design", results.groupby("family")[measures].mean())
        checks_raised(results, ["family", "design"])
        show_caught(
            [
                (fault, *case)
                for fault in ("omitted square, flat beyond 3 SDs", "one gross row")
                for case in cases
            ],
            8,
        )
    if "absorbed" in arguments.only:
        cases = list(itertools.product([None, "noise SD of exp(x / 2)"], ["negbin", *INFLATED, "tweedie"]))
        if found := run(absorbed, [*cases, ("a fifth of the counts set to zero", "tweedie")], 20):
            show("Prediction intervals at 1,000 rows", pd.DataFrame(found).groupby("case").mean())
    if "survival" in arguments.only and "cox" in arguments.families:
        results = pd.DataFrame(run(correct, [("cox", name, 1_000) for name in CENSORING], 60))
        results["rough"] = results.covered.isna()
        show("A correct Cox model", results.groupby("design")[[*measures, "rough"]].mean())
        show(
            "An exposure's hazard ratio", pd.DataFrame(run(exposure, only("cox"), 60)).mean().to_frame("all")
        )


if __name__ == "__main__":
    main()
