"""Where the model may be used: its inputs, the ranges seen, and what to monitor."""

from typing import Literal

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.checks.fitness.sample_size import CUSTOMARY, coefficients, information
from selreport.checks.inputs import Case
from selreport.data import clock
from selreport.record.findings import Limits, Monitoring, Performance, Segment, Variable
from selreport.validation.evidence import cost_of
from selreport.validation.units import stream

MOST_VARIABLES = 60
MOST_LEVELS = 12
WORTHWHILE = 0.02  # the share of error that twice the rows must remove


def operational_limits(case: Case, segments: list[Segment], performance: Performance) -> Limits:
    contest, step = case.contest, case.contest.step(case.index)
    counted: Literal["rows", "events", "groups"]
    counted, amount = information(case)
    if case.units.kind == "group" and case.units.count < amount:
        counted, amount = "groups", case.units.count
    per_parameter = amount / coefficients(case)
    thin = per_parameter < CUSTOMARY
    collect: Literal["rows", "events", "groups", "segment", "predictors"] = "predictors"
    if thin or (performance.doubling_gain or 0) >= WORTHWHILE or performance.shortfall == "too few rows":
        collect = counted
    elif any(segment.weak for segment in segments):
        collect = "segment"
    return Limits(
        variables=[_variable(case, name) for name in case.variables[:MOST_VARIABLES]],
        variable_count=len(case.variables),
        cost=cost_of(case.variables, contest.options.costs),
        per_parameter=per_parameter,
        counted=counted,
        thin=thin,
        predicted_range=(step.fitted.min(), step.fitted.max()),
        segments=segments,
        monitoring=_monitoring(case),
        collect_next=collect,
    )


def _variable(case: Case, name: str) -> Variable:
    column, cost = case.contest.sample.columns[name], case.contest.options.costs.get(name)
    terms = [term for term in case.fit.design.terms if name in term.variables]
    if column.dtype.kind == "f" and terms and terms[0].name in (f"factor({name})", f"C({name})"):
        column = pd.Categorical(column).rename_categories("{:.15g}".format)
    if isinstance(column, pd.Categorical):
        sizes = np.bincount(column.codes)
        levels = [str(column.categories[code]) for code in np.argsort(-sizes, kind="stable") if sizes[code]]
        return Variable(
            name=name,
            low=None,
            high=None,
            usual=None,
            levels=levels[:MOST_LEVELS],
            level_count=len(levels),
            cost=cost,
        )
    if column.dtype.kind == "M":
        column = clock(np.asanyarray(column))
        span = " to ".join(str(end.astype("datetime64[D]")) for end in (column.min(), column.max()))
        return Variable(name=name, low=None, high=None, usual=None, levels=[span], level_count=1, cost=cost)
    low, *usual, high = np.quantile(column.astype(float, copy=False), [0, 0.01, 0.99, 1]).tolist()
    return Variable(name=name, low=low, high=high, usual=tuple(usual), levels=[], level_count=0, cost=cost)


def _monitoring(case: Case) -> Monitoring:
    """Limits that a batch of held-out rows passes 99 times in 100."""
    contest, target, scored = case.contest, case.contest.target, case.contest.splits.scored
    batch = 100
    if target.kind == "binary":  # enough to expect ten events
        batch *= int(min(100, np.ceil(0.1 / min(target.mean(target.y), target.mean(1 - target.y)))))
    weights, units = target.weights[scored], case.units.take(scored)
    # Later batches come from the population, however these rows were drawn from it.
    shares, precisions = case.fit.outcome.shares[scored], case.fit.outcome.precisions[scored]
    drawn = stream(contest.options.seed, "monitoring").choice(
        len(weights),
        (max(500, 300_000 // batch), batch),
        p=None if target.sampling is None else shares / shares.sum(),
    )

    def deviations(values: Floats) -> tuple[float, Floats]:
        centre = float(weights @ values / weights.sum())
        # Dependence widens a batch's spread, and the centre is itself only an estimate.
        widening = np.sqrt(units.design_effect(values, weights) * (1 + batch / len(values)))
        means = (values * precisions)[drawn].sum(axis=1) / precisions[drawn].sum(axis=1)
        return centre, (means - centre) * widening

    loss, loss_spread = deviations(contest.row_losses[case.index][scored])
    bias, bias_spread = deviations((target.y - case.held_out)[scored])
    return Monitoring(
        batch=batch,
        loss_limit=loss + np.quantile(loss_spread, 0.99),
        bias_limit=np.quantile(np.abs(bias + bias_spread), 0.99),
    )
