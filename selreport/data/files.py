"""From a path to the reader of its format, within the limits on size."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from selreport.data.arrow import read_arrow
from selreport.data.delimited import read_delimited
from selreport.data.grid import NO_HEADER, Grid, check_size
from selreport.data.statistical import read_statistical
from selreport.data.workbook import MOST_SHEET_CELLS, read_workbook
from selreport.data.xlsx import column_number
from selreport.errors import DataError, SelreportError, did_you_mean, listing
from selreport.numbers import counted
from selreport.study.reading import ReadingOptions

MOST_FILE_BYTES = 4_000_000_000
MOST_UNPACKED_BYTES = 1_000_000_000

_WORKBOOKS = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls"), "Excel") | {".ods": "OpenDocument"}
_ARROW = dict.fromkeys((".parquet", ".pq"), "Parquet") | dict.fromkeys((".feather", ".arrow"), "Feather")
_STATISTICAL = {".dta": "Stata", ".sas7bdat": "SAS", ".xpt": "SAS transport", ".sav": "SPSS", ".zsav": "SPSS"}
_FORMATS = _WORKBOOKS | _ARROW | _STATISTICAL
_UNSUPPORTED = (
    ".rds",
    ".rda",
    ".rdata",
    ".pkl",
    ".pickle",
    ".json",
    ".jsonl",
    ".xml",
    ".html",
    ".tar",
    ".toml",
)


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", name)]
    if len(names) != 1 or Path(names[0]).suffix.lower() in (*_FORMATS, *_UNSUPPORTED):
        held = listing([repr(name) for name in names]) or "nothing"
        raise DataError(f"It holds {held}, not one CSV file. Unpack it and give the table's own path.")
    return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
    ".zip": _only_member,
}


def locate(given: str | Path) -> Path:
    if re.match(r"[a-zA-Z][a-zA-Z0-9+]+:/", str(given)):
        raise DataError(
            f"{str(given)!r} is an address, and nothing is fetched. Download it and give its path."
        )
    try:
        path = Path(given).expanduser()
        if path.is_file():
            return path
        if path.exists():
            raise DataError(f"{str(given)!r} is a folder or a stream. Give the path of one data file.")
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    except (OSError, ValueError, RuntimeError) as error:
        raise DataError(f"{str(given)!r:.200} cannot be opened: {error!s:.100}. Check the path.") from None
    raise DataError(
        f"There is no file {str(given)!r}.{did_you_mean(path.name, beside) or ' Check the path.'}"
    )


def read_file(path: Path, reading: ReadingOptions) -> tuple[Grid, str]:
    """The table, and the SHA-256 of the file's bytes."""
    suffix = path.suffix.lower()
    with reading_errors(path):
        if path.stat().st_size > MOST_FILE_BYTES:
            raise DataError(
                f"It is larger than the limit of {MOST_FILE_BYTES / 1e9:g} GB. Keep fewer columns."
            )
        raw = path.read_bytes()
        if not raw:
            raise DataError("It is empty. Check that the export finished.")
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(1) as aside:
            sha256 = aside.submit(hashlib.sha256, raw)
            grid = _read(path, raw, reading)
            if reading.header_row == 0 and suffix not in _ARROW | _STATISTICAL:
                grid = replace(grid, reading={**grid.reading, NO_HEADER: counted(len(grid.names), "column")})
            return grid, sha256.result().hexdigest()


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong in reading into one refusal that names the file."""
    suffix = path.suffix.lower()
    try:
        yield
    except DataError as error:
        raise DataError(f"Cannot read {path.name!r}. {error}") from None
    except ModuleNotFoundError as error:
        raise DataError(f"Reading {path.name!r} needs one more library: pip install {error.name}") from None
    except (SelreportError, MemoryError):
        raise
    except PermissionError:
        raise DataError(
            f"Cannot open {path.name!r}: permission denied. Close it in other programs."
        ) from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise DataError(
            f"Cannot read {path.name!r} as {_FORMATS.get(suffix, suffix[1:] or 'text')}: {error!s:.200}. "
            "Check that it is complete, has no password and has the right extension."
        ) from error


def is_parquet(path: Path) -> bool:
    return _ARROW.get(path.suffix.lower()) == "Parquet"


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _UNPACKERS


def is_text(path: Path) -> bool:
    inner = Path(path.stem) if is_packed(path) else path
    return inner.suffix.lower() not in (*_UNSUPPORTED, *_FORMATS)


def unpacked_blocks(path: Path) -> Iterator[bytes]:
    size = 0
    with path.open("rb") as file:
        for block in _blocks(_UNPACKERS[path.suffix.lower()](file)):
            _check_unpacked(size := size + len(block))
            yield block


def _read(path: Path, raw: bytes, reading: ReadingOptions) -> Grid:
    suffix = path.suffix.lower()
    inner = Path(path.stem).suffix.lower() if suffix in _UNPACKERS else ""
    if suffix in _UNSUPPORTED or inner in (*_UNSUPPORTED, *_FORMATS):
        raise DataError(f"Files of type {inner}{suffix} are not supported. Save it as CSV, Parquet or Excel.")
    if suffix in _ARROW:
        return read_arrow(raw, _ARROW[suffix])
    if suffix in _STATISTICAL:
        return read_statistical(path, _STATISTICAL[suffix], reading)
    if suffix in _WORKBOOKS:
        if raw.startswith(b"PK"):
            _check_workbook(raw)
        return read_workbook(raw, _WORKBOOKS[suffix], reading)
    if suffix not in _UNPACKERS:
        return read_delimited(raw, reading)
    # A first pass only counts, so that a file past the limit never takes the memory.
    _check_unpacked(sum(map(len, _blocks(_UNPACKERS[suffix](io.BytesIO(raw))))))
    grid = read_delimited(b"".join(_blocks(_UNPACKERS[suffix](io.BytesIO(raw)))), reading)
    return replace(grid, reading={"Compression": suffix[1:], **grid.reading})


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    size = 0
    while size <= MOST_UNPACKED_BYTES and (block := stream.read(1 << 22)):
        size += len(block)
        yield block


def _check_unpacked(size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise DataError(
            f"It unpacks to more than the limit of {MOST_UNPACKED_BYTES / 1e9:g} GB. "
            "Save the table as a plain CSV or Parquet file."
        )


def _check_workbook(raw: bytes) -> None:
    """Refuses too large a sheet. It is loaded as a full rectangle, which one far-off cell can make huge."""
    archive = zipfile.ZipFile(io.BytesIO(raw))
    _check_unpacked(sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        rows = columns = 0
        for block in _blocks(archive.open(member)):  # this also fails on a size that was understated
            if cells := re.findall(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', block):
                last = max({letters for letters, _ in cells}, key=lambda letters: (len(letters), letters))
                rows = max(rows, int(cells[-1][1]))
                columns = max(columns, column_number(last))
        check_size(rows, columns, MOST_SHEET_CELLS)
