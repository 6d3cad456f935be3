"""From a table and its candidates to the choice among them."""

from collections.abc import Mapping

from selreport.data import Table
from selreport.fitting.sample import gather
from selreport.resampling.sealed import seal, seal_table
from selreport.resampling.workers import Workers
from selreport.selection.choice import asked_for
from selreport.selection.contest import hold_contest
from selreport.selection.field import Field
from selreport.selection.rules import CRITERIA
from selreport.selection.summary import Summary
from selreport.study import Candidate, Options


def run_comparison(
    table: Table, candidates: Mapping[str, Candidate], options: Options, workers: Workers, *, defending: bool
) -> Summary:
    field = Field.parse(table, candidates, options)
    options, formulas = field.options, field.formulas.values()
    complete, account = gather(table, formulas, options)
    sample, sealed = complete, None
    if options.test_size is not None:
        sample, sealed = seal(complete, account, field.target(complete), options)
    elif options.test_data is not None:
        sealed = seal_table(table.open_new_rows(options.test_data), complete, formulas, options)
    contest = hold_contest(field, sample, workers, likelihood=defending and options.deciding_rule in CRITERIA)
    return Summary(contest, complete, account, sealed, *asked_for(contest))
