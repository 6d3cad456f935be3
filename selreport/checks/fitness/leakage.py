"""Could cross-validation be flattered, by a copy of the response or by rows that are not independent?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.checks.finding import finding
from selreport.checks.fitness.consequences import consequence
from selreport.checks.fitness.hidden_structure import copied_rows, counted_copies, undeclared_columns
from selreport.checks.inputs import Case
from selreport.core.metrics import auc
from selreport.data import Column
from selreport.numbers import fixed, percent
from selreport.record.findings import Check
from selreport.record.selection import Status

CAUTION, FAIL = 0.975, 0.995  # one predictor's R², or its AUC for a binary response
JOINTLY = 5e-4  # the share of the deviance that all of them leave
MOST_TRIED = 4  # suspects, each of which costs a cross-validation


class _Leak(NamedTuple):
    status: Status
    message: str
    remedy: str
    effect: tuple[str, float]


def check_leakage(case: Case) -> Check:
    name, strength = _strongest_predictor(case)
    measure = "AUC" if case.contest.target.kind == "binary" else "R²"
    effect = f"{measure} of the strongest single predictor", strength
    leaks = list(_dependence(case))
    if strength >= CAUTION:
        message = (
            f"By itself, {case.label(name)} nearly reproduces the response ({measure} = "
            f"{fixed(strength, 3)})."
        )
        remedy = f"Confirm that {case.label(name)} is known before the outcome is; if not, remove it."
        leaks.insert(0, _Leak("fail" if strength >= FAIL else "caution", message, remedy, effect))
    elif together := _reproduced(case):
        remedy = "Confirm that the predictors are known before the outcome, and are not parts of it."
        leaks.insert(0, _Leak("caution", together, remedy, effect))
    if raised := sorted(
        (leak for leak in leaks if leak.status != "pass"), key=lambda leak: leak.status != "fail"
    )[:3]:
        message, remedy = " ".join(leak.message for leak in raised), " ".join(leak.remedy for leak in raised)
        return finding("leakage", raised[0].status, message, remedy, effect=raised[0].effect)
    message = " ".join(["nothing that was tried changes the result.", *(leak.message for leak in leaks)])
    if not leaks:
        message = "there is no sign of copied rows or of an undeclared ID or date column."
    if name:
        message = f"the strongest single predictor has an {measure} of {fixed(strength, 2)}, and {message}"
    return finding("leakage", "pass", message, effect=effect)


def _reproduced(case: Case) -> str | None:
    """A leak that no single predictor's strength shows."""
    target, step = case.contest.target, case.contest.step(case.index)
    if case.fit.separated and target.kind == "binary":
        rarer = target.y == (target.y.mean() < 0.5)
        if (share := np.mean(np.abs(target.y - step.fitted)[rarer] < 0.05)) >= 0.25:
            return (
                f"The predictors separate the outcome, and foretell {percent(share)} of its rarer value "
                "almost surely."
            )
    elif (left := step.deviance / case.null.steps[0].deviance) < JOINTLY:
        return (
            f"Together, the predictors nearly reproduce the response: they leave {percent(left)} of its "
            "variation."
        )
    return None


def _dependence(case: Case) -> Iterator[_Leak]:
    suspects = [*copied_rows(case), *counted_copies(case), *undeclared_columns(case)]
    if len(suspects) > MOST_TRIED:
        case.approximate(
            f"Of {len(suspects):,} possible IDs and dates, the {MOST_TRIED} most closely tied to the errors "
            "were tried."
        )
    for suspect in sorted(suspects, key=lambda suspect: -suspect.strength)[:MOST_TRIED]:
        if found := consequence(case, suspect):
            message = f"In this table {suspect.found}; {found.change}."
            yield _Leak(found.status, message, suspect.remedy, ("rise in the loss", found.rise))
            if found.status != "pass":  # the other suspects would show the same leak again
                return
        elif suspect.dependent:
            message = (
                f"In this table {suspect.found}, and the model cannot be scored with {suspect.allowing}."
            )
            yield _Leak("caution", message, suspect.remedy, ("rise in the loss", np.nan))


def _strongest_predictor(case: Case) -> tuple[str, float]:
    """By R², on the scale scored or the scale fitted; for a binary response, by AUC."""
    target, columns, outcome = case.contest.target, case.contest.sample.columns, case.fit.outcome
    in_terms = {name for term in case.fit.design.terms for name in term.variables}
    scales = [target.y] if outcome.scale is None else [target.y, outcome.y]
    centred = [(y - y.mean()) / np.linalg.norm(y - y.mean()) for y in scales]
    names = sorted(in_terms.intersection(case.variables))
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
