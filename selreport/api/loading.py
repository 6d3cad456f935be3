"""`load`."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

from selreport.api.locating import find_files, find_templates
from selreport.api.output import as_path
from selreport.api.results import Defense
from selreport.audit.stored import open_record
from selreport.errors import OutputError
from selreport.record.results import Record
from selreport.study import Options

Place = str | PathLike[str]
Functions = Mapping[str, Callable[..., Any]]


def load(path: Place, *, functions: Functions | None = None, templates: Place | None = None) -> Defense:
    """A saved defense, from its folder, its results.json or its PDF. Nothing is refitted.

    Give `functions` again to predict with a formula that calls your own, and `templates` if that folder
    has moved or changed.
    """
    if not (stored := open_record(as_path(path))).intact:
        raise OutputError(
            f"{stored.path} was changed after it was written: it does not match its own hash. "
            "Use an untouched copy; 'selreport verify' shows what differs."
        )
    inputs = {key: paths[0] for key, paths in find_files(stored).items() if paths}
    if folder := find_templates(stored) if templates is None else as_path(templates).resolve():
        inputs["templates"] = folder
    record = with_options(stored.record, functions=functions or {}, templates=folder)
    return Defense(record, None, inputs)


def with_options(record: Record, **local: Any) -> Record:
    """The record, with options that belong to one machine and that no saved record holds."""
    options = Options(**dict(record.study.options) | local)
    return record.model_copy(update={"study": record.study.model_copy(update={"options": options})})
