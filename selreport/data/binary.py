"""Formats that keep their columns' types: Parquet, Feather, Stata, SAS and SPSS."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from selreport.data.frames import frame_grid
from selreport.data.grid import Grid, check_size, quoted
from selreport.data.words import loosely
from selreport.study.reading import Reading

_READSTAT = {".zsav": "read_sav", ".xpt": "read_xport"}


def read_arrow(path: Path, format: str) -> Grid:
    import pyarrow as pa
    import pyarrow.dataset

    kind = pyarrow.dataset.ParquetFileFormat() if format == "Parquet" else pyarrow.dataset.IpcFileFormat()
    with pa.OSFile(str(path)) as file:
        # These formats pack a billion equal values into a few bytes; their metadata tell the true size.
        fragment = kind.make_fragment(file)
        check_size(fragment.count_rows(), len(fragment.physical_schema))
    with path.open("rb") as file:
        read = pd.read_parquet if format == "Parquet" else pd.read_feather
        frame = read(file, dtype_backend="numpy_nullable")
    return frame_grid(frame, format, pd.RangeIndex(1, len(frame) + 1))


def read_statistical(path: Path, format: str, reading: Reading) -> Grid:
    import pyreadstat

    suffix = path.suffix.lower()
    read = getattr(pyreadstat, _READSTAT.get(suffix, f"read_{suffix[1:]}"))
    options = {"encoding": reading.encoding} if reading.encoding else {}
    _, about = read(path, metadataonly=True, **options)
    check_size(about.number_rows or 0, about.number_columns)
    frame, about = read(path, dates_as_pandas_datetime=True, **options)
    frame = frame.replace("", None)  # these programs have no other missing text

    notes, as_numbers = [], set(map(loosely, reading.numbers))
    for name, labels in about.variable_value_labels.items():
        codes = frame[name].dropna().drop_duplicates().sort_values().tolist()
        labelled = [code for code in codes if code in labels]
        if not labelled or loosely(name) in as_numbers:
            continue
        if len(labelled) < len(codes):
            notes.append(
                f"Column {name!r} was read by its codes, because only some have a label, "
                f"such as {labelled[-1]} for {quoted(labels[labelled[-1]])}."
            )
            continue
        levels = [labels[code] for code in codes]
        if len(set(levels)) < len(levels):
            levels = [f"{labels[code]} ({str(code).removesuffix('.0')})" for code in codes]
        frame[name] = pd.Categorical.from_codes(pd.Index(codes).get_indexer(frame[name]), levels)
    return replace(frame_grid(frame, format, pd.RangeIndex(1, len(frame) + 1)), notes=notes)
