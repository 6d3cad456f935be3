"""The search for the next change: a quick score of every one, and then a fit of the most promising."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import TypeVar

import numpy as np

from selreport.arrays import Floats, Ints, sums_by
from selreport.core import FittedModel, Learner, Outcome, Residuals
from selreport.core.marginal import MarginalResiduals
from selreport.core.products import Standardised, promising_products
from selreport.core.residuals import KEPT, ROWS_PER_COLUMN, handful
from selreport.errors import FitError, FormulaError
from selreport.formula import Designs, Formula
from selreport.formula.evaluation import Expression
from selreport.formula.terms import term
from selreport.models.formulas import plain_learner
from selreport.models.refine import spans
from selreport.models.refine.changes import (
    MOST_COLUMNS,
    SPLINE_DFS,
    MainEffect,
    TermChange,
    changes_to,
    columns_in,
    interactions_of,
    predictors_of,
)

MOST_CURVED, MOST_PAIRS = 10, 60  # variables and pairs scored in full; beyond, a quicker score of all picks
MOST_FITS = 8  # for one step
NEAR = 0.8  # of the next one's score: a change that is worth this much ends the step
FREER = 2  # times the worth of a stiffer curve, which a freer one needs to be taken in its stead
COLUMN_SHARE = 0.1  # of its gain, by which a change must outdo another for each further column
_NEGLIGIBLE = 1e-9  # of a term's sum of squares, beyond the model
_BATCH_CELLS = 500_000

Gain = TypeVar("Gain", float, Floats)  # of one change, or of several


@dataclass(frozen=True)
class Trial:
    """A formula fitted to the rows that the search may see."""

    learner: Learner

    @cached_property
    def model(self) -> FittedModel:
        return self.learner.fit(0)

    @cached_property
    def parts(self) -> list[Residuals]:
        """Of the linear predictors that a change would enter: not the one after a bar."""
        return [one for one in self.model.all_residuals if one.design is self.model.design]

    @property
    def residuals(self) -> Residuals:
        return self.parts[0]

    def together(self, gains: Sequence[Gain]) -> Gain:
        """About what a term would gain in all of them, from what it would in each."""
        return np.maximum(np.max(gains, axis=0), np.mean(gains, axis=0) * self.model.coefficients_per_column)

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
        columns = _products(blocks) * residuals.root
        new, errors, line = residuals.beyond_model(columns), residuals.working, columns[:0]
        if change.kind == "log":  # the straight line leaves, and with it what it alone explained
            own = next(one for one in residuals.design.terms if one.name == change.replaces[0].name)
            line = residuals.basis.transform[residuals.basis.places(own)] @ residuals.matrix.T
            line /= np.linalg.norm(line)
            new = new + columns @ line.T @ line
            errors = errors + line @ (residuals.root * residuals.linear) @ line
        sizes, axes = np.linalg.eigh(new @ new.T)
        kept = sizes > _NEGLIGIBLE * np.sum(columns**2)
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
        self._spans: dict[Expression, Floats | None] = {}
        self._known: dict[tuple[Expression, tuple[Expression, ...]], MainEffect] = {}
        self._columns_of = columns_in(designs, formula)

    def path(self) -> Iterator[tuple[TermChange, Learner]]:
        """Each change with the fit that it leads to, for as long as one is worth its price."""
        fit = self._fit(self.formula)
        while fit and (found := self._best_change(fit)):
            change, fit = found
            yield change, fit.learner

    def _fit(self, formula: Formula) -> Trial | None:
        try:
            return Trial(plain_learner(self.designs.build(formula), self.outcome))
        except (FitError, FormulaError):
            return None

    def _best_change(self, fit: Trial) -> tuple[TermChange, Trial] | None:
        # Those that are as they were have already counted and sorted their values.
        predictors = [
            self._known.setdefault((one.plain, one.written), one)
            for one in predictors_of(self._columns_of, fit.formula, self.offered)
        ]
        categorical = {one.plain for one in predictors if one.categorical}
        changes = list(self._changes(fit, predictors))
        best, most, fits = None, 0.0, 0
        ranking = _Ranking(changes, self._ceilings(fit, changes), partial(self._score, fit))
        while fits < MOST_FITS and (change := ranking.pop(above=most / NEAR)):
            other, fits = self._fit(change.made_to(fit.formula, categorical)), fits + 1
            if other and (worth := self._worth(fit, change, other)) > most * (1 + 1e-6):
                best, most = (change, other), worth
        return best

    def _changes(self, fit: Trial, predictors: list[MainEffect]) -> Iterator[TermChange]:
        if not fit.formula.intercept:
            yield TermChange("intercept", ())
        yield from (TermChange("variable", (one.plain,)) for one in predictors if not one.written)
        numbers = [one for one in predictors if not one.categorical]
        if len(numbers) > MOST_CURVED:
            numbers.sort(key=lambda one: -max(_bend(one.bins, part) for part in fit.parts))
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
        products = [one for one in fit.formula.terms if len(one.factors) == 2]
        for i, j in pairs.tolist():
            yield from interactions_of(own[i], own[j], products, may_lump)

    def _centred(self, factor: Expression) -> Floats:
        if factor not in self._columns:
            columns = self._columns_of(factor)[0]
            columns = columns - columns.mean(axis=1, keepdims=True)
            self._columns[factor] = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
        return self._columns[factor]

    def _blocks(self, change: TermChange) -> list[Floats] | None:
        """The columns of each of its factors; None if its term cannot be made, or is too wide."""
        try:
            blocks = [self._centred(factor) for factor in change.factors] or [
                np.ones((1, len(self.outcome.y)))
            ]
        except (FitError, FormulaError):
            return None
        return blocks if math.prod(map(len, blocks)) <= MOST_COLUMNS else None

    def _ceilings(self, fit: Trial, changes: list[TermChange]) -> Floats:
        """What no change's `_score` exceeds: its gain on all the rows. Those of one width go together."""
        if isinstance(fit.residuals, MarginalResiduals):
            return np.full(len(changes), np.inf)
        self._span_curves([change.factors[0] for change in changes if change.kind == "curve"])
        by_width = defaultdict(list)
        for place, change in enumerate(changes):
            span = self._spans.get(change.factors[0]) if change.kind == "curve" else None
            if (blocks := self._blocks(change) if span is None else [span]) is not None:
                by_width[math.prod(map(len, blocks))].append((place, blocks))
        gains, ranks = np.zeros((2, len(fit.parts), len(changes)))
        for width, group in by_width.items():
            size = max(1, _BATCH_CELLS // max(1, width * fit.residuals.rows))
            for start in range(0, len(group) * bool(width), size):
                places, terms = zip(*group[start : start + size], strict=True)
                columns = np.array([_products(blocks) for blocks in terms])
                for part, one in enumerate(fit.parts):
                    gains[part, places], ranks[part, places] = _gains(one, columns * one.root)
        # A log gains no more in its line's stead than beside it, and takes no further column.
        widths = ranks[0] * [change.kind != "log" for change in changes]
        ceilings = self._net(fit, fit.together(list(gains)) * (1 + 1e-5), widths)
        return np.where(np.isnan(ceilings), np.inf, ceilings)

    def _span_curves(self, curves: list[Expression]) -> None:
        for df in SPLINE_DFS if len(self.outcome.y) <= spans.MOST_ROWS else ():
            if new := [one for one in curves if one.width == df and one not in self._spans]:
                variables = np.vstack([self._columns_of(one.args[0])[0] for one in new])
                self._spans.update(zip(new, spans.curve_spans(variables, df), strict=True))

    def _score(self, fit: Trial, change: TermChange) -> float:
        """About what a change is worth, from its score test."""
        if (blocks := self._blocks(change)) is None:
            return 0
        if isinstance(fit.residuals, MarginalResiduals):  # whether it rests on a few rows is left to its fit
            parts = fit.residuals.whitened(_products(blocks))[1]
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

    def _net(self, fit: Trial, gain: Gain, columns: Gain) -> Gain:
        """A fall in deviance, less the price of its columns. A change that adds none pays for one."""
        residuals = fit.residuals
        noise = residuals.dispersion * residuals.overdispersion * residuals.design_effect
        price = self.price * np.maximum(1, columns * fit.model.coefficients_per_column)
        return (gain / noise - price) / (1 + COLUMN_SHARE * columns)


class _Ranking:
    """Changes by falling score. A score is worked out only once no other can be sure to beat it."""

    def __init__(
        self, changes: list[TermChange], ceilings: Floats, score: Callable[[TermChange], float]
    ) -> None:
        self._changes, self._ceilings, self._score = changes, ceilings, score
        self._scores: dict[int, float] = {}
        self._waiting = ceilings.copy()

    def pop(self, above: float) -> TermChange | None:
        """The best that is left, if its score is above this."""
        while len(self._waiting) and self._waiting[place := int(self._waiting.argmax())] > above:
            if self._waiting[place] == (score := self._settled(place)):
                self._waiting[place] = -np.inf
                return self._changes[place]
            self._waiting[place] = score
        return None

    def _settled(self, place: int) -> float:
        if place not in self._scores:
            change = self._changes[place]
            # Rounded, so that equal changes keep their order on every machine.
            score = float(np.float32(self._score(change))) if self._ceilings[place] > 0 else 0
            stiffer = (
                self._settled(earlier)
                for earlier, other in enumerate(self._changes[:place])
                if other.kind == change.kind == "curve" and other.factors[0].args == change.factors[0].args
            )
            self._scores[place] = score if score > 0 and score >= FREER * max(stiffer, default=0) else 0
        return self._scores[place]


def _gains(residuals: Residuals, columns: Floats) -> tuple[Floats, Ints]:
    """The `gain` and the number of new axes of a `ScoreTest`, for terms x weighted columns x rows."""
    along = (columns.reshape(-1, residuals.rows) @ residuals.matrix).reshape(*columns.shape[:2], -1)
    products = columns @ columns.mT
    sizes, axes = np.linalg.eigh(products - along @ along.mT)
    scores = columns @ residuals.working - along @ (residuals.working @ residuals.matrix)
    kept = sizes > _NEGLIGIBLE * np.einsum("nii->n", products)[:, None]
    return ((scores[:, None] @ axes)[:, 0] ** 2 / np.where(kept, sizes, np.inf)).sum(axis=1), kept.sum(axis=1)


def _products(blocks: list[Floats]) -> Floats:
    """The columns of a term with these factors."""
    return reduce(lambda a, b: (a[:, None] * b).reshape(-1, a.shape[1]), blocks)


def _bend(bins: Ints, residuals: Residuals) -> np.float32:
    """What a step for each of some equal shares of a variable would explain: a sign of any kind of curve."""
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
