"""Learners made straight from a frame, and simulated data to make them on."""

import numpy as np
import pandas as pd

from selreport.core.family import make_family
from selreport.core.outcome import Outcome
from selreport.core.resamples import Resamples
from selreport.data import open_table
from selreport.formula import Designs, parse_formula
from selreport.models import make_learner
from selreport.study.reading import ReadingOptions


def learner(frame, spec, family="gaussian", link=None, scale=None):
    """The response is the column y, and the weights are the column w if there is one."""
    table = open_table(frame, ReadingOptions())
    formula = parse_formula(spec.formula, table, reserved=["w"])
    designs = Designs(table.columns(formula.variables), frame.index)
    weights = frame["w"].to_numpy(float) if "w" in frame else np.ones(len(frame))
    outcome = Outcome(make_family(family, link), frame["y"].to_numpy(float), weights, scale)
    with np.errstate(all="ignore"):
        return make_learner(spec, designs, designs.build(formula), outcome)


def refit(made, train, test=None, step=0):
    """Predictions (resamples x steps x rows, by default all of them), and the runs behind them."""
    train = np.atleast_2d(train)
    test = np.ones_like(train) if test is None else np.atleast_2d(test)
    with np.errstate(all="ignore"):
        runs = list(made.refit(Resamples(train, test), likelihood=True, coefficients_of=step))
    predicted = np.full((len(train), len(made.steps), train.shape[1]), np.nan)
    for run in runs:
        predicted[run.owners, :, run.rows] = run.predicted.T
    return predicted, runs


def simulate(rows, columns, family="gaussian", seed=0, signal=0.4, link=None, weighted=False):
    """Correlated predictors x0, x1, ..., of which the first three matter, and an offset column o."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    x[:, 1:] = 0.8 * x[:, 1:] + 0.6 * x[:, :-1]
    frame = pd.DataFrame(x * np.geomspace(0.1, 100, columns) + 3).add_prefix("x")
    frame["o"] = random.uniform(-0.3, 0.3, rows)
    eta = signal * (x[:, 0] - x[:, 1] + x[:, 2]) + frame["o"].to_numpy()
    weights = random.integers(1, 5, rows) if weighted else np.ones(rows, dtype=int)
    draws = {
        "gaussian": lambda: (np.exp(eta + 1) if link == "log" else eta) + random.normal(size=rows) / 2,
        "binomial": lambda: random.binomial(weights, 1 / (1 + np.exp(-2 * eta))) / weights,
        "poisson": lambda: random.poisson(np.exp(eta + 1)),
        "negbin": lambda: random.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
        "gamma": lambda: random.gamma(4, np.exp(eta / 2 - 2) / 4),
    }
    return frame.assign(y=draws[family](), w=weights)


def plus(count):
    return " + ".join(f"x{number}" for number in range(count))
