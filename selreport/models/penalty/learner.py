"""A penalty as a path of candidates, from the strongest penalty to the weakest."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core import LeaveOneOut, Outcome, Resamples, Step, fit_size
from selreport.errors import FitError, StudyError
from selreport.formula import Design, Designs
from selreport.models.paths import GLMPath, PathFit
from selreport.models.penalty.coding import Coding
from selreport.models.penalty.fitted import PenalisedFit
from selreport.models.penalty.plan import STEPS, make_grid, require_feasible
from selreport.models.penalty.samples import TrainingSets, WholeProducts, make_training_sets
from selreport.models.penalty.solvers import SolvedPath, Solver, is_wide
from selreport.study.candidates import Candidate, ElasticNet, Lasso, Ridge

_UNCONVERGED = "the penalised fit does not converge"


class PenaltyPath(GLMPath):
    """The learner for a `Lasso`, `Ridge` or `ElasticNet`."""

    steps_are_rivals = False

    def __init__(
        self, spec: Lasso | Ridge | ElasticNet, designs: Designs, design: Design, outcome: Outcome
    ) -> None:
        _require_supported(design, outcome)
        self.spec, self.kind, self.available = spec, spec.kind, len(design.columns) - 1
        super().__init__(design, outcome, self.available)
        l1_ratio = spec.l1_ratio if isinstance(spec, ElasticNet) else float(isinstance(spec, Lasso))
        rows, steps = design.n_rows, len(spec.penalties) or STEPS
        require_feasible(self.available, rows, outcome.family, l1_ratio, steps)
        self.size, self.selects = fit_size(design, outcome, 2 * steps), l1_ratio > 0
        self.coding = Coding(design)
        values = self.coding.values()
        samples = make_training_sets(values, outcome, self.offset, np.ones((1, rows), dtype=bool))
        self._varies, self._spread = samples.inverse_sd[0] > 0, samples.spread[0]
        self.grid = make_grid(values, outcome, samples, l1_ratio, spec.penalties)
        self._wide = is_wide(len(values), rows, l1_ratio)
        self.pace = 1 / 8 if self._wide or outcome.family.least_squares else 1
        shares_products = outcome.family.least_squares and not (self._wide or len(design.relearned))
        self._whole = WholeProducts(values, outcome.weights) if shares_products else None
        (self._solved,) = Solver(values, self.grid, self._whole).solve(samples, counted=True)
        if np.isnan(self._solved.freedom).all():
            raise FitError(_UNCONVERGED)
        self.steps = tuple(self._steps(values))

    def fit(self, step: int) -> PenalisedFit:
        if failure := self.steps[step].failure:
            raise FitError(failure)
        (coefficients,) = self.coding.to_original(self._solved.columns, self._solved.coefficients[step])
        eta = self.design.matrix() @ coefficients + self.offset
        spread = self._spread if self.outcome.family.least_squares else 1
        return PenalisedFit(
            self.design,
            self.outcome,
            self.steps[step],
            eta,
            coefficients,
            terms_chosen=True,
            coded=lambda: self._coded(step),
            l1_ratio=self.grid.l1_ratio,
            l2_unit=1 / spread,
        )

    def pinned(self, step: int) -> Candidate:
        return self.spec.model_copy(update={"penalties": (self.steps[step].penalty,)})

    def fixed_form(self, step: int) -> tuple["PenaltyPath", int]:
        """It starts from the null model too: the full fit would settle a training set's ties for it."""
        alone, own, solved = copy(self), slice(step, step + 1), self._solved
        alone.grid, alone.steps = self.grid.only(step), self.steps[own]
        alone._solved = SolvedPath(solved.columns, solved.coefficients[own], solved.freedom[own])
        return alone, 0

    def columns_kept(self, step: int, trains: Mask) -> Mask:
        alone, step = self.fixed_form(step)
        return GLMPath.columns_kept(alone, step, trains)

    def _coded(self, step: int) -> tuple[Floats, Floats]:
        values = self.coding.values()
        coefficients = np.zeros(len(values))
        coefficients[self._solved.columns] = self._solved.coefficients[step]
        return values.T, coefficients

    def coefficient_path(self) -> Floats:
        """Steps x the design's columns; 0 where a column is inactive, or the step has no fit."""
        return np.nan_to_num(self.coding.to_original(self._solved.columns, self._solved.coefficients))

    def path_fits(self, resamples: Resamples | LeaveOneOut, likelihood: bool) -> Iterator[list[PathFit]]:
        rows, columns = self.design.n_rows, len(self._varies)
        shared = None if len(self.design.relearned) else Solver(self.coding.values(), self.grid, self._whole)
        footprint = 4 * rows + 4 * columns + 3 * (rows if self._wide else columns) ** 2
        size = 1 if shared is None else min(max(2_000_000 // footprint, 1), 256)
        run = max(1, 1_000_000 // (len(self.steps) * (rows + columns)))
        own = np.nan_to_num(self._solved.freedom)
        for start in range(0, len(resamples), size):
            trains = resamples[start : start + size].train
            try:
                solver = shared or Solver(self.coding.values(trains[0]), self.grid)
            except FitError as error:
                yield [self.failed(error)]
                continue
            samples = make_training_sets(solver.values, self.outcome, self.offset, trains)
            solved = solver.solve(samples, counted=likelihood)
            if not likelihood:  # only a criterion reads them, so those of the full fit stand in
                solved = (
                    replace(one, freedom=np.where(np.isnan(one.freedom), np.nan, own)) for one in solved
                )
            paths = enumerate(solved)
            while fits := [self._path_fit(solver.values, samples, *path) for path in islice(paths, run)]:
                yield fits

    def _path_fit(self, values: Floats, samples: TrainingSets, number: int, solved: SolvedPath) -> PathFit:
        columns, mean = solved.columns, samples.mean[number]
        absent = np.flatnonzero(self._varies & (samples.inverse_sd[number] == 0))
        used = values if len(columns) == len(values) and not len(absent) else values[columns]
        to_original = partial(self.coding.to_original, columns)
        path_fit = PathFit(used, solved.coefficients, solved.freedom, np.zeros(len(self.steps)), to_original)
        # In a row whose level the training set lacks, each term with that factor has its average effect.
        owners = self.coding.terms
        for term in filter(self.coding.has_factor, np.unique(owners[absent]).tolist()):
            lacking = absent[owners[absent] == term]
            rows = (np.abs(values[lacking] - mean[lacking, None]) > 1e-9).any(axis=0)
            members = owners[columns] == term
            used[np.ix_(members, rows)] = mean[columns[members], None]
        # A level that this training set merged into another leaves a column that no row needs.
        if len(absent) and np.ptp(values[absent], axis=1).any():
            path_fit.remarks.add("undetermined")
        if samples.eventless[number]:
            path_fit.remarks.add("separated")
        if np.isnan(solved.freedom).any():
            path_fit.failure = _UNCONVERGED
        return path_fit

    def _steps(self, values: Floats) -> Iterator[Step]:
        solved, outcome, design = self._solved, self.outcome, self.design
        etas = solved.coefficients @ (values[solved.columns] if self.selects else values) + self.offset
        offsets = [name for offset in design.formula.offsets for name in offset.variables]
        freedom = solved.freedom + self.prefitted(
            solved.coefficients, partial(self.coding.to_original, solved.columns)
        )
        owners, before = self.coding.terms[solved.columns[1:]], None
        for number, penalty in enumerate(self.grid.penalties[self.grid.wanted].tolist()):
            active = np.abs(solved.coefficients[number, 1:]) > 0
            if before is None or (active != before).any():
                terms, before = np.unique(owners[active]).tolist(), active
                names = (name for term in terms for name in design.terms[term].variables)
                variables = tuple(dict.fromkeys([*names, *offsets]))
            deviance = float(outcome.deviance(etas[number]).sum())
            yield Step(
                label=str(number + 1),
                formula=design.formula.text,
                variables=variables,
                terms=len(terms),
                k=float(freedom[number]) + outcome.family.extra_parameters,
                loglik=None if self.criteria_withheld else outcome.loglik(deviance),
                deviance=deviance,
                fitted=outcome.fitted(etas[number]),
                penalty=penalty,
                notes=design.notes,
                failure=_UNCONVERGED if np.isnan(solved.freedom[number]) else None,
            )


make_learner = PenaltyPath


def _require_supported(design: Design, outcome: Outcome) -> None:
    family = outcome.family
    if family.link.name != family.canonical:
        raise StudyError(
            f"Penalties are for linear, logistic and Poisson models, not for the {family.name} family "
            f"with the {family.link.name} link. Change its family or link, or use a Search."
        )
    if not design.formula.intercept:
        raise StudyError("A penalty needs an intercept, since it centres the columns. Remove the 0 or -1.")
    if len(design.columns) == 1:
        raise StudyError("The formula has no terms to penalise. Add some, or enter it as a plain formula.")
