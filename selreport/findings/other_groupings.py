"""Formulas with fewer random effects than the model has, or with one more, tried on the study's folds."""

from dataclasses import replace
from typing import Any

import numpy as np

from selreport.core import FittedModel
from selreport.errors import SelreportError
from selreport.findings.group_errors import intercept_of
from selreport.formula import Designs, Formula
from selreport.formula.model import RandomTerm
from selreport.models.mixed.groups import term_effects
from selreport.validation import CVResults, Validator


def without_singular(model: FittedModel, results: CVResults, validator: Validator) -> dict[str, Any] | None:
    """Correlations go first, then one effect at a time, until no bracket is singular."""
    simpler = model
    try:
        while singular := [one.term for one in term_effects(simpler) if one.singular]:
            brackets = [
                bracket
                for term in simpler.formula.random
                for bracket in (_simplified(term) if term is singular[-1] else [_bracket(term, term.effects)])
            ]
            text = replace(simpler.formula, random=()).spelled(simpler.formula.terms, brackets)
            simpler = validator.fit_other(text, model)
        return _tried(simpler.formula.text, model, results, validator) | {"plain": not simpler.formula.random}
    except SelreportError:
        return None


def with_intercepts(
    column: str, model: FittedModel, results: CVResults, validator: Validator
) -> dict[str, Any] | None:
    """None where random effects do not go with the model or the study."""
    sample, candidates = validator.sample, validator.candidates
    labels = candidates.table.labels(column)[sample.origins]
    if model.penalised or model.family.joint or candidates.options.impute or labels.isna().any():
        return None
    if sample.counts is not None:  # a mixed model would take a bundle's count for its precision
        return None
    sample = replace(sample, columns={column: labels} | dict(sample.columns))
    designs = Designs(
        sample.columns, sample.rows, validator.response.tallied() if model.formula.weighed else None
    )
    text = model.formula.spelled(model.formula.terms, [intercept_of([column])])
    try:
        return _tried(text, model, results, replace(validator, sample=sample, designs=designs))
    except SelreportError:
        return None


def _tried(text: str, model: FittedModel, results: CVResults, validator: Validator) -> dict[str, Any]:
    run = validator.run_others([text], model.family, results.splits)
    change = run.criterion("aic")[0] - 2 * (model.step.k - (model.step.loglik or np.nan))
    return {"formula": text, "loss": run.losses.means[0], "aic_change": float(change)}


def _simplified(term: RandomTerm) -> list[str]:
    """Its effects without their correlations; nothing if it has only one."""
    effects = term.effects
    parts = [replace(effects, terms=())] if effects.intercept else []
    parts += [replace(effects, intercept=False, terms=(one,)) for one in effects.terms]
    return [_bracket(term, one) for one in parts] if parts[1:] else []


def _bracket(term: RandomTerm, effects: Formula) -> str:
    left = " + ".join(["1" if effects.intercept else "0", *(one.name for one in effects.terms)])
    return f"({left}{intercept_of(term.grouping).removeprefix('(1')}"
