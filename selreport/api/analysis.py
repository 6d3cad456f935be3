"""`compare` and `defend`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from selreport.api.results import Comparison, Defense
from selreport.data import open_table
from selreport.fitting.sample import gather
from selreport.resampling.cluster import open_workers
from selreport.resampling.sealed import seal, seal_table
from selreport.resampling.workers import numerics
from selreport.selection.choice import asked_for
from selreport.selection.contest import Field, hold_contest
from selreport.selection.rules import CRITERIA
from selreport.selection.summary import Summary
from selreport.study import Models, Options, name_candidates


def compare(data: object, models: Models, **options: Any) -> Comparison:
    """Fit the candidates on the same rows, cross-validate them on the same folds, and apply the rule.

    `data` is a DataFrame, a table that converts through Arrow, or a path. `models` is a list of formulas, or
    a dict from name to a formula, `Model`, `Search`, `Lasso`, `Ridge` or `ElasticNet`. For the options, see
    `selreport compare --help`. Bad input raises `SelreportError`.
    """
    with _contest(data, models, Options(**options), defending=False) as (summary, _):
        return Comparison(summary)


def defend(data: object, models: Models, **options: Any) -> Defense:
    """Compare the candidates as `compare` does, then cross-examine the choice and write its defense."""
    from selreport.audit.fingerprint import take_fingerprint
    from selreport.audit.provenance import make_record
    from selreport.diagnostics.examination import examine
    from selreport.report.environment import templates_digest
    from selreport.report.prose import write_paragraphs

    with _contest(data, models, Options(**options), defending=True) as (summary, complete):
        summary, results = examine(summary)
    data = take_fingerprint(summary.contest.field, complete, summary.sealed)
    templates = templates_digest(results.study.options.templates)
    return Defense(
        make_record(results, write_paragraphs(results), data, summary.contest.splits.folds, templates),
        summary,
    )


@contextmanager
def _contest(
    data: object, models: Models, options: Options, *, defending: bool
) -> Iterator[tuple[Summary, Any]]:
    candidates = name_candidates(models)
    with numerics(), open_workers(options) as workers:
        field = Field.parse(open_table(data, options), candidates, options)
        options, formulas = field.options, field.formulas.values()
        sample, account = gather(field.table, formulas, options)
        complete, sealed = sample, None
        if options.test_size is not None:
            sample, sealed = seal(sample, account, field.target(sample), options)
        elif options.test_data is not None:
            sealed = seal_table(
                open_table(options.test_data, options, partial=True), sample, formulas, options
            )
        contest = hold_contest(
            field, sample, workers, likelihood=defending and options.deciding_rule in CRITERIA
        )
        yield Summary(contest, account, sealed, *asked_for(contest)), complete
