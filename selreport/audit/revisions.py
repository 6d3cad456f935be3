"""Which results each revision of the method changed, and so cannot be rechecked in an earlier record.

A release that changes any result adds a line with the next revision. Rewording a sentence needs none.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from selreport.audit.values import Pair
from selreport.errors import listing
from selreport.record.results import Record


@dataclass(frozen=True)
class Change:
    """`fields` are parts of the record, between spaces. There and in `what`, `{}` is a candidate's name."""

    revision: int
    what: str
    fields: str
    # From the record and its rerun, the candidates that it touches. Without this it touches every record.
    candidates: Callable[[Record, Record], list[str]] | None = None
    rough: bool = False  # the solver stops elsewhere, so every number is compared to fewer digits


def _revived(record: Record, rerun: Record) -> list[str]:
    failed = {row.name for row in rerun.evidence if row.failure}
    revived = (row for row in record.evidence if row.failure and row.name not in failed)
    return list(dict.fromkeys(row.path or row.name for row in revived))  # a search ended at its failure


def _separated(record: Record, _: Record) -> list[str]:
    rows = (row for row in record.evidence if row.family in ("binomial", "poisson", "negbin"))
    return [row.name for row in rows if "training rows were separated" in " ".join(row.notes)]


def _lacking_without_intercept(record: Record, _: Record) -> list[str]:
    rows = (row for row in record.evidence if "lacked a level" in " ".join(row.notes))
    return [row.name for row in rows if re.search(r"[~+]\s*0\s*(\+|$)|-\s*1\s*([+-]|$)", row.formula)]


def _solved_otherwise(record: Record, _: Record) -> list[str]:
    """A penalty, or a GLM that is wide enough to have a factor that is swept out."""
    rows = (row for row in record.evidence if row.penalty or (row.link != "identity" and (row.k or 0) > 40))
    return list(dict.fromkeys(row.path or row.name for row in rows))


def _other_errors(record: Record, rerun: Record) -> list[str]:
    return [record.selected] if record.model.errors != rerun.model.errors else []


def _newly_refitted(record: Record, rerun: Record) -> list[str]:
    return (
        [record.selected]
        if record.model.statsmodels_gap is None and rerun.model.statsmodels_gap is not None
        else []
    )


def _noisy_aliases(record: Record, rerun: Record) -> list[str]:
    """Those that name further columns, with weights that were only rounding error."""
    now = {alias.term: alias.equals.keys() for alias in rerun.model.aliases}
    return [one.term for one in record.model.aliases if one.term in now and one.equals.keys() > now[one.term]]


def _each(part: str, fields: str) -> str:
    return "".join(f" {part}.{field} " for field in fields.split())


_BY_ERROR = _each("evidence", "cv_rank cv_diff cv_diff_se gap gap_se") + _each("paths", "lowest")
_BY_CRITERIA = _each(
    "evidence", "delta_aic delta_aicc delta_bic aic_rank aicc_rank bic_rank aic_weight aicc_weight bic_weight"
)

CHANGES = [
    Change(2, "the checks and the verdict", "checks verdict grounds paragraphs validation.approximations"),
    Change(
        2,
        "the choice of model, its stability and the run id",
        "selected choice stability run_id"
        + _each("evidence", "standing versus_selected")
        + _each("paths", "one_se inclusion"),
    ),
    Change(
        2,
        "the expected error, the gain over the baseline, the challenger and the learning curve",
        _each("performance", "expected optimism improvement challenger learning_curve doubling_gain variance")
        + _each("performance", "baseline.gap baseline.gap_se baseline.versus_selected test.versus_expected"),
    ),
    Change(2, "the independent fit of {}", "model.statsmodels_gap", _newly_refitted),
    Change(2, "the weights by which other columns determine {}", "model.aliases[{}].equals", _noisy_aliases),
    Change(2, "the suggested repair", "repair"),
    Change(2, "the metrics", "metrics"),
    Change(2, "the effects", "effects"),
    Change(2, "the reference for monitoring", "reference"),
    Change(2, "the operational limits and the points of the charts", "limits charts"),
    Change(
        2,
        "the account of how the data were read and why rows were left out",
        "source test_source" + _each("data", "excluded heavy_exclusions missing"),
    ),
    Change(
        2,
        "the results of {} (failed before), and the ranks and gaps of all candidates",
        "evidence[{}] evidence[{} paths[{}]" + _BY_ERROR + _BY_CRITERIA,  # evidence[{} is each row of a path
        _revived,
    ),
    Change(
        2,
        "the cross-validation of {} (separated folds), and the ranks and gaps in cross-validated error",
        _each("evidence[{}]", "cv_mean cv_sd auc brier") + "performance.absolute_errors" + _BY_ERROR,
        _separated,
    ),
    Change(
        2,
        "the cross-validation of {} (a missing level, and no intercept), and the ranks and gaps in its error",
        _each("evidence[{}]", "cv_mean cv_sd auc brier") + "performance.absolute_errors" + _BY_ERROR,
        _lacking_without_intercept,
    ),
    Change(
        2, "digits beyond the fourth, since the solver for {} has changed", "", _solved_otherwise, rough=True
    ),
    Change(
        2,
        "the standard errors, intervals and p-values of {}",
        "model.errors" + _each("model.coefficients", "std_error low high p_value"),
        _other_errors,
    ),
]
METHOD = max(change.revision for change in CHANGES)


def chooses_otherwise(record: Record) -> bool:
    """If so, the rerun is told what to choose, which changes its `choice` and `run_id` too."""
    later = (change for change in CHANGES if change.revision > record.provenance.method)
    return any("selected" in change.fields.split() for change in later)


def changed_since(record: Record, rerun: Record) -> tuple[list[str], Callable[[Pair], bool], bool]:
    """What the method has changed since this record: in words, as a test of one value, and if `rough`."""
    phrases, parts, rough = [], set[str](), False
    for change in CHANGES:
        if change.revision <= record.provenance.method:
            continue
        if names := change.candidates(record, rerun) if change.candidates else [""]:
            phrases.append(change.what.format(listing([*map(repr, names)], 10)))
            parts |= {field.format(name) for field in change.fields.split() for name in names}
            rough |= change.rough
    within = tuple(part + mark for part in parts for mark in ".[")
    return (
        phrases,
        lambda pair: any(f"{path}.".startswith(within) for path in (pair.field, pair.place)),
        rough,
    )
