"""A mixed model's residuals: around its estimated effects, and around a random draw of them."""

from functools import cached_property

import numpy as np

from selreport.arrays import Floats, stream, sums_by
from selreport.core.basis import triangular_factor
from selreport.core.marginal import Added, MarginalResiduals
from selreport.models.joint.likelihood import LARGEST_ETA, Etas
from selreport.models.mixed.cells import applied
from selreport.models.mixed.likelihood import MixedLikelihood, Modes

_SWEEPS = 15  # of Metropolis steps, which only have to mend the skew of a normal draw


class ConditionalResiduals(MarginalResiduals):
    """Around the fitted values with the groups' effects, whose estimation is in the leverage."""

    owner = 0  # the component to which a term could be added

    def __init__(self, likelihood: MixedLikelihood, matrix: Floats, etas: Etas, modes: Modes) -> None:
        kept, outcome = np.sort(likelihood.components[0].basis.kept), likelihood.modelled
        super().__init__(likelihood.design, kept, outcome, modes.eta[0] * likelihood.unit)
        self.likelihood, self.fixed, self.etas, self.modes = likelihood, matrix, etas, modes
        self.rest = likelihood.without_effects(modes, matrix.T)[0]
        self.information = self.rest * modes.weights @ matrix
        self.inverse = np.linalg.pinv(self.information, hermitian=True)
        # The part of the leverage by which a row moves the fixed coefficients.
        self.fixed_leverage = np.einsum("ji,ji->i", self.inverse @ self.rest, self.rest) * modes.weights[0]
        self.leverage = self.fixed_leverage + (modes.weights * likelihood.unsure(modes))[0]
        self.df = max(1, round(self.rows - self.leverage.sum()))
        # From the likelihood's weights and units to the outcome's.
        self.stretch = likelihood.unit * float(np.sqrt(outcome.weights.mean()) if likelihood.linear else 1)
        self.dispersion = float(likelihood.dispersion(modes)[0]) * self.stretch**2

    @cached_property
    def cooks(self) -> Floats:
        return self.standardised**2 * self.fixed_leverage / self.one_minus_leverage / max(self.rank, 1)

    @cached_property
    def studentised(self) -> Floats:
        if not self.likelihood.linear:
            return np.sign(self.pearson) * np.sqrt(self.deletion)
        free = self.rows - self.rank
        return self.standardised * np.sqrt((free - 1) / (free - self.standardised**2).clip(1e-9))

    @cached_property
    def scores(self) -> Floats:
        """Laplace's approximation adds to each how the row's weight moves the determinant."""
        return self.root * self.pearson if self.likelihood.linear else self.likelihood.scores(self.etas)[0][0]

    @property
    def linear(self) -> Floats:
        """The fixed part alone: the groups' estimated effects are made of the residuals themselves."""
        return self.etas[0][0] * self.likelihood.unit - self.design.offset_or_zeros

    @property
    def factor(self) -> Floats:
        own = self.likelihood.components[0].basis
        columns = np.linalg.cholesky(self.information, upper=True) @ np.linalg.inv(own.transform)
        return triangular_factor(columns[:, np.isin(own.kept, self.basis.kept)])

    @cached_property
    def unexplained(self) -> float:
        """What the fixed terms leave, the differences between groups included."""
        likelihood, link = self.likelihood, self.family.link
        mean = link.averaged(self.etas[0][0] * likelihood.unit, likelihood.variances(self.modes.root)[0])
        return float(self.outcome.deviance(link.apply(mean)).sum())

    @property
    def explained(self) -> float:
        return float(self.weights @ (self.linear - np.average(self.linear, weights=self.weights)) ** 2)

    def added(self, columns: Floats) -> Added:
        modes, cells = self.modes, self.likelihood.cells
        columns = columns - (columns * modes.weights) @ self.rest.T @ self.inverse @ self.fixed.T
        rest, effects = self.likelihood.without_effects(modes, columns)
        # Each effect is one more observation, of a standard normal. Its part is shared among its rows.
        own = np.einsum("qfc,qc->fc", effects, (modes.standard * cells.shares)[:, 0]) / np.bincount(cells.of)
        errors = self.root * self.pearson
        parts = rest * errors + columns * (self.scores - errors)
        parts += own.take(cells.of, axis=1) * self.stretch**2 / self.likelihood.unit
        return Added(columns * self.root, rest * self.root, parts)

    def drawn_eta(self) -> Floats:
        """With the effects drawn at random, as far as the rows leave them open.

        Estimated effects have fitted part of the noise. Around drawn ones, the rows of a right model are
        independent and have the family's own distribution (Waagepetersen, 2006).
        """
        likelihood, modes, cells = self.likelihood, self.modes, self.likelihood.cells
        rng, root = stream(0, "drawn effects"), modes.root

        def normal() -> Floats:
            return np.array([rng.normal(size=own.max() + 1)[own] for own in cells.codes])[:, None]

        noise = cells.sums(np.sqrt(modes.weights) * rng.normal(size=self.rows))
        error = modes.precision.solve(applied(root.swapaxes(0, 1), noise) + normal() * cells.shares)
        standard = modes.standard + error * np.sqrt(likelihood.dispersion(modes))
        eta = self.etas[0] + cells.to_rows(applied(root, standard))
        if likelihood.linear:
            return eta[0] * likelihood.unit
        eta, deviances = eta[0], self.outcome.deviance(eta[0].clip(max=LARGEST_ETA))
        columns, codes = root[..., 0, 0].T @ cells.columns, cells.codes[:, cells.of]
        effects: list[Floats] = [
            sums_by(own, one[0] * its[0])
            for own, one, its in zip(cells.codes, standard, cells.shares, strict=True)
        ]
        for _ in range(_SWEEPS):
            for own, column, values in zip(codes, columns, effects, strict=True):
                steps = (
                    2 * rng.normal(size=len(values)) / np.sqrt(1 + np.bincount(own, self.weights * column**2))
                )
                moved = eta + column * steps[own]
                theirs = self.outcome.deviance(moved.clip(max=LARGEST_ETA))
                loss = np.bincount(own, theirs - deviances) + steps * (2 * values + steps)
                taken = loss < 2 * rng.exponential(size=len(values))
                values += steps * taken
                eta, deviances = np.where(taken[own], moved, eta), np.where(taken[own], theirs, deviances)
        return eta
