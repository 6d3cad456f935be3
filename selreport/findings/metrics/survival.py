"""The measures of a risk that is predicted for censored rows."""

from dataclasses import replace
from typing import cast

import numpy as np

from selreport.core.censoring import risk_by
from selreport.findings.agreement import CensoredAgreement
from selreport.findings.metrics import breakdown, calibration, errors, ranking
from selreport.findings.metrics.concordance import concordance
from selreport.findings.metrics.estimates import Estimate, Scored, spread, wilson
from selreport.record.metrics import Cell


def measures(rows: Scored, *, ranks: bool) -> dict[str, Estimate]:
    """Those at the horizon are left out if no row was followed to it."""
    own, found = cast(CensoredAgreement, rows.agreement), {}
    if ranks:
        value, influence = concordance(own.follow_up, rows.repeats[0], own.case_weights, rows.folds)
        if np.isfinite(value):
            found["concordance"] = ranking.bounded(
                value, influence, rows, own.follow_up[:, 1], own.case_weights
            )
        found |= {name: one for name, one in ranking.discrimination(rows).items() if name == "auc"}
    if own.weights.any():
        found["brier"] = errors.brier(rows)
    return found | {"observed_expected": calibration.observed_expected(replace(rows, agreement=own.followed))}


def grades(rows: Scored, events: float) -> list[Cell]:
    """Kaplan and Meier's risk in groups of the predicted one; a group that ends too early has none."""
    own, cells = cast(CensoredAgreement, rows.agreement), []
    every_row = replace(rows, agreement=replace(own, weights=own.case_weights))
    for level, places in breakdown.grades(every_row, events):
        weights, follow_up, units = own.case_weights[places], own.follow_up[places], rows.units.take(places)
        risk, influence = risk_by(follow_up, weights, own.horizon)
        expected, (error, t) = (
            float(np.average(own.predicted[places], weights=weights)),
            spread(influence, units),
        )
        known = (follow_up[:, 1] == 1) | (follow_up[:, 0] >= own.horizon)
        trials = risk * (1 - risk) / error**2 if error > 1e-9 else np.count_nonzero(units.totals(known * 1.0))
        if not np.isfinite(risk):
            continue
        observed = np.array([risk, *wilson(risk, float(trials), t)])
        if measure := breakdown.as_measure(*observed):
            ratio = breakdown.as_measure(*observed / expected) if expected > 1e-9 else None
            cells.append(
                Cell(level=level, rows=len(places), observed=measure, expected=expected, ratio=ratio)
            )
    return cells
