"""The search for the next change: a quick score of every one, and then a fit of the most promising."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from selreport.arrays import Floats, Ints, sums_by
from selreport.core import FittedModel, Outcome, Residuals
from selreport.core.marginal import MarginalResiduals
from selreport.core.products import Standardised, promising_products
from selreport.core.residuals import KEPT, ROWS_PER_COLUMN, handful
from selreport.errors import FitError, FormulaError
from selreport.formula import Designs, Formula
from selreport.formula.evaluation import Expression
from selreport.formula.terms import term
from selreport.models.formulas import plain_learner
from selreport.models.refine.changes import (
    MOST_COLUMNS,
    MainEffect,
    TermChange,
    changes_to,
    columns_in,
    interactions_of,
    predictors_of,
)

MOST_CURVED, MOST_PAIRS = 10, 60  # variables and pairs scored in full; beyond, a quicker score of all picks
BINS = 12
MOST_FITS = 8  # for one step
NEAR = 0.8  # of the next one's score: a change that is worth this much ends the step
FREER = 2  # times the worth of a stiffer curve, which a freer one needs to be taken in its stead
COLUMN_SHARE = 0.1  # of its gain, by which a change must outdo another for each further column


@dataclass(frozen=True)
class Trial:
    """A formula fitted to the rows that the search may see."""

    model: FittedModel

    @cached_property
    def parts(self) -> list[Residuals]:
        """Of the linear predictors that a change would enter: not the one after a bar."""
        return [one for one in self.model.all_residuals if one.design is self.model.design]

    @property
    def residuals(self) -> Residuals:
        return self.parts[0]

    def together(self, gains: Sequence[float]) -> float:
        """About what a term would gain in all of them, from what it would in each."""
        return max(*gains, sum(gains) / len(gains) * self.model.coefficients_per_column)

    @property
    def formula(self) -> Formula:
        return self.model.formula

    @property
    def aliased(self) -> int:
        return len(self.model.design.columns) - self.residuals.rank

    def pull(self, rows: Ints) -> float:
        """How much better the other rows would be fitted without these; exact for least squares."""
        each = ((one.matrix[rows] @ one.matrix[rows].T, one.working[rows]) for one in self.parts)
        return self.together([float(errors @ hat @ _inverse_rest(hat) @ errors) for hat, errors in each])


@dataclass(frozen=True)
class ScoreTest:
    """Of a change to one linear predictor, as least squares on its weighted residuals."""

    residuals: Residuals
    new: Floats  # orthonormal axes that the change brings
    line: Floats  # the axis, if any, that it takes away
    errors: Floats  # of the fit without either

    @classmethod
    def of(cls, residuals: Residuals, blocks: list[Floats], change: TermChange) -> "ScoreTest":
        """`blocks` are the columns of the new term's factors."""
        columns = _products(blocks, residuals.root)
        new, errors, line = residuals.beyond_model(columns), residuals.working, columns[:0]
        if change.kind == "log":  # the straight line leaves, and with it what it alone explained
            own = next(one for one in residuals.design.terms if one.name == change.replaces[0].name)
            line = residuals.basis.transform[residuals.basis.places(own)] @ residuals.matrix.T
            line /= np.linalg.norm(line)
            new = new + columns @ line.T @ line
            errors = errors + line @ (residuals.root * residuals.linear) @ line
        sizes, axes = np.linalg.eigh(new @ new.T)
        kept = sizes > 1e-9 * np.sum(columns**2)
        return cls(residuals, (axes[:, kept] / np.sqrt(sizes[kept])).T @ new, line, errors)

    @property
    def gain(self) -> float:
        return float(np.sum((self.new @ self.errors) ** 2) - np.sum((self.line @ self.errors) ** 2))

    @property
    def row_gains(self) -> Floats:
        before, after = (self.errors - axes @ self.errors @ axes for axes in (self.line, self.new))
        return before**2 - after**2

    def gain_without(self, rows: Ints) -> float:
        own, line = self.residuals.matrix[rows], self.line
        hat = own @ own.T - line[:, rows].T @ line[:, rows]
        return _gain_without(rows, hat, self.new, self.errors) - _gain_without(rows, hat, line, self.errors)


class ChangeSearch:
    """Knows only the rows of its `designs`, so that no other row can have a say."""

    def __init__(
        self,
        designs: Designs,
        formula: Formula,
        outcome: Outcome,
        logs: Mapping[Expression, Expression],
        offered: Sequence[Expression],
    ) -> None:
        self.designs, self.outcome, self.logs, self.offered = designs, outcome, logs, offered
        self.formula, self.price = formula, np.log(len(outcome.y))  # of a column, as in BIC
        self._columns: dict[Expression, Floats] = {}
        self._columns_of = columns_in(designs, formula)

    def path(self) -> Iterator[tuple[TermChange, Formula]]:
        """Each change with the formula that it leads to, for as long as one is worth its price."""
        fit = self._fit(self.formula)
        while fit and (found := self._best_change(fit)):
            change, fit = found
            yield change, fit.formula

    def _fit(self, formula: Formula) -> Trial | None:
        try:
            return Trial(plain_learner(self.designs.build(formula), self.outcome).fit(0))
        except (FitError, FormulaError):
            return None

    def _best_change(self, fit: Trial) -> tuple[TermChange, Trial] | None:
        predictors = predictors_of(self._columns_of, fit.formula, self.offered)
        categorical = {one.plain for one in predictors if one.categorical}
        changes = list(self._changes(fit, predictors))
        # Rounded, so that equal changes keep their order on every machine.
        scores = np.array([self._score(fit, change) for change in changes], dtype=np.float32)
        stiffest: dict[tuple[Expression, ...], float] = {}
        for place, change in enumerate(changes):
            if change.kind == "curve":
                variable = change.factors[0].args
                if scores[place] < FREER * stiffest.get(variable, 0):
                    scores[place] = 0
                stiffest[variable] = max(scores[place], stiffest.get(variable, 0))
        best, most = None, 0.0
        for place in np.argsort(-scores, kind="stable")[:MOST_FITS]:
            if most >= NEAR * scores[place]:
                break
            other = self._fit(changes[place].made_to(fit.formula, categorical))
            if other and (worth := self._worth(fit, changes[place], other)) > most * (1 + 1e-6):
                best, most = (changes[place], other), worth
        return best

    def _changes(self, fit: Trial, predictors: list[MainEffect]) -> Iterator[TermChange]:
        if not fit.formula.intercept:
            yield TermChange("intercept", ())
        yield from (TermChange("variable", (one.plain,)) for one in predictors if not one.written)
        numbers = [one for one in predictors if not one.categorical]
        if len(numbers) > MOST_CURVED:
            numbers.sort(key=lambda one: -max(_bend(one.columns[0], part) for part in fit.parts))
            del numbers[MOST_CURVED:]
        for one in numbers:
            yield from changes_to(one, self.logs.get(one.plain))
        own = [one for one in predictors if one.written]
        pairs = np.transpose(np.triu_indices(len(own), 1))
        if len(pairs) > MOST_PAIRS:
            mains = Formula("", fit.formula.response, True, tuple(term((one.plain,)) for one in own), ())
            design = self.designs.build(mains)
            places = [np.arange(one.columns.start, one.columns.stop) for one in design.terms]
            columns = Standardised(design)
            scores = np.max([promising_products(places, columns, one.scores) for one in fit.parts], axis=0)
            pairs = pairs[np.argsort(-scores[*pairs.T], kind="stable")[:MOST_PAIRS]]
        may_lump = self.designs.filler is None  # a study that imputes refuses lump()
        for i, j in pairs.tolist():
            yield from interactions_of(own[i], own[j], fit.formula, may_lump)

    def _centred(self, factor: Expression) -> Floats:
        if factor not in self._columns:
            columns = self._columns_of(factor)[0]
            columns = columns - columns.mean(axis=1, keepdims=True)
            self._columns[factor] = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
        return self._columns[factor]

    def _score(self, fit: Trial, change: TermChange) -> float:
        """About what a change is worth, from its score test."""
        try:
            blocks = [self._centred(factor) for factor in change.factors]
        except (FitError, FormulaError):
            return 0
        if np.prod([len(block) for block in blocks]) > MOST_COLUMNS:
            return 0
        if isinstance(fit.residuals, MarginalResiduals):  # whether it rests on a few rows is left to its fit
            parts = fit.residuals.whitened(_products(blocks, np.ones(fit.residuals.rows)))[1]
            return self._net(fit, float(np.sum(parts.sum(axis=1) ** 2)), len(parts))
        tests = [ScoreTest.of(one, blocks, change) for one in fit.parts]
        gain, width = fit.together([one.gain for one in tests]), len(tests[0].new) - len(tests[0].line)
        if self._net(fit, gain, width) <= 0:
            return 0
        rows = handful(np.sum([one.row_gains for one in tests], axis=0))
        without = fit.together([one.gain_without(rows) for one in tests])
        return self._net(fit, _sure(change, gain, without), max(0, width))

    def _worth(self, fit: Trial, change: TermChange, other: Trial) -> float:
        """What a change is worth without the handful of rows that it helps most."""
        before, after = fit.residuals, other.residuals
        if (
            other.aliased > fit.aliased
            or other.model.separated > fit.model.separated
            or after.rank * fit.model.coefficients_per_column * ROWS_PER_COLUMN > after.rows
        ):
            return 0
        gains = fit.model.row_gains(other.model)
        rows = handful(before.deletion - after.deletion)
        without = gains.sum() - gains[rows].sum() - fit.pull(rows) + other.pull(rows)
        return self._net(fit, _sure(change, gains.sum(), without), max(0, after.rank - before.rank))

    def _net(self, fit: Trial, gain: float, columns: int) -> float:
        """A fall in deviance, less the price of its columns. A change that adds none pays for one."""
        residuals = fit.residuals
        noise = residuals.dispersion * residuals.overdispersion * residuals.design_effect
        price = self.price * max(1, columns * fit.model.coefficients_per_column)
        return float((gain / noise - price) / (1 + COLUMN_SHARE * columns))


def _products(blocks: list[Floats], root: Floats) -> Floats:
    """The columns of a term with these factors, each row times `root`."""
    return reduce(lambda a, b: (a[:, None] * b).reshape(-1, len(root)), blocks, root[None])


def _bend(values: Floats, residuals: Residuals) -> np.float32:
    """What a step for each of some equal shares of a variable would explain: a sign of any kind of curve."""
    edges = np.sort(values)[np.arange(1, BINS) * len(values) // BINS]
    bins = np.searchsorted(edges, values)
    sums, sizes = (sums_by(bins, one) for one in (residuals.scores, residuals.weights))
    return np.float32(np.sum(sums[sizes > 0] ** 2 / sizes[sizes > 0]) / residuals.dispersion)


def _sure(change: TermChange, gain: float, without: float) -> float:
    """The gain that does not rest on a handful of rows."""
    # A log spends no column on them and lessens their pull, so it need only help the other rows too.
    return gain if change.kind == "log" and without > 0 else min(gain, without / KEPT)


def _inverse_rest(hat: Floats) -> Floats:
    """The inverse of the identity less `hat`, which a row with a coefficient to itself must not break."""
    return np.linalg.inv((1 + 1e-8) * np.eye(len(hat)) - hat)


def _gain_without(rows: Ints, hat: Floats, axes: Floats, errors: Floats) -> float:
    """The sum of squares that orthonormal `axes` explain once these rows, with their `hat`, are left out."""
    loadings = axes[:, rows] @ _inverse_rest(hat)
    scores = axes @ errors - loadings @ errors[rows]
    return float(scores @ _inverse_rest(loadings @ axes[:, rows].T) @ scores)
