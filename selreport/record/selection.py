"""The evidence matrix and the choice made from it."""

from typing import Literal

from pydantic import Field

from selreport.record.base import Part
from selreport.study.options import CheckCode, FamilyName, LinkName, RuleName

Status = Literal["pass", "caution", "fail", "not assessed"]
PathKind = Literal["exhaustive", "forward", "backward", "refine", "lasso", "ridge", "elastic-net"]

# Why a candidate is, or is not, the one defended.
Versus = Literal["better", "worse", "indistinguishable"]
Standing = Literal[
    "selected",
    "failed",  # could not be fitted
    "overridden",  # the rule's pick, set aside by an override
    "equivalent",  # the same size and the same score on the deciding measure
    "worse",  # CV rules: its error exceeds the selected model's by more than two paired SEs
    "outside-band",  # one-SE rules: not distinguishable from the selected model, but outside the band
    "larger",  # one-SE rules: inside the band, with more parameters
    "higher-error",  # CV rules: no simpler, or the rule is min-cv; its error is higher, within chance
    "higher-criterion",  # AIC, AICc or BIC rules
    "not-chosen",  # an override passed it over, though it scores better than the selected model
]


class EvidenceRow(Part):
    """One candidate. Its numbers are None where undefined or withheld, and all None if it failed."""

    name: str
    formula: str
    path: str | None  # the search or penalty that this row belongs to
    terms: int | None
    penalty: float | None
    family: FamilyName
    link: LinkName
    n: int
    k: float | None
    loglik: float | None
    aic: float | None
    aicc: float | None
    bic: float | None
    delta_aic: float | None
    delta_aicc: float | None
    delta_bic: float | None
    aic_rank: int | None
    aicc_rank: int | None
    bic_rank: int | None
    aic_weight: float | None
    aicc_weight: float | None
    bic_weight: float | None
    adj_r2: float | None
    cp: float | None
    train_loss: float | None
    cv_mean: float | None
    cv_sd: float | None  # spread of the fold means, not uncertainty; None with a single fold
    cv_rmse_sd: float | None = None  # the same spread of the folds' RMSEs, where the loss is mse
    cv_rank: int | None
    cv_diff: float | None  # paired gap to the lowest cv_mean
    cv_diff_se: float | None
    auc: float | None  # out of fold; binary responses
    brier: float | None
    failure: str | None  # why it could not be fitted
    notes: list[str]  # aliased columns, back-transforms, folds that lacked a level
    standing: Standing
    gap: float | None  # its cv_mean minus the selected model's
    gap_se: float | None
    versus_selected: Versus | None  # at two SEs: the paired one, or the better model's own if smaller
    cost: float | None  # of collecting its variables, when `costs` are given


class Trace(Part):
    """One column's coefficient along a path, per standard deviation of the column."""

    column: str
    values: list[float]  # one for each of the path's rows


class Path(Part):
    """A search or a penalty: a run of evidence rows from the simplest to the most flexible."""

    name: str
    kind: PathKind
    rows: list[str]
    lowest: str | None  # the row with the lowest CV error; None if none could be scored
    one_se: str | None  # the paired one-SE choice within this path
    available: int  # terms (search) or columns (penalty) to choose from
    models_tried: float | None  # by a search, counting those that its bounds ruled out
    criteria_withheld: str | None  # why AIC and BIC are not given
    traces: list[Trace]  # the largest coefficients only
    inclusion: dict[str, float]  # share of subsamples that select each variable at `one_se`; the top ones
    changes: list[str] = Field([])  # of a refinement, the term that each step brings in


class Sparsity(Part):
    """The best lasso against the best ridge."""

    lasso: str
    ridge: str
    gap: float  # ridge's CV error minus lasso's
    gap_se: float
    points_to: Literal["few large effects", "many small effects", "neither"]


class Override(Part):
    # "error": a criterion's pick had twice the lowest loss. "exposure": confounders are not chosen by fit.
    by: Literal["analyst", "checks", "error", "exposure"]
    reason: str  # the analyst's words, or a sentence naming the check that the rule's pick failed


class Contender(Part):
    name: str
    checks: dict[CheckCode, Status]  # the residual and stability checks


class Conflict(Part):
    """BIC and cross-validation rank different candidates first."""

    bic: Contender
    cv: Contender
    cv_gap: float  # the BIC winner's CV error minus the CV winner's
    cv_gap_se: float
    bic_gap: float | None  # the CV winner's BIC minus the BIC winner's
    distinguishable: bool  # cv_gap exceeds two paired SEs
    settled_by: Literal["rule", "checks", "error", "analyst", "exposure"]


class VariableWeight(Part):
    variable: str
    weight: float  # summed over the candidates that use it: of the criterion that decided, or else of AIC
    candidates: int  # how many those are


class Choice(Part):
    rule: RuleName  # the rule that was applied
    rule_replaced: str | None  # why the goal's own rule could not be used
    criteria_withheld: str | None  # why no candidate has an AIC or BIC rank
    rule_pick: str
    override: Override | None
    by_rule: dict[RuleName, str]  # the pick of every rule that applies
    # Against the selected model in CV: "clear" beats every rival by two paired SEs; "behind" loses to one.
    margin: Literal["single", "clear", "near-tie", "behind"]
    runner_up: str | None  # the best other candidate on the deciding measure
    shortlist: list[str]  # for the matrix: the selected model, then others by score; a path's best rows only
    band: float  # how far above the lowest CV error the classic one-SE band reaches
    conflict: Conflict | None
    sparsity: Sparsity | None
    # For a shortlisted formula with a dot: the first of the predictors that it uses, and their number.
    dots: dict[str, tuple[list[str], int]] = Field({})
    variable_weights: list[VariableWeight] = Field([])  # none with a penalty, or without criteria
