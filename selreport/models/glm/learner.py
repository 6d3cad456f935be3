"""One formula, fitted by maximum likelihood and refitted over resamples."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from selreport.arrays import Floats, Ints, true_counts
from selreport.core import Learner, LeaveOneOut, Outcome, Refits, Resamples, Step, fit_size
from selreport.core.basis import Basis, column_sds, gram, make_basis, other_columns
from selreport.errors import FitError, listing
from selreport.formula import Design, Designs
from selreport.models.glm.batch import Batch, refit_batch
from selreport.models.glm.cells import CellColumns
from selreport.models.glm.columns import BatchColumns, batch_columns
from selreport.models.glm.firth import firth, likelihood_limit
from selreport.models.glm.fitted import GLMFit
from selreport.models.glm.leave_one_out import MOST_EXACT_ROWS, leave_one_out
from selreport.models.glm.matrices import SweptMatrix
from selreport.models.glm.newton import Separation, Solution, maximise
from selreport.models.glm.streaming import streamed_fit
from selreport.models.glm.swept import SweptColumns, SweptRefitter
from selreport.models.glm.swept_basis import SweptBasis, swept_basis
from selreport.models.glm.undetermined import variation
from selreport.numbers import counted
from selreport.study import Candidate, Model

SEPARATED_EFFORT = 100  # a separated model's refits go one by one
SWEPT_COLUMNS = 50  # a factor that is swept out costs as much as this many columns


class Regression(Learner):
    """The learner for a plain formula."""

    def __init__(self, design: Design, outcome: Outcome) -> None:
        if len(design.columns) >= design.n_rows:
            raise FitError(
                f"it has {len(design.columns):,} coefficients for {design.n_rows:,} rows, so it would "
                "fit any data exactly. Use fewer terms, or a Lasso, Ridge or ElasticNet"
            )
        self.design, self.offset = design, design.offset_or_zeros
        self.basis = swept_basis(design, outcome.weights) or make_basis(design, outcome.weights)
        self.separated, self._forgone = 0, 0.0
        notes: list[str] = []
        streamed = streamed_fit(self.basis, outcome, self.offset) if isinstance(self.basis, Basis) else None
        solution, hessian = streamed or self._maximise(outcome, notes)
        if isinstance(self.basis, Basis) and hessian is not None and not outcome.family.least_squares:
            self.basis, root = self.basis.under(hessian)
            solution = replace(solution, coordinates=root @ solution.coordinates)
        self.solution = solution
        self.outcome = outcome = solution.outcome
        family, loglik = outcome.family, outcome.loglik(solution.deviance)
        if not family.fixed_dispersion and solution.deviance <= family.rounding_deviance(
            outcome.y, outcome.weights
        ):
            raise FitError("it reproduces the response exactly. Remove the predictor that contains it")
        width = None if isinstance(self.basis, Basis) else self.basis.within.rank + SWEPT_COLUMNS
        self.size = fit_size(design, outcome, SEPARATED_EFFORT if self.separated else 1, width)
        closed_form = family.least_squares or design.n_rows > MOST_EXACT_ROWS
        self.leaves_out_in_one_step = closed_form and not len(design.relearned) and outcome.scale is None
        notes += design.notes
        self.prefitted = int(design.prefitted[self.basis.kept].sum())
        if self.prefitted:
            notes.append(
                f"Its k counts {counted(self.prefitted, 'weight')} of evidence beside the coefficients."
            )
        if aliased := other_columns(design, self.basis.kept):
            notes.append(f"Dropped because earlier columns already determine them: {listing(aliased, 8)}.")
        self.steps = (
            Step(
                label="",
                formula=design.formula.text,
                variables=design.formula.variables,
                terms=len(design.terms),
                k=self.basis.rank + self.prefitted + family.extra_parameters,
                loglik=loglik + self._forgone,
                deviance=solution.deviance,
                fitted=outcome.fitted(solution.eta),
                notes=(*notes, *family.fit_notes(outcome.y)),
            ),
        )

    def _maximise(self, outcome: Outcome, notes: list[str]) -> tuple[Solution, Floats | None]:
        """With the Hessian, where the basis needs it."""
        basis, matrix = self.basis, self.basis.matrix()
        try:
            solution = maximise(matrix, outcome, self.offset)
        except Separation as separation:
            solution = firth(matrix, outcome, self.offset)
            limit, perfect = likelihood_limit(matrix, outcome, self.offset, separation.rows)
            self.separated = outcome.copies.count(perfect)
            notes.append(_describe(separation.direction, self.separated, perfect.all(), basis))
            # What Firth's estimate gives up of the likelihood; refits add it back, to rank as this fit does.
            self._forgone = limit - solution.outcome.loglik(solution.deviance)
        if isinstance(matrix, SweptMatrix) or outcome.family.least_squares:
            return solution, None
        return solution, gram(matrix, solution.curvature)

    def fit(self, step: int = 0) -> GLMFit:
        coefficients = self.basis.coefficients(self.solution.coordinates)
        fit = GLMFit(
            self.design, self.outcome, self.steps[0], self.solution.eta, coefficients, self.separated
        )
        if isinstance(self.basis, Basis) and self.outcome.family.least_squares:
            return replace(fit, basis=self.basis)
        return fit

    def pinned(self, step: int) -> Candidate:
        return Model(formula=self.design.formula.text)

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        matrix: Callable[[], Any] = cache(self.basis.matrix)
        coefficients = coefficients_of is not None
        refit = partial(self._refit, matrix, resamples, likelihood, coefficients)
        if isinstance(resamples, LeaveOneOut) and self.leaves_out_in_one_step and not coefficients:
            yield leave_one_out(matrix(), self.solution, refit, likelihood)
        else:
            yield from refit(np.arange(len(resamples)))

    def _refit(
        self,
        formed: Callable[[], Any],
        resamples: Resamples | LeaveOneOut,
        likelihood: bool,
        coefficients: bool,
        which: Ints,
    ) -> Iterator[Refits]:
        plain = self.basis if isinstance(self.basis, Basis) else self.basis.within
        rows, width, relearned = self.design.n_rows, plain.rank, plain.relearned
        # Large batches make fat matrix products, as far as their Hessians and own columns fit in memory.
        size = max(1, min(max(64, 250_000 // rows), 10**7 // (1 + width**2 + relearned * rows // 2)))
        for start in range(0, len(which), size):
            numbers = which[start : start + size]
            chunk = resamples[numbers]
            columns: BatchColumns | SweptColumns
            unlearned: dict[int, str] = {}
            sparse = chunk.tests_few and not likelihood and self.outcome.scale is None
            if isinstance(self.basis, SweptBasis):
                others, unlearned = batch_columns(plain, formed().columns, chunk.train)
                columns = SweptColumns(others, formed().codes, formed().levels)
                batch = self._swept.refit(columns, chunk.train)
            else:
                if sparse and width and not relearned and chunk.tests_the_rest and chunk.cells:
                    columns = CellColumns(plain, formed, chunk.cells)
                else:
                    columns, unlearned = batch_columns(plain, formed(), chunk.train)
                batch = refit_batch(
                    columns, self.offset, self.solution, chunk, lambda: self._variation, self.separated > 0
                )
            if (exhausted := batch.rank >= true_counts(chunk.train)).any():
                batch.coordinates[exhausted] = np.nan
                batch.failure = "it has as many coefficients as training rows"
            for resample, failure in unlearned.items():
                batch.coordinates[resample], batch.failure = np.nan, failure
            for part, some, predicted, loglik in self._predict(columns, batch, chunk, likelihood, sparse):
                owners, unshifted = some.tested[0], numbers[part][-1] == len(some) - 1
                yield Refits(
                    owners=owners if unshifted else numbers[part].take(owners),
                    rows=some.tested[1],
                    predicted=predicted[None],
                    k=batch.rank[None, part] + float(self.prefitted + self.outcome.family.extra_parameters),
                    loglik=None if loglik is None else loglik + self._forgone,
                    coefficients=self.basis.coefficients(batch.coordinates[part]) if coefficients else None,
                    remarks={remark: int(where[part].sum()) for remark, where in batch.remarks.items()},
                    failure=batch.failure,
                )

    def _predict(
        self,
        columns: BatchColumns | SweptColumns,
        batch: Batch,
        resamples: Resamples,
        likelihood: bool,
        sparse: bool,
    ) -> Iterator[tuple[slice, Resamples, Floats, Floats | None]]:
        """Runs of the batch, each with its predictions and log-likelihoods."""
        outcome, rows = self.outcome, self.design.n_rows
        if sparse:
            eta = self._shifted(columns.at(batch.coordinates, resamples), resamples.tested[1])
            yield slice(None), resamples, outcome.family.link.mean(eta), None
            return
        # One pass over the basis serves a stripe of resamples; a run of them fits the cache.
        run = max(1, 250_000 // rows)
        for first in range(0, len(resamples), width := run * math.ceil(8 / run)):
            stripe = slice(first, first + width)
            etas = self._shifted(columns.take(stripe).combine(batch.coordinates[stripe]), slice(None))
            for start in range(0, len(etas), run):
                part, eta = slice(first + start, first + start + run), etas[start : start + run]
                some = resamples[part]
                shapes, loglik = batch.shape[part], None
                if likelihood:
                    deviances = outcome.refit_deviances(eta, shapes, some.train)
                    loglik = outcome.refit_logliks(deviances, shapes, some.train)[None]
                yield part, some, outcome.predict(eta, some.train, some.test), loglik

    def _shifted(self, eta: Floats, rows: Ints | slice) -> Floats:
        return eta if self.design.offset is None else eta + self.offset[rows]

    @cached_property
    def _variation(self) -> Floats:
        assert isinstance(self.basis, Basis)
        if self.outcome.family.least_squares:
            return variation(self.basis)
        # The basis is only about orthonormal after a streamed fit, and the weights here must be exact.
        exact, root = self.basis.under(gram(self.basis.matrix(), self.solution.curvature))
        return root.T @ variation(exact) @ root

    @cached_property
    def _swept(self) -> SweptRefitter:
        assert isinstance(self.basis, SweptBasis)
        return SweptRefitter(self.basis, self.offset, self.solution)


def make_learner(spec: Candidate, designs: Designs, design: Design, outcome: Outcome) -> Regression:
    return Regression(design, outcome)


def _describe(direction: Floats, rows: int, complete: np.bool_, basis: Basis | SweptBasis) -> str:
    """Name the terms along which the coefficients run off."""
    design = basis.design
    reach = np.nan_to_num(np.abs(basis.coefficients(direction))) * column_sds(design)
    sizes = {term.name: reach[term.columns].sum() for term in design.terms}
    culprits = [name for name, size in sizes.items() if size > 0.1 * max(sizes.values())]
    return (
        f"{'Complete' if complete else 'Quasi-complete'} separation: the outcome of "
        f"{counted(rows, 'row')} is predicted perfectly by {listing(culprits) or 'the intercept'}. "
        "Coefficients and predictions are Firth's, and the likelihood is its limit, as in R."
    )
