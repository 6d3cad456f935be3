"""Validating a probability-of-default model on simulated loans, with the latest months sealed as a test.

The model is then monitored through a year in which defaults rise.

python examples/credit_risk.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import selreport as sr

CORE = "defaulted ~ score + log(income) + utilisation"
MODELS = {
    "score only": sr.Model("defaulted ~ score", rationale="The bureau's view alone."),
    "affordability": sr.Model(CORE, rationale="Adds what the application form already asks."),
    "curved": sr.Model(
        f"{CORE} + I(utilisation^2)", rationale="Risk may rise steeply near the credit limit."
    ),
    "regional": sr.Model(f"{CORE} + I(utilisation^2) + region + term", rationale="Everything on file."),
    "scorecard": sr.Model(
        "defaulted ~ woe(score, monotone = TRUE) + woe(income, monotone = TRUE) + woe(utilisation)",
        rationale="Binned, so that a branch can score a loan from a printed table.",
    ),
    # Benchmarks are scored on the same loans and months, and never chosen.
    "incumbent": sr.Scores("pd_in_use", rationale="The scorecard in use today."),
    "boosted": sr.Boosting("defaulted ~ .", depth=2, learning_rate=0.3),
}


def simulate(loans=12_000, seed=1, start="2022-01-01", months=48, downturn=None):
    """From the date `downturn` on, the odds of default are nearly doubled."""
    rng = np.random.default_rng(seed)
    book = pd.DataFrame(
        {
            "opened": np.sort(rng.choice(pd.date_range(start, periods=months, freq="MS"), loans)),
            "score": rng.normal(680, 55, loans).round(),
            "income": rng.lognormal(10.8, 0.45, loans).round(-2),
            "utilisation": rng.beta(1.3, 1.8, loans).round(3),
            "region": rng.choice(["east", "north", "south", "west"], loans),
            "term": rng.choice([36, 60], loans),
        }
    )
    risk = -2.9 - 0.015 * (book.score - 680) - 0.8 * (np.log(book.income) - 10.8)
    risk += 7 * (book.utilisation - 0.3) ** 2
    if downturn:
        risk += 0.6 * (book.opened >= downturn)
    # The incumbent knows nothing of income, or of the curve.
    in_use = -2.2 - 0.013 * (book.score - 680) + 2.2 * (book.utilisation - 0.42)
    book["pd_in_use"] = (1 / (1 + np.exp(-in_use))).round(4)
    return book.assign(defaulted=np.where(rng.logistic(size=loans) < risk, "yes", "no"))


def main(folder):
    loans = simulate()
    folder.mkdir(parents=True, exist_ok=True)
    defense = sr.defend(
        loans,
        MODELS,
        time="opened",
        test_size=0.2,
        choose="scorecard",
        reason="Credit policy asks for a binned scorecard.",
        segments=["region", "term"],
        labels={"score": "bureau score", "utilisation": "credit utilisation", "income": "annual income"},
        title="Probability of default: out-of-time validation",
        purpose="Estimate each new loan's chance of default within a year. The loans are simulated.",
        paper="letter",
        history=folder / "credit-risk.history.jsonl",
    )
    print(f"{defense.selected}: {defense.verdict}. See {defense.save(folder / 'credit-risk.pdf')}")
    return defense, loans


def monitor_year(report):
    """Each quarter, hold the year's loans so far against the report. The latest month has no outcomes yet."""
    loans = simulate(18_000, seed=2, start="2026-01-01", months=12, downturn="2026-08-01")
    verdicts = []
    for latest in ("2026-03-01", "2026-06-01", "2026-09-01", "2026-12-01"):
        so_far = loans[loans.opened <= latest]
        so_far = so_far.assign(defaulted=so_far.defaulted.where(so_far.opened < latest))
        monitoring = sr.monitor(report, so_far, period="opened")
        verdicts.append(monitoring.verdict)
        print(f"To {latest[:7]}: {' '.join(monitoring.reasons)}")
    print(f"See {monitoring.save(report.with_name('credit-risk-monitoring.pdf'))}")
    return verdicts, so_far


if __name__ == "__main__":
    reports = Path(sys.argv[1] if len(sys.argv) > 1 else "reports")
    main(reports)
    monitor_year(reports / "credit-risk.pdf")
