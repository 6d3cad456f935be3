"""How often the 95% intervals of `predict` hold a new outcome, or its true mean.

Every data set is simulated. Each is judged on 3,000 fresh rows, and on the quarters of them whose true
variance is lowest and highest.
Usage: python benchmarks/intervals.py [data sets] [part of a case's name]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import selreport as sr

TERMS = "x + z + g"
FRESH = 3_000


def predictors(rng, rows):
    """With the columns `eta` and `w`. `x` is skewed, and one level of `g` is rare."""
    data = pd.DataFrame({"x": rng.gamma(4, 0.5, rows), "z": rng.normal(size=rows)})
    data["g"] = rng.permutation(np.resize(np.array(list("abababababc")), rows))
    return data.assign(eta=0.4 * data.x - 0.4 * data.z + 0.5 * (data.g == "b"), w=rng.integers(1, 20, rows))


def additive(noise, sd=lambda data: 1 + 0 * data.x):
    def draw(rng, data):
        return data.assign(truth=data.eta, risk=sd(data), y=data.eta + sd(data) * noise(rng, len(data)))

    return draw


def normal(rng, rows):
    return rng.normal(size=rows)


def heavy(rng, rows):
    return rng.standard_t(3, rows)


def skewed(rng, rows):
    return rng.exponential(size=rows) - 1


def lognormal(sd):
    def draw(rng, data):
        mean = np.exp(data.eta + sd(data) ** 2 / 2)
        y = np.exp(data.eta + sd(data) * rng.normal(size=len(data)))
        return data.assign(truth=mean, risk=mean * np.sqrt(np.expm1(sd(data) ** 2)), y=y)

    return draw


def gamma(shape):
    def draw(rng, data):
        mean = np.exp(data.eta)
        return data.assign(
            truth=mean, risk=mean**2 / shape(data), y=rng.gamma(shape(data), mean / shape(data))
        )

    return draw


def tweedie(dispersion):
    def draw(rng, data):
        mean = np.exp(data.eta)
        y = rng.gamma(rng.poisson(2 * np.sqrt(mean) / dispersion), dispersion * np.sqrt(mean) / 2)
        return data.assign(truth=mean, risk=mean, y=y)

    return draw


def counts(scale, theta=None, zeros=0.0):
    def draw(rng, data):
        mean, rows = scale * np.exp(data.eta) * data.w / 10, len(data)
        frailty = rng.gamma(theta, 1 / theta, rows) if theta else 1
        y = rng.poisson(mean * frailty) * (rng.random(rows) >= zeros)
        return data.assign(truth=mean * (1 - zeros), risk=mean, y=y)

    return draw


def proportions(rng, data):
    chance, trials = 1 / (1 + np.exp(1 - data.eta)), 5 * data.w
    events = rng.binomial(trials, rng.beta(15 * chance, 15 * (1 - chance)))
    return data.assign(truth=chance, risk=1 / trials, s=events, f=trials - events, y=events / trials)


def binary(rng, data):
    chance = 1 / (1 + np.exp(2 - data.eta))
    return data.assign(truth=chance, risk=chance, y=1 * (rng.random(len(data)) < chance))


def grouped(groups, share):
    def draw(rng, data):
        count = groups if len(data) < FRESH else FRESH  # fresh rows come from new groups
        site = np.arange(len(data)) % count
        noise = share**0.5 * rng.normal(size=count)[site] + (1 - share) ** 0.5 * rng.normal(size=len(data))
        return data.assign(truth=data.eta, risk=fan(data), site=site, y=data.eta + fan(data) * noise)

    return draw


def sampled(rng, data):
    """Rows of high variance are drawn four times as often, by a mark that the model does not see."""
    wild = rng.random(len(data)) < (0.5 if len(data) < FRESH else 0.2)
    y = data.eta + (1 + 2 * wild) * rng.normal(size=len(data))
    return data.assign(truth=data.eta, risk=data.x, y=y, w=4 - 3 * wild)


def timed(rng, data):
    noise = rng.normal(size=len(data))
    for row in range(1, len(data)):
        noise[row] = 0.7 * noise[row - 1] + 0.51**0.5 * noise[row]
    return data.assign(truth=data.eta, risk=fan(data), t=range(len(data)), y=data.eta + fan(data) * noise)


def wide(signal):
    def draw(rng, data):
        noise = pd.DataFrame(rng.normal(size=(len(data), 60))).add_prefix("n")
        return pd.concat([additive(heavy, fan)(rng, data.assign(eta=signal * data.eta)), noise], axis=1)

    return draw


def fan(data):
    return 0.2 + 0.5 * data.x


def vee(data):
    return 0.3 + data.z.abs()


PLAIN, EXPOSED = f"y ~ {TERMS}", f"y ~ {TERMS} + offset(log(w))"
LOGGED = {"models": [f"log(y) ~ {TERMS}", "y ~ 1"], "choose": "m1", "reason": "It is under test."}
WIDE = f"{PLAIN} + " + " + ".join(f"n{number}" for number in range(60))
CASES = {  # rows, how the outcome is drawn, and the study
    "Normal": (500, additive(normal), {}),
    "Heavy tails (t, 3 df)": (500, additive(heavy), {}),
    "Spread rises with x": (500, additive(normal, fan), {}),
    "The same, heavy tails": (500, additive(heavy, fan), {}),
    "The same, skewed": (500, additive(skewed, fan), {}),
    "Spread in a V": (500, additive(normal, vee), {}),
    "Spread by level": (500, additive(normal, lambda data: 1 + 2 * (data.g == "b")), {}),
    "Log response": (500, lognormal(lambda data: 0.8 + 0 * data.x), LOGGED),
    "Log response, spread rises": (500, lognormal(lambda data: 0.2 + 0.2 * data.x), LOGGED),
    "Gamma": (500, gamma(lambda data: 2), {"family": "gamma"}),
    "Gamma, shape varies": (500, gamma(lambda data: 8 / data.x**1.5), {"family": "gamma"}),
    "Lognormal fitted as gamma": (500, lognormal(lambda data: 0.8 + 0 * data.x), {"family": "gamma"}),
    "Tweedie, 20% zeros": (500, tweedie(2), {"family": "tweedie", "power": 1.5}),
    "Tweedie, 80% zeros": (1_000, tweedie(15), {"family": "tweedie", "power": 1.5}),
    "Weights": (500, additive(heavy, lambda data: data.w**-0.5), {"weights": "w"}),
    "Weights that are wrong": (500, additive(normal), {"weights": "w"}),
    "Sampling weights": (500, sampled, {"sampling_weights": "w"}),
    "50 groups, correlation 0.5": (500, grouped(50, 0.5), {"group": "site"}),
    "10 groups, correlation 0.8": (500, grouped(10, 0.8), {"group": "site"}),
    "Time, autocorrelation 0.7": (500, timed, {"time": "t"}),
    "Lasso, 64 columns": (500, wide(3), {"models": [sr.Lasso(WIDE)]}),
    "Ridge, 64 columns": (500, wide(3), {"models": [sr.Ridge(WIDE)]}),
    "Lasso that often drops x": (300, wide(1), {"models": [sr.Lasso(WIDE)]}),
    "Forward search": (500, additive(skewed, fan), {"models": [sr.Search(PLAIN, method="forward")]}),
    "Poisson": (500, counts(5), {"models": [EXPOSED], "family": "poisson"}),
    "Poisson, rare events": (1_000, counts(0.05), {"models": [EXPOSED], "family": "poisson"}),
    "Negative binomial": (500, counts(5, 2), {"models": [EXPOSED], "family": "negbin"}),
    "The same, fitted as Poisson": (500, counts(5, 2), {"models": [EXPOSED], "family": "poisson"}),
    "30% extra zeros, as Poisson": (500, counts(5, zeros=0.3), {"models": [EXPOSED], "family": "poisson"}),
    "Overdispersed proportions": (500, proportions, {"models": [f"cbind(s, f) ~ {TERMS}"]}),
    "Spread in a V, by `defend`": (500, additive(normal, vee), {"subsamples": 20}),
    "Overdispersed counts, by `defend`": (
        500,
        counts(5, 2),
        {"models": [EXPOSED], "family": "poisson", "subsamples": 20},
    ),
    "Binary": (500, binary, {}),
    "15 rows, normal": (15, additive(normal), {"models": ["y ~ eta"], "folds": 5}),
    "30 rows, skewed": (30, additive(skewed), {"models": ["y ~ x + z"]}),
    "60 rows, heavy tails": (60, additive(heavy), {}),
    "60 rows, spread rises": (60, additive(normal, fan), {}),
    "150 rows, spread rises": (150, additive(normal, fan), {}),
}


def coverage(case, seed):
    """The five numbers of the case's line in the table, for one data set."""
    rows, draw, study = CASES[case]
    rng = np.random.default_rng(seed)
    data, fresh = (draw(rng, predictors(rng, count)) for count in (rows, FRESH))
    found = (sr.defend if "defend" in case else sr.compare)(data, **{"models": [PLAIN], "repeats": 1} | study)
    order, shares = np.argsort(fresh.risk.to_numpy(), kind="stable"), np.full(5, np.nan)
    if draw is not binary:
        with warnings.catch_warnings(action="ignore"):
            ends = found.predict(fresh, interval="prediction")
        held = fresh.y.between(ends.low, ends.high).to_numpy()[order]
        shares[:3] = held.mean(), held[: FRESH // 4].mean(), held[-FRESH // 4 :].mean()
    if found.coefficients.std_error.notna().any():
        with warnings.catch_warnings(record=True, action="always") as warned:
            ends = found.predict(fresh, interval="confidence")
        shares[3:] = fresh.truth.between(ends.low, ends.high).mean(), bool(warned)
    return shares


if __name__ == "__main__":
    count, part = int(sys.argv[1]) if sys.argv[1:] else 200, "".join(sys.argv[2:])
    print("| Case | Rows | Prediction | Low variance | High variance | Confidence | Warned |")
    print("|---|---|---|---|---|---|---|")
    for case in (case for case in CASES if part in case):
        shares = 100 * np.mean([coverage(case, seed) for seed in range(count)], axis=0)
        cells = [
            f"{share:.{1 if place < 3 else 0}f}".replace("nan", "–") for place, share in enumerate(shares)
        ]
        print(f"| {case} | {CASES[case][0]:,} | {' | '.join(cells)} |", flush=True)
