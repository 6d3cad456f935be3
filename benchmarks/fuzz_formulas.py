"""Fuzz the formula layer: every input must end in a consistent result or a SelreportError.

    python benchmarks/fuzz_formulas.py --seconds 600 --seed 0

Case N depends on N alone, so `--seed N --cases 1` repeats a finding. The tables are simulated.
"""

import argparse
import itertools
import random
import time
import traceback
import warnings
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd

from selreport.data import open_table
from selreport.errors import FitError, SelreportError
from selreport.formula import Designs, apply_blueprint, parse_formula, quote
from selreport.formula.functions import CONTRASTS, FUNCTIONS, SPELLINGS
from selreport.record.blueprint import Blueprint
from selreport.study.reading import ReadingOptions

OWN = {
    "twice": lambda x, by=2: x.astype(float) * by,  # text times 10**9 would fill the memory
    "demean": lambda x: x - x.mean(),
    "band": lambda x: np.where(x > 0, "up", "down"),
    "pair": lambda x: np.column_stack([x, x * x]),
}
ORDINARY = ["x", "z", "count", "my col", "Intercept"]
HOSTILE = ["flat", "huge", "tiny", "tied", "gaps", "w-tr", "2020", "C", "a`b", "pi"]
OTHER = ["g", "h", "flag", "one", "id", "date"]
NUMBERS = [
    "0",
    "1",
    "2",
    "3",
    "4",
    "0.5",
    "-1",
    "10",
    "1e308",
    "1e-320",
    "10**9",
    "Inf",
    "NA",
    "TRUE",
    "1e999",
]
TEXTS = ['"a"', "'b'", '"center"', '""', '"2020-01-05"', '"True"', "'1'"]
KEYWORDS = [
    *("df", "knots", "degree", "intercept", "Boundary.knots", "lower_bound", "upper_bound", "constraints"),
    *("raw", "center", "scale", "ddof", "levels", "labels", "ref", "ordered", "breaks", "right"),
    *("include.lowest", "base", "digits", "contrast", "by", "x"),
]
OPERATORS = [*"+-*/^%<>&|", "**", "%%", "%/%", "//", "<=", ">=", "==", "!="]
DEBRIS = [*"()[],~:.`'\"\\=!$#@;{}\n\0µ²\ud800", *OPERATORS, "%in%", " ", "offset(", "I(", "c(", "-1", "+0"]
TEMPLATES = [
    "ns({x}, {k})",
    "ns({x}, knots = c({n}, {n}))",
    "ns({x}, df = {k}, intercept = TRUE, Boundary.knots = c(-1, {n}))",
    "bs({x}, df = {k}, degree = {k})",
    "bs({x}, knots = [{n}], lower_bound = -5, upper_bound = {n})",
    "cr({x}, df = {k}, constraints = 'center')",
    "cr({x}, knots = c({n}, {n}))",
    "cc({x}, df = {k})",
    "cc({x}, df = {k}, upper_bound = {n}, constraints = 'center')",
    "te(cr({x}, df = 3), {x}, constraints = 'center')",
    "te({x}, ns({x}, 2))",
    "poly({x}, {k})",
    "poly({x}, {x}, degree = {k})",
    "poly({x}, {k}, raw = TRUE)",
    "scale({x})",
    "scale({x}, center = {n}, scale = {n})",
    "center({x})",
    "standardize({x})",
    "log({x})",
    "pmax({x}, {n})",
    "factor({g})",
    "C({g}, {contrast})",
    "C({g}, {contrast}({option}))",
    "factor({g}, levels = c('c', 'b', 'a'))",
    "relevel({g}, ref = {option})",
    "cut({x}, c(-Inf, {n}, Inf))",
    "ifelse({x} > {n}, {option}, {x})",
    "I({g} == {option})",
    "I({g} %in% {option})",
    "as.numeric({g})",
    "year({g})",
    "twice({x}, by = {n})",
]


@cache
def simulated(size):
    rng = np.random.default_rng(size)
    normal = {name: rng.normal(size=size) for name in ["y", *ORDINARY, *HOSTILE]}
    frame = pd.DataFrame(normal).assign(
        count=rng.poisson(2, size),
        flat=0.1,
        huge=normal["huge"] * 1e300,
        tiny=normal["tiny"] * 1e-300,
        tied=np.where(normal["tied"] > 1, normal["tied"], 0),
        gaps=np.where(normal["gaps"] > 1, np.nan, normal["gaps"]),
        g=rng.choice(["a", "b", "c"], size),
        h=rng.choice(["u", "v]:g[T.b"], size),
        flag=rng.random(size) < 0.5,
        one="a",
        id=[f"p{row}" for row in range(size)],
        date=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, size), "D"),
    )
    table = open_table(frame, ReadingOptions())
    return table, table.columns(list(frame))


def column(rng):
    return quote(rng.choice(rng.choices([ORDINARY, HOSTILE, OTHER], [6, 2, 1])[0]))


def option(rng):
    makers = [
        lambda: rng.choice(NUMBERS),
        lambda: rng.choice(TEXTS),
        lambda: f"c({', '.join(rng.choices(NUMBERS + TEXTS, k=rng.randrange(4)))})",
        lambda: f"seq({', '.join(rng.choices(NUMBERS, k=3))})",
        lambda: rng.choice([*CONTRASTS, "NULL", "T", "1:3"]),
    ]
    return rng.choices(makers, [5, 4, 2, 1, 1])[0]()


def expression(rng, depth):
    draw = rng.random()
    if depth <= 0 or draw < 0.45:
        return column(rng) if rng.random() < 0.95 else option(rng)
    if draw < 0.6:
        right = expression(rng, depth - 1) if rng.random() < 0.5 else rng.choice(NUMBERS)
        sign = rng.choice(["", "", "", "-", "!"])
        return f"({sign}{expression(rng, depth - 1)} {rng.choice(OPERATORS)} {right})"
    return call(rng, depth)


def call(rng, depth):
    if rng.random() < 0.25:
        args = [expression(rng, depth - 1) for _ in range(rng.choice([1, 1, 1, 1, 2, 3]))]
        args += [f"{rng.choice(KEYWORDS)} = {option(rng)}" for _ in range(rng.choice([0, 0, 0, 1, 2]))]
        return f"{rng.choice([*FUNCTIONS, *SPELLINGS, *OWN, *OWN, 'Q', 'cbind'])}({', '.join(args)})"

    class Blanks(dict):
        def __missing__(self, blank):
            return {
                "x": lambda: expression(rng, depth - 1),
                "g": lambda: rng.choice([*OTHER, "g", "count", expression(rng, depth - 1)]),
                "k": lambda: rng.randint(1, 5),
                "n": lambda: rng.choice(NUMBERS[: rng.choice([7, 7, None])]),
                "contrast": lambda: rng.choice(list(CONTRASTS)),
                "option": lambda: option(rng),
            }[blank]()

    return rng.choice(TEMPLATES).format_map(Blanks())


def terms(rng, depth):
    draw = rng.random()
    if depth and draw < 0.5:
        joined = terms(rng, depth - 1) + rng.choice([*"+++++::**/-", " %in% "]) + terms(rng, depth - 1)
        return rng.choice(["{}", "{}", "{}", "({})", "({})^2"]).format(joined)
    makers = [
        lambda: column(rng),
        lambda: rng.choice(OTHER[:4]),
        lambda: call(rng, rng.randint(1, 3)),
        lambda: f"{rng.choice(['I', 'I', 'offset'])}({expression(rng, 2)})",
        lambda: rng.choice(["0", "1", "(. - id - date)"]),
    ]
    return rng.choices(makers, [3, 3, 8, 2, 1])[0]()


def formula_text(rng):
    left = rng.choice(["y", "y", "y", "log(y + 9)", "cbind(y, 3 - y)", expression(rng, 2)])
    text = f"{left} ~ {terms(rng, 2)}{rng.choice(['', '', '', ' - 1'])}"
    for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 3])):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 4])
        text = text[:start] + rng.choice(["", rng.choice(DEBRIS), text[start:end] * 2]) + text[end:]
    return text


def exercise(text, rng, reached):
    """Takes one formula through every step, and counts in `reached` the steps that it passes."""
    table, columns = simulated(rng.choice([1, 3, 12, 40, 40, 40]))
    formula = parse_formula(text, table, functions=OWN)
    reached["parsed"] += 1
    again = parse_formula(formula.with_terms(formula.terms).text, table, functions=OWN)
    assert (again.terms, again.offsets) == (formula.terms, formula.offsets), "rewritten terms differ"
    assert (again.response, again.intercept) == (formula.response, formula.intercept), (
        "rewritten text differs"
    )

    formula.response.evaluate(columns)
    keep = ~formula.undefined(columns)
    for name in formula.variables:
        keep &= ~pd.isna(columns[name])
    used, rows = {name: columns[name][keep] for name in formula.variables}, table.rows[keep]
    design = Designs(used, rows).build(formula)
    matrix = design.matrix()
    reached["built"] += 1
    assert matrix.shape == (len(rows), len(set(design.columns))) and np.isfinite(matrix).all(), "bad matrix"

    blueprint = Blueprint.model_validate_json(design.blueprint.model_dump_json())
    assert same(apply_blueprint(blueprint, used, rows, OWN)[0], matrix), "the blueprint gives another matrix"
    if len(design.relearned):
        relearned = design.relearn_one(np.ones(len(rows), bool))
        assert same(relearned.T, matrix[:, design.relearned]), "relearning differs"
        try:
            train = rng.choices(range(len(rows)), k=rng.choice([1, 2, len(rows)]))
            redone = design.relearn_one(np.isin(np.arange(len(rows)), train))
            assert redone.shape == (len(design.relearned), len(rows)) and np.isfinite(redone).all(), (
                "bad relearn"
            )
            reached["relearned"] += 1
        except FitError:
            reached["relearning refused"] += 1

    table, new = simulated(rng.choice([2, 25]))
    if formula.variables and rng.random() < 0.2:
        new = new | {rng.choice(formula.variables): rng.choice(list(new.values()))}
    assert apply_blueprint(blueprint, new, table.rows, OWN)[0].shape == (len(table.rows), matrix.shape[1])
    reached["predicted"] += 1


def same(first, second):
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-9, atol=1e-9)


def fuzz(cases, seconds=float("inf")):
    """The counts of steps reached, and the first case of each kind of fault."""
    reached, findings, started = Counter(), {}, time.monotonic()
    for case in cases:
        if time.monotonic() - started > seconds:
            break
        rng = random.Random(case)
        text = formula_text(rng)
        reached["cases"] += 1
        try:
            with warnings.catch_warnings(action="error"):
                exercise(text, rng, reached)
        except SelreportError:
            reached["refused"] += 1
        except Exception as error:
            reached["faults"] += 1
            frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if "formula" in frame.filename
            ]
            place = f"{type(error).__name__} in {frames[-1].name}, line {frames[-1].lineno}"
            findings.setdefault(place, f"case {case}: {text!a}: {str(error)[:200]!a}")
    return reached, findings


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first case")
    parser.add_argument("--cases", type=int, default=None)
    args = parser.parse_args()
    reached, findings = fuzz(itertools.islice(itertools.count(args.seed), args.cases), args.seconds)
    print(", ".join(f"{count:,} {step}" for step, count in reached.most_common()))
    for place, example in findings.items():
        print(f"{place}\n    {example}")
    return 1 if findings else 0


if __name__ == "__main__":
    raise SystemExit(main())
