"""`compare` and `defend`."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, to_json

from selreport.api.results import Comparison, Defense
from selreport.data import Table, open_table
from selreport.errors import StudyError
from selreport.forecast import Forecast, forecasting
from selreport.study import Entrant, Models, Options, name_candidates
from selreport.study.candidates import require_same_rows
from selreport.validation.cluster import open_workers
from selreport.validation.comparison import run_comparison
from selreport.validation.crossvalidation import RefitInputs
from selreport.validation.shortcuts import RERUNS, affordable
from selreport.validation.summary import Summary
from selreport.validation.workers import Workers, numerics

if TYPE_CHECKING:
    from selreport.audit.fingerprint import Fingerprint
    from selreport.record.results import Record


def compare(data: object, models: Models, **options: Any) -> Comparison:
    """Fit the candidates on the same rows, cross-validate them on the same folds, and apply the rule.

    `data` is a DataFrame, a table that converts through Arrow, or a path. `models` is a list of formulas, or
    a dict from name to a formula, `Model`, `Search`, `Refine`, `Lasso`, `Ridge` or `ElasticNet`; or to a
    benchmark: `Boosting`, `Estimator` or `Scores`. For the options, see `selreport compare --help`.
    Bad input raises `SelreportError`.
    """
    settings, candidates = _checked(models, options)
    table = open_table(data, settings)
    require_same_rows(models, table.source.rows)
    with _workers(settings, _forecast(candidates, settings, defending=False)) as workers:
        summary = run_comparison(table, candidates, settings, workers, defending=False)
    if settings.history:
        from selreport.audit.fingerprint import take_fingerprint
        from selreport.audit.history import log_comparison

        log_comparison(settings.history, summary.study, take_fingerprint(summary), summary.selected)
    return Comparison(summary)


def defend(data: object, models: Models, **options: Any) -> Defense:
    """Compare the candidates as `compare` does, then cross-examine the choice and write its defense.

    Nothing is written until `.save(path)`, except a line in the log if `history` names one.
    """
    from selreport.audit.history import log_defense

    settings, candidates = _checked(models, options)
    given = {"data": data} | {key: getattr(settings, key) for key in ("test_data", "templates", "history")}
    paths = {key: Path(path) for key, path in given.items() if isinstance(path, str | PathLike)}
    _require_text(
        {f"The file name in {key!r}": path.name for key, path in paths.items() if key != "templates"}
    )
    table = open_table(data, settings)
    require_same_rows(models, table.source.rows)
    record, summary, fingerprint = run_study(table, candidates, settings)
    record = log_defense(settings.history, record, fingerprint)
    inputs = {key: placed(path) for key, path in paths.items()}
    return Defense(record, summary, inputs)


def run_study(
    table: Table, candidates: Mapping[str, Entrant], options: Options, fixed: bool = False
) -> "tuple[Record, Summary, Fingerprint]":
    """A `fixed` study is being verified, so its user cannot shorten it."""
    from selreport.audit.fingerprint import take_fingerprint
    from selreport.audit.provenance import fixed_clock, make_record
    from selreport.checks.examination import examine
    from selreport.report.environment import own_templates_digest, templates_digest
    from selreport.report.prose import write_findings, write_paragraphs

    # Both may refuse, which is better done before the work.
    fixed_clock()
    templates = {
        "templates_sha256": templates_digest(options.templates),
        "built_in_templates_sha256": templates_digest(None),
        "own_templates_sha256": own_templates_digest(options.templates),
    }
    with _workers(options, _forecast(candidates, options, defending=True, fixed=fixed)) as workers:
        summary, draft = examine(run_comparison(table, candidates, options, workers, defending=True))
    results, data = write_findings(draft), take_fingerprint(summary)
    record = make_record(results, write_paragraphs(results), data, summary.results.splits.folds, templates)
    return record, summary, data


def _checked(models: Models, options: dict[str, Any]) -> tuple[Options, dict[str, Entrant]]:
    """Refuse now what a record could not hold."""
    settings, candidates = Options(**options), name_candidates(models)
    _require_text(
        {f"Option {key!r}": value for key, value in settings if not Options.model_fields[key].exclude}
    )
    _require_text({f"Candidate {name!r}": [name, one] for name, one in candidates.items()})
    if math.isinf(sum(settings.costs.values())):
        raise StudyError("Option 'costs' adds up to more than a number can hold. Give them in larger units.")
    return settings, candidates


def _require_text(values: Mapping[str, object]) -> None:
    for what, value in values.items():
        try:
            to_json(value)
        except PydanticSerializationError:
            raise StudyError(f"{what} holds bytes that are not UTF-8 text. Type it again in UTF-8.") from None


def placed(path: str | PathLike[str]) -> Path:
    """Links among the folders are followed, but a file that is a link keeps its own name and place."""
    path = Path(path).expanduser().absolute()
    return path.parent.resolve() / path.name


@contextmanager
def _workers(options: Options, forecast: Forecast) -> Iterator[Workers]:
    if options.history:
        from selreport.audit.history import require_log

        require_log(options.history)
    with numerics(), open_workers(options) as workers, forecasting(forecast):
        yield workers


def _forecast(
    candidates: Mapping[str, Entrant], options: Options, *, defending: bool, fixed: bool = False
) -> Forecast:
    def later(shared: object) -> float | None:
        if not isinstance(shared, RefitInputs) or not shared.learners:
            return None
        # A defense refits every candidate some hundreds of times, and large ones less often.
        one = sum(learner.size for learner in shared.learners.values())
        refits = affordable(one, 120, 450, 5 * RERUNS) if defending else 0
        if options.exposure or sum(len(learner.steps) for learner in shared.learners.values()) == 1:
            refits //= 2  # there is no choice to make again
        return refits * one / sum(map(shared.size, shared.learners))

    repeated = options.repeats > 1 and isinstance(options.folds, int) and options.fold_column is None
    ways = {
        "compare in place of defend": defending,
        "fewer repeats": repeated,
        "10 folds": options.folds == "loo" or (isinstance(options.folds, int) and options.folds > 10),
        "fewer candidates or terms": True,
    }
    listed = ", ".join(way for way, applies in ways.items() if applies)
    advice = f"To shorten it while you explore, try {listed}, or a sample of the rows."
    return Forecast(candidates, later, "" if fixed else advice)
