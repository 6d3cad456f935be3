"""The base of the response distributions. Methods work row by row, and broadcast over resamples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, ClassVar, Literal, Self

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.core.copies import Copies
from selreport.core.links import LINKS, Link
from selreport.errors import StudyError, listing
from selreport.record.model import Ratio
from selreport.study import Options
from selreport.study.options import FamilyName, LinkName, LossName

Modelled = Literal["continuous", "count", "proportion", "classes", "survival"]


@dataclass(frozen=True)
class Family(ABC):
    link: Link
    # What a `FreeShape` estimates with the coefficients: one value, or one for each resample.
    shape: Floats | float = field(default=0.0, compare=False)

    name: ClassVar[FamilyName]
    title: ClassVar[str]  # in the name of its deviance
    statsmodels: ClassVar[str]  # the name of its class there
    links: ClassVar[tuple[LinkName, ...]]  # the default first
    canonical: ClassVar[LinkName | None] = None
    ratios: ClassVar[dict[LinkName, Ratio]] = {"log": "ratio of means"}  # what exp(coefficient) is

    response_kind: ClassVar[Modelled] = "continuous"
    support: ClassVar[str] = ""  # the values that it needs and the way out, for a refusal
    mean_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    # Only likelihoods of one kind can be ranked together. "mixed" is a density with a probability at zero.
    likelihood: ClassVar[Literal["density", "probability", "mixed"]] = "density"
    normal_errors: ClassVar[bool] = False
    fixed_dispersion: ClassVar[bool] = False  # the mean alone settles the variance
    extra_parameters: ClassVar[int] = 1  # sigma, dispersion or shape, which count in k
    overdispersed_form: ClassVar[FamilyName | None] = None
    default_loss: ClassVar[LossName] = "deviance"
    proportional_odds: ClassVar[bool] = False  # one slope serves every cut-point between ordered classes
    inflated_form: ClassVar[FamilyName | None] = None  # what a bar in the formula makes of it
    # The folder under `models` with its likelihood, if that takes more than one linear predictor and a shape.
    # The row-wise methods below then speak only of the mean that it predicts.
    joint: ClassVar[str | None] = None

    @classmethod
    def for_study(cls, link: Link, options: Options) -> "Family":
        """A family with a setting of its own reads it here."""
        return cls(link)

    @property
    def least_squares(self) -> bool:
        """Whether one solve gives the fit, and leaving out a row has a closed form."""
        return self.normal_errors and self.link.additive

    @property
    def has_point_masses(self) -> bool:
        return self.likelihood != "density"

    @property
    def models_probability(self) -> bool:
        return self.response_kind in ("proportion", "classes", "survival")

    @property
    def theta(self) -> float | None:
        """The shape as it is reported."""
        return None

    @property
    def scoring_family(self) -> "Family":
        """The family whose deviance scores this one's predictions."""
        return replace(self, link=LINKS[self.links[0]])

    def combine(self, etas: Sequence[Floats]) -> Floats:
        """The prediction, from the linear predictors of a record."""
        return self.link.mean(etas[0])

    def on_link(self, etas: Sequence[Floats]) -> Floats:
        """The link of that prediction, which keeps its digits where a probability rounds to 0 or 1."""
        return self.ratio_scale(etas, 0)[0]

    def ratio_scale(self, etas: Sequence[Floats], place: int) -> tuple[Floats, list[Floats]]:
        """The scale on which differences are the logs of its `ratios`, and its slope in each predictor.

        `place` is the class in question, if there are classes.
        """
        return etas[0], [np.full(len(eta), float(not own)) for own, eta in enumerate(etas)]

    def with_shape(self, shape: Floats | float) -> Self:
        return self

    def with_best_shape(self, y: Floats, weights: Floats, eta: Floats) -> Self:
        return self

    def fit_notes(self, y: Floats) -> tuple[str, ...]:
        """What the evidence matrix should say of the estimated shape."""
        return ()

    def to_statsmodels(self, **settings: Any) -> Any:
        from statsmodels.genmod import families

        return getattr(families, self.statsmodels)(
            getattr(families.links, self.link.statsmodels)(), **settings
        )

    def outside_support(self, y: Floats, weights: Floats) -> Mask:
        return np.zeros(len(y), dtype=bool)

    def boundary(self, y: Floats) -> Floats:
        """+1 or -1 where a row would be fitted best by an infinite linear predictor, else 0."""
        return (y == self.mean_range[1]).astype(float) - (y == self.mean_range[0])

    @abstractmethod
    def variance(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def deviance(self, y: Floats, mean: Floats) -> Floats: ...

    def deviance_at(self, y: Floats, eta: Floats) -> Floats:
        return self.deviance(y, self.link.mean(eta))

    def rounding_deviance(self, y: Floats, weights: Floats) -> float:
        """The deviance that rounding alone would leave in an exact fit."""
        return float(weights.sum() * y.mean() ** 2 / self.variance(y.mean())) / 1e15

    @abstractmethod
    def constant(self, y: Floats, weights: Floats) -> Floats:
        """The part of each row's saturated log-likelihood that is free of dispersion and shape."""

    def remainder(self, y: Floats, weights: Floats, deviance: float, copies: Copies) -> float:
        """The log-likelihood of these rows, less their `constant`."""
        return -deviance / 2

    def remainders_without_each(
        self, y: Floats, weights: Floats, deviances: Floats, copies: Copies
    ) -> Floats:
        """The `remainder` without each row in turn, with dispersion and shape held fixed."""
        typical = copies.median(deviances)
        dispersion = 1 if self.fixed_dispersion else typical / (copies.total - 1)
        return self.remainder(y, weights, typical, copies) - (deviances - typical) / (2 * dispersion)

    def likeliest_dispersion(self, y: Floats, precisions: Floats, deviance: float, copies: Copies) -> float:
        """The maximum-likelihood dispersion. Pearson's rests on the largest values of a skewed outcome."""
        return 1.0 if self.fixed_dispersion else deviance / copies.total

    @abstractmethod
    def cdf(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        """The chance of an outcome up to `y`; `precision` is a row's weight over the dispersion."""

    def mass(self, y: Floats, mean: Floats, precision: Floats, cdf: Floats) -> Floats | float:
        """The chance of exactly `y`, given its `cdf`."""
        return 0.0

    def spread_scores(self, y: Floats, mean: Floats, precision: Floats) -> Floats:
        """Parameters x rows: the log-likelihood's slopes in those that fit the zeros beside the mean."""
        return np.empty((0, len(y)))

    def dispersion_score(
        self, y: Floats, mean: Floats, precisions: Floats, leverage: Floats
    ) -> tuple[Floats, Floats]:
        """Each row's part in a test that the dispersion is 1, and its part in the variance of their sum."""
        excess = precisions * (y - mean) ** 2 / self.variance(mean) - 1 + leverage
        return excess, excess**2

    def score(self, y: Floats, eta: Floats) -> Floats:
        """The slope of a row's log-likelihood in eta, at unit weight and dispersion."""
        mean = self.link.mean(eta)
        if self.link.name == self.canonical:
            return y - mean
        return (y - mean) * self.link.slope(eta) / self.variance(mean)

    def information(self, eta: Floats) -> Floats:
        """A row's expected information: R's working weight."""
        variance = self.variance(self.link.mean(eta))
        return variance if self.link.name == self.canonical else self.link.slope(eta) ** 2 / variance

    def curvature(self, y: Floats, eta: Floats) -> Floats:
        """A row's observed information, kept positive. It only steers Newton's method."""
        expected = self.information(eta)
        if self.link.name == self.canonical:
            return expected
        observed = (self.score(y, eta - 1e-4) - self.score(y, eta + 1e-4)) / 2e-4
        return np.maximum(observed, expected / 1000)


class FreeShape(Family):
    """A family whose variance has a parameter that the solvers estimate along with the coefficients."""

    def with_shape(self, shape: Floats | float) -> Self:
        return replace(self, shape=shape)

    @abstractmethod
    def with_best_shape(self, y: Floats, weights: Floats, eta: Floats) -> Self: ...

    @abstractmethod
    def shape_range(self, y: Floats) -> tuple[float, float]: ...

    @abstractmethod
    def shape_unit(self, y: Floats) -> Floats | float:
        """A change in the shape that would matter."""

    @abstractmethod
    def shape_score(self, y: Floats, eta: Floats) -> Floats:
        """The slope of a row's log-likelihood in the shape."""

    def shape_slopes(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's score and information for the shape."""
        nudge, score = 1e-3 * self.shape_unit(y), self.shape_score(y, eta)
        return score, (score - self.with_shape(self.shape + nudge).shape_score(y, eta)) / nudge


def family_class(name: FamilyName) -> type[Family]:
    """The class `FAMILY` in the file of that name under families/."""
    family: type[Family] = import_module(f"selreport.core.families.{name}").FAMILY
    return family


def make_family(name: FamilyName, link: LinkName | None = None, options: Options | None = None) -> Family:
    family = family_class(name)
    if link is not None and link not in family.links:
        raise StudyError(f"The {name} family has no {link} link here. Its links: {listing(family.links)}.")
    return family.for_study(LINKS[link or family.links[0]], options or Options())
