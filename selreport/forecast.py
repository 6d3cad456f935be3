"""Says early that a study will take minutes, from the pace of its own first tasks."""

import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

from selreport.numbers import counted

# Seconds.
LONG = 90  # a study that will take less stays silent
PATIENCE = 15  # after which a figure no longer waits for every candidate to have been timed
OVERDUE = 30  # after which it speaks without a figure
_TRUSTED = 1  # tasks must have taken this long, or their overheads would set the pace

_FITS = 15  # times the first fits: the least that a defense takes, however well its folds share their work
_REVISED = 3  # times the figure that was given: worth a second line

_CURRENT: ContextVar["Forecast | None"] = ContextVar("forecast", default=None)


class Forecast:
    def __init__(self, names: Collection[str], later: Callable[[object], float | None], advice: str) -> None:
        """`later` takes what a stage's tasks share. For a cross-validation, it gives the work that follows
        as a multiple of it; else None. Only the first cross-validation is the study's own.
        """
        self.names, self.later, self.advice = names, later, advice
        self.start, self.told, self.planned = 0.0, 0.0, False
        self.alarm = threading.Timer(OVERDUE, self._overdue)

    def follow(
        self, shared: object, tasks: Sequence[tuple[str, float]], lanes: int
    ) -> Callable[[str, float, float], None]:
        """Gives a function to call with the name, size and seconds of each of these tasks as it ends."""
        later = None if self.planned else self.later(shared)
        fitting = monotonic() - self.start
        self.planned = self.planned or later is not None
        planned, done, spent = (defaultdict[str, float](float) for _ in range(3))
        for name, size in tasks:
            planned[name] += size

        def ended(name: str, size: float, seconds: float) -> None:
            done[name] += size
            spent[name] += seconds
            elapsed, worked = monotonic() - self.start, sum(spent.values())
            all_timed = len(done) == len(planned)
            if all_timed and self.planned:
                self.alarm.cancel()
            if worked < _TRUSTED or not all(done.values()) or not (all_timed or elapsed > PATIENCE):
                return
            # Sizes say how one candidate's tasks compare, but are a poor guide from one candidate to another.
            pace = worked / sum(done.values())
            whole = {
                one: size * (spent[one] / done[one] if one in done else pace) for one, size in planned.items()
            }
            stage = sum(whole.values()) / lanes
            after = max(later * stage, _FITS * fitting) if later else 0
            self._tell(elapsed + stage - worked / lanes + after, whole)

        return ended

    def _tell(self, seconds: float, whole: dict[str, float]) -> None:
        if seconds < max(LONG, _REVISED * self.told):
            return
        slowest = max(whole, key=whole.__getitem__)
        blamed = len(self.names) > 1 and slowest in self.names and 2 * whole[slowest] > sum(whole.values())
        share = f", most of it for {slowest!r}" if blamed else ""
        self._say(f"This study will take roughly {_rounded(seconds)}{share}.")
        self.told = seconds

    def _overdue(self) -> None:
        self._say(f"This study may take minutes or more: its first fits have taken {OVERDUE} seconds so far.")

    def _say(self, text: str) -> None:
        self.alarm.cancel()
        advice, self.advice = self.advice, ""
        if sys.stderr:
            print(f"{text} {advice}".rstrip(), file=sys.stderr, flush=True)


def _rounded(seconds: float) -> str:
    count, unit = (seconds / 3600, "hour") if seconds >= 5400 else (seconds / 60, "minute")
    return counted(round(count) if count < 10 else 5 * round(count / 5), unit)


@contextmanager
def forecasting(forecast: Forecast) -> Iterator[None]:
    token = _CURRENT.set(forecast)
    try:
        forecast.start = monotonic()
        forecast.alarm.start()
        yield
    finally:
        forecast.alarm.cancel()
        _CURRENT.reset(token)


def follow(
    shared: object, tasks: Sequence[tuple[str, float]], lanes: int
) -> Callable[[str, float, float], None]:
    """As `Forecast.follow`, for the study that this thread is running, if any."""
    forecast = _CURRENT.get()
    return forecast.follow(shared, tasks, lanes) if forecast else lambda *task: None
