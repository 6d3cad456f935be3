"""Dates with a time zone. Spans and order go by the instant, and the calendar by the local clock."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Dates: TypeAlias = NDArray[np.datetime64]


class Zoned(np.ndarray):
    """Instants in UTC, each with its local time, which stays with it when rows are taken or joined.

    The name of a zone would not do: a file gives only an offset for each row.
    """

    local: Dates

    @classmethod
    def of(cls, instants: Dates, local: Dates) -> "Zoned":
        zoned = instants.view(cls)
        zoned.local = local
        return zoned

    def __getitem__(self, rows: Any) -> Any:
        taken = np.asarray(self)[rows]
        return Zoned.of(taken, self.local[rows]) if taken.ndim else taken

    def __reduce__(self) -> tuple[Any, ...]:
        return Zoned.of, (np.asarray(self), self.local)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.concatenate:
            return Zoned.of(*(function([*map(side, args[0])]) for side in (np.asarray, clock)))
        return function(*map(_plain, args), **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*map(_plain, inputs), **kwargs)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return np.asarray(self).astype(*args, **kwargs)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, Zoned) else value


def clock(dates: Dates) -> Dates:
    """The dates as they are written where they are."""
    return dates.local if isinstance(dates, Zoned) else dates
