"""How often weights of evidence on ten simulated noise columns are found not defensible.

python benchmarks/noise_evidence.py [--runs 100]
"""

import argparse

import numpy as np
import pandas as pd

import selreport as sr

# Rows, the event rate, the levels of each column (0 for numbers), and the options of woe().
DESIGNS = {
    "numbers": (500, 0.3, 0, ""),
    "numbers, monotone": (500, 0.3, 0, ", monotone = TRUE"),
    "30 levels, rare events": (1_000, 0.08, 30, ""),
    "50 levels, none merged": (500, 0.3, 50, ", min = 1"),
}


def simulate(rows, rate, levels, seed):
    rng = np.random.default_rng(seed)
    columns = {
        f"x{number}": np.char.add("L", rng.integers(levels, size=rows).astype(str))
        if levels
        else rng.lognormal(size=rows)
        for number in range(10)
    }
    return pd.DataFrame(columns).assign(y=(rng.random(rows) < rate).astype(int))


def main(runs):
    print("| Columns | Rows | Prediction | Explanation | AUC | p < 0.05 |")
    for name, (rows, rate, levels, settings) in DESIGNS.items():
        formula = "y ~ " + " + ".join(f"woe(x{number}{settings})" for number in range(10))
        rejected, areas, p_values = {"prediction": 0, "explanation": 0}, [], []
        for seed in range(runs):
            for goal in rejected:
                defense = sr.defend(simulate(rows, rate, levels, seed), [formula], goal=goal)
                rejected[goal] += defense.verdict == "not defensible"
            areas.append(defense.evidence["auc"].iloc[0])
            p_values += [test.p_value for test in defense.record.effects.tests]
        shares = " | ".join(f"{count / runs:.0%}" for count in rejected.values())
        false = np.mean(np.array(p_values, dtype=float) < 0.05)
        print(f"| {name} | {rows:,} | {shares} | {np.mean(areas):.2f} | {false:.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    main(parser.parse_args().runs)
