"""How far a search goes, and by which route. All routes are exact, so their timings change no result."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from selreport.arrays import Mask
from selreport.core import Family, FreeShape
from selreport.errors import StudyError
from selreport.models.search.likelihood import shortlist_size
from selreport.models.search.pool import TermPool
from selreport.study.candidates import Search

MOST_BOUNDED_TERMS = 40
MOST_SECONDS = 30  # for one search; a study runs it at least once per fold

Route = Literal["forward", "backward", "bounds", "enumeration"]


@dataclass(frozen=True)
class SearchPlan:
    route: Route
    most: int  # the largest subset, not counting forced terms
    seconds: float

    @property
    def starts_full(self) -> bool:
        return self.route in ("backward", "bounds")


def make_plan(pool: TermPool, spec: Search, family: Family, rows: int) -> SearchPlan:
    terms, columns = len(pool), len(pool.owner)
    most = _largest_subset(pool, spec, rows)
    routes: list[Route] = ["enumeration", "bounds"] if spec.method == "exhaustive" else [spec.method]
    if terms > MOST_BOUNDED_TERMS:
        routes = routes[:1]
    plans = [SearchPlan(route, most, _seconds(route, pool, most, family, rows)) for route in routes]
    plans = [plan for plan in plans if columns < rows or not plan.starts_full]
    if not plans:
        raise StudyError(
            f"A backward search starts from all {columns:,} coefficients, which {rows:,} rows cannot "
            "determine. Use a forward search or a Lasso."
        )
    plan = min(plans, key=lambda plan: plan.seconds)
    final_fits = most * rows * (len(pool.fixed) + most * pool.widths.mean()) ** 2 * 5e-11
    if plan.seconds > MOST_SECONDS or final_fits > 10 * MOST_SECONDS:
        ways = "Set a small max_terms" if spec.method == "forward" else "Use method='forward'"
        ways += ", set a small max_terms" if spec.method == "exhaustive" else ""
        raise StudyError(
            f"The {spec.method} search over {terms:,} terms and {rows:,} rows is too large to rerun in "
            f"every fold. {ways}, offer fewer terms, or use a Lasso."
        )
    return plan


def effort(pool: TermPool, plan: SearchPlan, family: Family) -> float:
    """The search's factor in `fit_size`."""
    per_step, growth = (10, 1.25) if family.least_squares else (20, 1.5)
    exhaustive = plan.route in ("bounds", "enumeration")
    return per_step * plan.most + (
        min(_subsets(len(pool), plan.most), growth ** min(len(pool), 100)) if exhaustive else 0
    )


def models_tried(pool: TermPool, plan: SearchPlan, found: Mask) -> float | None:
    """The subsets that the search chose among; None if interactions make them too intricate to count."""
    if plan.route == "forward":
        return float(sum(len(pool.addable(subset)) for subset in found[:-1]))
    if plan.route == "backward":
        return 1.0 + sum(len(pool.removable(subset)) for subset in found[2:])
    margins = np.unique(pool.margins)
    if len(margins) > 16:
        return None
    # Once the margins are settled, each other term is either ruled out or free to come and go.
    choices = np.ones((2 ** len(margins), len(pool)), dtype=bool)
    choices[:, margins] = np.arange(len(choices))[:, None] >> np.arange(len(margins)) & 1
    allowed = choices.copy()
    for dependent, margin in zip(pool.dependents, pool.margins, strict=True):
        allowed[:, dependent] &= choices[:, margin]
    allowed = allowed[(allowed == choices)[:, margins].all(axis=1)]
    settled = allowed[:, margins].sum(axis=1)
    cases = Counter(zip(settled.tolist(), (allowed.sum(axis=1) - settled).tolist(), strict=True))
    return (
        sum(
            n * (1 + _subsets(free, plan.most - size))
            for (size, free), n in cases.items()
            if size <= plan.most
        )
        - 1
    )


def _largest_subset(pool: TermPool, spec: Search, rows: int) -> int:
    forced = len(pool.forced)
    if spec.max_terms is not None:
        if spec.max_terms <= forced:
            raise StudyError(
                f"max_terms is {spec.max_terms}, but {forced} terms are forced in, margins included, so "
                "there is nothing to search. Raise it, or force fewer terms."
            )
        return max(1, min(spec.max_terms - forced, len(pool), rows - len(pool.fixed) - 1))
    if spec.method == "backward" or (len(pool.owner) <= 0.8 * rows and len(pool) <= 100):
        return len(pool)
    return max(1, min(len(pool), rows // (2 if len(pool.owner) < rows else 5), 50))


def _subsets(terms: int, most: int) -> float:
    return float(min(sum(math.comb(terms, size) for size in range(1, min(most, 100) + 1)), 10**300))


def _seconds(route: Route, pool: TermPool, most: int, family: Family, rows: int) -> float:
    terms, columns = len(pool), len(pool.owner)
    height = min(rows, columns)

    def width(size: float) -> float:
        return len(pool.fixed) + size * float(pool.widths.mean())

    def by_squares(size: float) -> float:
        return 2e-6 + (height + width(size)) * width(size) * (4e-9 + width(size) * 1e-10)

    def by_likelihood(size: float) -> float:
        passes = 12 if isinstance(family, FreeShape) else 1
        return (
            by_squares(size)
            + (passes > 1) * 5e-4
            + rows * (passes * 8e-8 + width(size) * 8e-9 + width(size) ** 2 * 1e-10)
        )

    shrink = 1e-4 + rows * columns * (3e-9 + (columns * 4e-11 if rows > columns else 0))
    seconds = 1e-4 + 2 * shrink + most * 1e-5 + 3 * by_squares(most)
    if not family.least_squares:
        seconds += most * (2e-4 + by_likelihood(most / 2) / 2)
    if route == "enumeration":
        each = by_squares(most) if family.least_squares else by_likelihood(most)
        return seconds + _subsets(terms, most) * (each + columns * 3e-9) * 0.7
    if route == "bounds":
        # Measured between independent and strongly correlated columns, which differ tenfold.
        crowding = 1 + (columns / max(rows - columns, 1)) ** 2  # few spare rows loosen the bounds
        nodes = min(2.0**terms, 10 * 1.23**terms * crowding)
        seconds += terms * 8e-5 + nodes * (1e-6 + columns**2 * 1.5e-9)
        if family.least_squares:
            return seconds
        # Without the covariance's bounds many more nodes survive, the more so among terms of unequal width.
        fitted = min(2.0**terms, 2 * (1.35 if np.ptp(pool.widths) == 0 else 1.45) ** terms * crowding)
        return seconds + terms * 4e-4 + fitted * by_likelihood(terms / 2)
    steps = most if route == "forward" else terms
    seconds += steps * (3e-5 + height * columns * (4e-10 if route == "forward" else 2e-9))
    if not family.least_squares:
        fitted = min(shortlist_size(rows), terms / 2)
        seconds += steps * (2e-4 + shrink + fitted * by_likelihood(steps / 2) / 2)
    return seconds
