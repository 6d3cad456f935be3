"""What a study with random effects found out about its groups."""

from pydantic import Field

from selreport.record.base import Part
from selreport.record.findings import Benchmark, Interval


class Grouping(Part):
    name: str  # its columns, between colons
    groups: int
    sizes: tuple[int, int]  # the rows of the smallest and of the largest group
    known: float  # the share of the study's held-out rows whose group had training rows


class OtherSplit(Part):
    """The defended model, cross-validated for a kind of prediction that the study is not about."""

    new: list[str]  # the groupings whose groups had no training rows
    known: list[str]
    loss: Interval
    baseline: float
    rival: tuple[str, float] | None  # of a plain model: the leading mixed candidate, and its loss


class VarianceComponent(Part):
    grouping: str
    term: str
    variance: float
    correlations: dict[str, float | None]  # with the bracket's earlier terms; None beside a variance of 0


class VarianceShares(Part):
    """Variances on the scale of the linear predictor, by Nakagawa and Schielzeth."""

    fixed: float
    random: dict[str, float]  # by grouping, averaged over the rows
    residual: float  # with any effect that each row has to itself

    @property
    def summary(self) -> dict[str, float]:
        random = sum(self.random.values())
        total = self.fixed + random + self.residual
        return {
            "icc": random / (random + self.residual),
            "marginal_r2": self.fixed / total,
            "conditional_r2": (self.fixed + random) / total,
        }


class Caterpillar(Part):
    """One term's effects in rising order. Of many groups, those at evenly spaced ranks."""

    grouping: str
    term: str
    ranks: list[int]  # from 1
    estimates: list[float]
    errors: list[float]
    apart: int  # groups, of all, whose 95% interval leaves out 0
    labels: list[str]  # only with `group_labels`


class GroupFindings(Part):
    groupings: list[Grouping]  # of every candidate, the coarsest first
    others: list[OtherSplit]
    # The rest is for a defended model that has random effects.
    groups_alone: Benchmark | None = None  # the known groups' intercepts, without predictors
    components: list[VarianceComponent] = Field([])
    shares: VarianceShares | None = None
    caterpillars: list[Caterpillar] = Field([])
