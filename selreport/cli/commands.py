"""The commands."""

import json
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import selreport
from selreport.cli.audit import AsJson, NoHistory, choose_log, diff, sign, verify
from selreport.cli.flags import given, remark, study_from, with_flags
from selreport.cli.monitoring import monitor
from selreport.cli.prediction import predict
from selreport.errors import OutputError, StudyError, did_you_mean
from selreport.study import Options, ReadingOptions

app = typer.Typer(
    help="Compare candidate regression models, cross-examine the winner and write its defense.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

FORMATS = ("html", "pdf", "docx", "json")


class Required(StrEnum):
    DEFENSIBLE = "defensible"
    CONDITIONAL = "conditional"


Source = Annotated[Path, typer.Argument(metavar="DATA_OR_STUDY", help="A table, or a study.toml.")]
Formulas = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        "-m",
        metavar="FORMULA",
        help='A candidate: "y ~ x", "name: y ~ x", or a formula inside search(), forward(), backward(), '
        "refine(), lasso(), ridge() or elastic-net(). A benchmark: boosting(y ~ .) or scores(column).",
    ),
]
Formats = Annotated[
    list[str] | None,
    typer.Option(
        "--format",
        metavar="LIST",
        help="Of html, pdf, docx; results.json is always written. [default: html,pdf]",
    ),
]
Out = Annotated[Path, typer.Option("--out", "-o", help="The folder for the report.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an earlier report in that folder.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"selreport {selreport.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
@with_flags(Options)
def defend(
    source: Source,
    formulas: Formulas = None,
    out: Out = Path("defense"),
    formats: Formats = None,
    force: Force = False,
    require: Annotated[
        Required | None, typer.Option(help="Exit with 1 unless the verdict is at least this.")
    ] = None,
    no_history: NoHistory = False,
    **flags: Any,
) -> None:
    """Choose a model, cross-examine it and write the report."""
    from selreport.api.output import require_room, save_folder
    from selreport.cli.terminal import show_defense

    data, models, options = study_from(source, formulas, flags)
    require_room(out, kinds := _kinds(formats), force, {})
    options["history"] = choose_log(source, out, options.get("history"), no_history)
    defense = selreport.defend(data, models, **options)
    show_defense(defense.record, save_folder(defense.record, defense.inputs, out, kinds, force, {}))
    verdict = defense.verdict
    if require and verdict not in (Required.DEFENSIBLE, require):
        remark(f"The verdict is {verdict!r}, which falls short of {require.value!r}.")
        raise typer.Exit(1)


@app.command()
@with_flags(Options)
def compare(
    source: Source,
    formulas: Formulas = None,
    as_json: AsJson = False,
    no_history: NoHistory = False,
    **flags: Any,
) -> None:
    """Fit and cross-validate the candidates, and print the evidence matrix."""
    from selreport.cli.terminal import comparison_json, show_comparison

    data, models, options = study_from(source, formulas, flags)
    options["history"] = choose_log(source, None, options.get("history"), no_history)
    parts = selreport.compare(data, models, **options).parts
    if as_json:
        print(comparison_json(parts))
    else:
        show_comparison(parts)


@app.command()
def demo(out: Out = Path("demo"), formats: Formats = None, force: Force = False) -> None:
    """Run the bundled example, a simulated clinical trial."""
    from tempfile import TemporaryDirectory

    from selreport.api.demo import MODELS, OPTIONS, simulated_trial
    from selreport.api.output import require_room, save_folder
    from selreport.audit.atomic import orderly_stop
    from selreport.cli.terminal import show_defense

    # The data go into the folder with the report, so that it can be verified.
    name, table = "simulated-trial.csv", simulated_trial().to_csv(index=False, lineterminator="\n").encode()
    require_room(out, kinds := _kinds(formats), force, {name: table})
    with orderly_stop(), TemporaryDirectory() as scratch:
        Path(scratch, name).write_bytes(table)
        record = selreport.defend(Path(scratch, name), MODELS, **OPTIONS).record
    inputs = {"data": out.expanduser().resolve() / name}
    show_defense(record, save_folder(record, inputs, out, kinds, force, {name: table}))


@app.command()
@with_flags(ReadingOptions)
def init(
    data: Annotated[Path, typer.Argument(help="The table to study.")],
    response: Annotated[str | None, typer.Option(help="The column to model, or Surv(time, status).")] = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="The study file to write.")] = Path("study.toml"),
    force: Annotated[bool, typer.Option("--force", help="Replace that file.")] = False,
    **flags: Any,
) -> None:
    """Show how a table is read, and write a commented study.toml for it."""
    from selreport.cli.terminal import show_table
    from selreport.data import open_table
    from selreport.data.starter import describe, starter_study

    if out.suffix.lower() != ".toml":
        raise OutputError(f"A study file's name ends in .toml, and {str(out)!r} does not. Change --out.")
    if out.exists() and not force:
        raise OutputError(f"{out} exists. Add --force to replace it, or choose another --out.")
    table = open_table(data, ReadingOptions(**given(flags)))
    text = starter_study(table, Path(os.path.relpath(data, out.parent)).as_posix(), response)
    show_table(describe(table), table.source)
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise OutputError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
    remark(
        f"Wrote {out}. {'Run' if response else 'Name the response in it, then run'}: selreport defend {out}"
    )


@app.command()
def plan(
    margin: Annotated[float, typer.Option(help="The half-width of the interval that you want.")] = 0.05,
    confidence: Annotated[float, typer.Option(help="The interval's coverage.")] = 0.95,
    rate: Annotated[float, typer.Option(help="The error rate that you expect; 0.5 is the worst case.")] = 0.5,
    sd: Annotated[
        float | None, typer.Option(help="The per-row SD of an unbounded loss, such as squared error.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Size a test set."""
    sizes = selreport.plan(margin, confidence=confidence, rate=rate, sd=sd)
    if as_json:
        print(json.dumps(sizes))
        return
    methods = {
        "wilson": f"for a rate near {rate:g} (Wilson)",
        "hoeffding": "for any loss between 0 and 1, assuming nothing else (Hoeffding)",
        "normal": f"for a loss whose SD is {sd or 0:g} (normal approximation)",
    }
    print(f"To measure the error to within ±{margin:g} with {100 * confidence:g}% confidence, test on")
    for method, size in sizes.items():
        print(f"{size:>10,} {methods[method]}")
    print("Count independent units: groups if rows are grouped, and positives for a sensitivity.")


app.command()(predict)
app.command()(sign)
app.command()(monitor)
app.command()(verify)
app.command()(diff)


def _kinds(formats: list[str] | None) -> list[str]:
    kinds = [kind.strip().lower() for listed in formats or ["html,pdf"] for kind in listed.split(",")]
    if unknown := [kind for kind in kinds if kind not in FORMATS]:
        raise StudyError(
            f"There is no format {unknown[0]!r}.{did_you_mean(unknown[0], FORMATS)} "
            f"The formats are {', '.join(FORMATS)}."
        )
    return kinds
