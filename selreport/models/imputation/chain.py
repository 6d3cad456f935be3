"""Chained equations that agree with the model (Bartlett and others, 2015).

A gap's value is proposed from the other predictors, and accepted by how likely it makes the row's outcome
under the model itself. So a spline, a logarithm or an interaction is as strong in the filled rows as in
the rest, where a regression on the outcome would flatten it.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from selreport.arrays import Floats, Ints
from selreport.core import Outcome
from selreport.core.basis import make_basis
from selreport.data import Columns
from selreport.errors import FitError
from selreport.formula import Design
from selreport.formula.filling import Filler
from selreport.models.glm.firth import maximise_despite_separation
from selreport.models.imputation.proposals import ImputedColumn

PROPOSALS = 15  # for each gap in each sweep
SETTLING = 5  # spacings, before the first imputation


class Chain:
    """`columns` are the rows as filled for prediction, and `eta` is a fit to start from."""

    def __init__(
        self, design: Design, outcome: Outcome, eta: Floats, filler: Filler, columns: Columns
    ) -> None:
        self.design, self.outcome, self.eta = design, outcome, eta.copy()
        self.columns = {name: columns[name].copy() for name in design.formula.variables}
        self.predictors = {
            name: ImputedColumn(filler, name, design.formula)
            for name in self.columns
            if name in filler.observed
        }
        self.incomplete = {name: one for name, one in self.predictors.items() if len(one.gaps)}
        self.matrix, self.basis = design.matrix(), make_basis(design, np.ones(design.n_rows))
        self.coefficients: Floats = np.zeros(len(design.columns))
        self.settled = False

        offset = design.offset_or_zeros
        parts = [one.scores[one.places] for one in self.predictors.values()]
        self.scores = np.column_stack([*parts, (offset - offset.mean()) / (offset.std() + 1e-9)])
        widths = [*(part.shape[1] for part in parts), 1]
        self.owners = np.repeat(np.array([*self.predictors, None], dtype=object), widths)

    def advance(self, units: Ints, rng: np.random.Generator) -> Columns:
        """The next imputation: the values for each column's gaps."""
        share = max(len(one.gaps) for one in self.incomplete.values()) / len(units)
        spacing = min(12, max(3, round(2 / (1 - share))))  # the more is missing, the slower it forgets
        for _ in range(spacing if self.settled else SETTLING * spacing):
            # A Bayesian bootstrap of the independent units gives every parameter its uncertainty.
            weights = rng.exponential(size=units.max() + 1)[units]
            weights /= weights.mean()
            dispersion = self._refit(weights)
            for name in self.incomplete:
                self._draw(name, weights * self.outcome.shares, dispersion, rng)
        self.settled = True
        return {name: self.columns[name][one.gaps] for name, one in self.incomplete.items()}

    def _refit(self, weights: Floats) -> float:
        """Fits the model to the weighted rows as they now stand, and returns its dispersion."""
        outcome, offset = self.outcome, self.design.offset_or_zeros
        matrix = self.matrix[:, self.basis.kept] @ self.basis.transform
        sizes, axes = np.linalg.eigh(matrix.T @ matrix)
        axes = axes[:, sizes > 1e-9] / np.sqrt(sizes[sizes > 1e-9])  # a draw may have emptied a cell
        matrix = matrix @ axes
        coordinates = (self.eta - offset) @ matrix
        with suppress(FitError):  # the last fit then serves for one more sweep
            weighted = replace(outcome, weights=outcome.weights * weights)
            fit = maximise_despite_separation(matrix, weighted, offset, coordinates)
            coordinates, self.outcome = fit.coordinates, outcome.in_family(fit.outcome.family)
        self.coefficients = np.nan_to_num(self.basis.coefficients(axes @ coordinates))
        self.eta = matrix @ coordinates + offset

        family, (rows, width) = self.outcome.family, matrix.shape
        if family.models_probability and np.isin(outcome.y, (0, 1)).all():
            return 1.0
        mean = family.link.mean(self.eta)
        squares = outcome.weights * (outcome.y - mean) ** 2 / family.variance(mean)
        # The fit costs a degree of freedom for each column, and chasing the bootstrap's weights another.
        dispersion = float(weights @ squares) / max(rows - 2 * width, rows / 4)
        return max(1, dispersion) if family.fixed_dispersion else dispersion

    def _draw(self, name: str, weights: Floats, dispersion: float, rng: np.random.Generator) -> None:
        """Each gap keeps its value or takes a proposal, with chances in proportion to the likelihood."""
        one, outcome, own = self.predictors[name], self.outcome, self.owners == name
        proposed = one.propose(self.scores[:, ~own], weights, PROPOSALS, rng)
        proposed = np.column_stack([one.places[one.gaps], proposed])
        noise = rng.gumbel(size=proposed.shape)
        terms = [term for term in self.design.terms if name in term.variables]
        partners = {other for term in terms for other in term.variables} - {name}
        width = sum(term.columns.stop - term.columns.start for term in terms)
        for start in range(0, len(one.gaps), size := 1 + 100_000 // (1 + width)):
            run = slice(start, start + size)
            rows, offered = one.gaps[run], proposed[run]
            repeated = rows.repeat(offered.shape[1])
            table = {other: self.columns[other][repeated] for other in partners}
            places, block = self.design.columns_at(
                table | {name: one.values[offered.ravel()]}, repeated, name
            )
            slopes, block = self.coefficients[places], block.T.reshape(*offered.shape, len(places))
            eta = block @ slopes + (self.eta[rows] - self.matrix[rows[:, None], places] @ slopes)[:, None]
            misfit = outcome.family.deviance_at(outcome.y[rows, None], eta) * outcome.precisions[rows, None]
            merit = np.where(np.isfinite(misfit + eta), noise[run] - misfit / (2 * dispersion), -np.inf)
            moving = np.flatnonzero(np.isfinite(merit).any(axis=1))  # a transform may have no value
            best, rows = (moving, merit[moving].argmax(axis=1)), rows[moving]
            one.places[rows], self.eta[rows] = offered[best], eta[best]
            self.columns[name][rows] = one.values[offered[best]]
            self.matrix[rows[:, None], places] = block[best]
        self.scores[:, own] = one.scores[one.places]
