"""Scenarios for a model whose family makes its prediction from several linear predictors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints
from selreport.core import FittedModel
from selreport.core.basis import find_aliases
from selreport.core.model import Predictor
from selreport.data import Column, Columns
from selreport.findings.scenarios import MOST_ROWS, Average, Scenarios, averaged_rows
from selreport.formula import Design, apply_blueprint
from selreport.validation import Validator

_NUDGE = 1e-5

Built = list[tuple[Floats, Floats]]  # each predictor's columns, and its values


class JointScenarios(Scenarios):
    """Of a model of classes, the averages have a row for each class's probability."""

    def __init__(self, model: FittedModel, validator: Validator, most_rows: int = MOST_ROWS) -> None:
        self.model, self.coefficients = model, np.nan_to_num(np.asarray(model.coefficients))
        self.functions, self.transformed = validator.candidates.options.functions, False
        self.rows = averaged_rows(validator.sample, most_rows)
        self.columns = {name: validator.sample.columns[name] for name in model.formula.variables}
        self.weights = (shares := model.outcome.singly(self.rows).shares) / shares.sum()
        self.fitted, self.predictors = model.step.fitted[self.rows], model.linear_predictors
        terms = model.design.terms if model.formula.strata else model.design.all_terms
        self.interacting = {name for term in terms if term.variables[1:] for name in term.variables}
        self.without_ratio = {name for factor in model.formula.strata for name in factor.variables}
        self._relations = {one.design: _relations(one.design) for one in self.predictors}
        # A column that only the strata determine has no effect of its own to give.
        lost = ~model.used_columns & ~(self._relations[model.design] == -1).any(axis=0)
        self._absorbed = {
            name for term in model.design.terms if lost[term.columns].any() for name in term.variables
        }

    def averages(self, settings: Mapping[str, Column]) -> dict[str, list[Average]]:
        return {
            name: [self.average_with({name: values[[turn]]}) for turn in range(len(values))]
            for name, values in settings.items()
        }

    def average_with(self, held: Columns) -> Average:
        """NaN if the rows fitted do not determine it."""
        first = np.zeros(len(self.rows), dtype=np.intp)
        built = self._predictors({name: value[first] for name, value in held.items()})
        etas, family = [eta for _, eta in built], self.model.family
        nudges = _NUDGE * np.eye(len(etas))[:, :, None]
        ups, downs = ([family.combine(list(etas + sign * one)) for one in nudges] for sign in (1, -1))

        def average(value: Floats, slopes: list[Floats]) -> Floats:
            parts = (
                (self.weights * slope.T) @ matrix for slope, (matrix, _) in zip(slopes, built, strict=True)
            )
            return np.hstack([(self.weights @ value)[..., None], *parts])

        slopes: list[Floats] = [(up - down) / (2 * _NUDGE) for up, down in zip(ups, downs, strict=True)]
        mean = average(family.combine(etas), slopes)
        if self._absorbed & held.keys() or not all(map(self._keeps_relations, self.predictors, built)):
            mean[..., 0] = np.nan
        scales = [average(*family.ratio_scale(etas, place)) for place in range(len(np.atleast_2d(mean)))]
        return Average(np.reshape(scales, mean.shape), mean, mean)

    def shuffled(self, name: str, order: Ints) -> Floats:
        built = self._predictors({name: self.columns[name][self.rows[order]]})
        return self.model.family.combine([eta for _, eta in built])

    def _predictors(self, changed: Columns) -> Built:
        table = {name: column[self.rows] for name, column in self.columns.items()} | changed
        index = pd.RangeIndex(len(self.rows))
        sides = {one: apply_blueprint(one.blueprint, table, index, self.functions) for one in self._relations}
        built: Built = []
        for one in self.predictors:
            matrix, offset = sides[one.design]
            eta = matrix @ self.coefficients[one.places]
            built.append((matrix, eta if one.offset is None or offset is None else eta + offset))
        return built

    def _keeps_relations(self, predictor: Predictor, built: tuple[Floats, Floats]) -> bool:
        relations, matrix = self._relations[predictor.design], built[0]
        return bool((np.abs(matrix @ relations.T) <= 1e-7 * np.abs(matrix) @ np.abs(relations).T).all())


def _relations(design: Design) -> Floats:
    """For each aliased column, the combination of columns that is zero in every row."""
    places = {name: place for place, name in enumerate(design.columns)}
    aliases = find_aliases(design)
    relations = np.zeros((len(aliases), len(places)))
    for row, alias in zip(relations, aliases, strict=True):
        row[[places[name] for name in (alias.term, *alias.equals)]] = -1, *alias.equals.values()
    return relations


def make_scenarios(model: FittedModel, validator: Validator, most_rows: int = MOST_ROWS) -> Scenarios:
    if model.family.joint:
        return JointScenarios(model, validator, most_rows)
    return Scenarios(model, np.asarray(model.coefficients), validator, most_rows)
