"""What a mixed model says of each group: its effects, and how far it moves the coefficients."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, Mask
from selreport.core import FittedModel
from selreport.formula.groups import Groups, nested
from selreport.formula.model import RandomTerm
from selreport.models.joint.learner import make_likelihood, on_all_rows
from selreport.models.joint.newton import maximise
from selreport.models.joint.problem import Problem
from selreport.models.mixed.cells import applied
from selreport.models.mixed.fitted import MixedFit
from selreport.models.mixed.likelihood import MixedLikelihood
from selreport.models.mixed.reml import restricted

_MOST_STEPPED = 30  # groups of one grouping, by a first guess at their influence
_NO_INFORMATION = 1e-8  # of what all the rows hold


class TermEffects(NamedTuple):
    term: RandomTerm
    columns: list[str]
    groups: Groups
    covariance: Floats
    singular: bool
    estimates: Floats  # groups x columns
    errors: Floats  # their SDs given the rows, with the coefficients and the covariance taken as known
    variance: float  # that they add to the linear predictor, averaged over the rows


class GroupDeletion(NamedTuple):
    shifts: Floats  # by design column, in the standard errors of the fit without the group
    coefficients: Floats  # without the group
    p: float  # that the other groups' model would give one so unlike them


def term_effects(model: FittedModel) -> list[TermEffects]:
    """In the formula's order."""
    if not isinstance(model, MixedFit):
        return []
    likelihood, found = model.likelihood, {}
    effects = applied(model.modes.root, model.modes.standard)[:, 0] * likelihood.unit
    written = {
        id(design): term for (design, _), term in zip(model.design.random, model.formula.random, strict=True)
    }
    for placed, recorded in zip(likelihood.terms.terms, model.random_effects(), strict=True):
        places, transform, matrix = placed.places, placed.transform, placed.design.matrix()
        cells = likelihood.cells.of[first_rows(placed.groups)]
        unsure = np.einsum("ij,jkg,ik->gi", transform, model.unsure[places, places, 0][..., cells], transform)
        covariance, term = np.array(recorded.covariance), written[id(placed.design)]
        found[id(placed.design)] = TermEffects(
            term,
            recorded.columns,
            placed.groups,
            covariance,
            recorded.singular,
            (transform @ effects[places][:, cells]).T,
            np.sqrt(unsure.clip(0) * model.scale),
            float(np.sum(matrix @ covariance * matrix) / len(matrix)),
        )
    return [found[key] for key in written]


def first_rows(groups: Groups) -> Ints:
    return np.unique(groups.codes, return_index=True)[1]


def one_step_shifts(model: FittedModel, groups: Groups) -> Iterator[tuple[int, Floats]]:
    """The leading groups, and how leaving each out moves the coefficients, in their standard errors.

    The variances are held. That makes it exact for a linear model whose groupings all lie within this one.
    """
    fit = cast(MixedFit, model)
    likelihood, modes, matrix = fit.likelihood, fit.modes, fit.problem.matrices[0]
    cells, basis = likelihood.cells, likelihood.components[0].basis
    beyond, effects = likelihood.beyond_effects(modes, matrix.T)
    # The effects of the other groupings stay, and take up their part of each column.
    stay = np.array([not nested(own[cells.of], groups.codes) for own in cells.codes])
    own = matrix - cells.to_rows(applied(modes.root, effects) * stay[:, None, None]).T
    information = beyond @ matrix
    inverse = np.linalg.inv(information)
    errors = np.sqrt(np.diag(basis.transform @ inverse @ basis.transform.T) * likelihood.dispersion(modes))
    scores = np.array([np.bincount(groups.codes, modes.scores[0] * column) for column in own.T])
    leverage = np.bincount(groups.codes, np.einsum("ij,ji->i", own @ inverse, beyond))
    guess = np.abs((basis.transform @ inverse @ scores).T / errors).max(axis=1) / (1 - leverage.clip(0, 0.9))
    for group in np.argsort(-guess, kind="stable")[:_MOST_STEPPED].tolist():
        rows = groups.codes == group
        part = beyond[:, rows] @ own[rows]
        covariance, told = _inverse(information - (part + part.T) / 2, information, basis.transform)
        yield group, _by_column(fit, -basis.transform @ covariance @ scores[:, group] / errors * told)


def refit_without(model: FittedModel, rows: Mask, groups: int) -> GroupDeletion:
    """Without the rows of one of so many groups. The columns stay as they are, knots included."""
    fit = cast(MixedFit, model)
    likelihood = cast(MixedLikelihood, make_likelihood(fit.design, fit.outcome))
    whole, transform = on_all_rows(likelihood), likelihood.components[0].basis.transform
    problem = Problem.of(likelihood, whole.columns, ~rows[None])
    start = likelihood.away_from_rest(fit.maximum.coordinates)
    problem, maximum = restricted(problem, maximise(problem, start, fit.maximum.held))
    etas, matrix = problem.etas(maximum.coordinates[None]), whole.matrices[0]
    rest = cast(MixedLikelihood, problem.likelihood)
    without, within = rest.modes(etas), likelihood.modes(etas)
    dispersion, width = rest.dispersion(without)[0], matrix.shape[1]
    kept, full = (
        own.beyond_effects(modes, matrix.T)[0] @ matrix / dispersion
        for own, modes in ((rest, without), (likelihood, within))
    )
    covariance, told = _inverse(kept, full, transform)
    excess = fit.residuals.overdispersion  # which must not be blamed on one group
    errors = np.sqrt(np.diag(transform @ covariance @ transform.T).clip(1e-300) * excess)
    shifts = transform @ (maximum.coordinates - fit.maximum.coordinates)[:width] / errors * told

    # The group's score under the others' fit, in the directions of which both tell something.
    score = (within.scores - without.scores)[0] @ matrix / dispersion
    shares, axes = scipy.linalg.eigh(full - kept, full)
    shared = (shares > 1e-4 * shares.max()) & (shares < 1 - _NO_INFORMATION)
    statistic = np.sum(((score @ axes) ** 2 * (1 - shares))[shared] / shares[shared])
    df = max(1, shared.sum())
    return GroupDeletion(
        _by_column(fit, shifts),
        _by_column(fit, transform @ maximum.coordinates[:width] * likelihood.unit),
        float(scipy.special.fdtrc(df, groups - 2, statistic / df / excess)),
    )


def _inverse(kept: Floats, full: Floats, transform: Floats) -> tuple[Floats, Mask]:
    """Of the information that is kept, and which coefficients it still determines."""
    shares, axes = scipy.linalg.eigh(kept, full)
    left, loadings = shares > _NO_INFORMATION, (transform @ axes) ** 2
    told = loadings[:, ~left].sum(axis=1) < 1e-6 * loadings.sum(axis=1)
    return axes[:, left] / shares[left] @ axes[:, left].T, told


def _by_column(model: MixedFit, values: Floats) -> Floats:
    placed = np.zeros(len(model.design.columns))
    placed[model.basis_columns] = values
    return placed
