"""What an analyst can enter as a candidate: a formula, a search over one, or a penalty on one."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from selreport.errors import StudyError, did_you_mean
from selreport.study.benchmarks import AnyBenchmark, Boosting, Scores
from selreport.study.from_statsmodels import is_statsmodels, read_statsmodels, rows_given
from selreport.study.options import FamilyName, LinkName
from selreport.study.schema import ColumnNames, Schema

MOST_CANDIDATES = 2_000


class _Specification(Schema):
    formula: str = Field(kw_only=False, description="The formula, such as 'y ~ x + z'.")
    family: FamilyName | None = Field(None, description="This candidate's family, if not the study's.")
    link: LinkName | None = Field(None, description="This candidate's link, if not the study's.")
    rationale: str | None = Field(None, description="Why it was tried, in your words.")

    def __init__(self, formula: str | None = None, **values: Any) -> None:
        super().__init__(**values, **({} if formula is None else {"formula": formula}))


class Model(_Specification):
    """One formula, with its own family, link or rationale."""

    kind: Literal["model"] = "model"


class Search(_Specification):
    """The best subset of the formula's terms at each size."""

    kind: Literal["search"] = "search"
    method: Literal["exhaustive", "forward", "backward"] = Field(
        "exhaustive", description="How the subsets are searched."
    )
    force: ColumnNames = Field((), description="Terms that every subset keeps.")
    max_terms: int | None = Field(None, ge=1, description="The largest subset to consider.")


class Refine(_Specification):
    """The formula, then one log, curve or interaction more at each step."""

    kind: Literal["refine"] = "refine"
    max_changes: int = Field(6, ge=1, le=30, description="The most changes to make.")


class _Penalty(_Specification):
    penalties: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (), max_length=500, description="The penalties to try, on glmnet's scale; chosen for you unless set."
    )


class Lasso(_Penalty):
    """A path of L1 penalties on the formula's columns."""

    kind: Literal["lasso"] = "lasso"


class Ridge(_Penalty):
    """A path of L2 penalties on the formula's columns."""

    kind: Literal["ridge"] = "ridge"


class ElasticNet(_Penalty):
    """A path of mixed L1 and L2 penalties on the formula's columns."""

    kind: Literal["elastic-net"] = "elastic-net"
    l1_ratio: float = Field(0.5, gt=0, lt=1, description="The lasso's share of the penalty.")


Candidate = Model | Search | Refine | Lasso | Ridge | ElasticNet
Entrant = Candidate | AnyBenchmark
Models = str | Entrant | Sequence[str | Entrant] | Mapping[str, str | Entrant | Mapping[str, Any]]

_KINDS = {kind.model_fields["kind"].default: kind for kind in (*get_args(Candidate), Boosting, Scores)}
_WRAPPED = re.compile(
    r"\s*(search|forward|backward|refine|lasso|ridge|elastic-?net)\s*\(([^~]*~.*)\)\s*", re.S
)
_BENCHMARK = re.compile(r"\s*(?:boosting\s*\(([^~]*~.*)\)|scores\s*\((`.*`|[^~]*)\))\s*", re.S)
_NAMED = re.compile(r"([^:~`'\"()]+):([^~]*~.*|\s*scores\s*\(.*)", re.S)


def name_candidates(models: Models) -> dict[str, Entrant]:
    """The candidates by name. One in a list is called by its `name:` prefix, or else m1, m2, ..."""
    entries = _entries(models)
    if not entries:
        raise StudyError("There are no candidates. Give at least one formula, such as 'y ~ x'.")
    if len(entries) > MOST_CANDIDATES:
        raise StudyError(
            f"{len(entries):,} candidates are more than the limit of {MOST_CANDIDATES:,}. "
            "To try many subsets of one formula, use a search."
        )
    named: dict[str, Entrant] = {}
    for name, entry in entries:
        if not name or name in named:
            raise StudyError(f"The candidate name {name!r} is empty or used twice. Give each its own name.")
        try:
            named[name] = _candidate(entry)
        except StudyError as error:
            raise StudyError(f"Candidate {name!r}: {error}") from None
    return named


def require_same_rows(models: Models, rows: int) -> None:
    """Every candidate is fitted to the study's table, so a statsmodels model's `subset` would be lost."""
    for name, entry in _entries(models):
        if is_statsmodels(entry) and (own := rows_given(entry)) not in (None, rows):
            raise StudyError(
                f"Candidate {name!r} was made from {own:,} rows, and the table has {rows:,}. "
                "Give the study those same rows, or give the formula as text to fit it to the whole table."
            )


def _entries(models: Models) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        return [(str(name).strip(), entry) for name, entry in models.items()]
    listed = models if isinstance(models, list | tuple) else [models]
    return [_split_name(entry, f"m{place}") for place, entry in enumerate(listed, start=1)]


def _split_name(entry: Any, default: str) -> tuple[str, Any]:
    match = _NAMED.fullmatch(entry) if isinstance(entry, str) else None
    return (match[1].strip(), match[2]) if match else (default, entry)


def _candidate(entry: Any) -> Entrant:
    if isinstance(entry, Entrant):
        return entry
    if isinstance(entry, str) and (match := _BENCHMARK.fullmatch(entry)):
        return Boosting(match[1].strip()) if match[1] else Scores(match[2].strip().strip("`"))
    if isinstance(entry, str):
        if not (match := _WRAPPED.fullmatch(entry)):
            return Model(formula=entry.strip())
        word, formula = match[1], match[2].strip()
        if word in ("forward", "backward"):
            return Search(formula=formula, method=word)
        return _KINDS.get(word, ElasticNet)(formula=formula)
    if is_statsmodels(entry):
        return Model(**read_statsmodels(entry))
    if hasattr(entry, "get_params"):
        raise StudyError("An estimator needs a formula. Write sr.Estimator(estimator, 'y ~ .').")
    if not isinstance(entry, Mapping):
        raise StudyError(f"{entry!r:.60} is not a formula. Write it as text, such as 'y ~ x'.")
    kind = str(entry.get("kind", "model"))
    if kind == "estimator":
        raise StudyError("An estimator is code, which a study file never names. In Python, use sr.Estimator.")
    if kind not in _KINDS:
        hint = did_you_mean(kind, _KINDS) or f" The kinds are {', '.join(_KINDS)}."
        raise StudyError(f"There is no kind {kind!r}.{hint}")
    return _KINDS[kind](**entry)
