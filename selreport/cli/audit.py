"""The commands of the audit trail, and where the other commands keep their log."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import selreport
from selreport.audit.atomic import real_path
from selreport.cli.flags import remark

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NoHistory = Annotated[bool, typer.Option("--no-history", help="Leave this run out of the log.")]
_SAVED = "A report's folder, its results.json or its PDF."


def verify(
    path: Annotated[Path, typer.Argument(help="A report's folder, or one of its files.")],
    data: Annotated[Path | None, typer.Option(help="The data, if they have moved.")] = None,
    test_data: Annotated[Path | None, typer.Option(help="The test table, if it has moved.")] = None,
    templates: Annotated[
        Path | None, typer.Option(help="The study's own templates, if they have moved.")
    ] = None,
    history: Annotated[Path | None, typer.Option(help="The log, if it has moved.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Local workers; all cores unless set.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rerun a study, and check its record, documents and log. Exit with 1 if anything differs."""
    outcome = selreport.verify(
        path, data, test_data=test_data, templates=templates, history=history, jobs=jobs
    )
    print(json.dumps({"ok": outcome.ok, **asdict(outcome)}, indent=2) if as_json else outcome)
    if not outcome.ok:
        raise typer.Exit(1)


def diff(
    first: Annotated[Path, typer.Argument(metavar="A", help=_SAVED)],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    as_json: AsJson = False,
) -> None:
    """Explain what changed between two runs."""
    from selreport.audit.diff import explain
    from selreport.audit.stored import open_record
    from selreport.cli.terminal import show_changes

    one, other = open_record(first), open_record(second)
    for stored in (one, other):
        if not stored.intact:
            remark(f"Warning: {stored.path} was edited after it was written.")
    changes = explain(one.record, other.record)
    if as_json:
        print(json.dumps(changes, indent=2))
    else:
        show_changes(one.record, other.record, changes)


def choose_log(source: Path, out: Path | None, named: str | Path | None, refused: bool) -> str | Path | None:
    """The log goes beside the study file or the output folder, since the data's folder may be shared."""
    if refused or named:
        return None if refused else named
    name, has_study = f"{source.stem}.history.jsonl", source.suffix.lower() == ".toml"
    if has_study and os.access(source.parent, os.W_OK):
        return source.with_name(name)
    log = None
    if out is not None:
        out = real_path(out)
        beside = out != Path.cwd() and (os.access(out.parent, os.W_OK) or not out.exists())
        log = (out.parent if beside else out) / name
    if has_study:
        instead = f"the log is {log}" if log else "this run is not logged"
        remark(f"The folder of {source} is read-only, so {instead}.")
    return log
