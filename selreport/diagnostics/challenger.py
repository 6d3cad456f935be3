"""Would curves and interactions of the same variables predict materially better?"""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np

from selreport.arrays import Mask
from selreport.diagnostics.case import Case
from selreport.diagnostics.features import Feature, main_effects, promising_products, standardised
from selreport.diagnostics.finding import PENALISED, finding, not_assessed
from selreport.diagnostics.nonlinearity import curve
from selreport.errors import SelreportError
from selreport.fitting.inference import two_sided
from selreport.fitting.residuals import ROWS_PER_COLUMN, Residuals
from selreport.formula import Term
from selreport.record.findings import Benchmark, Check
from selreport.record.selection import Status
from selreport.resampling.units import UnitLosses, stream
from selreport.selection.evidence import versus

CAUTION, FAIL = 0.02, 0.05  # of the loss
SIGNIFICANT = 0.025  # one-sided; a needless term costs error, which more than offsets trying up to four
MOST_SCREENED = 8
_MOST_WORK = 5e7  # rows x columns², for a challenger with every curve and interaction
_ALL_REPEATS = 20_000  # rows


@dataclass(frozen=True)
class Challenger:
    formula: str
    columns: int
    judged_on: Mask | bool = True  # rows; those that played no part in choosing its terms


def check_challenger(case: Case) -> tuple[Check, Benchmark | None]:
    if case.residuals is None:
        return not_assessed(
            "challenger", PENALISED.replace("leave residuals that can be tested", "support a larger one")
        ), None
    contest = case.contest
    challengers = _challengers(case, case.residuals)
    if not challengers:
        return not_assessed(
            "challenger", "There is no curve or interaction to add, or too few rows to fit one."
        ), None
    formulas = {str(place): challenger.formula for place, challenger in enumerate(challengers)}
    if case.fit.origin != "formula":
        # The terms were chosen on all rows, which flatters any formula made of them. So both sides get them.
        formulas["own"] = case.fit.design.formula.with_terms(_terms(case)).text
    splits = contest.splits if len(contest.sample) <= _ALL_REPEATS else contest.splits.first_repeat()
    try:
        side = contest.side_contest({name: case.model(text) for name, text in formulas.items()}, splits)
    except SelreportError:
        return not_assessed(
            "challenger", "No model with added curves and interactions can be fitted to these rows."
        ), None
    own = side.row_losses[-1]
    if case.fit.origin == "formula":
        own = np.where(
            splits.scored,
            contest.target.losses(contest.predicted(case.index)[: splits.repeats]).mean(axis=0),
            0,
        )
    pairs = {
        place: contest.paired(own, side.row_losses[place], challenger.judged_on)
        for place, challenger in enumerate(challengers)
    }
    pairs = {
        place: pair for place, pair in pairs.items() if np.isfinite(pair.means).all() and pair.means[0] > 0
    }
    if not pairs:
        return not_assessed(
            "challenger", "No model with added curves and interactions can be fitted to these rows."
        ), None

    def p_of(pair: UnitLosses) -> float:
        gain = pair.means[0] - pair.means[1]
        p = float(two_sided(gain / pair.errors(0)[1], len(pair.weights) - 1)) / 2
        return p if gain > 0 else 1 - p

    place = min(
        pairs,
        key=lambda place: (
            not p_of(pairs[place]) < SIGNIFICANT,
            pairs[place].means[1] / pairs[place].means[0],
        ),
    )
    pair, challenger = pairs[place], challengers[place]
    if splits is not contest.splits or case.fit.origin != "formula" or challenger.judged_on is not True:
        case.approximate(
            "The challenger is compared with the defended terms on part of the rows or repeats, or with "
            "those "
            "terms held fixed; its error is the defended model's times the ratio found there."
        )
    return _judge(case, challenger.formula, pair, p_of(pair))


def _judge(case: Case, formula: str, pair: UnitLosses, p: float) -> tuple[Check, Benchmark]:
    own = case.contest.losses.means[case.index]
    error, gap_se = (value * own / pair.means[0] for value in (pair.means[1], pair.errors(0)[1]))
    gain = 1 - pair.means[1] / pair.means[0]
    better = p < SIGNIFICANT and versus(error - own, gap_se, own) == "better"
    status: Status = "pass" if not better or gain < CAUTION else "caution" if gain < FAIL else "fail"
    errors = f"{case.error_name} of {case.error(error)} against {case.error(own)}"
    message = (
        "A model with curves or interactions in the candidates’ variables predicts better, with a "
        "cross-validated "
        f"{errors}."
    )
    if status == "pass" and gain >= CAUTION:
        message = f"curves and interactions give a cross-validated {errors}, but that gain could be chance."
    elif status == "pass":
        message = f"adding curves and interactions brings no material gain, with a cross-validated {errors}."
    effect = f"share of {case.error_name} removed", case.reduction(error, own)
    check = finding(
        "challenger", status, message, f"Add this candidate and compare again: {formula}", p=p, effect=effect
    )
    standing = (
        "better"
        if better
        else "worse"
        if versus(error - own, gap_se, own) == "worse"
        else "indistinguishable"
    )
    return check, Benchmark(
        formula=formula, cv_mean=error, gap=error - own, gap_se=gap_se, versus_selected=standing
    )


def _terms(case: Case) -> list[Term]:
    design = case.fit.design
    used = np.nan_to_num(case.fit.coefficients) != 0
    return [
        parsed
        for term, parsed in zip(design.terms, design.formula.terms, strict=True)
        if used[term.columns].any()
    ]


def _challengers(case: Case, residuals: Residuals) -> list[Challenger]:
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
    scores = promising_products(standardised(design), residuals.root, residuals.working, half)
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
    terms = _terms(case)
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
