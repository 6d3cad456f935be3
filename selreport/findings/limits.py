"""Where the model may be used: its inputs, and the ranges seen."""

from typing import Literal

import numpy as np
import pandas as pd

from selreport.core import FittedModel, Response, Sample
from selreport.data import Column, clock
from selreport.findings.prepared import present, side_with
from selreport.formula import Term
from selreport.formula.gaps import GAP
from selreport.record.findings import Limits, Performance, Segment, Variable
from selreport.validation import HeldOut, Validator
from selreport.validation.evidence import cost_of

MOST_VARIABLES = 60
MOST_LEVELS = 12
CUSTOMARY = 10  # rows or events for each coefficient
WORTHWHILE = 0.02  # the share of error that twice the rows must remove


def information(response: Response, model: FittedModel) -> tuple[Literal["rows", "events"], float]:
    """What limits the fit: the rows, or the events if those are fewer; by Kish's rule if sampled."""
    (counted, counts), shares = response.information(), response.copies.each(model.outcome.shares)
    return counted, float((counts @ shares) ** 2 / (counts @ shares**2))


def coefficient_count(model: FittedModel) -> float:
    return max(1, model.step.k - model.family.extra_parameters)


def operational_limits(
    model: FittedModel,
    held_out: HeldOut,
    validator: Validator,
    segments: list[Segment],
    performance: Performance,
) -> Limits:
    step, options = model.step, validator.candidates.options
    counted: Literal["rows", "events", "groups"]
    counted, amount = information(validator.response, model)
    if held_out.units.kind == "group" and held_out.units.count < amount:
        counted, amount = "groups", held_out.units.count
    per_parameter = amount / coefficient_count(model)
    thin = per_parameter < CUSTOMARY
    collect: Literal["rows", "events", "groups", "segment", "predictors"] = "predictors"
    if thin or (performance.doubling_gain or 0) >= WORTHWHILE or performance.shortfall == "too few rows":
        collect = counted
    elif any(segment.weak for segment in segments):
        collect = "segment"
    return Limits(
        variables=[
            _variable(model, name, validator.sample, options.costs.get(name))
            for name in step.variables[:MOST_VARIABLES]
        ],
        variable_count=len(step.variables),
        other_ranges={
            name: _range(validator.sample.values(name)) for name in step.variables[MOST_VARIABLES:]
        },
        cost=cost_of(step.variables, options.costs),
        per_parameter=per_parameter,
        counted=counted,
        thin=thin,
        predicted_range=(step.fitted.min(), step.fitted.max()),
        segments=segments,
        collect_next=collect,
    )


def _variable(model: FittedModel, name: str, sample: Sample, cost: float | None) -> Variable:
    term = next(
        (term for term in side_with(model.design, name).formula.terms if name in term.variables), None
    )
    gaps = sample.copies.count(pd.isna(sample.columns[name]) & ~sample.filled([name]))
    column, copies = present(sample.values(name)), sample.copies_with(name)
    if column.dtype.kind == "f" and term and _is_factor(term):
        column = pd.Categorical(column).rename_categories("{:.15g}".format)
    low = high = usual = None
    levels = []
    if not len(column):
        levels = [GAP]
    elif isinstance(column, pd.Categorical):
        sizes = copies.tally(column.codes)
        levels = [str(column.categories[code]) for code in np.argsort(-sizes, kind="stable") if sizes[code]]
    elif column.dtype.kind == "M":
        days = clock(np.asanyarray(column)).astype("datetime64[D]")
        levels = [f"{days.min()} to {days.max()}"]
    else:
        low, *usual, high = copies.quantile(column.astype(float, copy=False), [0, 0.01, 0.99, 1]).tolist()
    return Variable(
        name=name,
        low=low,
        high=high,
        usual=usual and tuple(usual),
        levels=levels[:MOST_LEVELS],
        level_count=len(levels),
        cost=cost,
        gaps=gaps,
    )


def _range(column: Column) -> tuple[float, float] | None:
    if isinstance(column := present(column), pd.Categorical) or not len(column):
        return None
    values = (
        clock(np.asanyarray(column)).astype("M8[D]").astype(float) if column.dtype.kind == "M" else column
    )
    return float(values.min()), float(values.max())


def _is_factor(term: Term) -> bool:
    """Whether the term takes a variable's own values as levels, as factor(x) does."""
    factor, *others = term.factors
    called = not others and factor.kind == "call" and factor.value in ("factor", "C", "addNA", "lump")
    return called and factor.args[0].kind == "column"


def absolute_errors(
    response: Response, held_out: HeldOut
) -> dict[Literal["median", "p90", "p99"], float] | None:
    if response.is_binary or response.levels:
        return None
    sizes, levels = np.abs(response.y - held_out.predicted)[:, held_out.scored], [0.5, 0.9, 0.99]
    if response.sampling is None:
        copies = response.copies.take(np.tile(np.flatnonzero(held_out.scored), len(sizes)))
        median, p90, p99 = copies.quantile(sizes.ravel(), levels).tolist()
    else:
        shares = np.broadcast_to(response.sampling[held_out.scored], sizes.shape)
        median, p90, p99 = np.quantile(sizes, levels, weights=shares, method="inverted_cdf").tolist()
    return {"median": median, "p90": p90, "p99": p99}
