"""Flexible formulas to set against a model: its own terms, with curves, interactions and variables added."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from selreport.arrays import Floats, Mask, stream
from selreport.core import FittedModel, Residuals
from selreport.core.products import Standardised, promising_products, promising_singles
from selreport.core.residuals import ROWS_PER_COLUMN
from selreport.findings.features import Feature, MainEffects
from selreport.findings.limits import information
from selreport.formula import Term
from selreport.validation import HeldOut, Validator

MOST_SCREENED = 8
_MOST_WORK = 5e7  # rows x columns², for a challenger with every curve and interaction
MOST_PAIRED = 30  # variables from outside the model, the most promising, whose products are screened too
_LEAST_ROOM = 24  # columns that a screened challenger may add

Pair = tuple[Feature, Feature]  # an interaction; a feature paired with itself stands for its curve


@dataclass(frozen=True)
class Challenger:
    formula: str
    columns: int
    judged_on: Mask | bool = True  # rows; those that played no part in choosing its terms


def used_terms(model: FittedModel) -> list[Term]:
    design, used = model.design, model.used_columns
    return [
        parsed
        for term, parsed in zip(design.terms, design.formula.terms, strict=True)
        if used[term.columns].any()
    ]


def challengers_of(
    model: FittedModel,
    residuals: Residuals,
    held_out: HeldOut,
    validator: Validator,
    main_effects: MainEffects,
) -> list[Challenger] | None:
    """The challengers: fixed where the rows can bear them, else chosen on one half. None if none exists."""
    candidates, rows = validator.candidates, validator.sample.copies.total
    borne = min(information(validator.response, model)[1], rows) / ROWS_PER_COLUMN
    room = min(borne, np.sqrt(_MOST_WORK / len(validator.sample))) / model.coefficients_per_column
    # A variable whose effect is all curve loses as a straight line, and one may have gone down with its
    # candidate. So every candidate's variables are offered, as far as these rows have them.
    offered = {
        name for formula in candidates.formulas.values() for term in formula.terms for name in term.variables
    }
    if candidates.options.exposure:  # fit cannot tell a confounder from a mediator
        offered = set(model.step.variables)
    features, design = main_effects(name for name in validator.sample.columns if name in offered)
    own = [one for one in features if set(one.factor.variables) <= set(model.step.variables)]
    curves = [(one, one) for one in own]
    # One more than there is room for shows that they do not fit, without listing millions.
    products = list(islice(combinations(own, 2), int(room) + len(model.design.terms) + 1))
    additions = [curves, products, curves + products, [(one, one) for one in features]]
    tried = [one for pairs in additions if (one := _extend(model, residuals, pairs))]
    if not tried:
        return None
    challengers = [one for one in tried if one.columns <= room]
    if len(challengers) < len(tried):
        half = held_out.splits.pools.draw(0.5, 1, stream(candidates.options.seed, "challenger"))[0]
        weighted_residuals = [one.scores * half for one in model.all_residuals if one.design is model.design]
        places, columns = [one.columns for one in features], Standardised(design)
        singles, added = (
            np.max([promising_singles(places, columns, one) for one in weighted_residuals], axis=0),
            max(room, _LEAST_ROOM / model.coefficients_per_column),
        )
        pairs = _screened(main_effects, features, own, singles, weighted_residuals, added)
        if not pairs:
            return challengers or None
        found = _extend(model, residuals, pairs, added)
        if (
            found
            and 2 * found.columns * model.coefficients_per_column <= rows
            and (~half & held_out.splits.scored).any()
        ):
            challengers.append(Challenger(found.formula, found.columns, ~half))
    return list({challenger.formula: challenger for challenger in challengers}.values())


def _screened(
    main_effects: MainEffects,
    features: list[Feature],
    own: list[Feature],
    singles: Floats,
    weighted_residuals: list[Floats],
    room: float,
) -> list[Pair]:
    """The additions that stand out from chance, the strongest first; at least one, if any has room."""
    inside = {one.text for one in own}
    alone = {one.text: score for one, score in zip(features, singles, strict=True) if one.text not in inside}
    others = sorted((one for one in features if one.text in alone), key=lambda one: -alone[one.text])
    paired, design = main_effects(name for one in own + others[:MOST_PAIRED] for name in one.factor.variables)
    places, columns = [one.columns for one in paired], Standardised(design)
    scores: Floats = np.max([promising_products(places, columns, one) for one in weighted_residuals], axis=0)
    # The main effect of a variable from outside shows in each of its products too.
    main = np.array([max(alone.get(one.text, 0), 0) for one in paired])
    scores -= np.maximum.outer(main, main)
    np.fill_diagonal(
        scores,
        [
            alone.get(one.text, score if one.distinct > 2 else -np.inf)
            for one, score in zip(paired, scores.diagonal(), strict=True)
        ],
    )
    pairs = np.transpose(np.triu_indices(len(paired)))
    # An addition that is too wide for the rows is left to the nonlinearity check, which tests it whole.
    widths = np.array([len(one.columns) for one in paired])
    fits = np.where(pairs[:, 0] == pairs[:, 1], widths[pairs[:, 0]], widths[pairs].prod(axis=1)) <= room
    pairs = pairs[fits & np.isfinite(scores[*pairs.T])]
    strength = scores[*pairs.T]
    # Among this many terms, chance alone reaches about sqrt(2 log m) - 1/2.
    beyond_chance = int((strength > np.sqrt(2 * np.log(len(pairs) + len(others) + 1)) - 0.5).sum())
    best = pairs[np.argsort(-strength, kind="stable")[: np.clip(beyond_chance, 1, MOST_SCREENED)]]
    return [(paired[i], paired[j]) for i, j in best.tolist()]


def _extend(
    model: FittedModel, residuals: Residuals, pairs: Iterable[Pair], room: float = np.inf
) -> Challenger | None:
    """The model with these additions, skipping any that would add more than `room` columns in all."""
    terms = used_terms(model)
    present = {frozenset(factor.name for factor in term.factors) for term in terms}
    known = {name for term in terms for name in term.variables}
    additions: dict[str, int] = {}  # with the columns that each adds
    replaced: set[str] = set()
    columns = 0
    for a, b in pairs:
        outside = {one.text: len(one.columns) for one in (a, b) if not known >= set(one.factor.variables)}
        more, gone = dict(outside), set()
        if a is not b:
            if {a.text, b.text} in present:
                continue
            more[f"{a.text}:{b.text}"] = len(a.columns) * len(b.columns)
        elif a.bends and frozenset([a.curve]) not in present:
            more[a.curve] = (
                a.finer - a.bins if a.bins else 1 if a.curve_kind == "square" else 2 + bool(outside)
            )
            if a.curve_kind != "square":  # it holds the straight line, and stands in for a stiffer curve
                more.pop(a.text, None)
                gone = {a.text, *(term.name for term in a.written if len(a.written) == 1)}
        if columns + (width := sum(size for text, size in more.items() if text not in additions)) <= room:
            additions |= more
            replaced |= gone
            columns += width
    if not additions:
        return None
    kept = [term for term in terms if term.name not in replaced]
    text = model.formula.spelled(kept, [text for text in additions if text not in replaced])
    return Challenger(text, residuals.rank + columns)
