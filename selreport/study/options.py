"""The options of a study: one schema behind keywords, study.toml keys and command-line flags."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from selreport.errors import StudyError
from selreport.study.labels import Label, as_label
from selreport.study.reading import ReadingOptions
from selreport.study.schema import ColumnNames
from selreport.study.threshold import ThresholdOption

FamilyName = Literal[
    "gaussian",
    "binomial",
    "poisson",
    "negbin",
    "gamma",
    "tweedie",
    "zip",
    "zinb",
    "ordinal",
    "multinomial",
    "cox",
]
LinkName = Literal["identity", "log", "inverse", "logit", "probit", "cloglog"]
LossName = Literal["mse", "mae", "deviance", "log_loss", "brier", "error_rate"]
RuleName = Literal["paired-one-se", "one-se", "min-cv", "aic", "aicc", "bic"]
CheckCode = Literal[
    "baseline",
    "test-set",
    "challenger",
    "benchmark",
    "estimate-interval",
    "estimate-form",
    "estimate-rows",
    "lost-candidate",
    "leakage",
    "excluded-rows",
    "sample-size",
    "nonlinearity",
    "unequal-variance",
    "dispersion",
    "zeros",
    "proportional-hazards",
    "proportional-odds",
    "calibration",
    "autocorrelation",
    "influence",
    "normality",
    "collinearity",
    "singular-fit",
    "few-groups",
    "effect-distribution",
    "influential-groups",
    "coefficient-stability",
    "selection-stability",
    "one-percent",
    "few-rows",
    "criteria-conflict",
    "complexity-edge",
    "impossible-predictions",
    "weak-segments",
]
Section = Literal[
    "findings",
    "groups",
    "selection",
    "performance",
    "metrics",
    "residuals",
    "sensitivity",
    "feasibility",
    "risks",
]

FAMILY_OPTIONS: dict[str, FamilyName] = {
    "power": "tweedie",
    "horizon": "cox",
}  # those that belong to one family

POWERS = (1.01, 1.99)
MOST_FOLDS = 1_000
MOST_REPEATS = 200


Text = Annotated[str, Field(min_length=1)]


class Options(ReadingOptions):
    goal: Literal["prediction", "explanation"] = Field(
        "prediction", description="Prediction chooses by the paired one-SE rule, explanation by BIC."
    )
    exposure: str | None = Field(
        None,
        description="The variable whose effect the study is about. The report then defends its estimate.",
    )
    rule: RuleName | None = Field(None, description="A rule to use in place of the goal's own.")

    family: FamilyName | None = Field(
        None,
        description="The response's distribution: gaussian, unless it has two values or classes.",
    )
    link: LinkName | None = Field(None, description="The link function, if not the family's usual one.")
    power: float | None = Field(
        None,
        ge=POWERS[0],
        le=POWERS[1],
        description="The tweedie family's variance is the mean to this power. Estimated unless set.",
    )
    horizon: float | None = Field(
        None, gt=0, description="For survival: the time by which risk is predicted and scored."
    )
    event: str | bool | float | None = Field(
        None, description="The value of a binary response that is modelled, or the class to report first."
    )
    weights: str | None = Field(None, description="A column of precision weights, as in R.")
    sampling_weights: str | None = Field(
        None, description="A column that says how many units of the population each row stands for."
    )
    frequency: str | None = Field(None, description="A column that counts how often each row occurred.")
    impute: bool = Field(False, description="Keep the rows whose predictors have gaps, and fill those.")

    loss: LossName | None = Field(
        None, description="What cross-validation scores: mse, log_loss or deviance, by family."
    )
    folds: Annotated[int, Field(ge=2, le=MOST_FOLDS)] | Literal["loo", "holdout"] = Field(
        10, description="The number of folds, or loo, or holdout."
    )
    repeats: int = Field(5, ge=1, le=MOST_REPEATS, description="How often the folds are drawn afresh.")
    seed: int = Field(1, ge=0, description="The seed of every random draw.")
    fold_column: str | None = Field(None, description="A column that holds your own folds.")
    group: str | None = Field(None, description="A column whose groups stay whole in every split.")
    predict_for: Literal["new-groups", "known-groups"] | None = Field(
        None, description="For mixed models: hold out whole groups (new-groups, the default), or rows."
    )
    group_labels: bool = Field(False, description="For mixed models: let the report name the groups.")
    time: str | None = Field(None, description="A column of dates or numbers: train on the past only.")
    coordinates: ColumnNames = Field(
        (), max_length=3, description="Columns of map coordinates, for Moran's I."
    )

    test_size: float | None = Field(
        None, gt=0, description="The share (below 1) or number of rows to seal as a test set."
    )
    test_data: Any = Field(None, exclude=True, description="A second table to seal as the test set.")
    nested: bool = Field(False, description="Estimate the expected error by nested cross-validation.")
    subsamples: int = Field(100, ge=20, le=10_000, description="Subsamples on which the rule is rerun.")

    choose: str | None = Field(None, description="A candidate to defend in place of the rule's choice.")
    reason: Text | None = Field(None, description="Why you chose that candidate.")
    accept: dict[CheckCode, Text] = Field({}, description="Accepted exceptions: check code to reason.")

    costs: dict[str, Annotated[float, Field(ge=0)]] = Field(
        {}, description="The cost of collecting each variable."
    )
    segments: ColumnNames = Field((), description="Columns to break the error down by.")
    threshold: ThresholdOption | None = Field(
        None,
        description="The probability above which a row is flagged, or the two errors' costs, as in "
        "false_positive=1,false_negative=4. The event rate unless set.",
    )
    labels: dict[str, Annotated[Label, BeforeValidator(as_label)]] = Field(
        {}, description="Display names for columns, or a name and a unit."
    )

    title: str | None = Field(None, description="The report's title.")
    author: str | None = Field(None, description="Who signs the report.")
    purpose: str | None = Field(None, description="What the model is for, in your words.")
    notes: dict[Section, str] = Field({}, description="Your own text for a section of the report.")
    layout: Literal["defense", "portfolio"] = Field("defense", description="The report's outline.")
    paper: Literal["a4", "letter"] = Field("a4", description="The paper size of the PDF.")
    templates: Path | None = Field(
        None, exclude=True, description="A folder that overrides templates, logo or CSS."
    )

    # What belongs to one machine is excluded from the record.
    history: Path | None = Field(None, exclude=True, description="The log of runs, a .jsonl file.")
    jobs: int | None = Field(None, ge=1, exclude=True, description="Local workers; all cores unless set.")
    scheduler: str | None = Field(None, exclude=True, description="The address of a Dask scheduler.")
    functions: dict[str, Callable[..., Any]] = Field(
        {}, exclude=True, description="Your own row-wise functions for formulas (Python only)."
    )

    _estimated_power: float | None = (
        None  # no option: a record holds what was asked, so a rerun estimates too
    )

    @property
    def estimated_power(self) -> float | None:
        return self._estimated_power

    def with_estimated_power(self, power: float | None) -> Self:
        other = self.model_copy()
        other._estimated_power = power
        return other

    @property
    def deciding_rule(self) -> RuleName:
        return self.rule or ("paired-one-se" if self.goal == "prediction" else "bic")

    @property
    def roles(self) -> dict[str, str]:
        """The columns that steer the study, by option; `.` in a formula leaves them out."""
        keys = ("fold_column", "group", "time", "weights", "sampling_weights", "frequency")
        return {key: column for key in keys if (column := getattr(self, key)) is not None}

    def with_columns(self, require: Callable[[str, str], str]) -> Self:
        """The same options, with every column spelt as `require(name, role)` finds it."""
        named: dict[str, Any] = {key: require(name, f"Option {key!r}") for key, name in self.roles.items()}
        if self.exposure is not None:
            named["exposure"] = require(self.exposure, "Option 'exposure'")
        for key in ("segments", "coordinates"):
            named[key] = tuple(require(name, f"Option {key!r}") for name in getattr(self, key))
        for key in ("costs", "labels"):
            named[key] = {
                require(name, f"Option {key!r}"): value for name, value in getattr(self, key).items()
            }
        return self.model_copy(update=named)

    @model_validator(mode="before")
    @classmethod
    def _explain_an_exposure(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("exposure") is None:
            return values
        if values.get("goal") == "prediction":
            raise StudyError(
                "'exposure' makes the goal explanation. Drop 'goal', or drop 'exposure' to predict."
            )
        return {"goal": "explanation"} | values

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.choose is not None and self.reason is None:
            raise StudyError("'choose' overrides the rule, so the report must say why. Give a 'reason' too.")
        if self.reason is not None and self.choose is None:
            raise StudyError("'reason' explains an override. Name the candidate with 'choose', or drop it.")
        if self.test_size is not None and self.test_data is not None:
            raise StudyError("Give 'test_size' or 'test_data', not both: a study has one sealed test set.")
        if self.test_size is not None and self.test_size > 1 and self.test_size % 1:
            raise StudyError("'test_size' is a share below 1, such as 0.2, or a whole number of rows.")
        if self.fold_column is not None and isinstance(self.folds, str):
            raise StudyError(f"Give 'fold_column' or folds={self.folds!r}, not both.")
        return self
