"""A candidate fitted to all rows, and what it can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core.family import Family
from selreport.core.inference import Uncertainty
from selreport.core.outcome import Outcome
from selreport.core.predictive import InflatedCounts
from selreport.core.residuals import Residuals
from selreport.core.sample import Sample
from selreport.errors import SelreportError
from selreport.formula import Design, Designs, Formula
from selreport.record.model import Alias, ChosenModel, NoIndependentFit


@dataclass(frozen=True)
class Step:
    """One row of the evidence matrix, fitted to all rows."""

    label: str  # empty for a plain formula; on a path, what stands in NAME[label]
    formula: str
    variables: tuple[str, ...]  # the source columns that it needs
    terms: int
    k: float  # effective for a penalty; counts sigma, dispersion or shape
    loglik: float | None  # None where criteria are withheld
    deviance: float
    fitted: Floats  # means on the study's scale
    penalty: float | None = None
    notes: tuple[str, ...] = ()
    failure: str | None = None  # why this step of a path has no fit; its numbers are then NaN

    def predictors(self, design: Design) -> list[str]:
        """Its variables, without those that only an offset uses."""
        in_terms = {name for term in design.all_terms for name in term.variables}
        return [name for name in self.variables if name in in_terms]


class Predictor(NamedTuple):
    """One of a model's linear predictors."""

    name: str
    design: Design
    offset: Floats | None
    places: slice  # of its coefficients among the model's

    @classmethod
    def in_turn(cls, parts: Iterable[tuple[str, Design, Floats | None]]) -> list["Predictor"]:
        found, start = [], 0
        for name, design, offset in parts:
            found.append(cls(name, design, offset, slice(start, start := start + len(design.columns))))
        return found


class Extension(NamedTuple):
    drop: float  # in the deviance
    df: int  # the coefficients added
    dispersion: float  # Pearson's


class Misfits(NamedTuple):
    """By row. A size is the root of a deviance."""

    sizes: Floats
    nearer: Floats  # the size if the fit were two standard errors nearer to this row
    leverage: Floats | float  # the variance of its prediction, over its own


@dataclass(frozen=True)
class FittedModel(ABC):
    """Every model has the fields and `record`. It declares each further ability by overriding the default."""

    design: Design
    outcome: Outcome  # with any estimated shape in its family
    step: Step
    eta: Floats  # the fitted means on the scale of the link, the offset included
    coefficients: Floats | None = None  # by design column: NaN where aliased, 0 where a penalty removed it
    separated: int = 0  # rows whose outcome is predicted perfectly
    terms_chosen: bool = False  # from these same rows, by a search or a penalty

    penalised: ClassVar[bool] = False

    @property
    def family(self) -> Family:
        return self.outcome.family

    @property
    def formula(self) -> Formula:
        return self.design.formula

    @property
    def predictors(self) -> list[str]:
        return self.step.predictors(self.design)

    @property
    def offset(self) -> Floats:
        return self.design.offset_or_zeros

    @property
    def linear_predictors(self) -> list[Predictor]:
        """Those from which its family's `combine` makes a prediction."""
        return Predictor.in_turn([("", self.design, self.design.offset)])

    def listed(self, predictor: Predictor) -> list[str | None]:
        """The name under which R lists each of a predictor's coefficients; None for one that it does not."""
        return list(predictor.design.columns)

    @property
    def coefficients_per_column(self) -> int:
        """How many of its linear predictors a further term would enter."""
        return sum(one.design is self.design for one in self.linear_predictors)

    @property
    def used_columns(self) -> Mask:
        if self.coefficients is None:
            return np.ones(len(self.design.columns), dtype=bool)
        return np.nan_to_num(self.coefficients) != 0

    @abstractmethod
    def record(self, designs: Designs, errors: Uncertainty | None) -> ChosenModel:
        """The model as plain values, from which it predicts new rows."""

    @property
    def residuals(self) -> Residuals | None:
        return None

    @property
    def has_distribution(self) -> bool:
        """Whether its `residuals` are the outcome's own, from a mean and a distribution function."""
        return self.family.joint is None

    @property
    def held_by_prior(self) -> bool:
        """Whether a weak prior holds its coefficients, since its likelihood has no finite maximum."""
        return False

    @property
    def unbounded_variables(self) -> set[str]:
        """Those whose effects would be infinite without that prior."""
        return set()

    @property
    def outcome_residuals(self) -> Residuals | None:
        """Those of the outcome against each row's fitted distribution, if it has one."""
        return self.residuals if self.has_distribution else None

    @property
    def inflated(self) -> InflatedCounts | None:
        """Each row's distribution, if the model has extra zeros."""
        return None

    def variance_at(self, mean: Floats) -> Floats:
        """How it expects the variance of each of its rows to scale, if these are their means."""
        return self.outcome.variance_at(mean)

    def of_class(self, place: int) -> Self:
        """Of a model of classes: its prediction of this one against the rest, which is a mean."""
        outcome = replace(self.outcome, y=self.outcome.y[:, place])
        step = replace(self.step, fitted=self.step.fitted[:, place])
        return replace(self, outcome=outcome, step=step, eta=self.eta[:, place])

    @property
    def all_residuals(self) -> list[Residuals]:
        """Of each linear predictor to which a term could be added; `residuals` are the first's."""
        return [self.residuals] if self.residuals else []

    @property
    def aliases(self) -> list[Alias]:
        """How each aliased column follows from the others in the rows fitted."""
        return []

    def uncertainty(self, sample: Sample, *, robust: bool = False) -> Uncertainty | None:
        """The covariance of the coefficients."""
        return None

    @property
    def with_independent_rows(self) -> Self:
        """Itself, unless its rows share random effects; then with those drawn at random."""
        return self

    def deviances_without_each(self) -> Floats:
        """About the deviance of the fit without each row in turn."""
        deviances = self.outcome.deviance(self.eta)
        return deviances.sum() - self.outcome.copies.each(deviances)

    def row_gains(self, other: Self) -> Floats:
        """How far each row's deviance falls from this fit to another of the same outcome."""
        return np.maximum(self.outcome.deviance(self.eta), 0) - self.outcome.deviance(other.eta)

    def pulls(self, loadings: Floats) -> Floats:
        """About how far each row moves an estimate, which has these loadings on its uncertainty's basis."""
        own = self.residuals
        assert own
        return own.matrix @ loadings * own.working / own.one_minus_leverage

    def in_family(self, family: Family) -> "FittedModel | None":
        """The same terms, fitted with another family or link."""
        return None

    def refitted(self, design: Design, outcome: Outcome) -> "FittedModel | None":
        """The same columns with other values or in other rows; NaN for any that those leave aliased."""
        return None

    def with_columns(self, columns: Floats, beside: Residuals) -> Extension | None:
        """What these columns x rows would gain in a refit, in the linear predictor of these residuals."""
        return None

    def misfits(self, kept: Mask) -> Misfits | None:
        """How far every row lies from a fit to the kept rows alone."""
        return None

    def independent_gap(self) -> float | NoIndependentFit:
        """How far statsmodels' fitted means are from these, or why it has none."""
        return "no such model"

    def to_statsmodels(self, errors: Uncertainty | None) -> Any:
        raise SelreportError("statsmodels has no model of this kind. Use .predict() instead.")
