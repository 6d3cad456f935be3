"""Engel's law on real data: a straight line, a log-log model and a gamma model in one evidence matrix.

The data are the budgets of 235 Belgian working-class households in 1857, as used by Koenker and Bassett
(1982). They are in the public domain and come with statsmodels.

    python examples/engel.py [FOLDER]
"""

import sys
from pathlib import Path

from statsmodels.datasets import engel

import selreport as sr

MODELS = {
    "line": sr.Model("foodexp ~ income", rationale="A fixed part of each further franc goes on food."),
    "log-log": sr.Model("log(foodexp) ~ log(income)", rationale="A constant elasticity."),
    "gamma": sr.Model("foodexp ~ log(income)", family="gamma", rationale="The same, for the mean itself."),
}


def main(folder):
    budgets = engel.load_pandas().data
    defense = sr.defend(
        budgets,
        MODELS,
        goal="explanation",
        labels={"foodexp": ("food spending", "francs"), "income": ("income", "francs")},
        title="Food spending and income in Belgium, 1857",
        purpose="Describe how spending on food rises with income. Data: Koenker and Bassett (1982).",
    )
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{defense.selected}: {defense.verdict}. See {defense.save(folder / 'engel.pdf')}")
    return defense, budgets


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "reports"))
