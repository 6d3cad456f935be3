"""Writing a defense to disk."""

from collections.abc import Collection
from pathlib import Path

from selreport.errors import OutputError
from selreport.record.results import Record

FILES = {"html": "report.html", "pdf": "report.pdf", "docx": "report.docx", "json": "results.json"}


def save_file(record: Record, path: Path) -> Path:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FILES:
        raise OutputError(f"Cannot tell the format of {path.name!r}. End it in .html, .pdf, .docx or .json.")
    _write(path, _documents(record, [kind])[kind])
    return path


def require_room(folder: Path, force: bool) -> None:
    """Refuse before the work is done, not after."""
    if not force and (earlier := [name for name in FILES.values() if (folder / name).exists()]):
        raise OutputError(
            f"{folder} already holds {earlier[0]}. Add --force to replace it, or choose another --out."
        )


def save_folder(record: Record, folder: Path, formats: Collection[str], force: bool) -> list[Path]:
    documents = _documents(record, formats)
    require_room(folder, force)
    return [_write(folder / FILES[kind], documents[kind]) for kind in FILES if kind in documents]


def _documents(record: Record, formats: Collection[str]) -> dict[str, bytes]:
    from selreport.report.documents import render

    results = record.model_dump_json().encode()
    pages = [kind for kind in formats if kind != "json"]
    return {**(render(record, pages, results) if pages else {}), "json": results}  # type: ignore[arg-type]


def _write(path: Path, content: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return path
