"""Finding a saved record's inputs. No hash covers its `locations`, so they only say where to look."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from selreport.audit.stored import FILES, Stored, open_record
from selreport.errors import OutputError
from selreport.record.provenance import Locations
from selreport.report.environment import own_templates_digest


def find_files(stored: Stored, also: Iterable[Path] = ()) -> dict[str, list[Path]]:
    """The files that have the name of the data, the test data or the log. None of them has been read.

    They are sought where the record says, then beside it, beside its folder, and in the folders `also`.
    """
    record, hints = stored.record, _hints(stored)
    home = stored.path.resolve().parent
    names = {
        "data": record.data.source.name,
        "test_data": record.data.test_source and record.data.test_source.name,
        "history": record.provenance.history and record.provenance.history.log,
    }
    found = {}
    for key, name in names.items():
        folders = [hints[key].parent] if key in hints else []
        paths = [one / Path(name).name for one in (*folders, home, home.parent, *also)] if name else []
        found[key] = list(filter(os.path.isfile, dict.fromkeys(paths)))
    return found


def find_templates(stored: Stored) -> Path | None:
    """The folder that the report was written with, if it is unchanged."""
    digest = stored.record.provenance.own_templates_sha256
    if digest and (hint := _hints(stored).get("templates")):
        for folder in (hint, stored.path.resolve().with_name(hint.name or "templates")):
            with suppress(OutputError, OSError, ValueError):
                if own_templates_digest(folder) == digest:
                    return folder
    return None


def _hints(stored: Stored) -> dict[str, Path]:
    provenance, home = stored.record.provenance, stored.path.resolve().parent
    locations = provenance.locations
    if locations == Locations():  # a PDF names no folder, but the results.json beside it does
        with suppress(OutputError):
            beside = open_record(home / FILES["json"]).record.provenance
            if beside.record_sha256 == provenance.record_sha256:
                locations = beside.locations
    # We write relative paths only. Merely looking at //host/share would make Windows call that host.
    return {
        key: Path(os.path.normpath(home / place))
        for key, place in locations
        if place and not PureWindowsPath(place).anchor
    }
