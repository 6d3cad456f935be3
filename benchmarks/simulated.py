"""Simulated studies with a known truth, for the calibration benchmark."""

import numpy as np
import pandas as pd
from scipy import signal, special, stats

FAMILIES = ("gaussian", "binomial", "poisson", "negbin", "gamma")
DESIGNS = {"independent": {}, "grouped": {"group": "unit"}, "time": {"time": "day"}}
MODELS = {f"m{size}": "y ~ " + " + ".join(f"x{j}" for j in range(1, size + 1)) for size in range(1, 6)}
GROUP_SIZE = 5


def normal(rng, rows, design, dependence):
    """Standard normal values, correlated within groups or from one day to the next."""
    values = rng.normal(size=rows)
    if design == "grouped":
        shared = rng.normal(size=rows // GROUP_SIZE + 1)[np.arange(rows) // GROUP_SIZE]
        return np.sqrt(dependence) * shared + np.sqrt(1 - dependence) * values
    if design == "time":
        values[1:] *= np.sqrt(1 - dependence**2)
        return signal.lfilter([1], [1, -dependence], values)
    return values


def outcome(family, signal_, noise):
    """The outcome whose quantile is that of `noise`, so dependence leaves each row's distribution right."""
    if family == "gaussian":
        return signal_ + noise
    quantile = special.ndtr(noise).clip(1e-12, 1 - 1e-12)
    if family == "binomial":
        return (quantile > special.expit(-1.5 * signal_)).astype(int)
    mean = np.exp(1.5 + 0.5 * signal_)
    if family == "poisson":
        return stats.poisson.ppf(quantile, mean)
    if family == "negbin":
        return stats.nbinom.ppf(quantile, 4, 4 / (4 + mean))
    return special.gammaincinv(4, quantile) * mean / 4


def study(rng, family, design, rows, *, extra=None, dependence=None):
    """Three real effects and two idle predictors. Errors are correlated within groups, but not over time."""
    data = pd.DataFrame({f"x{j}": normal(rng, rows, design, 0.5) for j in range(1, 6)})
    signal_ = (data.x1 - 0.8 * data.x2 + 0.6 * data.x3).to_numpy()
    if dependence is None:
        dependence = 0.3 if design == "grouped" else 0
    noise = normal(rng, rows, design, dependence)
    if extra:
        signal_, noise = extra(data, signal_, noise)
    data["y"] = outcome(family, np.asarray(signal_), np.asarray(noise))
    if design != "independent":
        data[next(iter(DESIGNS[design].values()))] = np.arange(rows) // (
            GROUP_SIZE if design == "grouped" else 1
        )
    return data
