"""Simulated studies with a known truth, for the calibration benchmark."""

import numpy as np
import pandas as pd
from scipy import signal, special, stats

FAMILIES = ("gaussian", "binomial", "poisson", "negbin", "gamma")
FURTHER = ("cox", "ordinal", "multinomial", "zip", "zinb", "tweedie")
CLASSES, INFLATED = ("ordinal", "multinomial"), ("zip", "zinb")
DESIGNS = {"independent": {}, "grouped": {"group": "unit"}, "time": {"time": "day"}}
MODELS = {f"m{size}": "y ~ " + " + ".join(f"x{j}" for j in range(1, size + 1)) for size in range(1, 6)}
GROUP_SIZE = 5
AWKWARD = ("skewed", "rare levels", "rare outcomes")  # further designs, of independent rows
CUTS = np.array([-1.8, 0, 1.5])
HORIZON = 0.7
POWER, DISPERSION = 1.4, 2.5  # about a fifth of the amounts are zero


def normal(rng, rows, design, dependence):
    """Standard normal values, correlated within groups or from one day to the next."""
    values = rng.normal(size=rows)
    if design == "grouped":
        shared = rng.normal(size=rows // GROUP_SIZE + 1)[np.arange(rows) // GROUP_SIZE]
        return np.sqrt(dependence) * shared + np.sqrt(1 - dependence) * values
    if design == "time":
        values[1:] *= np.sqrt(1 - dependence**2)
        return signal.lfilter([1], [1, -dependence], values)
    if design == "skewed":
        return (np.exp(0.7 * values) - 1.28) / 1.02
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


def further_outcome(rng, family, signal_, noise, others, cuts=CUTS):
    """As `outcome`. `others` are the predictors as the extra zeros and the middle classes see them."""
    quantile = special.ndtr(noise).clip(1e-12, 1 - 1e-12)
    if family == "cox":  # beside the noise of a log time, the signal is about as strong as the binomial's
        return -np.log1p(-quantile) * np.exp(signal_)
    if family == "ordinal":
        return (quantile[:, None] > special.expit(cuts - 1.5 * signal_[:, None])).sum(axis=1)
    if family == "multinomial":
        chances = special.softmax(np.c_[-signal_, 0.8 * others.x3, others.x2 - 0.3, signal_], axis=1)
        return (quantile[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    if family == "tweedie":
        mean = np.exp(1.5 + 0.5 * signal_)
        rate, shape = mean ** (2 - POWER) / (2 - POWER) / DISPERSION, (2 - POWER) / (POWER - 1)
        return rng.gamma(stats.poisson.ppf(quantile, rate) * shape, mean / rate / shape)
    share = special.expit(-1 - 0.7 * others.x1.to_numpy())  # about 30% of the rows
    counted = special.ndtri(((quantile - share) / (1 - share)).clip(1e-300)) * np.asarray(
        others.get("spread", 1)
    )
    return outcome("poisson" if family == "zip" else "negbin", signal_, counted) * (quantile > share)


def at_random(data, draw):
    """When each row would be censored, given a standard exponential."""
    return draw / 0.4


def study(
    rng, family, design, rows, *, extra=None, dependence=None, others=None, cuts=None, censoring=at_random
):
    """Three real effects and two idle predictors. Errors are correlated within groups, but not over time."""
    data = pd.DataFrame({f"x{j}": normal(rng, rows, design, 0.5) for j in range(1, 6)})
    signal_ = (data.x1 - 0.8 * data.x2 + 0.6 * data.x3).to_numpy()
    if dependence is None:
        dependence = 0.3 if design == "grouped" else 0
    noise = normal(rng, rows, design if design in DESIGNS else "independent", dependence)
    if extra:
        signal_, noise = extra(data, signal_, noise)
    signal_, noise = np.asarray(signal_), np.asarray(noise)
    if design == "rare levels":
        data["g"] = rng.choice([*"abcdef"], rows, p=[0.4, 0.3, 0.24, 0.03, 0.02, 0.01])
        signal_ = signal_ + 0.5 * (data.g == "b").to_numpy()
    if design == "rare outcomes":  # few events, a rare class, or mostly zeros
        signal_ = signal_ + (2.5 if family == "cox" else -2 if family in (*CLASSES, "binomial") else -5)
    if family in FAMILIES:
        data["y"] = outcome(family, signal_, noise)
    else:
        seen = others(data) if others else data
        data["y"] = further_outcome(rng, family, signal_, noise, seen, cuts(data) if cuts else CUTS)
    if family == "cox":
        lost = censoring(data, rng.exponential(size=rows))
        data["status"], data["y"] = (data.y <= lost) * 1, np.minimum(data.y, lost)
    for column in DESIGNS.get(design, {}).values():
        data[column] = np.arange(rows) // (GROUP_SIZE if design == "grouped" else 1)
    return data


def spelled(formula, family, design):
    """One of `MODELS`, as this family and design write it."""
    left = "Surv(y, status) ~" if family == "cox" else "y ~"
    return formula.replace("y ~", left + " g +" * (design == "rare levels")) + " | x1" * (family in INFLATED)
