"""How often the checks raise a false alarm, catch a planted fault, and how often the interval covers.

Usage: python benchmarks/calibration.py [--scale 1.0] [--jobs 2] [--only correct|planted]
Every data set is simulated from its own seed. Prints the tables of docs/calibration.md.
"""

import argparse
import itertools
import zlib

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from simulated import DESIGNS, FAMILIES, MODELS, study

import selreport as sr
from selreport.checks import examination
from selreport.findings import perturbation

FRESH_ROWS = 40_000


def losses(family, defense, fresh):
    y, mean = fresh.y.to_numpy(), defense.predict(fresh).to_numpy()
    if family == "gaussian":
        return (y - mean) ** 2
    if family == "binomial":
        return -special.xlogy(y, mean.clip(2e-16)) - special.xlogy(1 - y, (1 - mean).clip(2e-16))
    if family == "gamma":
        return 2 * (y / mean - 1 - np.log(y / mean))
    return 2 * (special.xlogy(y, y / mean) - (y - mean))


def defend(data, family, design, models=MODELS, **options):
    # Fold seeds and the growing perturbations are only shown, never judged, and take most of the time.
    perturbation.SEEDS, examination.GROWING = 1, ()
    return sr.defend(data, models, family=family, subsamples=20, jobs=1, **(DESIGNS[design] | options))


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
    defense = defend(study(rng, family, design, rows), family, design, goal=goal)
    truth = losses(family, defense, study(rng, family, design, max(FRESH_ROWS, 10 * rows))).mean()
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
    statuses = make(rng, family, design).checks.status
    caught = {code: statuses[code] in ("caution", "fail") for code in codes}
    return [
        {"fault": f"{fault} ({code})", "family": family, "design": design, "caught": hit}
        for code, hit in caught.items()
    ]


def changed(extra=None, edit=None, dependence=None, **options):
    """A fault made by changing the signal or noise, or by editing the finished table."""

    def make(rng, family, design):
        data = study(rng, family, design, 1_000, extra=extra, dependence=dependence)
        return defend(edit(data, rng, family) if edit else data, family, design, **options)

    return make


def noisy_site(data, signal, noise):
    data["site"] = np.resize(list("abcde"), len(data))
    inside = data.site == "c"
    return np.where(inside, -signal, signal), np.where(inside, 2 * noise, noise)


def gross_row(data, rng, family):
    data.loc[500, ["x1", "y"]] = -40, data.y.max()
    return data


def three_outliers(data, rng, family):
    data.loc[[400, 600, 800], ["x4", "y"]] = 6, 40 if family == "gaussian" else 1_000
    return data


def leaked(data, rng, family):
    noise = rng.normal(size=len(data)) * data.y.std()
    return data.assign(x1=data.y + (noise * 0.55 if family == "binomial" else noise * 0.03))


def copied(data, rng, family):
    return pd.concat([data[:500], data[:500]], ignore_index=True)


def gaps_by_outcome(data, rng, family):
    return data.assign(x1=data.x1.mask((data.y > data.y.mean()) & (rng.random(len(data)) < 0.3)))


def undeclared_groups(rng, family, design):
    return defend(study(rng, family, design, 1_000, dependence=0.5), family, "independent")


def many_weak_effects(rng, family, design):
    weak = {f"w{j}": rng.normal(size=1_000) for j in range(40)}
    size = {"gaussian": 0.06, "binomial": 0.11, "poisson": 0.05, "negbin": 0.08, "gamma": 0.06}[family]
    data = study(
        rng, family, design, 1_000, extra=lambda _, signal, noise: (signal + size * sum(weak.values()), noise)
    )
    return defend(
        data.assign(**weak),
        family,
        design,
        [MODELS["m3"], f"{MODELS['m3']} + {' + '.join(weak)}"],
        goal="explanation",
    )


ALL = list(itertools.product(FAMILIES, DESIGNS))
NOT_BINARY = [case for case in ALL if case[0] != "binomial"]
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
        NOT_BINARY,
    ),
    "twice the Poisson variance": (
        changed(lambda d, s, e: (s, e * np.sqrt(2))),
        ["dispersion"],
        [c for c in ALL if c[0] == "poisson"],
    ),
    "AR(1) errors of 0.6": (changed(dependence=0.6), ["autocorrelation"], [c for c in ALL if c[1] == "time"]),
    "one gross row": (changed(edit=gross_row), ["influence"], ALL),
    "three outliers that decide": (
        changed(edit=three_outliers, goal="explanation"),
        ["few-rows"],
        NOT_BINARY,
    ),
    "a predictor copies the response": (changed(edit=leaked), ["leakage"], ALL),
    "every row entered twice": (changed(edit=copied), ["leakage"], [c for c in ALL if c[1] == "independent"]),
    "groups not declared": (undeclared_groups, ["leakage"], [c for c in ALL if c[1] == "grouped"]),
    "one site in five differs": (changed(noisy_site, segments="site"), ["weak-segments"], ALL),
    "no signal": (changed(lambda d, s, e: (0 * s, e)), ["baseline"], ALL),
    "a fifth of the counts set to zero": (
        changed(edit=lambda data, rng, _: data.assign(y=data.y * (rng.random(len(data)) > 0.2))),
        ["zeros"],
        [c for c in ALL if c[0] in ("poisson", "negbin")],
    ),
    "gaps that follow the outcome": (changed(edit=gaps_by_outcome), ["excluded-rows"], ALL),
    "the list stops too early": (
        changed(lambda d, s, e: (s + 0.7 * (d.x4 + d.x5), e)),
        ["complexity-edge"],
        ALL,
    ),
    "40 weak effects": (many_weak_effects, ["criteria-conflict"], ALL),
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of data sets")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", choices=["correct", "planted"])
    arguments = parser.parse_args()
    run = Parallel(arguments.jobs)
    if arguments.only != "planted":
        sets = {
            rows: round(count * arguments.scale)
            for rows, count in {50: 60, 200: 60, 1_000: 40, 100_000: 3}.items()
        }
        cases = [
            (*case, rows, number) for case in ALL for rows, count in sets.items() for number in range(count)
        ]
        results = pd.DataFrame(run(delayed(correct)(*case) for case in cases))
        print(
            f"Data sets for each family and design, by rows: {sets}; {results.covered.count():,} intervals "
            "are not rough."
        )
        for measure in ("false alarm", "too few rows", "defensible"):
            show(f"A correct model: {measure}", by_each(results, measure))
        show("The 95% interval covers the chosen fit's true error", by_each(results, "covered"))
        statuses = results.iloc[:, 7:].drop(columns="test-set").sort_index(axis=1)
        flagged = statuses.isin(["caution", "fail"]).where(statuses != "not assessed").astype(float)
        failed = (statuses == "fail").groupby(results.rows).mean().T.add_prefix("fail, ")
        show(
            "A correct model does not pass, where assessed",
            pd.concat(
                [flagged.groupby(results[key]).mean().T for key in ("family", "design")] + [failed], axis=1
            ),
        )
    if arguments.only != "correct":
        count = max(1, round(8 * arguments.scale))
        cases = [
            (fault, *case, number)
            for fault, (*_, where) in FAULTS.items()
            for case in where
            for number in range(count)
        ]
        results = pd.DataFrame(itertools.chain(*run(delayed(planted)(*case) for case in cases)))
        tables = [results.pivot_table("caught", "fault", key, sort=False) for key in ("family", "design")]
        show(
            f"A planted fault is caught at 1,000 rows ({count} data sets for each family and design)",
            pd.concat(tables, axis=1),
        )


if __name__ == "__main__":
    main()
