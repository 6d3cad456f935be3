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
from selreport.errors import printable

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
    trust: Annotated[
        list[Path] | None,
        typer.Option(help="A certificate that signatures must lead to, as PEM or DER. Repeat for more."),
    ] = None,
    jobs: Annotated[int | None, typer.Option(help="Local workers; all cores unless set.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rerun a study, and check its record, documents and log. Exit with 1 if anything differs."""
    outcome = selreport.verify(
        path, data, test_data=test_data, templates=templates, history=history, trust=trust, jobs=jobs
    )
    print(json.dumps({"ok": outcome.ok, **asdict(outcome)}, indent=2) if as_json else outcome)
    if not outcome.ok:
        raise typer.Exit(1)


def sign(
    path: Annotated[Path, typer.Argument(help="A report's folder, or its PDF.")],
    certificate: Annotated[
        Path, typer.Option("--certificate", "--cert", help="Yours, as PKCS#12 (.p12, .pfx) or PEM.")
    ],
    key: Annotated[Path | None, typer.Option(help="Its private key as PEM, if that is apart.")] = None,
    role: Annotated[
        str | None, typer.Option(help="A row of the sign-off table; the first that is unsigned unless set.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Write a signed copy, and leave the PDF as it is.")
    ] = None,
) -> None:
    """Sign a report's PDF. A locked key's password is asked for, or read from SELREPORT_PASSWORD."""
    one = selreport.sign(path, certificate, key=key, role=role, out=out)
    print(printable(f"Signed {one.document} as {one.role!r}, in the name of {one.name!r}."))
    print(f"The certificate's SHA-256 is {one.certificate_sha256}.")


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
