"""How often the verdict on a mixed model errs, and how often its intervals cover, on simulated data.

Usage: python benchmarks/mixed_calibration.py [correct] [quiet] [planted] [exposure] [intervals] [--scale 1.0]
Every data set is simulated from its own seed. Prints the tables of docs/calibration.md.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from calibration import defend, generator, losses, outcome_of, show
from scipy import special

import selreport as sr
from selreport.checks import examination
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.core.links import LINKS
from selreport.findings.exposure import describe_exposure, needs_robust_errors
from selreport.validation.workers import numerics

FAMILIES = {"gaussian": "identity", "binomial": "logit", "poisson": "log"}
KNOWN = {"predict_for": "known-groups"}
# The random part, the SDs of the slope and of a crossed effect, the groups, and the options.
DESIGNS = {
    "100 groups": ("(1 | g)", 0, 0, 100, {}),
    "30 groups, a test set": ("(1 | g)", 0, 0, 30, {"test_size": 0.25}),
    "slopes, 40 groups": ("(x1 | g)", 0.4, 0, 40, {}),
    "known groups, 60": ("(1 | g)", 0, 0, 60, KNOWN),
    "crossed, 40 by 15": ("(1 | g) + (1 | h)", 0, 0.5, 40, {"group": "g"}),
}
OF_FIT = ["nonlinearity", "challenger", "test-set", "calibration", "weak-segments", "dispersion", "zeros"]
OF_FIT += ["normality", "unequal-variance", "autocorrelation", "influence", "leakage", "sample-size"]
QUICK = {"folds": 5, "repeats": 1}


def table(rng, family, groups, slope=0, crossed=None, extra=None, sizes=(1, 4, 10, 25)):
    """Groups of unequal size. `x2` is skewed, `v` describes whole groups, and `x3` is idle."""
    g = np.repeat(np.arange(groups), rng.choice(sizes, groups))
    data = pd.DataFrame({"g": g, "x1": rng.normal(size=len(g)), "x2": rng.gamma(4, 0.5, len(g)) - 2})
    data = data.assign(x3=rng.normal(size=len(g)), v=rng.normal(size=groups)[g], arm=g % 2)
    data["signal"] = 0.6 * data.x1 + 0.4 * data.x2 + 0.5 * data.v + (family == "poisson") * 0.5
    data["effect"] = 0.7 * rng.normal(size=groups)[g] + slope * rng.normal(size=groups)[g] * data.x1
    if crossed is not None:
        data["h"] = rng.integers(len(crossed), size=len(g))
        data["effect"] += crossed[data.h]
    data["signal"] += extra(data, rng) if extra else 0
    return data.assign(y=outcomes(rng, family, data.signal + data.effect))


def outcomes(rng, family, eta):
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    return (
        rng.poisson(np.exp(np.minimum(eta, 10)))
        if family == "poisson"
        else rng.binomial(1, special.expit(eta))
    )


def judged(data, family, random, **options):
    examination.smallest_repair = lambda *_: None  # it is offered after the verdict, and is slow
    models = [f"y ~ {terms} + {random}" for terms in ("x1", "x1 + x2 + v", "x1 + x2 + v + x3")]
    seen = data.drop(columns=["signal", "effect", "arm"])
    return defend(seen, family, "independent", models, **QUICK | options)


def checked(data, family, random, codes, **options):
    """The statuses of these checks alone, at a tenth of the cost of a whole defense."""
    models = [f"y ~ x1 + x2 + v{more} + {random}" for more in ("", " + x3")[: 1 + ("few-rows" in codes)]]
    seen = data.drop(columns=["signal", "effect", "arm"])
    summary = sr.compare(seen, models, family=family, jobs=1, **QUICK | options).parts
    with numerics():
        inputs = CheckInputs(summary, summary.index, {})
        return {code: registry()[code].run(inputs).status for code in codes}


def quiet(family, design, number):
    """The checks of the fit, on a correct model."""
    rng, (random, slope, crossed, groups, options) = (
        generator("quiet", family, design, number),
        DESIGNS[design],
    )
    data = table(rng, family, groups, slope, crossed * rng.normal(size=15) if crossed else None)
    if design == "100 groups":
        data, options = data.assign(t=data.groupby("g").cumcount()), {"time": "t"} if number % 2 else {}
    return {"family": family, **checked(data, family, random, OF_FIT, **options)}


def correct(family, design, number):
    rng, (random, slope, crossed, groups, options) = generator(family, design, number), DESIGNS[design]
    crossed = crossed * rng.normal(size=15) if crossed else None
    data = table(rng, family, groups, slope, crossed)
    defense = judged(data, family, random, goal=("prediction", "explanation")[number % 2], **options)
    if options == KNOWN:
        fresh = pd.concat([data] * 30, ignore_index=True)
        x1, x2 = rng.normal(size=len(fresh)), rng.gamma(4, 0.5, len(fresh)) - 2
        eta = fresh.signal + fresh.effect + 0.6 * (x1 - fresh.x1) + 0.4 * (x2 - fresh.x2)
        fresh = fresh.assign(x1=x1, x2=x2, y=outcomes(rng, family, eta))
    else:
        fresh = table(rng, family, 20_000, slope, crossed, sizes=[1]).assign(g=-1)
    expected, truth = defense.expected_error, losses(family, defense, fresh).mean()
    covered = np.nan if expected.rough else float(expected.low <= truth <= expected.high)
    return {
        "family": family,
        "design": design,
        **outcome_of(defense),
        "covered": covered,
        **defense.checks.status,
    }


def in_time(data, rng):
    """An AR(1) of 0.6 within each group."""
    errors = rng.normal(size=len(data))
    for row in np.flatnonzero(data.g.diff() == 0):
        errors[row] = 0.6 * errors[row - 1] + 0.8 * errors[row]
    return 1.5 * errors


def outliers(data, rng):
    data.loc[[100, 300, 500], ["x3", "y"]] = 6, max(40, 3 * data.y.max())
    return data


def gross(data, rng):
    data.loc[300, ["x1", "y"]] = -40, data.y.max()
    return data


FORM, COUNTS, AMOUNTS = ["nonlinearity", "challenger"], ["poisson"], ["gaussian", "poisson"]
# What is added to the signal, how the table is edited, the checks that should notice, and the families.
FAULTS = {
    "omitted square": (lambda d, _: -0.6 * d.x1**2, None, FORM, FAMILIES),
    "omitted square, constant within groups": (lambda d, _: -0.6 * d.v**2, None, FORM, FAMILIES),
    "omitted interaction across levels": (lambda d, _: 0.7 * d.x1 * d.v, None, FORM, FAMILIES),
    "no signal": (lambda d, _: 0.5 - d.signal, None, ["baseline"], FAMILIES),
    "one gross row": (None, gross, ["influence"], FAMILIES),
    "three outliers that decide": (None, outliers, ["few-rows"], AMOUNTS),
    "AR(1) errors of 0.6": (in_time, None, ["autocorrelation"], AMOUNTS),
    "noise of SD 0.5 in the log mean": (lambda d, r: r.normal(0, 0.5, len(d)), None, ["dispersion"], COUNTS),
    "a fifth set to zero": (None, lambda d, r: d.assign(y=d.y * (r.random(len(d)) > 0.2)), ["zeros"], COUNTS),
    "noise SD of exp(x / 2)": (
        lambda d, r: 2 * r.normal(size=len(d)) * np.exp(d.x1 / 2),
        None,
        ["unequal-variance"],
        ["gaussian"],
    ),
}


def planted(fault, family, number):
    rng, (extra, edit, codes, _) = generator(fault, family, number), FAULTS[fault]
    data, options = (
        table(rng, family, 100, extra=extra),
        {"goal": "explanation"} if "few-rows" in codes else {},
    )
    if codes == ["autocorrelation"]:
        data, options = data.assign(t=data.groupby("g").cumcount()), {"time": "t"}
    statuses = checked(edit(data, rng) if edit else data, family, "(1 | g)", codes, **options)
    return [
        {"fault": f"{fault} ({code})", "family": family, "caught": statuses[code] in ("caution", "fail")}
        for code in codes
    ]


def exposure(family, groups, number):
    """A treatment without effect, given by group; the interval is the one that `defend` reports."""
    data = table(generator("exposure", family, groups, number), family, groups, sizes=(4, 10, 25))
    formula = "y ~ arm + x1 + x2 + v + (1 | g)"
    parts = sr.compare(data, [formula], family=family, exposure="arm", folds=2, repeats=1, jobs=1).parts
    with numerics():
        robust = needs_robust_errors(parts.results.model(0), parts.validator)
        found = describe_exposure("arm", parts.results, 0, parts.validator, robust)
    change = found.estimates[0].candidates["m1"].change
    return {"family": family, "groups": groups, "covered": change.low <= 0 <= change.high}


def intervals(family, design, number):
    rng, (random, slope, crossed, groups, _) = generator("intervals", family, design, number), SPREADS[design]
    crossed = crossed * rng.normal(size=15) if crossed else None
    data, link = table(rng, family, groups, slope, crossed), LINKS[FAMILIES[family]]
    found = sr.compare(
        data, [f"y ~ x1 + x2 + v + {random}"], family=family, folds=2, repeats=1, jobs=1, **KNOWN
    )
    new = table(rng, family, 1_000, slope, crossed, sizes=[1]).assign(g=-1)
    centre = new.signal + (0 if crossed is None else crossed[new.h])
    means = {
        "known": link.mean((data.signal + data.effect).to_numpy()),
        "new": link.averaged(centre.to_numpy(), (0.49 + slope**2 * new.x1**2).to_numpy()),
    }
    row = {"case": f"{family}, {design}"}
    for name, fresh in {
        "known": data.assign(y=outcomes(rng, family, data.signal + data.effect)),
        "new": new,
    }.items():
        for kind, truth in {"confidence": means[name], "prediction": fresh.y}.items():
            if (kind, family) != ("prediction", "binomial"):
                ends = found.predict(fresh, interval=kind)
                row[f"{kind}, {name}"] = ((ends.low <= truth) & (truth <= ends.high)).mean()
    return row


SPREADS = {"10 groups": ("(1 | g)", 0, 0, 10, {})} | {
    name: DESIGNS[name] for name in ("100 groups", "slopes, 40 groups", "crossed, 40 by 15")
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["correct", "quiet", "planted", "exposure", "intervals"])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of data sets")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    def sets(count):
        return range(max(1, round(count * arguments.scale)))

    if "correct" in arguments.parts:
        results = pd.DataFrame(itertools.starmap(correct, itertools.product(FAMILIES, DESIGNS, sets(5))))
        measures = ["false alarm", "too few rows", "defensible", "covered"]
        tables = [results.groupby(key, sort=False)[measures].mean() for key in ("family", "design")]
        show(
            f"{len(results)} correct models", pd.concat([*tables, results[measures].mean().to_frame("all").T])
        )
        statuses = results.iloc[:, 6:]
        raised = {one: (statuses == one).groupby(results.family).mean().T for one in ("caution", "fail")}
        show("Their findings", pd.concat(raised, axis=1).pipe(lambda shares: shares[shares.any(axis=1)]))
    if "quiet" in arguments.parts:
        results = pd.DataFrame(itertools.starmap(quiet, itertools.product(FAMILIES, DESIGNS, sets(8))))
        statuses = results.set_index("family").pipe(lambda own: own.where(own != "not assessed"))
        counts = {
            "assessed": statuses.count(),
            **{one: (statuses == one).sum() for one in ("caution", "fail")},
        }
        print(f"\nThe checks of the fit on {len(results)} correct models\n\n{pd.DataFrame(counts)}")
    if "planted" in arguments.parts:
        cases = [
            (fault, family, n) for fault, (*_, where) in FAULTS.items() for family in where for n in sets(5)
        ]
        results = pd.DataFrame(itertools.chain(*itertools.starmap(planted, cases)))
        show("A planted fault is caught", results.pivot_table("caught", "fault", "family", sort=False))
    if "exposure" in arguments.parts:
        results = pd.DataFrame(itertools.starmap(exposure, itertools.product(FAMILIES, (10, 30), sets(150))))
        show("An exposure's interval covers", results.pivot_table("covered", "family", "groups", sort=False))
    if "intervals" in arguments.parts:
        results = pd.DataFrame(itertools.starmap(intervals, itertools.product(FAMILIES, SPREADS, sets(20))))
        show("Intervals for new rows cover", results.groupby("case", sort=False).mean())


if __name__ == "__main__":
    main()
