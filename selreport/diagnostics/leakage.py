"""Could cross-validation be flattered, by a copy of the response or by rows that are not independent?"""

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.data import Column
from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding
from selreport.diagnostics.hidden_structure import Leak, copied_rows, undeclared_columns
from selreport.fitting.losses import auc
from selreport.numbers import fixed
from selreport.record.findings import Check

CAUTION, FAIL = 0.975, 0.995  # one predictor's R², or its AUC for a binary response


def check_leakage(case: Case) -> Check:
    name, strength = _strongest_predictor(case)
    measure = "AUC" if case.contest.target.kind == "binary" else "R²"
    effect = f"{measure} of the strongest single predictor", strength
    leaks = [*copied_rows(case), *undeclared_columns(case)]
    if strength >= CAUTION:
        message = (
            f"{case.label(name)} alone nearly reproduces the response ({measure} = {fixed(strength, 3)})."
        )
        remedy = f"Confirm that {case.label(name)} is known before the outcome is; if not, remove it."
        leaks.insert(0, Leak(strength >= FAIL, message, remedy, effect))
    if not leaks:
        message = "there is no sign of copied rows or of an undeclared ID or date column."
        if name:
            message = (
                f"the strongest single predictor has an {measure} of {fixed(strength, 2)}, and {message}"
            )
        return finding("leakage", "pass", message, effect=effect)
    leaks = sorted(leaks, key=lambda leak: not leak.grave)[:3]
    message, remedy = " ".join(leak.message for leak in leaks), " ".join(leak.remedy for leak in leaks)
    return finding(
        "leakage", "fail" if leaks[0].grave else "caution", message, remedy, effect=leaks[0].effect
    )


def _strongest_predictor(case: Case) -> tuple[str, float]:
    """By R², on the scale scored or the scale fitted; for a binary response, by AUC."""
    target, columns, outcome = case.contest.target, case.contest.sample.columns, case.fit.outcome
    in_terms = {name for term in case.fit.design.terms for name in term.variables}
    scales = [target.y] if outcome.scale is None else [target.y, outcome.y]
    centred = [(y - y.mean()) / np.linalg.norm(y - y.mean()) for y in scales]
    names = [name for name in case.variables if name in in_terms]
    strengths = {name: max(_explained(columns[name], y) for y in centred) for name in names}
    if target.kind == "binary":
        leaders = sorted(names, key=lambda name: -strengths[name])[:3]
        areas = {name: auc(target.y, _scores(columns[name], target.y), target.weights) for name in leaders}
        strengths = {name: max(area, 1 - area) for name, area in areas.items()}
    return max(strengths.items(), key=lambda pair: pair[1], default=("", 0.0))


def _scores(column: Column, y: Floats) -> Floats:
    """The column as numbers; a level is scored by its mean response."""
    if isinstance(column, pd.Categorical):
        return (np.bincount(column.codes, y) / np.bincount(column.codes).clip(1))[column.codes]
    return column.astype(float)


def _explained(column: Column, unit_y: Floats) -> float:
    values = _scores(column, unit_y)
    values -= values.mean()
    return float((values @ unit_y) ** 2 / (values @ values)) if values.any() else 0.0
