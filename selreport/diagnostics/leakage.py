"""Could cross-validation be flattered, by a copy of the response or by rows that are not independent?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.data import Column
from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding
from selreport.diagnostics.hidden_structure import Leak, copied_rows, undeclared_columns
from selreport.fitting.losses import auc
from selreport.numbers import fixed
from selreport.record.findings import Check, Performance

CAUTION, FAIL = 0.975, 0.995  # one predictor's R², or its AUC for a binary response
SHORTFALL = 1.1  # the sealed test's loss over the expected one


def check_leakage(case: Case, performance: Performance) -> Check:
    name, strength = _strongest_predictor(case)
    measure = "AUC" if case.contest.target.kind == "binary" else "R²"
    effect = f"{measure} of the strongest single predictor", strength
    leaks = [*_worse_when_sealed(case, performance), *copied_rows(case), *undeclared_columns(case)]
    if strength >= CAUTION:
        message = (
            f"By itself, {case.label(name)} nearly reproduces the response ({measure} = "
            f"{fixed(strength, 3)})."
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


def _worse_when_sealed(case: Case, performance: Performance) -> Iterator[Leak]:
    """Whatever the cause, a test set that does much worse shows that the folds were too kind."""
    test, expected = performance.test, performance.expected.estimate
    if test and test.versus_expected == "worse" and test.loss.estimate >= SHORTFALL * expected > 0:
        errors = f"{case.error(test.loss.estimate)} against an expected {case.error(expected)}"
        message = (
            f"Cross-validation was too hopeful: on the sealed test set the {case.error_name} is {errors}."
        )
        remedy = "Plan on the test set's error, and find how its rows differ: by drift, new groups or a leak."
        yield Leak(False, message, remedy, ("test loss over expected loss", test.loss.estimate / expected))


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
