"""Do predictions run too high or too low, overall or in a segment?"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from selreport.checks.inputs import Case
from selreport.findings.agreement import Agreement, Totals
from selreport.findings.segments import FEWEST_ROWS, Division
from selreport.numbers import fixed, percent, sig

RATIO = 1.25  # observed over expected, or a slope, this many times from 1 has size 1
BIAS = 0.25  # and so has a linear model's bias of this many RMSEs
FEWEST_EVENTS = 5  # observed or expected, in a segment
MATERIAL = 0.01  # a segment's excess, as a share of the whole table's total


class Mismatch(NamedTuple):
    p: float
    size: float  # 1 is the least that matters
    effect: tuple[str, float]
    found: str  # continues a sentence
    fault: str  # opens one
    column: str | None = None


def size_of(ratio: float) -> float:
    return abs(float(np.log(max(ratio, 1e-9)))) / np.log(RATIO)


def overall(case: Case, agreement: Agreement, where: str) -> Mismatch:
    return _mismatch(case, agreement, agreement.totals(np.zeros(len(agreement.y), dtype=np.intp)), 0, where)


def by_segment(case: Case, agreement: Agreement, divisions: Iterable[Division]) -> Iterator[Mismatch]:
    """Their p-values do not yet allow for their number."""
    options, linear = case.contest.options, agreement.family.linear
    total = agreement.totals(np.zeros(len(agreement.y), dtype=np.intp)).expected[0]
    for column, levels, codes in divisions:
        named = column is not None and column in (*options.segments, options.time)
        if linear and not named:  # a bend in a linear model's own variables is for the nonlinearity check
            continue
        totals, sizes = agreement.totals(codes), np.bincount(codes)
        enough = linear | (
            np.maximum(totals.observed, totals.expected) >= FEWEST_EVENTS * agreement.family.discrete
        )
        name = "the prediction" if column is None else case.label(column)
        for code in np.flatnonzero(enough & (np.minimum(sizes, len(codes) - sizes) >= FEWEST_ROWS)).tolist():
            found = _mismatch(case, agreement, totals, code, f"where {name} is {levels[code]}, ")
            material = named or abs(totals.observed[code] - totals.expected[code]) >= MATERIAL * total
            yield found._replace(column=column, p=found.p if material else 1)


def _mismatch(case: Case, agreement: Agreement, totals: Totals, place: int, where: str) -> Mismatch:
    observed, expected, weight, p = (float(values[place]) for values in totals[:4])
    target, scale, rarer = case.contest.target, case.fit.design.formula.response.scale, totals.of_event[place]
    means = [total / weight if rarer else 1 - total / weight for total in (observed, expected)]
    show, what = (percent, "event rate") if target.binomial else (sig, "mean outcome")
    found = f"{where}the {what} is {show(means[0])} against {show(means[1])} predicted"
    fault = f"The predictions are too {'low' if means[0] > means[1] else 'high'}"
    ratio = observed / expected if expected > 0 else np.inf
    if not agreement.family.linear or case.fit.outcome.scale:
        return Mismatch(p, size_of(ratio), ("observed over expected", ratio), found, fault)
    bias = (means[0] - means[1]) / np.sqrt(
        target.mean((target.y - case.contest.step(case.index).fitted) ** 2)
    )
    size = abs(bias) / BIAS
    if scale and scale.function == "log":  # where a difference is a ratio
        size = max(size, size_of(ratio := np.exp((means[0] - means[1]) / scale.slope)))
        found += f", a ratio of {fixed(ratio, 2)} on the original scale"
    return Mismatch(p, size, ("bias in RMSEs", bias), found, fault)
