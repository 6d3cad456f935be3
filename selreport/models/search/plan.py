"""How far a search goes, by which route, and whether it is too large. docs/searches.md gives the limits."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from selreport.arrays import Mask
from selreport.core import Family, FreeShape
from selreport.errors import StudyError
from selreport.models.search.pool import TermPool
from selreport.study.candidates import Search

MOST_BOUNDED_TERMS = 40
# The limits are for one search; a study runs it at least once per fold.
MOST_SUBSETS, MOST_SUBSETS_WITH_SHAPE = 25_000_000, 100_000
MOST_CELLS = 2 * 10**10
MOST_PRODUCTS = 6 * 10**12
MOST_REFITS, MOST_REFIT_CELLS = 256, 10**9  # where every subset is refitted as a formula

Route = Literal["forward", "backward", "bounds", "enumeration"]


@dataclass(frozen=True)
class SearchPlan:
    route: Route
    most: int  # the largest subset, not counting forced terms


def make_plan(pool: TermPool, spec: Search, family: Family, rows: int) -> SearchPlan:
    terms, columns, linear = len(pool), len(pool.owner), family.least_squares
    most, shaped = _largest_subset(pool, spec, rows), isinstance(family, FreeShape)
    if spec.method == "backward" and columns >= rows:
        raise StudyError(
            f"A backward search starts from all {columns:,} coefficients, which {rows:,} rows cannot "
            "determine. Use a forward search or a Lasso."
        )
    width = len(pool.fixed) + most * float(pool.widths.mean())  # of the largest subset
    height = min(rows, columns) if linear else rows  # least squares works on a QR factor
    routes: list[tuple[Route, float, float]]  # with its subsets or steps, and the cells in each; best first
    factorings = 1
    if spec.method == "exhaustive":
        subsets = _subsets(terms, most)
        routes = [("enumeration", subsets, (height + width) * width + columns)]
        if terms <= MOST_BOUNDED_TERMS and columns < rows:
            # Roughly the subsets that survive the bounds. A GLM, mixed widths and few spare rows loosen them.
            nodes = 10 * 1.23**terms if linear else 2 * (1.45 if np.ptp(pool.widths) else 1.35) ** terms
            nodes = min(nodes * (1 + (columns / (rows - columns)) ** 2), 2**terms)
            routes.append(("bounds", nodes, height * columns / 2))
            setup = 4_000 / width if linear else 10 if shaped else 40_000 / rows  # costs this many subsets
            per_node = 0.5 if linear else 2.0
            if 2 * columns >= rows:  # a training set may be too small for the full model
                per_node += columns / (35 if linear else 2 * width)
            if subsets > setup + nodes * per_node:
                routes.reverse()
    else:
        steps = most if spec.method == "forward" else terms
        routes = [(spec.method, steps, height * columns / (4 if linear else 1))]
        factorings = 1 if linear else steps
    products = rows * max(most * width**2, factorings * columns**2 if rows > columns else 0)
    most_subsets = MOST_SUBSETS_WITH_SHAPE if shaped else MOST_SUBSETS
    for route, count, cells in routes:
        if count <= most_subsets and count * cells <= MOST_CELLS and products <= MOST_PRODUCTS:
            return SearchPlan(route, most)
    ways = "Set a small max_terms" if spec.method == "forward" else "Use method='forward'"
    if spec.method == "exhaustive":
        ways += ", set a small max_terms"
    raise StudyError(
        f"The {spec.method} search over {terms:,} terms and {rows:,} rows is too large to rerun in "
        f"every fold. {ways}, offer fewer terms, or use a Lasso."
    )


def plan_refits(
    pool: TermPool, spec: Search, family: Family, rows: int, copies: int
) -> tuple[SearchPlan, int]:
    """For a search that refits every subset, with their number. A column has `copies` coefficients."""
    terms, most, count = len(pool), _largest_subset(pool, spec, rows), 0
    if spec.method != "exhaustive":
        count = sum(terms - size for size in range(most if spec.method == "forward" else terms))
    elif (count := terms) <= MOST_REFITS:
        count = 0
        for subsets in islice(pool.by_size(), most):
            if (count := count + len(subsets)) > MOST_REFITS:
                break
    width = len(pool.fixed) + (terms if spec.method == "backward" else most) * float(pool.widths.mean())
    if count > MOST_REFITS or count * rows * width * copies > MOST_REFIT_CELLS:
        ways = "Set a small max_terms" if spec.method == "forward" else "Use method='forward', set max_terms,"
        raise StudyError(
            f"The {spec.method} search over {terms:,} terms and {rows:,} rows is too large to rerun in every "
            f"fold: a model of this kind refits each subset, and at most {MOST_REFITS} of them. {ways} "
            "or offer fewer terms."
        )
    return SearchPlan("enumeration" if spec.method == "exhaustive" else spec.method, most), count


def effort(pool: TermPool, plan: SearchPlan, family: Family) -> float:
    """The search's factor in `fit_size`."""
    per_step, growth = (10, 1.25) if family.least_squares else (20, 1.5)
    if plan.route in ("forward", "backward"):
        return per_step * plan.most
    return per_step * plan.most + min(_subsets(len(pool), plan.most), growth ** min(len(pool), 100))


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
    counts = (n * (1 + _subsets(free, plan.most - k)) for (k, free), n in cases.items() if k <= plan.most)
    return sum(counts) - 1  # the empty subset is not tried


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
