"""The command `monitor`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import selreport
from selreport.cli.audit import NoHistory
from selreport.cli.flags import remark
from selreport.errors import StudyError, printable

FORMATS = ("html", "pdf", "json")


class RequiredStanding(StrEnum):
    HOLDS = "holds"
    REVIEW = "review"


def monitor(
    report: Annotated[Path, typer.Argument(help="A defense's folder, its results.json or its PDF.")],
    data: Annotated[Path, typer.Argument(metavar="NEW_DATA", help="New rows, with or without outcomes.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the report.")] = Path("monitoring"),
    period: Annotated[
        str | None, typer.Option(help="A column by which the rows are also judged apart.")
    ] = None,
    every: Annotated[
        str | None, typer.Option(help="For dates: day, week, month, quarter or year. [default: month]")
    ] = None,
    formats: Annotated[
        str, typer.Option("--format", metavar="LIST", help="Of html, pdf; results.json is always written.")
    ] = "html,pdf",
    force: Annotated[
        bool, typer.Option("--force", help="Replace an earlier monitoring report there.")
    ] = False,
    require: Annotated[
        RequiredStanding | None, typer.Option(help="Exit with 1 unless the verdict is at least this.")
    ] = None,
    author: Annotated[str | None, typer.Option(help="Who signs the report.")] = None,
    history: Annotated[Path | None, typer.Option(help="The log, if not the defense's own.")] = None,
    no_history: NoHistory = False,
) -> None:
    """Hold new rows against a defense, without refitting: does the model still hold?"""
    from selreport.api.output import require_no_defense, require_room, save_folder

    kinds = [kind.strip().lower() for kind in formats.split(",")]
    if unknown := [kind for kind in kinds if kind not in FORMATS]:
        raise StudyError(f"A monitoring report has no format {unknown[0]!r}. It has {', '.join(FORMATS)}.")
    require_no_defense(out)
    require_room(out, kinds, force, {})
    found = selreport.monitor(
        report,
        data,
        period=period,
        every=every,  # type: ignore[arg-type]
        author=author,
        history=False if no_history else history,
    )
    paths = save_folder(found.record, found.inputs, out, kinds, force, {})
    print(repr(found).replace("−", "-"))
    print(printable(f"Wrote {', '.join(map(str, paths))}"))
    if require and found.verdict not in (RequiredStanding.HOLDS, require):
        remark(f"The verdict is {found.verdict!r}, which falls short of {require.value!r}.")
        raise typer.Exit(1)
