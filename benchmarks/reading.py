"""Reading simulated tables, side by side with pandas.read_csv: python benchmarks/reading.py [ROWS]

selreport's time covers opening the file, hashing it and interpreting every column. Each time is the best
of three runs. Both readers use the cores that they find.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd

from selreport.data import open_table
from selreport.study import ReadingOptions


def best(job: Callable[[], object]) -> float:
    return min(repeat(job, number=1, repeat=3))


def read(data: object) -> None:
    table = open_table(data, ReadingOptions())
    table.columns(table.names)


def simulate(rows: int) -> dict[str, tuple[pd.DataFrame, dict[str, str]]]:
    rng = np.random.default_rng(1)
    floats = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x")
    mixed = (100 * floats.iloc[:, :5]).round(2)
    mixed = mixed.assign(
        gaps=mixed["x0"].where(rng.random(rows) > 0.1),
        count=rng.poisson(20, rows),
        site=rng.choice(["North", "South", "East", "Zürich"], rows),
        smoker=rng.random(rows) < 0.3,
        day=np.datetime64("2020-01-01") + rng.integers(0, 1000, rows),
    )
    return {
        "10 full-precision floats": (floats, {}),
        "10 small integers": (pd.DataFrame(rng.integers(0, 100, (rows, 10))).add_prefix("x"), {}),
        "numbers, gaps, words and dates": (mixed, {}),
        "the same, with decimal commas": (mixed, {"sep": ";", "decimal": ","}),
        "the same, with a unique text id": (mixed.assign(id=[f"P{n}" for n in rng.permutation(rows)]), {}),
    }


def main(rows: int = 1_000_000) -> None:
    print(f"| CSV of {rows:,} rows | selreport (s) | pandas.read_csv (s) | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "simulated.csv"
        for name, (frame, dialect) in simulate(rows).items():
            frame.to_csv(path, index=False, **dialect)
            ours, theirs = best(partial(read, path)), best(partial(pd.read_csv, path, **dialect))
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(100, 20_000))).add_prefix("x")
    print(f"\nA 100 x 20,000 DataFrame: {best(partial(read, wide)) / 20_000 * 1e6:.1f} µs a column")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
