"""Flexible formulas to set against a model: its own terms, with curves and interactions added."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np

from selreport.arrays import Mask
from selreport.diagnostics.case import Case
from selreport.diagnostics.features import Feature, Standardised, main_effects, promising_products
from selreport.diagnostics.nonlinearity import curve
from selreport.fitting.residuals import ROWS_PER_COLUMN, Residuals
from selreport.formula import Term
from selreport.resampling.units import stream

MOST_SCREENED = 8
_MOST_WORK = 5e7  # rows x columns², for a challenger with every curve and interaction


@dataclass(frozen=True)
class Challenger:
    formula: str
    columns: int
    judged_on: Mask | bool = True  # rows; those that played no part in choosing its terms


def used_terms(case: Case) -> list[Term]:
    design = case.fit.design
    used = np.nan_to_num(case.fit.coefficients) != 0
    return [
        parsed
        for term, parsed in zip(design.terms, design.formula.terms, strict=True)
        if used[term.columns].any()
    ]


def challengers_of(case: Case, residuals: Residuals) -> list[Challenger]:
    """Fixed in advance where the rows can bear them; otherwise chosen on one half of the rows."""
    contest, target = case.contest, case.contest.target
    rows = len(contest.sample)
    evidence = min(target.events(), rows) if target.binomial else rows
    room = min(evidence / ROWS_PER_COLUMN, np.sqrt(_MOST_WORK / rows))
    features = main_effects(case, case.variables)[0]
    curves, products = [(one, one) for one in features], list(combinations(features, 2))
    everything = _extend(case, residuals, curves + products)
    tried = [_extend(case, residuals, curves), _extend(case, residuals, products), everything]
    if case.fit.origin != "penalty":
        # A variable whose effect is all curve, or all interaction, loses as a straight line.
        variables = dict.fromkeys(
            name for index in [case.index, *contest.fitted] for name in contest.step(index).variables
        )
        wider = main_effects(case, variables)[0] if len(case.variables) < len(variables) <= 30 else []
        tried.append(_extend(case, residuals, [(one, one) for one in wider]))
    challengers = [one for one in tried if one and one.columns <= room]
    if everything and everything.columns > room and (screened := _screened(case, residuals)):
        challengers.append(screened)
    return list({challenger.formula: challenger for challenger in challengers}.values())


def _screened(case: Case, residuals: Residuals) -> Challenger | None:
    half = case.contest.splits.pools.draw(0.5, 1, stream(case.contest.options.seed, "challenger"))[0]
    features, design = main_effects(case, case.variables)
    scores = promising_products(Standardised(design), residuals.root, residuals.working, half)
    pairs = [(a, b) for a, b in combinations_with_replacement(features, 2) if a is not b or a.distinct > 2]
    strength = np.array(
        [scores[a.columns[0] : a.columns[-1] + 1, b.columns[0] : b.columns[-1] + 1].max() for a, b in pairs]
    )
    order = np.argsort(-strength, kind="stable")
    # Among this many terms, chance alone reaches about sqrt(2 log m).
    beyond_chance = int((strength > np.sqrt(2 * np.log(len(pairs) + 1))).sum())
    found = _extend(
        case, residuals, [pairs[place] for place in order[: np.clip(beyond_chance, 1, MOST_SCREENED)]]
    )
    if found is None or 2 * found.columns > residuals.rows or not (~half & case.contest.splits.scored).any():
        return None
    return Challenger(found.formula, found.columns, ~half)


def _extend(case: Case, residuals: Residuals, pairs: list[tuple[Feature, Feature]]) -> Challenger | None:
    """The model with these additions; a feature paired with itself stands for its curve."""
    terms = used_terms(case)
    present = {frozenset(factor.name for factor in term.factors) for term in terms}
    linear = {term.name for term in terms}
    known = set(case.variables)
    additions, columns, replaced = [], residuals.rank, set()
    for a, b in pairs:
        if a is not b:
            if {a.text, b.text} not in present:
                additions.append(f"{a.text}:{b.text}")
                columns += len(a.columns) * len(b.columns)
        elif a.distinct > 2 and (a.text in linear or a.variable not in known):
            additions += [curve(a)] if a.distinct >= 10 or a.text in linear else [a.text, curve(a)]
            columns += 2 + (a.text not in linear)
            if a.distinct >= 10:
                replaced.add(a.text)
        elif a.variable not in known:
            additions.append(a.text)
            columns += len(a.columns)
    if not additions:
        return None
    kept = case.fit.design.formula.with_terms([term for term in terms if term.name not in replaced])
    return Challenger(" + ".join([kept.text, *additions]).replace("~ 1 + ", "~ ", 1), columns)
