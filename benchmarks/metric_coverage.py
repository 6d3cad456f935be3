"""How often the metrics' 95% intervals hold the truth, on simulated data.

    python benchmarks/metric_coverage.py [RUNS] [SCENARIO ...]

The truth is the fitted model's own metric on 60,000 fresh rows. Each test set is as large as the data.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.findings.metrics.scores import trade_metrics
from selreport.validation.workers import numerics

FRESH = 60_000
# The outcome, the rows, and how they are drawn.
SCENARIOS = {
    "binary": ("binary", 400, "rows"),
    "rare": ("rare", 1_000, "rows"),
    "groups": ("binary", 600, "groups"),
    "rare-groups": ("rare", 1_500, "groups"),
    "sampled": ("binary", 600, "sampled"),
    "counts": ("count", 600, "rows"),
    "count-groups": ("count", 600, "groups"),
    "log": ("log", 300, "rows"),
    "log-groups": ("log", 600, "groups"),
    "log-time": ("log", 600, "time"),
}
FORMULAS = {"count": "y ~ x + z + offset(log(years))", "log": "log(y) ~ x + z"}
DESIGNS = {
    "groups": {"group": "site"},
    "time": {"time": "day"},
    "sampled": {"sampling_weights": "stands_for"},
}


def draw(rng, outcome, rows, design, start=0):
    """Groups have 15 rows. They, or neighbouring days, share part of x and an effect that no column holds."""

    def shared():
        if design == "groups":
            return rng.normal(size=rows // 15).repeat(15)
        if design == "time":
            return np.convolve(rng.normal(size=rows + 7), np.ones(8) / 8**0.5, "valid")
        return rng.normal(size=rows)

    x, z = (shared() + rng.normal(size=rows)) / 2**0.5, rng.exponential(size=rows) - 1
    signal, years = x + 0.4 * z + 0.6 * shared(), rng.uniform(0.2, 2, rows)
    y = {
        "binary": lambda: rng.random(rows) < expit(signal - 1),
        "rare": lambda: rng.random(rows) < expit(signal - 4.6),
        "count": lambda: rng.poisson(years * np.exp(signal / 2 - 1)),
        "log": lambda: np.exp(3 + (signal + 0.6 * rng.normal(size=rows)) / 3),
    }[outcome]()
    day = start + np.arange(rows)
    columns = {"x": x, "z": z, "years": years, "day": day, "site": day // 15, "side": rng.random(rows) < 0.4}
    return pd.DataFrame(columns | {"y": y * 1.0, "stands_for": rng.choice([1, 2, 6], rows)})


def one_run(rng, outcome, rows, design):
    """Whether each interval covers: out of fold, on the test set, and for a gap that is truly zero."""
    options = {"threshold": 0.03 if outcome == "rare" else 0.3} if outcome in ("binary", "rare") else {}
    options |= {"family": "poisson"} if outcome == "count" else {}
    models = [FORMULAS.get(outcome, "y ~ x + z")]
    data, test = (draw(rng, outcome, rows, design, start) for start in (0, 2 * rows))

    def measured(test_data, **more):
        summary = sr.compare(data, models, test_data=test_data, jobs=1, **options, **more).parts
        with numerics():
            inputs = CheckInputs(summary, summary.index, {})
            return trade_metrics(summary, inputs.held_out, inputs.agreement, inputs.test)

    own = DESIGNS.get(design, {})
    found = measured(test, segments="side", **own)
    truth = measured(draw(rng, outcome, FRESH, design, 2 * rows), repeats=1, **own).test.measures
    for name, true in truth.items():
        for place, measure, value in (
            ("out of fold", found.held_out.measures.get(name), true.estimate),
            ("test", found.test.measures.get(name), true.estimate),
            ("gap", found.held_out.segments["side"][1].gaps.get(name), 0),
        ):
            if measure and measure.low is not None:
                yield place, name, measure.low <= value <= measure.high


def main(runs, names):
    covered = defaultdict(list)
    for name in names:
        for run in range(runs):
            rng = np.random.default_rng([7, run, list(SCENARIOS).index(name)])
            for place, metric, hit in one_run(rng, *SCENARIOS[name]):
                covered[place, metric, name].append(hit)
    table = pd.Series({key: 100 * np.mean(hits) for key, hits in covered.items()}).unstack()
    print(table[names].to_string(float_format="{:.0f}".format, na_rep=""))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400, sys.argv[2:] or list(SCENARIOS))
