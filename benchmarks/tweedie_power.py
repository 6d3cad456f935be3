"""How often the interval of an estimated Tweedie power covers, and how much one estimate flatters the error.

Usage: python benchmarks/tweedie_power.py [data sets]
Every data set is simulated from its own seed. Prints the figures of docs/calibration.md.
"""

import sys

import numpy as np
import pandas as pd
from calibration import generator
from simulated import MODELS, POWER, study

import selreport as sr
from selreport.core.families.tweedie import Tweedie
from selreport.core.links import LINKS


def main(sets=50):
    """Against the same folds with the power estimated again from each one's training rows."""
    settings = {"models": [MODELS["m3"]], "family": "tweedie", "jobs": 1}
    for rows in (50, 200, 1_000):
        covered, flattery = [], []
        for number in range(sets):
            data = study(generator("power", rows, number), "tweedie", "independent", rows)
            data["fold"] = np.arange(rows) % 10
            found = sr.compare(data, fold_column="fold", **settings)
            power = found.parts.response.power
            covered.append(power.low is not None and power.low <= POWER <= power.high)
            if number % 10 == 0:
                folds = (data.fold == fold for fold in range(10))
                apart = pd.concat(
                    sr.compare(data[~own], folds=2, repeats=1, **settings).predict(data[own]) for own in folds
                )
                honest = Tweedie(LINKS["log"], power=power.estimate).deviance(data.y, apart).mean()
                flattery.append(100 * (1 - found.evidence.cv_mean.iloc[0] / honest))
        print(
            f"{rows:,} rows: the interval covers in {np.mean(covered):.0%} of {len(covered)}; the loss is "
            f"lower by {np.mean(flattery):.3f}% on average, {np.max(flattery):.3f}% at most"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
