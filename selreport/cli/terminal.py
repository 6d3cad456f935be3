"""What the commands print. Results go to stdout, and users' text is never read as markup."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from selreport.numbers import UNDEFINED, counted, decimals, fixed, sig

if TYPE_CHECKING:
    from selreport.data.starter import ColumnSummary
    from selreport.record.results import Record
    from selreport.record.source import Source
    from selreport.validation.summary import Summary

MOST_ROWS = 30
_RULES = {
    "paired-one-se": "the paired one-SE rule",
    "one-se": "the one-SE rule",
    "min-cv": "the lowest cross-validated error",
    "aic": "the lowest AIC",
    "aicc": "the lowest AICc",
    "bic": "the lowest BIC",
}


def _say(text: str, style: str = "") -> None:
    Console(soft_wrap=True).print(_plain(text, style))


def _plain(text: str, style: str = "") -> Text:
    """Without control characters, which could steer the terminal, and with a minus that all can show."""
    text = text.replace("−", "-")
    return Text("".join(letter if letter.isprintable() else " " for letter in text), style)


def _grid(headings: Sequence[str], rows: Sequence[Sequence[str]], text_columns: Sequence[int]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, heading in enumerate(headings):
        text = place in text_columns
        table.add_column(heading, justify="left" if text else "right", overflow="fold", no_wrap=not text)
    for row in rows:
        table.add_row(*map(_plain, row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def show_comparison(parts: "Summary | Record") -> None:
    response, choice, validation = parts.response, parts.choice, parts.validation
    event = f" = {response.event}" if response.event else ""
    if response.horizon is not None:
        event = f" at a horizon of {response.horizon:g}"
    if response.classes:
        event = f" ({(' < ' if response.ordered else ', ').join(response.classes)})"
    repeats = f" × {validation.repeats}" if validation.repeats > 1 else ""
    _say(
        f"{response.name}{event}: {counted(parts.data.rows, 'row')}, "
        f"{counted(validation.folds, 'fold')}{repeats} ({validation.scheme}), {response.loss_name}"
    )
    if (group := parts.study.options.group) or parts.study.options.predict_for:
        _say(f"The errors are for {f'new {group} groups' if group else 'more rows of known groups'}.")
    for exclusion in parts.data.excluded:
        _say(f"Left out {counted(len(exclusion.rows), 'row')} because {exclusion.reason}.")

    by_name = {row.name: row for row in parts.evidence}
    shown = [by_name[name] for name in choice.shortlist[:MOST_ROWS]]
    places = decimals(by_name[parts.selected].cv_mean or 1, 4)
    aic = "AICc" if choice.rule == "aicc" else "AIC"
    rows = [
        [
            ("* " if row.name == parts.selected else "  ") + row.name,
            fixed(row.k).removesuffix(".0"),
            f"{fixed(getattr(row, aic.lower()))} ({getattr(row, f'{aic.lower()}_rank') or UNDEFINED})",
            f"{fixed(row.bic)} ({row.bic_rank or UNDEFINED})",
            f"{fixed(row.cv_mean, places)} ± {fixed(row.cv_sd, places)}",
            f"{fixed(row.cv_diff, places)} ± {fixed(row.cv_diff_se, places)}",
        ]
        for row in shown
    ]
    print()
    _grid(["  Candidate", "k", f"{aic} (rank)", "BIC (rank)", "CV mean ± SD", "Gap ± SE"], rows, [0])
    if hidden := len(by_name) - len(shown):
        _say(f"  and {counted(hidden, 'more row')}")
    print()
    for row in shown:
        for note in [f"Not fitted: {row.failure}."] if row.failure else row.notes:
            _say(f"{row.name}: {note}")
    if withheld := choice.rule_replaced or choice.criteria_withheld:
        _say(withheld)
    how = f"by {_RULES[choice.rule]}"
    if choice.override:
        how = f"in place of {choice.rule_pick}, the pick of {_RULES[choice.rule]}. {choice.override.reason}"
    _say(f"Selected {parts.selected} {how}", "bold")
    _say(f"  {by_name[parts.selected].formula}")
    for one in parts.benchmarks:
        for where, paired in (("held-out", one.held_out), ("test", one.test)):
            if paired:
                its, own, se = (fixed(v, places) for v in (paired.loss, paired.model_loss, paired.gap_se))
                scored = counted(paired.rows, f"{where} row")
                _say(f"Benchmark {one.name}: {its} against {own} on {scored} (paired SE {se})")
    if any(one.kind == "scores" for one in parts.benchmarks):
        _say("Outside scores may have seen these rows, which would flatter them.")


def show_defense(record: "Record", paths: list[Path]) -> None:
    from selreport.report.display import Display
    from selreport.report.prose import write_headlines

    show_comparison(record)
    expected, display = record.performance.expected, Display.of(record)
    errors = expected.estimate, expected.low, expected.high, record.performance.baseline.cv_mean
    estimate, low, high, baseline = (sig(display.scale(error)) for error in errors)
    interval = f"{'rough ' if expected.rough else ''}95% interval {low} to {high}"
    nothing = "the offset alone" if record.model.blueprint.offsets else "no predictors"
    if record.follow_up and not record.model.blueprint.offsets:
        nothing = "Kaplan-Meier alone"
    if not record.exposure:
        _say(f"Expected {display.measure} {estimate} ({interval}); with {nothing} {baseline}")
    if headlines := write_headlines(record):
        _say(headlines)
    _say(f"Verdict: {record.verdict}", "bold")
    for check in record.checks:
        if check.remedy:
            _say(f"  {check.status} {check.code}: {check.message}")
            if record.repair and check.code == record.repair.objections[-1]:
                _say(f"    {check.remedy}")
    if history := record.provenance.history:
        if others := history.other_candidate_count:
            _say(f"This data has been run before with {counted(others, 'other candidate')}.")
        if history.test_scorings:
            _say(f"The test set has been scored {counted(history.test_scorings, 'time')} before.")
        if history.log:
            _say(f"Logged run {record.run_id} in {history.log}")
    for path in paths:
        _say(f"Wrote {path}")


def show_changes(first: "Record", second: "Record", changes: dict[str, list[str]]) -> None:
    for letter, record in (("A", first), ("B", second)):
        by = f" by {user}" if (user := record.provenance.user) else ""
        _say(f"{letter}: run {record.run_id}, made {record.provenance.created}{by}")
    for topic, lines in changes.items():
        _say(topic, "bold")
        for line in lines:
            _say(f"  {line}")
    if "Results" not in changes:
        _say("The results are the same." if changes else "The study, the data and the results are the same.")


def comparison_json(parts: "Summary | Record") -> str:
    names = "selected", "evidence", "choice", "response", "validation", "data", "benchmarks"
    return json.dumps({name: to_jsonable_python(getattr(parts, name)) for name in names}, indent=2)


def show_table(columns: "list[ColumnSummary]", source: "Source") -> None:
    reading = "".join(f"; {key.lower()}: {value}" for key, value in source.reading.items())
    _say(
        f"{source.name}: {source.format}, "
        f"{counted(source.rows, 'row')}, {counted(source.columns, 'column')}{reading}"
    )
    for note in source.notes:
        _say(note)
    rows = [[one.name, one.kind, f"{one.missing:,}", one.problem or one.example] for one in columns[:100]]
    print()
    _grid(["Column", "Read as", "Missing", "Values"], rows, [0, 1, 3])
    if len(columns) > len(rows):
        _say(f"and {counted(len(columns) - len(rows), 'more column')}")
