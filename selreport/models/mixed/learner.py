"""A formula with random effects. The evidence matrix has its fit by maximum likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from selreport.core import LeaveOneOut, Outcome, Refits, Resamples, fit_size
from selreport.errors import StudyError
from selreport.formula import Design, Designs
from selreport.models.joint.learner import JointRegression, on_all_rows
from selreport.models.joint.newton import Maximum
from selreport.models.mixed.fitted import MixedFit, is_singular
from selreport.models.mixed.likelihood import MixedLikelihood
from selreport.models.mixed.reml import RestrictedLikelihood, restricted
from selreport.study import Candidate

_FAMILIES = ("gaussian", "binomial", "poisson")


class MixedRegression(JointRegression):
    def __init__(self, design: Design, outcome: Outcome) -> None:
        family = outcome.family
        if family.name not in _FAMILIES or family.link.name != family.canonical:
            raise StudyError(
                "Random effects are for the gaussian, binomial and poisson families, with their usual links. "
                "For overdispersed counts, add an effect for each row, as in (1 | row); or use 'group'."
            )
        if outcome.sampling is not None:
            raise StudyError(
                "Random effects do not go with 'sampling_weights', which would need a weight for each group "
                "too. Use 'group', whose errors allow for both."
            )
        super().__init__(design, outcome)
        self.outcome, (step,), likelihood = outcome, self.steps, cast(MixedLikelihood, self.likelihood)
        cells, rows, excess = likelihood.cells, design.n_rows, outcome.saturated.sum() - self.maximum.loglik
        blocks = cells.blocks * cells.slots**3 / 1e6
        self.size = fit_size(design, outcome, 2 * cells.width * (2 if cells.blocks else 1)) + blocks
        root = likelihood.root(on_all_rows(likelihood).etas(self.maximum.coordinates[None]))[..., 0, 0]
        singular = [
            f"A singular fit: for {one.groups.name}, a variance is 0"
            + (" or a correlation is ±1." if len(one.transform) > 1 else ".")
            for one in likelihood.terms.terms
            if is_singular(root[one.places, one.places])
        ]
        self.steps = (
            replace(
                step,
                k=step.k + family.extra_parameters,
                # That of a plain model with the same likelihood.
                deviance=rows * np.exp(2 * excess / rows - 1) if likelihood.linear else 2 * excess,
                notes=(*step.notes, *dict.fromkeys(singular)),
            ),
        )

    @cached_property
    def _restricted(self) -> Maximum:
        return restricted(on_all_rows(self.likelihood), self.maximum)[1]

    def fit(self, step: int = 0) -> MixedFit:  # type: ignore[override]
        problem = whole = on_all_rows(self.likelihood)
        if (likelihood := cast(MixedLikelihood, problem.likelihood)).linear:
            problem = replace(problem, likelihood=RestrictedLikelihood(likelihood, problem.matrices[0]))
        return MixedFit.of((problem, self._restricted), (whole, self.maximum), self.outcome, self.steps[0])

    def refit(
        self,
        resamples: Resamples | LeaveOneOut,
        *,
        likelihood: bool = False,
        coefficients_of: int | None = None,
    ) -> Iterator[Refits]:
        unit, width = cast(MixedLikelihood, self.likelihood).unit, len(self.design.columns)
        for run in super().refit(resamples, likelihood=likelihood, coefficients_of=coefficients_of):
            coefficients = None if run.coefficients is None else run.coefficients[:, :width] * unit
            yield replace(run, k=run.k + self.outcome.family.extra_parameters, coefficients=coefficients)


def make_learner(spec: Candidate, designs: Designs, design: Design, outcome: Outcome) -> MixedRegression:
    if spec.kind != "model":
        raise StudyError(
            f"A penalty ({spec.kind}) is not available with random effects. To choose among the fixed terms, "
            "use a Search."
        )
    return MixedRegression(design, outcome)
