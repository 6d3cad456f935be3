"""Command-line flags, made from the options schema so that the two cannot drift apart."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from pydantic.fields import FieldInfo

from selreport.errors import StudyError, printable
from selreport.study import Models, Options, ReadingOptions, name_candidates
from selreport.study.schema import choices

Command = Callable[..., None]


def with_flags(schema: type[ReadingOptions]) -> Callable[[Command], Command]:
    """Give a command one flag for each option; they arrive in its `**flags`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
        fields = sorted(
            schema.model_fields.items(), key=lambda field: field[0] in ReadingOptions.model_fields
        )
        added = [_flag(name, field) for name, field in fields if name != "functions"]
        command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
        return command

    return decorate


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text: the schema converts and checks them, in its own words."""
    origin, about = get_origin(field.annotation), field.description or ""
    kind: Any = bool if field.annotation is bool else list[str] if origin in (dict, tuple) else str
    if origin in (dict, tuple):
        about += " Repeat the flag for each."
    elif name != "folds" and (words := choices(field.annotation)):
        about += f" ({', '.join(words)})"
    option = typer.Option(
        f"--{name.replace('_', '-')}",
        help=f"{about} [default: {field.default}]" if field.default else about,
        metavar=None if kind is bool else "KEY=VALUE" if origin is dict else "VALUE",
        show_default=False,
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def remark(text: str) -> None:
    typer.echo(printable(text), err=True)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set, as option values."""
    options = {name: value for name, value in flags.items() if value is not None}
    for name, values in options.items():
        if get_origin(Options.model_fields[name].annotation) is dict:
            if bare := [value for value in values if "=" not in value]:
                raise StudyError(f"--{name} takes KEY=VALUE, and {bare[0]!r} has no '='.")
            options[name] = {
                key.strip(): text.strip() for key, text in (value.split("=", 1) for value in values)
            }
    return options


def study_from(
    source: Path, formulas: list[str] | None, flags: dict[str, Any]
) -> tuple[Path, Models, dict[str, Any]]:
    """The data, candidates and options. Flags win over a study file, and -m adds to its candidates."""
    if source.suffix.lower() != ".toml":
        if not formulas:
            raise StudyError('There are no candidates. Add one with -m "y ~ x", or give a study.toml.')
        return source, formulas, given(flags)
    from selreport.study.file import load_study

    study = load_study(source)
    for note in study.notes:
        remark(note)
    added = name_candidates(formulas) if formulas else {}
    if twice := added.keys() & study.models.keys():
        raise StudyError(
            f'{source.name} already has a candidate {min(twice)!r}. Name the new one: -m "new: y ~ x".'
        )
    options = given(flags)
    if log := study.options.get("history"):
        options.setdefault("history", source.parent / log.expanduser())
    merged = {
        name: study.options.get(name, {}) | value
        for name, value in options.items()
        if isinstance(value, dict)
    }
    return study.data, study.models | added, study.options | options | merged
