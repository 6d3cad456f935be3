"""A table whose columns are interpreted when they are asked for."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from selreport.arrays import Floats
from selreport.errors import DataError, did_you_mean
from selreport.record.source import Source
from selreport.study.reading import Reading

Column: TypeAlias = Floats | pd.Categorical | NDArray[np.datetime64]
Columns = dict[str, Column]


@dataclass(frozen=True)
class Times:
    values: Floats
    show: Callable[[float], str]


class Table:
    def __init__(self, frame: pd.DataFrame, path: Path | None) -> None:
        self._frame, self._path = frame.rename(columns=str), path
        self.names: tuple[str, ...] = tuple(self._frame.columns)
        self.rows: pd.Index = frame.index if path is None else pd.RangeIndex(1, len(frame) + 1)
        self._spellings = {name.strip().casefold(): name for name in self.names}

    @property
    def source(self) -> Source:
        path = self._path
        return Source(
            name=path.name if path else None,
            format="CSV" if path else "DataFrame",
            rows=len(self.rows),
            columns=len(self.names),
            sha256=hashlib.sha256(path.read_bytes()).hexdigest() if path else None,
            reading={},
            notes=[],
        )

    def find(self, name: str) -> str | None:
        return name if name in self._frame else self._spellings.get(name.strip().casefold())

    def require(self, name: str, role: str) -> str:
        if (found := self.find(name)) is None:
            raise DataError(f"{role} names {name!r}, which is not a column.{did_you_mean(name, self.names)}")
        return found

    def columns(self, names: Sequence[str]) -> Columns:
        return {name: self._column(name) for name in names}

    def _column(self, name: str) -> Column:
        series = self._frame[name]
        if series.dtype.kind == "b":
            return pd.Categorical(series, categories=[False, True])
        if series.dtype.kind in "iuf":
            return series.to_numpy(np.float64, na_value=np.nan)
        return series.to_numpy() if series.dtype.kind == "M" else self.labels(name)

    def labels(self, name: str) -> pd.Categorical:
        return pd.Categorical(self._frame[name]).rename_categories(str)

    def times(self, name: str) -> Times:
        series = self._frame[name]
        if series.dtype.kind in "iuf":
            return Times(series.to_numpy(np.float64, na_value=np.nan), "{:.15g}".format)
        seconds = (pd.to_datetime(series) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        return Times(seconds, lambda value: str(pd.Timestamp(value, unit="s").date()))


def open_table(data: object, reading: Reading) -> Table:
    if isinstance(data, str | Path):
        if not Path(data).is_file():
            raise DataError(f"There is no file {str(data)!r}.")
        return Table(pd.read_csv(Path(data), float_precision="round_trip"), Path(data))
    return Table(pd.DataFrame(data), None)
