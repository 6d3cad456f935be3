"""One formula in a joint family, fitted by maximum likelihood and refitted over resamples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

import numpy as np

from selreport.arrays import Floats, Ints, true_counts
from selreport.core import Learner, LeaveOneOut, Outcome, Refits, Remark, Resamples, Step, fit_size
from selreport.errors import FitError, StudyError, listing
from selreport.formula import Design, Designs
from selreport.models.glm.columns import BatchColumns, batch_columns
from selreport.models.joint.batch import refit_together
from selreport.models.joint.fitted import JointFit
from selreport.models.joint.likelihood import JointLikelihood
from selreport.models.joint.newton import NO_CONVERGENCE, Maximum, maximise_each, running_terms
from selreport.models.joint.problem import Problem
from selreport.models.joint.starts import highest_maximum
from selreport.models.mixed.reml import restricted
from selreport.study import Candidate, Model

MOST_PARAMETERS = 2_000


class JointRegression(Learner):
    def __init__(self, design: Design, outcome: Outcome) -> None:
        self.design, self.likelihood = design, make_likelihood(design, outcome)
        whole = on_all_rows(self.likelihood)
        self.maximum = full = highest_maximum(whole)
        etas = whole.etas(full.coordinates[None])
        self.outcome = self.likelihood.fitted_outcome(etas)
        self.size = fit_size(design, outcome, len(etas) * (1 + len(etas) * len(design.columns) / 100))
        self.steps = (
            Step(
                label="",
                formula=design.formula.text,
                variables=design.formula.variables,
                terms=len(design.all_terms),
                k=full.rank,
                loglik=full.loglik,
                deviance=2 * (outcome.loglik(0) - full.loglik),
                fitted=predictions(whole, etas, Resamples(whole.train, whole.train)),
                notes=(*self._notes(whole), *self.likelihood.notes(etas)),
            ),
        )

    def _notes(self, whole: Problem) -> Iterator[str]:
        components = self.likelihood.components
        yield from dict.fromkeys(note for one in components for note in one.basis.design.notes)
        if aliased := dict.fromkeys(name for one in components for name in one.basis.aliased):
            known = "earlier columns or the strata" if self.design.formula.strata else "earlier columns"
            yield f"Dropped because {known} already determine them: {listing([*aliased], 8)}."
        explained = self.likelihood.boundaries(whole.etas(self.maximum.limit[None]))
        yield from explained.values()
        if self.maximum.runaway is not None and self.maximum.held - explained.keys():
            culprits = listing(running_terms(whole, self.maximum.runaway))
            yield (
                f"The likelihood has no finite maximum{culprits and f' in {culprits}'}. Coefficients and "
                "predictions are held by a weak prior, and the likelihood is its limit, as in R."
            )

    def fit(self, step: int = 0) -> JointFit:
        kind: type[JointFit] = import_module(f"selreport.models.{self.outcome.family.joint}.fitted").FIT
        return kind.of(on_all_rows(self.likelihood), self.maximum, self.outcome, self.steps[0])

    def pinned(self, step: int) -> Candidate:
        return Model(formula=self.design.formula.text)

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        whole, full, rows = on_all_rows(self.likelihood), self.maximum, self.design.n_rows
        components = self.likelihood.components
        own = sum(one.basis.relearned for one in components)
        # Large batches share the work of a call, as far as a step's arrays stay near the cache.
        size = max(1, min(max(5, 100_000 // rows), 10**7 // (1 + len(full.coordinates) ** 2 + own * rows)))
        for start in range(0, len(resamples), size):
            some = resamples[start : start + size]
            built = [
                batch_columns(one.basis, columns.shared, some.train)
                for one, columns in zip(components, whole.columns, strict=True)
            ]
            problem = Problem.of(self.likelihood, [columns for columns, _ in built], some.train)
            failures = {number: why for _, unlearned in built for number, why in unlearned.items()}
            coordinates, k = refit_together(problem, whole, full), np.full(len(some), float(full.rank))
            limits, remarks = {}, Counter[Remark]()
            for number, alone in _from_nothing(problem, np.flatnonzero(np.isnan(coordinates).any(axis=1))):
                if alone is None:
                    failures[number] = NO_CONVERGENCE
                    continue
                coordinates[number], k[number], limits[number] = alone.coordinates, alone.rank, alone.loglik
                remarks["undetermined"] += alone.undetermined
                remarks["unbounded"] += not alone.held <= full.held
            for number in np.flatnonzero(k >= true_counts(some.train)).tolist():
                failures[number] = "it has as many coefficients as training rows"
            coordinates[list(failures)] = np.nan
            etas, loglik = problem.etas(coordinates), None
            if likelihood:
                loglik = problem.logliks(etas)
                # Refits get back what the prior costs the full fit, to rank as it does.
                loglik += full.loglik - whole.logliks(whole.etas(full.coordinates[None]))
                loglik[list(limits)] = list(limits.values())
                loglik[list(failures)] = np.nan
            yield Refits(
                owners=some.tested[0] + start,
                rows=some.tested[1],
                predicted=predictions(problem, etas, some)[None],
                k=k[None],
                loglik=None if loglik is None else loglik[None],
                coefficients=None if coefficients_of is None else whole.coefficients(coordinates),
                remarks=dict(+remarks),
                failure=next(iter(failures.values()), None),
            )


def _from_nothing(problem: Problem, fits: Ints) -> Iterator[tuple[int, Maximum | None]]:
    """Whether the full fit needed a prior may rest on a held-out row, so these take nothing from it."""
    size = max(1, 20_000 // problem.train.shape[1]) if problem.likelihood.rows_independent else 1
    for start in range(0, len(fits), size):
        some = fits[start : start + size]
        yield from zip(some.tolist(), maximise_each(problem.take(some)), strict=True)


def make_likelihood(design: Design, outcome: Outcome) -> JointLikelihood:
    module = import_module(f"selreport.models.{outcome.family.joint or 'mixed'}.likelihood")
    likelihood: JointLikelihood = module.LIKELIHOOD(design, outcome)
    count = sum(len(one.names) * len(one.basis.design.columns) for one in likelihood.components)
    if count >= design.n_rows:
        raise FitError(f"it has {count:,} coefficients for {design.n_rows:,} rows. Use fewer terms")
    if count > MOST_PARAMETERS:
        raise StudyError(
            f"It has {count:,} coefficients, and the limit for the {outcome.family.name} family is "
            f"{MOST_PARAMETERS:,}. Use fewer terms, levels or classes."
        )
    return likelihood


def on_all_rows(likelihood: JointLikelihood) -> Problem:
    """Made when it is needed, since it holds matrices as large as the design."""
    rows, matrices = likelihood.design.n_rows, (one.basis.matrix() for one in likelihood.components)
    columns = [BatchColumns(matrix, np.empty((1, 0, rows))) for matrix in matrices]
    return Problem.of(likelihood, columns, np.ones((1, rows), dtype=bool))


def predict_beyond(design: Design, outcome: Outcome) -> Floats:
    """Fits the design's first rows, whose outcome this is, and predicts the rest."""
    train = np.arange(design.n_rows)[None] < len(outcome.y)
    # The other rows get no weight, so any outcomes can stand in for theirs.
    likelihood = make_likelihood(
        design, replace(outcome, groups=None).take(np.arange(design.n_rows) % len(outcome.y))
    )
    built = [batch_columns(one.basis, one.basis.matrix(), train) for one in likelihood.components]
    if failures := [why for _, unlearned in built for why in unlearned.values()]:
        raise FitError(failures[0])
    problem = Problem.of(likelihood, [columns for columns, _ in built], train)
    maximum = highest_maximum(problem)
    if design.random:
        problem, maximum = restricted(problem, maximum)
    return predictions(problem, problem.etas(maximum.coordinates[None]), Resamples(train, ~train))


def predictions(problem: Problem, etas: list[Floats], resamples: Resamples) -> Floats:
    """Of every resample's test rows, end to end."""
    if not len(resamples.tested[1]):
        return np.empty((0, *problem.likelihood.outcome.y.shape[1:]))
    return problem.likelihood.predict(etas, resamples)


def make_learner(spec: Candidate, designs: Designs, design: Design, outcome: Outcome) -> JointRegression:
    if spec.kind != "model":
        raise StudyError(
            f"A penalty ({spec.kind}) is not available for the {outcome.family.name} family. To choose among "
            "the terms, use a Search with method='forward'."
        )
    return JointRegression(design, outcome)
