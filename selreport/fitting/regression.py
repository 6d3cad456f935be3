"""One formula, fitted by maximum likelihood and refitted over resamples."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.errors import FitError, listing
from selreport.fitting.basis import Basis, gram, make_basis
from selreport.fitting.batch import refit_batch
from selreport.fitting.columns import Columns
from selreport.fitting.families import NegativeBinomial
from selreport.fitting.learner import Fit, LeaveOneOut, Refits, Resamples, Step
from selreport.fitting.newton import Separation, maximise
from selreport.fitting.outcome import Outcome
from selreport.formula import Design
from selreport.numbers import counted

# Beyond this many rows, a GLM leaves out each row of low leverage by a single Newton step.
EXACT_LEAVE_ONE_OUT = 2_000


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
        self.offset = np.zeros(rows) if design.offset is None else design.offset
        self.basis = make_basis(design, outcome.weights)
        matrix = self.basis.matrix()
        try:
            self.solution = solution = maximise(matrix, outcome, self.offset)
        except Separation as separation:
            raise FitError(_describe(separation, self.basis)) from None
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
        if len(design.relearned):
            self.work += 2e-4 + rows * len(design.relearned) * 2e-8
        self.steps: tuple[Step, ...] = (
            Step(
                label="",
                formula=design.formula.text,
                variables=design.formula.variables,
                terms=len(design.terms),
                k=width + family.nuisance,
                loglik=outcome.loglik(solution.deviance, solution.theta),
                deviance=solution.deviance,
                fitted=outcome.fitted(solution.eta),
                notes=self._notes(),
            ),
        )

    def fit(self, step: int = 0) -> Fit:
        coefficients = self.basis.coefficients(self.solution.coordinates)
        return Fit(self.design, self.outcome, coefficients, self.solution.eta, self.solution.theta)

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        matrix = self.basis.matrix()
        coefficients = coefficients_of is not None
        if isinstance(resamples, LeaveOneOut) and self.leaves_out_in_one_step:
            yield self._leave_one_out(matrix, resamples, likelihood, coefficients)
        else:
            yield from self._refit(matrix, resamples, np.arange(len(resamples)), likelihood, coefficients)

    @property
    def leaves_out_in_one_step(self) -> bool:
        if len(self.design.relearned) or self.outcome.scale is not None:
            return False
        return self.outcome.family.linear or self.design.n_rows > EXACT_LEAVE_ONE_OUT

    def _refit(
        self,
        matrix: Floats,
        resamples: Resamples | LeaveOneOut,
        which: Ints,
        likelihood: bool,
        coefficients: bool,
    ) -> Iterator[Refits]:
        rows, width = matrix.shape
        relearned = int(np.isin(self.basis.kept, self.design.relearned).sum())
        # Large batches make fat matrix products; small runs keep resamples x rows arrays in the cache.
        size = max(1, min(max(64, 250_000 // rows), 10**7 // (1 + width**2 + relearned * rows // 2)))
        for start in range(0, len(which), size):
            numbers = which[start : start + size]
            chunk = resamples[numbers]
            columns, unlearned = self._columns(matrix, chunk.train, relearned)
            batch = refit_batch(
                columns, self.outcome, self.offset, self.solution, chunk, lambda: self._variation
            )
            for resample, failure in unlearned.items():
                batch.coordinates[resample], batch.failure = np.nan, failure
            # On a large table it is quicker to fetch a few test rows than to predict them all.
            few = rows > 5_000 and 4 * np.count_nonzero(chunk.test) < chunk.test.size
            few = few and not likelihood and self.outcome.scale is None
            for first in range(0, len(chunk), run := len(chunk) if few else max(16, 250_000 // rows)):
                part = slice(first, first + run)
                some, coordinates, loglik = chunk[part], batch.coordinates[part], None
                owners, tested = some.tested
                if few:
                    predicted = self.outcome.family.link.mean(
                        self._shifted(columns.at(coordinates, owners, tested), tested)
                    )
                else:
                    eta = self._shifted(columns.take(part).combine(coordinates), slice(None))
                    predicted = self.outcome.predict(eta, some.train, some.test)
                    if likelihood:
                        loglik = self.outcome.logliks(eta, some.train, batch.theta[part])[None]
                yield Refits(
                    owners=numbers[part][owners],
                    rows=tested,
                    predicted=predicted[None],
                    k=batch.rank[None, part] + float(self.outcome.family.nuisance),
                    loglik=loglik,
                    coefficients=self.basis.coefficients(coordinates) if coefficients else None,
                    remarks={remark: int(where[part].sum()) for remark, where in batch.remarks.items()},
                    failure=batch.failure,
                )

    def _shifted(self, eta: Floats, rows: Ints | slice) -> Floats:
        return eta if self.design.offset is None else eta + self.offset[rows]

    def _columns(self, matrix: Floats, train: Mask, relearned: int) -> tuple[Columns, dict[int, str]]:
        """With the resamples, if any, on whose rows a term cannot be learned, and why."""
        unlearned = {}
        shared = matrix.shape[1] - relearned
        own = np.empty((len(train), relearned, len(matrix)))
        if relearned:
            # The transform is triangular and these columns come last, so new knots move only them.
            places = np.searchsorted(self.design.relearned, self.basis.kept[shared:])
            loadings = np.zeros((relearned, len(self.design.relearned)))
            loadings[:, places] = self.basis.transform[shared:, shared:].T
            rest = matrix[:, shared:].T - loadings @ self.design.relearn(np.arange(len(matrix)))
            for resample, rows in enumerate(train):
                try:
                    np.add(loadings @ self.design.relearn(np.flatnonzero(rows)), rest, out=own[resample])
                except FitError as error:
                    own[resample], unlearned[resample] = matrix[:, shared:].T, str(error).rstrip(".")
        return Columns(np.ascontiguousarray(matrix[:, :shared]), own), unlearned

    def _leave_one_out(
        self, matrix: Floats, resamples: LeaveOneOut, likelihood: bool, coefficients: bool
    ) -> Refits:
        """One Newton step from the full fit: exact for least squares. Rows of high leverage are refitted."""
        outcome, full, family = self.outcome, self.solution, self.outcome.family
        reach = np.einsum("ij,ij->i", matrix, matrix)
        leverage = reach * outcome.weights * family.curvature(outcome.y, full.eta, full.theta)
        score = outcome.weights * family.score(outcome.y, full.eta, full.theta)
        pull = score / (1 - leverage)
        rows = np.arange(len(matrix))
        refits = Refits(
            owners=rows,
            rows=rows,
            predicted=family.link.mean(full.eta - reach * pull)[None],
            k=np.full((1, len(rows)), float(self.steps[0].k)),
            loglik=None,
            coefficients=None,
        )
        if coefficients:
            moved = self.basis.coefficients(full.coordinates - matrix * pull[:, None])
            refits = replace(refits, coefficients=moved)
        if likelihood:
            deviances = full.deviance - outcome.deviance(full.eta, full.theta) - score * reach * pull
            refits = replace(refits, loglik=outcome.logliks_without_each(deviances, full.theta)[None])
        hard = np.flatnonzero(leverage > (0.99 if family.linear else 0.01))
        for exact in self._refit(matrix, resamples, hard, likelihood, coefficients):
            refits.predicted[:, exact.rows], refits.k[:, exact.rows] = exact.predicted, exact.k
            if refits.loglik is not None:
                refits.loglik[:, exact.rows] = exact.loglik
            if refits.coefficients is not None:
                refits.coefficients[exact.rows] = exact.coefficients
            remarks = {key: refits.remarks.get(key, 0) + value for key, value in exact.remarks.items()}
            refits = replace(refits, remarks=remarks, failure=exact.failure or refits.failure)
        return refits

    @cached_property
    def _variation(self) -> Floats:
        """How much the terms vary, each beyond its margins, as a quadratic form in the basis.

        Minimising it gives a level that a training set lacks the average effect of the levels that it has,
        whichever level is the reference.
        """
        basis, terms = self.basis, self.design.terms
        columns = np.linalg.inv(basis.transform)  # the design's kept columns, in the basis
        members = [
            np.flatnonzero((basis.kept >= term.columns.start) & (basis.kept < term.columns.stop))
            for term in terms
        ]
        intercept = np.flatnonzero(basis.kept == 0) if self.design.formula.intercept else basis.kept[:0]
        axes = [np.linalg.qr(columns[:, intercept])[0]]
        for term, own in zip(terms, members, strict=True):
            margins = np.concatenate([intercept, *(members[margin] for margin in term.margins)])
            axes.append(np.linalg.qr(columns[:, np.append(margins, own)])[0][:, len(margins) :])
        sizes = np.linalg.inv(np.hstack(axes))[len(intercept) :]
        return sizes.T @ sizes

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


def _describe(separation: Separation, basis: Basis) -> str:
    """Name the terms along which the coefficients run off."""
    design = basis.design
    reach = np.nan_to_num(np.abs(basis.coefficients(separation.direction))) * design.matrix().std(axis=0)
    sizes = {term.name: reach[term.columns].sum() for term in design.terms}
    culprits = [name for name, size in sizes.items() if size > 0.1 * max(sizes.values())]
    kind = "complete" if separation.rows == design.n_rows else "quasi-complete"
    return (
        f"{kind} separation: the outcome of {counted(separation.rows, 'row')} is predicted perfectly by "
        f"{listing(culprits) or 'the intercept'}, so no finite estimate exists. "
        "Merge sparse levels, drop the term, or use a Ridge"
    )
