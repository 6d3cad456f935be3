"""One formula, fitted by maximum likelihood and refitted over resamples."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.errors import FitError, listing
from selreport.fitting.basis import Basis, gram, make_basis
from selreport.fitting.batch import Batch, refit_batch
from selreport.fitting.columns import Columns
from selreport.fitting.families import NegativeBinomial
from selreport.fitting.firth import firth, likelihood_limit
from selreport.fitting.learner import Fit, LeaveOneOut, Refits, Resamples, Step
from selreport.fitting.leave_one_out import MOST_EXACT_ROWS, leave_one_out
from selreport.fitting.newton import Separation, maximise
from selreport.fitting.outcome import Outcome
from selreport.fitting.undetermined import variation
from selreport.formula import Design
from selreport.numbers import counted


class Regression:
    """The learner for a plain formula."""

    def __init__(self, design: Design, outcome: Outcome) -> None:
        rows, family = design.n_rows, outcome.family
        if len(design.columns) >= rows:
            raise FitError(
                f"it has {len(design.columns):,} coefficients for {rows:,} rows, so it would fit any data "
                "exactly. Use fewer terms, or a Lasso, Ridge or ElasticNet"
            )
        self.design, self.outcome = design, outcome
        self.offset = design.offset_or_zeros
        self.basis = make_basis(design, outcome.weights)
        matrix = self.basis.matrix()
        self.separated, notes = 0, []
        try:
            self.solution = solution = maximise(matrix, outcome, self.offset)
            loglik = outcome.loglik(solution.deviance, solution.theta)
        except Separation as separation:
            self.solution = solution = firth(matrix, outcome, self.offset)
            loglik, perfect = likelihood_limit(matrix, outcome, self.offset, separation.rows)
            self.separated = int(perfect.sum())
            notes.append(_describe(separation.direction, self.separated, self.basis))
        # What Firth's estimate gives up of the likelihood; refits add it back, to rank as the full fit does.
        self._forgone = loglik - outcome.loglik(solution.deviance, solution.theta)
        if not family.discrete:
            scale = outcome.weights @ outcome.y**2 / 1e24 if family.name == "gaussian" else rows / 1e15
            if solution.deviance <= scale:
                raise FitError("it reproduces the response exactly. Remove the predictor that contains it")
        if not family.linear:
            curvature = outcome.weights * family.curvature(outcome.y, solution.eta, solution.theta)
            root = np.linalg.cholesky(gram(matrix, curvature), upper=True)
            self.basis = self.basis.whitened(root)
            self.solution = replace(solution, coordinates=root @ solution.coordinates)

        width = self.basis.rank
        passes = 1 if family.linear else 12 if family.name == "negbin" else 5
        self.work = 1e-5 + passes * rows * (width + 60) * 1e-10 + (rows + 20 * width) * width**2 * 1e-11
        if self.separated:  # its refits go one by one
            self.work += 1e-3 + rows * width * (width + 60) * 1e-9
        if len(design.relearned):
            self.work += 2e-4 + rows * len(design.relearned) * 2e-8
        self.steps: tuple[Step, ...] = (
            Step(
                label="",
                formula=design.formula.text,
                variables=design.formula.variables,
                terms=len(design.terms),
                k=width + family.nuisance,
                loglik=loglik,
                deviance=solution.deviance,
                fitted=outcome.fitted(solution.eta),
                notes=(*notes, *self._notes()),
            ),
        )

    def fit(self, step: int = 0) -> Fit:
        coefficients = self.basis.coefficients(self.solution.coordinates)
        eta, theta = self.solution.eta, self.solution.theta
        return Fit(self.design, self.outcome, coefficients, eta, theta, separated=self.separated)

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        matrix = self.basis.matrix()
        coefficients = coefficients_of is not None
        refit = partial(self._refit, matrix, resamples, likelihood, coefficients)
        if isinstance(resamples, LeaveOneOut) and self.leaves_out_in_one_step and not coefficients:
            yield leave_one_out(matrix, self.outcome, self.solution, refit, likelihood)
        else:
            yield from refit(np.arange(len(resamples)))

    @property
    def leaves_out_in_one_step(self) -> bool:
        if len(self.design.relearned) or self.outcome.scale is not None:
            return False
        return self.outcome.family.linear or self.design.n_rows > MOST_EXACT_ROWS

    def _refit(
        self,
        matrix: Floats,
        resamples: Resamples | LeaveOneOut,
        likelihood: bool,
        coefficients: bool,
        which: Ints,
    ) -> Iterator[Refits]:
        rows, width = matrix.shape
        relearned = int(np.isin(self.basis.kept, self.design.relearned).sum())
        # Large batches make fat matrix products, as far as their Hessians and own columns fit in memory.
        size = max(1, min(max(64, 250_000 // rows), 10**7 // (1 + width**2 + relearned * rows // 2)))
        for start in range(0, len(which), size):
            numbers = which[start : start + size]
            chunk = resamples[numbers]
            columns, unlearned = self._columns(matrix, chunk.train, relearned)
            batch = refit_batch(
                columns,
                self.outcome,
                self.offset,
                self.solution,
                chunk,
                lambda: self._variation,
                self.separated > 0,
            )
            for resample, failure in unlearned.items():
                batch.coordinates[resample], batch.failure = np.nan, failure
            for part, some, predicted, loglik in self._predict(columns, batch, chunk, likelihood):
                yield Refits(
                    owners=numbers[part][some.tested[0]],
                    rows=some.tested[1],
                    predicted=predicted[None],
                    k=batch.rank[None, part] + float(self.outcome.family.nuisance),
                    loglik=None if loglik is None else loglik + self._forgone,
                    coefficients=self.basis.coefficients(batch.coordinates[part]) if coefficients else None,
                    remarks={remark: int(where[part].sum()) for remark, where in batch.remarks.items()},
                    failure=batch.failure,
                )

    def _predict(
        self, columns: Columns, batch: Batch, resamples: Resamples, likelihood: bool
    ) -> Iterator[tuple[slice, Resamples, Floats, Floats | None]]:
        """Runs of the batch, each with its predictions and log-likelihoods."""
        outcome, rows = self.outcome, self.design.n_rows
        sparse = rows > 5_000 and 4 * np.count_nonzero(resamples.test) < resamples.test.size
        if sparse and not likelihood and outcome.scale is None:  # fetching a few rows beats predicting all
            eta = self._shifted(columns.at(batch.coordinates, *resamples.tested), resamples.tested[1])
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
                loglik = outcome.logliks(eta, some.train, batch.theta[part])[None] if likelihood else None
                yield part, some, outcome.predict(eta, some.train, some.test), loglik

    def _shifted(self, eta: Floats, rows: Ints | slice) -> Floats:
        return eta if self.design.offset is None else eta + self.offset[rows]

    def _columns(self, matrix: Floats, train: Mask, relearned: int) -> tuple[Columns, dict[int, str]]:
        """With the resamples, if any, on whose rows a term cannot be learned, and why."""
        unlearned: dict[int, str] = {}
        shared = matrix.shape[1] - relearned
        own = np.empty((len(train), relearned, len(matrix)))
        if relearned:
            # The transform is triangular and these columns come last, so new knots move only them.
            places = np.searchsorted(self.design.relearned, self.basis.kept[shared:])
            loadings = np.zeros((relearned, len(self.design.relearned)))
            loadings[:, places] = self.basis.transform[shared:, shared:].T
            rest = matrix[:, shared:].T - loadings @ [*map(self.design.column, self.design.relearned)]
            run = max(1, 150_000 // len(matrix))  # so that the columns stay in the cache
            for start in range(0, len(train), run):
                columns, failures = self.design.relearn(train[start : start + run])
                np.matmul(loadings, columns, out=own[start : start + run])
                own[start : start + run] += rest
                del columns  # before the next run takes as much again
                unlearned |= {start + number: why.rstrip(".") for number, why in sorted(failures.items())}
        return Columns(np.ascontiguousarray(matrix[:, :shared]), own), unlearned

    @cached_property
    def _variation(self) -> Floats:
        return variation(self.basis)

    def _notes(self) -> tuple[str, ...]:
        notes = list(self.design.notes)
        if aliased := self.basis.aliased:
            notes.append(f"Dropped because earlier columns already determine them: {listing(aliased, 8)}.")
        family = self.outcome.family
        if (
            isinstance(family, NegativeBinomial)
            and self.solution.theta >= family.theta_range(self.outcome.y)[1]
        ):
            notes.append("The counts show no overdispersion, so this fit equals the Poisson one.")
        return tuple(notes)


def _describe(direction: Floats, rows: int, basis: Basis) -> str:
    """Name the terms along which the coefficients run off."""
    design = basis.design
    reach = np.nan_to_num(np.abs(basis.coefficients(direction))) * design.matrix().std(axis=0)
    sizes = {term.name: reach[term.columns].sum() for term in design.terms}
    culprits = [name for name, size in sizes.items() if size > 0.1 * max(sizes.values())]
    return (
        f"{'Complete' if rows == design.n_rows else 'Quasi-complete'} separation: the outcome of "
        f"{counted(rows, 'row')} is predicted perfectly by {listing(culprits) or 'the intercept'}. "
        "Coefficients and predictions are Firth's, and the likelihood is its limit, as in R."
    )
