"""`compare` and `defend`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from selreport.api.results import Comparison, Defense
from selreport.data import Table, open_table
from selreport.fitting.sample import Sample, gather
from selreport.resampling.cluster import open_workers
from selreport.resampling.sealed import seal, seal_table
from selreport.resampling.workers import numerics
from selreport.selection.choice import asked_for
from selreport.selection.contest import hold_contest
from selreport.selection.field import Field
from selreport.selection.rules import CRITERIA
from selreport.selection.summary import Summary
from selreport.study import Candidate, Models, Options, name_candidates

if TYPE_CHECKING:
    from selreport.audit.fingerprint import Fingerprint
    from selreport.record.results import Record


class _Held(NamedTuple):
    summary: Summary
    complete: Sample  # before any row was sealed
    test_table: Table | None

    def fingerprint(self) -> "Fingerprint":
        from selreport.audit.fingerprint import take_fingerprint

        _ = self.summary.data  # settled first, since reading more columns would add to its notes
        return take_fingerprint(
            self.summary.contest.field, self.complete, self.summary.sealed, self.test_table
        )


def compare(data: object, models: Models, **options: Any) -> Comparison:
    """Fit the candidates on the same rows, cross-validate them on the same folds, and apply the rule.

    `data` is a DataFrame, a table that converts through Arrow, or a path. `models` is a list of formulas, or
    a dict from name to a formula, `Model`, `Search`, `Lasso`, `Ridge` or `ElasticNet`. For the options, see
    `selreport compare --help`. Bad input raises `SelreportError`.
    """
    settings, candidates = Options(**options), name_candidates(models)
    with _contest(open_table(data, settings), candidates, settings, defending=False) as held:
        summary = held.summary
    if settings.history:
        from selreport.audit.history import log_comparison

        log_comparison(settings.history, summary.study, held.fingerprint(), summary.selected)
    return Comparison(summary)


def defend(data: object, models: Models, **options: Any) -> Defense:
    """Compare the candidates as `compare` does, then cross-examine the choice and write its defense.

    Nothing is written until `.save(path)`, except a line in the log if `history` names one.
    """
    from selreport.audit.history import log_defense

    settings, candidates = Options(**options), name_candidates(models)
    record, summary, fingerprint = run_study(open_table(data, settings), candidates, settings)
    if settings.history:
        record = log_defense(settings.history, record, fingerprint)
    given = {"data": data} | {key: getattr(settings, key) for key in ("test_data", "templates", "history")}
    inputs = {key: _placed(path) for key, path in given.items() if isinstance(path, str | PathLike)}
    return Defense(record, summary, inputs)


def run_study(
    table: Table, candidates: Mapping[str, Candidate], options: Options
) -> "tuple[Record, Summary, Fingerprint]":
    from selreport.audit.provenance import Templates, fixed_clock, make_record
    from selreport.diagnostics.examination import examine
    from selreport.report.environment import templates_digest
    from selreport.report.prose import write_paragraphs

    # Both may refuse, which is better done before the work.
    fixed_clock()
    templates = Templates(templates_digest(options.templates), templates_digest(None))
    with _contest(table, candidates, options, defending=True) as held:
        summary, results = examine(held.summary)
    data = held.fingerprint()
    record = make_record(results, write_paragraphs(results), data, summary.contest.splits.folds, templates)
    return record, summary, data


def _placed(path: str | PathLike[str]) -> Path:
    """Links among the folders are followed, but a file that is a link keeps its own name and place."""
    path = Path(path).expanduser().absolute()
    return path.parent.resolve() / path.name


@contextmanager
def _contest(
    table: Table, candidates: Mapping[str, Candidate], options: Options, *, defending: bool
) -> Iterator[_Held]:
    if options.history:
        from selreport.audit.history import require_log

        require_log(options.history)
    with numerics(), open_workers(options) as workers:
        field = Field.parse(table, candidates, options)
        options, formulas = field.options, field.formulas.values()
        complete, account = gather(table, formulas, options)
        sample, sealed, test_table = complete, None, None
        if options.test_size is not None:
            sample, sealed = seal(complete, account, field.target(complete), options)
        elif options.test_data is not None:
            test_table = open_table(options.test_data, options, partial=True)
            sealed = seal_table(test_table, complete, formulas, options)
        contest = hold_contest(
            field, sample, workers, likelihood=defending and options.deciding_rule in CRITERIA
        )
        yield _Held(Summary(contest, account, sealed, *asked_for(contest)), complete, test_table)
