"""One candidate under examination, and what several checks need to know of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from selreport.arrays import Floats
from selreport.core.inference import two_sided
from selreport.core.learner import Fit, Learner, Resamples
from selreport.core.residuals import Residuals, unpenalised
from selreport.findings.quantiles import normal_residuals
from selreport.models.glm.regression import Regression
from selreport.numbers import sig
from selreport.study import Candidate, Model
from selreport.study.labels import Labels
from selreport.validation.choice import path_members
from selreport.validation.results import Contest
from selreport.validation.splits import make_splits
from selreport.validation.units import UnitLosses, Units

SAME_MODEL = 0.05  # see Case.distance
EXPLAINABLE = 5  # see yardstick


def yardstick(unexplained: float, explained: float) -> float:
    """What an effect is a share of: the loss that is left, but at most five times what can be explained.

    A sound model of rare events removes 1 to 3% of the loss, and beside the rest any fault looks small.
    """
    return min(unexplained, EXPLAINABLE * explained) if explained > 0 else unexplained


@dataclass(frozen=True)
class Case:
    contest: Contest
    index: int
    approximations: list[str] = field(default_factory=list)  # checks add a sentence for each shortcut

    @property
    def name(self) -> str:
        return self.contest.name(self.index)

    @property
    def units(self) -> Units:
        return self.contest.splits.units

    @cached_property
    def fit(self) -> Fit:
        return self.contest.fit(self.index)

    @property
    def variables(self) -> tuple[str, ...]:
        return self.contest.step(self.index).variables

    @cached_property
    def same_choice(self) -> list[int]:
        """The entries that count as this model. Fewer rows call for another penalty, not another model."""
        if self.contest.step(self.index).penalty is None:
            return [self.index]
        return path_members(self.contest)[self.contest.entries[self.index].candidate]

    @cached_property
    def residuals(self) -> Residuals | None:
        """None for a penalised model with too many columns to refit freely."""
        fit = unpenalised(self.fit)
        return None if fit is None else Residuals(fit)

    @cached_property
    def null(self) -> Regression:
        """The fit of an intercept and the model's offsets."""
        formula = replace(self.fit.design.formula, intercept=True).with_terms([])
        return Regression(self.contest.designs.build(formula), self.fit.outcome)

    @cached_property
    def baseline(self) -> Contest:
        """The same, cross-validated."""
        return self.contest.side_contest({"baseline": self.model(self.null.design.formula.text)})

    @cached_property
    def normal_residuals(self) -> Floats | None:
        """None also for a binary response, whose residuals take only two values."""
        if self.residuals is None or self.contest.target.kind == "binary":
            return None
        return normal_residuals(self.residuals)

    @cached_property
    def held_out(self) -> Floats:
        """Out-of-fold predictions, averaged over repeats; NaN where a row is never held out."""
        return self.contest.predicted(self.index).mean(axis=0)

    @cached_property
    def fixed_form(self) -> tuple[Learner, int]:
        """The learner and step that refit this very model: a searched subset is not searched for again."""
        if self.fit.origin == "search":
            return Regression(self.fit.design, self.fit.outcome), 0
        return self.contest.learner(self.index), self.contest.entries[self.index].step

    @cached_property
    def folds(self) -> Resamples:
        """The study's own splits, or ten folds where it has very many or only one."""
        contest = self.contest
        if 3 <= contest.splits.count <= 100 and isinstance(contest.splits.resamples, Resamples):
            return contest.splits.resamples
        options = contest.options.model_copy(update={"folds": min(10, self.units.count), "repeats": 1})
        return make_splits(contest.sample.without_folds(), contest.target, options).resamples[:]

    @cached_property
    def variance(self) -> Floats:
        """How the model expects each row's variance to scale, on the study's scale."""
        return self.variance_at(self.contest.step(self.index).fitted)

    def variance_at(self, mean: Floats, precisions: Floats | None = None) -> Floats:
        outcome = self.fit.outcome
        precisions = outcome.precisions if precisions is None else precisions
        if outcome.scale is None:
            return outcome.family.variance(mean, self.fit.theta) / precisions
        power = {"identity": 0, "sqrt": 1, "log": 2}[outcome.scale.function]
        return np.abs(mean + outcome.scale.shift) ** power / precisions

    def distance(self, fitted: Floats, rows: slice | np.ndarray = slice(None)) -> float:
        """The mean squared difference from other fitted values, as a share of the yardstick."""
        own, weights = (
            self.contest.step(self.index).fitted[rows],
            (self.fit.outcome.shares / self.variance)[rows],
        )
        others = self.contest.target.y[rows], self.null.steps[0].fitted[rows], fitted
        noise, signal, difference = (float(weights @ (other - own) ** 2) for other in others)
        return difference / yardstick(noise, signal + difference)

    def same_outcome(self, index: int) -> bool:
        """Whether another entry models the response on the same scale and in the same family."""
        own, other = self.fit.outcome, self.contest.learner(index).outcome
        return (own.family.name, own.scale) == (other.family.name, other.scale)

    def model(self, formula: str) -> Candidate:
        """Another formula in this model's family."""
        family = self.fit.outcome.family
        return Model(formula=formula, family=family.name, link=family.link.name)

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.contest.options.labels)

    def label(self, name: str) -> str:
        """A column or a term, in the analyst's words."""
        return self.labels.term(name)

    def called(self, index: int | None = None) -> str:
        """A candidate's name as it stands in a sentence."""
        return f"“{self.contest.name(self.index if index is None else index)}”"

    def error(self, loss: float, beside: float | None = None) -> str:
        """A loss as its reader thinks of it: squared error as its root, in digits that tell two apart."""
        power = 0.5 if self.contest.target.loss.name == "mse" else 1
        value, other = (max(one, 0) ** power for one in (loss, loss if beside is None else beside))
        return sig(
            value, next((digits for digits in (3, 4, 5) if sig(value, digits) != sig(other, digits)), 3)
        )

    @property
    def error_name(self) -> str:
        loss = self.contest.target.loss
        return "RMSE" if loss.name == "mse" else loss.title

    def reduction(self, loss: float, before: float) -> float:
        """The share by which the error, as `error` shows it, is lower than before."""
        ratio = loss / before if before > 0 else 1.0
        return 1 - (np.sqrt(ratio) if self.contest.target.loss.name == "mse" else ratio)

    def allowing_for_dependence(self, p: float, contributions: Floats, units: Units | None = None) -> float:
        """With groups or time, the larger of `p` and that of a t-test on the units' summed contributions."""
        units = units or self.units
        if units.kind == "row":
            return p
        sums = UnitLosses.of(contributions[None], np.ones(len(contributions)), units)
        return float(np.fmax(p, two_sided(sums.means[0] / sums.errors()[0], units.count - 1)))

    def approximate(self, sentence: str) -> None:
        if sentence not in self.approximations:
            self.approximations.append(sentence)
