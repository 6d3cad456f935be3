"""Refits of a model with a large factor. Each costs a few passes over the rows, however many the levels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Remark, Resamples
from selreport.core.basis import triangular_factor
from selreport.errors import FitError
from selreport.models.glm.batch import Batch
from selreport.models.glm.columns import BatchColumns
from selreport.models.glm.firth import firth, maximise_despite_separation
from selreport.models.glm.matrices import SweptInformation, SweptMatrix
from selreport.models.glm.newton import Solution
from selreport.models.glm.swept_basis import SweptBasis
from selreport.models.glm.undetermined import variation_beyond


@dataclass(frozen=True)
class SweptColumns:
    """As `BatchColumns`, with the levels' effects as the last coordinates."""

    others: BatchColumns
    codes: Ints
    levels: int

    def take(self, resamples: slice) -> "SweptColumns":
        return replace(self, others=self.others.take(resamples))

    def matrix(self, resample: int) -> SweptMatrix:
        shared, own = self.others.shared, self.others.own[resample]
        return SweptMatrix(np.hstack([shared, own.T]) if len(own) else shared, self.codes, self.levels)

    def combine(self, coordinates: Floats) -> Floats:
        slopes, effects = np.split(coordinates, [-self.levels], axis=1)
        return self.others.combine(slopes) + effects.take(self.codes, axis=1)

    def at(self, coordinates: Floats, resamples: Resamples) -> Floats:
        owners, rows = resamples.tested
        slopes, effects = np.split(coordinates, [-self.levels], axis=1)
        return self.others.at(slopes, resamples) + effects[owners, self.codes[rows]]


@dataclass(frozen=True)
class SweptRefitter:
    basis: SweptBasis
    offset: Floats
    full: Solution

    def refit(self, columns: SweptColumns, trains: Mask) -> Batch:
        """What `refit_batch` gives on the plain matrix."""
        count, outcome = len(trains), self.full.outcome
        remarks: dict[Remark, Mask] = {key: np.zeros(count, bool) for key in ("undetermined", "separated")}
        shapes = np.full(count, outcome.family.shape, dtype=float)
        batch = Batch(np.full((count, self.basis.rank), np.nan), shapes, np.empty(count, np.intp), remarks)
        for resample, train in enumerate(trains):
            matrix, weights = columns.matrix(resample), outcome.weights * train
            information = SweptInformation(matrix, weights)
            span, null = information.directions()
            batch.rank[resample] = span.shape[1] + np.count_nonzero(information.present)
            if batch.rank[resample] >= np.count_nonzero(train):
                continue
            if outcome.family.least_squares:
                eta = (
                    matrix @ self.full.coordinates + self.offset if columns.others.own.size else self.full.eta
                )
                step = information.solve((weights * (outcome.y - eta)) @ matrix, span=span)
                coordinates: Floats = self.full.coordinates + step
            else:
                try:
                    fit = self._maximise(matrix, train, information, span, null)
                except FitError as error:
                    batch.failure = str(error)
                    continue
                coordinates, batch.shape[resample] = fit.coordinates, fit.outcome.family.shape
                remarks["separated"][resample] = fit.separated and not self.full.separated
            if batch.rank[resample] < self.basis.rank:
                coordinates = self._least_varying(coordinates, information, null)
                # A level that this training set merged into another leaves a direction that no row needs.
                needed = matrix.columns @ null - (information.means @ null)[matrix.codes]
                remarks["undetermined"][resample] = not information.present.all() or (
                    np.abs(needed).max() > 1e-6 * np.abs(matrix.columns).max()
                )
            batch.coordinates[resample] = coordinates
        return batch

    def _maximise(
        self, matrix: SweptMatrix, train: Mask, information: SweptInformation, span: Floats, null: Floats
    ) -> Solution:
        own, outcome = matrix[train], self.full.outcome.take(train)
        slopes, effects = np.split(self.full.coordinates, [len(span)])
        start = np.append(slopes @ span, effects + information.means @ (null @ (slopes @ null)))
        # A level with no events is separated on its face, and Newton's method need not run off to show it.
        sides = np.abs(own.totals(outcome.family.boundary(outcome.y)))
        separated = self.full.separated or (sides == own.totals(np.ones(len(outcome.y))))[sides > 0].any()
        fit = (firth if separated else maximise_despite_separation)(
            replace(own, columns=own.columns @ span), outcome, self.offset[train], start
        )
        slopes, effects = np.split(fit.coordinates, [span.shape[1]])
        return replace(fit, coordinates=np.append(span @ slopes, effects))

    def _least_varying(self, coordinates: Floats, information: SweptInformation, null: Floats) -> Floats:
        """Sets what the rows leave undetermined so that the terms vary least, as `variation` has it."""
        slopes, levels = np.split(coordinates, [len(null)])
        shift = self.basis.means @ self.basis.within.transform  # from a level's coordinate to its effect
        effects, weights = levels - shift @ slopes, self._level_weights * information.present
        if null.size:
            moves = -(information.means + shift) @ null
            pulls = (moves - weights @ moves / weights.sum()).T * weights
            bend = null.T @ self._others_variation
            along = np.linalg.pinv(bend @ null + pulls @ moves) @ (bend @ slopes + pulls @ effects)
            slopes, effects = slopes - null @ along, effects - moves @ along
        effects[~information.present] = weights @ effects / weights.sum()
        return np.append(slopes, effects + shift @ slopes)

    @cached_property
    def _level_weights(self) -> Floats:
        return np.bincount(self.basis.codes, self.full.curvature).astype(float)

    @cached_property
    def _others_variation(self) -> Floats:
        """As a quadratic form in the slopes' coordinates."""
        within, design = self.basis.within, self.basis.design
        raw = np.column_stack([np.ones(design.n_rows), design.matrix(columns=within.kept)])
        constant, columns = np.split(
            triangular_factor(raw * np.sqrt(self.full.curvature)[:, None]), [1], axis=1
        )
        members = [columns[:, within.places(term)] for term in design.terms]
        loadings = columns @ within.transform
        return loadings.T @ variation_beyond(constant, members, design.terms) @ loadings
