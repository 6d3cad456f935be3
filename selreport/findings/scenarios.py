"""A model's predictions when one variable is set to other values, and the rest stay as observed."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, stream
from selreport.core import FittedModel, Outcome, Sample, Uncertainty
from selreport.core.outcome import back_transform
from selreport.core.pooling import Pooled
from selreport.data import Column, Columns
from selreport.formula import apply_blueprint
from selreport.validation import Validator

MOST_ROWS = 20_000  # to average over

Mean = Callable[[Floats], Floats]
Key = TypeVar("Key")


class Average(NamedTuple):
    """Over the rows, in one scenario. Each is the value, followed by its gradient in the coefficients.

    If it is pooled, the value in each imputation follows.
    """

    eta: Floats
    mean: Floats  # as `predict` gives it
    original: Floats  # in the outcome's own units, even if every candidate models a log or root of it

    def each_class(self) -> list["Average"]:
        """Of a model of classes, every field has a first axis for them."""
        return [self] if self.mean.ndim == 1 else [Average(*one) for one in zip(*self, strict=True)]


class Scenarios:
    def __init__(
        self, model: FittedModel, coefficients: Floats, validator: Validator, most_rows: int = MOST_ROWS
    ) -> None:
        design, outcome, sample = model.design, model.outcome, validator.sample
        self.model, self.coefficients = model, np.nan_to_num(coefficients)
        self.functions = validator.candidates.options.functions
        self.rows = averaged_rows(sample, most_rows)
        self.columns = {name: sample.columns[name] for name in model.formula.variables}
        self.matrix = design.matrix(self.rows)
        self.eta, self.offset = model.eta[self.rows], model.offset[self.rows]
        # A mixed model's rows keep their groups' estimated effects.
        self.of_groups = self.eta - self.offset - self.matrix @ self.coefficients if design.random else 0
        # A proportion stands for its trials, but a precision weight says nothing of how common a row is.
        averaged = outcome.singly(self.rows)
        weights = averaged.weights if validator.response.is_probability else averaged.shares
        self.weights = weights / weights.sum()
        self.centre = self.weights @ self.matrix

        scale = model.formula.response.scale
        self.transformed = bool(
            scale and scale.function != "identity" and not outcome.scale and model.family.link.additive
        )
        self.mean = _mean_of(outcome, model.eta)
        self.original = _mean_of(replace(outcome, scale=scale), model.eta) if self.transformed else self.mean
        self.fitted = self.mean(self.eta)
        self.without_ratio: set[str] = set()  # variables that act beside the linear predictor

        self.places: dict[str, list[int]] = defaultdict(list)  # the design columns of each variable
        self.interacting = {name for offset in model.formula.offsets for name in offset.variables}
        for term in design.terms:
            for name in term.variables:
                self.places[name] += range(term.columns.start, term.columns.stop)
            if term.variables[1:]:
                self.interacting.update(term.variables)

    def averages(self, settings: Mapping[str, Column]) -> dict[str, list[Average]]:
        """For each variable, one average with every row set to each of its values in turn."""
        alone = {name: values for name, values in settings.items() if name not in self.interacting}
        if alone:  # variables that share no term can all be set in the same few rows
            turns = np.arange(max(map(len, alone.values())))
            block = self._build(
                turns * 0, {name: values[turns % len(values)] for name, values in alone.items()}
            )[0]
        found: dict[str, list[Average]] = {}
        for name, values in settings.items():
            places = self.places[name]
            rest = self.eta - self.offset - self.matrix[:, places] @ self.coefficients[places]
            for turn in range(len(values)):
                if name in alone:
                    matrix, offset = block[[turn]], self.offset
                else:
                    matrix, offset = self._build(self.rows, {name: values[np.full(len(self.rows), turn)]})
                found.setdefault(name, []).append(self._average(rest + offset, places, matrix[:, places]))
        return found

    def average_with(self, held: Columns) -> Average:
        """With each of these variables set to its one value in every row."""
        first = np.zeros(len(self.rows), dtype=np.intp)
        matrix, offset = self._build(self.rows, {name: value[first] for name, value in held.items()})
        return self._average(offset + self.of_groups, list(range(matrix.shape[1])), matrix)

    def shuffled(self, name: str, order: Ints) -> Floats:
        """Each row's predicted mean, with this variable's value taken from another row."""
        if name not in self.interacting:
            part = self.matrix[:, self.places[name]] @ self.coefficients[self.places[name]]
            return self.mean(self.eta - part + part[order])
        matrix, offset = self._build(self.rows, {name: self.columns[name][self.rows[order]]})
        return self.mean(matrix @ self.coefficients + offset + self.of_groups)

    def _build(self, rows: Ints, changed: Columns) -> tuple[Floats, Floats]:
        table = {name: column[rows] for name, column in self.columns.items()} | changed
        matrix, offset = apply_blueprint(
            self.model.design.blueprint, table, pd.RangeIndex(len(rows)), self.functions
        )
        return matrix, np.zeros(len(rows)) if offset is None else offset

    def _average(self, rest: Floats, places: list[int], columns: Floats) -> Average:
        """`columns` stand in for those at `places`: one row for all, or one for each."""
        eta = rest + columns @ self.coefficients[places]

        def average(values: Floats, slopes: Floats, gradient: Floats) -> Floats:
            gradient[places] = slopes @ columns if len(columns) > 1 else slopes.sum() * columns[0]
            return np.append(self.weights @ values, gradient)

        def through(mean: Mean, smeared: bool) -> Floats:
            nudge = 1e-6 * self.model.outcome.y.std()
            slopes = self.model.family.link.slope(eta)
            if smeared:
                slopes = (mean(eta + nudge) - mean(eta - nudge)) / (2 * nudge)
            slopes = slopes * self.weights
            return average(mean(eta), slopes, slopes @ self.matrix)

        mean = through(self.mean, self.model.outcome.scale is not None)
        original = through(self.original, True) if self.transformed else mean
        return Average(average(eta, self.weights, self.centre.copy()), mean, original)


def averaged_rows(sample: Sample, most: int) -> Ints:
    """Each stands for one individual."""
    return sample.copies.drawn(most, stream(0, "scenarios"))


def pooled_averages(
    scenarios: Scenarios,
    validator: Validator,
    errors: Uncertainty | None,
    work: Callable[[Scenarios], dict[Key, list[Average]]],
) -> dict[Key, list[Average]]:
    """The averages that `work` asks of the scenarios; with pooled errors, their means over imputations."""
    own = work(scenarios)
    if not (own and isinstance(errors, Pooled)):
        return own
    each = []
    for fit, columns in errors.completions():
        completed = replace(validator, sample=replace(validator.sample, columns=columns))
        each.append(work(Scenarios(fit, np.asarray(fit.coefficients), completed, len(scenarios.rows))))
    pooled = {}
    for name in own:
        stack = np.array([one[name] for one in each])  # imputations x values x kinds of average x numbers
        joined = np.concatenate([stack.mean(axis=0), np.moveaxis(stack[..., 0], 0, -1)], axis=-1)
        pooled[name] = [Average(*one) for one in joined]
    return pooled


def _mean_of(outcome: Outcome, fitted: Floats) -> Mean:
    """From a linear predictor to the mean, with the smearing of the `fitted` one."""
    link, scale, correction = outcome.family.link, outcome.scale, outcome.correction(fitted)
    return link.mean if scale is None else lambda eta: back_transform(link.mean(eta), scale, correction)
