"""How often `monitor` raises an alarm on simulated rows, steady and changed; and what a run costs.

python benchmarks/monitoring.py [--defenses 10] [--batches 3] [--only KIND] [--power] [--time ROWS]
"""

import argparse
import time
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import selreport as sr

QUICK = {"folds": 5, "repeats": 1, "subsamples": 20, "jobs": 1}
TERMS = "x + log(size) + kind"
# Each kind's formula, or candidates, and its options.
KINDS = {
    "linear": (f"y ~ {TERMS}", {"segments": ["kind"]}),
    "logged": (f"log(amount) ~ {TERMS}", {}),
    "back-transformed": ([f"log(amount) ~ {TERMS}", "amount ~ x"], {}),
    "logistic": (f"event ~ {TERMS}", {"segments": ["kind"]}),
    "sampled": (f"event ~ {TERMS}", {"sampling_weights": "stands_for"}),
    "trials": (f"cbind(hits, misses) ~ {TERMS}", {}),
    "offset": (f"count ~ {TERMS} + offset(log(years))", {"family": "negbin"}),
    "gamma": (f"amount ~ {TERMS}", {"family": "gamma", "link": "log"}),
    "tweedie": (f"claims ~ {TERMS}", {"family": "tweedie", "power": 1.5}),
    "zero-inflated": (f"visits ~ {TERMS} | x", {}),
    "lasso": ({"lasso": sr.Lasso(f"y ~ {TERMS} + years")}, {}),
    "imputed": ("y ~ holed + log(size) + kind", {"impute": True}),
    "scorecard": ("event ~ woe(x) + woe(size) + lump(rare)", {}),
    "rare levels": ("y ~ x + rare", {}),
    "cox": ("Surv(time, status) ~ x + log(size) + strata(kind)", {"horizon": 2}),
    "cox, in months": (f"Surv(months, status) ~ {TERMS}", {"horizon": 24}),
    "ordinal": (f"ordered(grade) ~ {TERMS}", {}),
    "multinomial": (f"grade ~ {TERMS}", {"family": "multinomial"}),
    "groups": ("clustered ~ x + of_site", {"group": "site"}),
    "new groups": ("clustered ~ x + of_site + (1 | site)", {}),
    "known groups": ("clustered ~ x + of_site + (1 | site)", {"predict_for": "known-groups"}),
}


def simulate(rng, rows, *, rise=1.0, sites=None, followed=6.0):
    """One table with an outcome of each kind. `sites` seeds groups that recur; otherwise they are new."""
    x, size = rng.normal(size=rows), rng.lognormal(0, 1.2, rows)
    kind = rng.choice(["a", "b", "c"], rows, p=[0.6, 0.3, 0.1])
    eta = 0.7 * x + 0.3 * np.log(size) + 0.4 * (kind == "b")
    years, trials = rng.uniform(0.2, 2, rows), rng.integers(1, 20, rows)
    count = max(8, rows // 25) if sites is None else 60
    site = rng.integers(count, size=rows)
    effect, of_site = (rng if sites is None else np.random.default_rng(sites)).normal(size=(2, count))
    first = rng.integers(10**9) if sites is None else 0
    lasts, lost = (
        rng.weibull(1.4, rows) * 5 / (rise * np.exp(eta)) ** (1 / 1.4),
        rng.uniform(0, followed, rows),
    )
    hits, claims = rng.binomial(trials, expit(eta + rise - 2)), rng.poisson(0.3 * rise * np.exp(eta / 4))
    rare = 1 / np.arange(1, 31) ** 2
    return pd.DataFrame(
        {
            "x": x,
            "size": size,
            "kind": kind,
            "rare": rng.choice([f"level {one}" for one in range(30)], rows, p=rare / rare.sum()),
            "holed": np.where(rng.random(rows) < 0.15, np.nan, x),
            "years": years,
            "stands_for": rng.lognormal(0, 0.7, rows),
            "site": np.char.add("site ", (first + site).astype(str)),
            "of_site": of_site[site],
            "month": rng.integers(1, 13, rows),
            "y": eta + rng.standard_t(5, rows) + rise - 1,
            "clustered": 0.7 * x
            + 0.5 * of_site[site]
            + 0.7 * effect[site]
            + rng.normal(size=rows)
            + rise
            - 1,
            "amount": rise * np.exp(eta / 2 + 0.7 * rng.normal(size=rows)),
            "event": (rng.random(rows) < rise * expit(eta - 3.35)) * 1,  # 5% of the rows
            "hits": hits,
            "misses": trials - hits,
            "count": rng.poisson(rise * years * np.exp(eta / 2 - 1) * rng.gamma(2, 0.5, rows)),
            "claims": rng.gamma(np.maximum(claims, 1), np.exp(eta / 4)) * (claims > 0),
            "visits": rng.poisson(rise * np.exp(eta / 2)) * (rng.random(rows) > expit(x / 2 - 1)),
            "time": np.minimum(lasts, lost),
            "months": np.ceil(12 * np.minimum(lasts, lost)),
            "status": (np.ceil(12 * lasts) <= np.ceil(12 * lost)) * 1,
            "grade": np.digitize(eta + rng.logistic(size=rows) + rise - 1, [-0.5, 1.5]) + 1,
        }
    ).assign(time=lambda table: np.where(table.status == 1, lasts, np.ceil(12 * lost) / 12))


def defend(kind, table):
    models, options = KINDS[kind]
    return sr.defend(table, [models] if isinstance(models, str) else models, **options, **QUICK)


def steady(kinds, defenses, batches):
    settings = {"100 rows": (100, None), "5,000 rows": (5_000, None), "12 x 200": (2_400, "month")}
    alarms, totals = Counter(), Counter()
    for kind in kinds:
        held = Counter()
        for seed in range(defenses):
            rng = np.random.default_rng([seed, list(KINDS).index(kind)])
            sites = seed if kind == "known groups" else None
            defense = defend(kind, simulate(rng, 1_500, sites=sites))
            for name, (rows, period) in [*settings.items()] * batches:
                followed = rng.choice([1, 6])  # half of the Cox batches end before the horizon
                found = sr.monitor(
                    defense, simulate(rng, rows, sites=sites, followed=followed), period=period
                )
                held[name] += found.verdict == "holds"
                if found.verdict != "holds":
                    alarms[kind, name, found.record.signals[0].topic] += 1
        totals += held
        print(f"{kind:18}", *(f"{name}: {held[name]}/{defenses * batches}" for name in settings), sep="  ")
    print({name: f"{totals[name] / len(kinds) / defenses / batches:.1%}" for name in settings}, dict(alarms))


def power(defenses, batches):
    for fitted in (1_000, 2_000, 5_000):
        alarms = Counter()
        for seed in range(defenses):
            rng = np.random.default_rng([seed, fitted])
            defense = sr.defend(simulate(rng, fitted), [f"event ~ {TERMS}"], **QUICK)
            for rise in (1, 1.5) * batches:
                alarms[rise] += sr.monitor(defense, simulate(rng, 5_000, rise=rise)).verdict != "holds"
        print(f"fitted on {fitted:,}:", {rise: f"{n / defenses / batches:.1%}" for rise, n in alarms.items()})


def timing(rows):
    rng = np.random.default_rng(1)
    defense = defend("logistic", simulate(rng, 5_000))
    table = simulate(rng, rows)[["x", "size", "kind", "month", "event"]]
    for period in (None, "month"):
        start = time.process_time()
        sr.monitor(defense, table, period=period)
        print(f"{rows:,} rows, period={period}: {time.process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--defenses", type=int, default=10)
    parser.add_argument("--batches", type=int, default=3)
    parser.add_argument("--only", action="append", choices=KINDS)
    parser.add_argument("--power", action="store_true")
    parser.add_argument("--time", type=int)
    asked = parser.parse_args()
    if asked.time:
        timing(asked.time)
    elif asked.power:
        power(asked.defenses, asked.batches)
    else:
        steady(asked.only or list(KINDS), asked.defenses, asked.batches)
