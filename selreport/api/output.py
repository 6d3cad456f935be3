"""Writing a defense to disk."""

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from selreport.audit.atomic import (
    create_folder,
    real_path,
    replace_file,
    replace_files,
    require_writable,
    workspace_of,
    writing,
)
from selreport.audit.checksum import find_checksum, is_signed, with_checksum
from selreport.audit.monitoring import defense_of
from selreport.audit.stored import FILES, AnyRecord, open_record, read_bytes, serialise
from selreport.errors import OutputError
from selreport.record.results import Record

Inputs = Mapping[str, Path]  # where the data, the test data, the templates and the log are


def as_path(path: object) -> Path:
    try:
        return Path(path).expanduser()  # type: ignore[arg-type]
    except (TypeError, RuntimeError):
        raise OutputError(f"{path!r:.60} is not a path. Give one as text or as a Path.") from None


def save_file(record: AnyRecord, inputs: Inputs, path: Path) -> Path:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FILES:
        raise OutputError(f"Cannot tell the format of {path.name!r}. End it in .html, .pdf, .docx or .json.")
    target = real_path(path)
    if os.path.exists(target) and not (target.is_file() and os.access(target, os.W_OK)):  # noqa: PTH110
        raise OutputError(f"Cannot write {path}: it is read-only or not a file. Choose another name.")
    if not isinstance(record, Record) and kind in ("json", "pdf") and _holds_defense(target):
        raise OutputError(f"{path} is a defense, so it is not replaced. Choose another name.")
    content = (
        serialise(record, inputs, target.parent)
        if kind == "json"
        else documents(record, [kind], inputs)[kind]
    )
    with writing(target) as work:
        if kind == "pdf" and target.exists() and is_signed(read_bytes(target)):
            raise OutputError(f"{path} is signed, so it is not replaced. Move it, or choose another name.")
        replace_file(work, target, content)
    return path


def require_room(folder: Path, kinds: Collection[str], force: bool, extras: Mapping[str, bytes]) -> None:
    """Refuse a folder that cannot take the report, before the study runs and scores its test set."""
    from selreport.report.documents import require_writer

    for kind in kinds:
        require_writer(kind)
    real = real_path(folder)
    if not os.path.exists(real):  # noqa: PTH110
        require_writable(real)
        return
    if not real.is_dir():
        raise OutputError(f"{folder} is a file, and the report needs a folder. Choose another --out.")
    if real.name and workspace_of(real).with_suffix(".lock").exists():
        require_writable(real)  # sweeps up after a run that was killed as it made the folder
    with writing(real / FILES["json"]):
        _earlier(folder, kinds, force, extras)


def require_no_defense(folder: Path) -> None:
    """A monitoring report has the same file names, and must never take the place of what it monitors."""
    if any(_holds_defense(real_path(folder) / FILES[kind]) for kind in ("json", "pdf")):
        raise OutputError(f"{folder} holds a defense, so even --force leaves it. Choose another --out.")


def _holds_defense(path: Path) -> bool:
    try:
        return bool(open_record(path))
    except OutputError:
        return False


def save_folder(
    record: AnyRecord,
    inputs: Inputs,
    folder: Path,
    kinds: Collection[str],
    force: bool,
    extras: Mapping[str, bytes],
) -> list[Path]:
    """`extras` are further files that belong with the report, by name."""
    real = real_path(folder)
    made = documents(record, kinds, inputs) | {"json": serialise(record, inputs, real)}
    # The record comes last, so that a folder that has it has everything.
    files = {**extras, **{name: made[kind] for kind, name in FILES.items() if kind in made}}
    paths = [folder / name for name in files]
    if not real.exists():
        with writing(real) as work:
            if not real.exists():
                create_folder(work, real, files)
                return paths
    with writing(real / FILES["json"]) as work:
        replace_files(work, _earlier(folder, kinds, force, extras), files)
    return paths


def documents(record: AnyRecord, kinds: Collection[str], inputs: Inputs | None = None) -> dict[str, bytes]:
    """The documents' bytes by kind. They get sent on, so the record inside the PDF names no folder."""
    if not (pages := [kind for kind in kinds if kind != "json"]):
        return {}
    from selreport.report.documents import render, render_monitoring

    attached = serialise(record, {}, Path())
    if isinstance(record, Record):
        require_templates(record)
        made = render(record, pages, attached)  # type: ignore[arg-type]
    elif "docx" in pages:
        raise OutputError("A monitoring report has no Word format. End its name in .html, .pdf or .json.")
    else:
        made = render_monitoring(
            record, defense_of(record).record, pages, attached, (inputs or {}).get("templates")
        )
    return {
        kind: with_checksum(kind, content, record.provenance.record_sha256) for kind, content in made.items()
    }


def require_templates(record: Record) -> None:
    if record.provenance.own_templates and record.study.options.templates is None:
        raise OutputError(
            "This report was written with its own templates, and no folder with their hash was found. "
            "Give the folder with templates= or --templates."
        )


def _earlier(folder: Path, kinds: Collection[str], force: bool, extras: Mapping[str, bytes]) -> list[str]:
    """The files of an earlier run, in any format, which must all go."""
    real, ours = real_path(folder), []
    needed = [*extras, *(FILES[kind] for kind in (*kinds, "json"))]
    for name in (*extras, *FILES.values()):
        if not os.path.lexists(path := real / name):
            continue
        content = read_bytes(path) if path.is_file() else b""
        if is_signed(content):
            raise OutputError(
                f"{folder / name} is signed, so even --force leaves it. Move it, or choose another --out."
            )
        if content == extras[name] if name in extras else _is_ours(name, content):
            ours.append(name)
        elif name in needed:
            raise OutputError(
                f"{folder / name} is not a file that selreport wrote, so even --force leaves it. "
                "Move it, or choose another --out."
            )
    if not force and (report := [name for name in ours if name not in extras]):
        raise OutputError(
            f"{folder} already holds {report[0]}. Add --force to replace it, or choose another --out."
        )
    return ours


def _is_ours(name: str, content: bytes) -> bool:
    if name != FILES["json"]:
        return find_checksum(content) is not None
    try:
        values = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(values, dict) and {"format_version", "run_id", "provenance"} <= values.keys()
