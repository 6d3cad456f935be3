"""Running tasks on local threads.

Work is cut into tasks by its size alone and BLAS gets one thread, so the number of workers
never changes a digit.
"""

import ctypes
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from threading import get_ident
from time import monotonic
from typing import Any, Generic, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from selreport.forecast import follow
from selreport.progress import progress

Result = TypeVar("Result")
_WORTH_THREADS = 20_000  # in the units of `fit_size`
_TASK_SIZE = 600_000  # about two seconds


@dataclass(frozen=True)
class Task(Generic[Result]):
    """A call of `function(shared, name, *arguments)` for one candidate. The data are in `shared`."""

    function: Callable[..., Result]
    name: str
    arguments: tuple[Any, ...]
    size: float

    def __call__(self, shared: object) -> tuple[Result, float]:
        """The result, and the seconds that it took."""
        start = monotonic()
        with np.errstate(all="ignore"):  # per thread; results are checked for finiteness instead
            result: Any = self.function(shared, self.name, *self.arguments)
        if isinstance(result, np.ndarray) and not result.flags.forc:
            result = result.copy()  # as it would come back from a cluster: the layout sets the order of sums
        return result, monotonic() - start


def pieces(count: int, size_each: float) -> list[slice]:
    """Cut a run of refits into tasks that are short enough to share out and to interrupt."""
    tasks = min(count, int(count * size_each / _TASK_SIZE) + 1)
    return [slice(count * task // tasks, count * (task + 1) // tasks) for task in range(tasks)]


@cache
def _blas(with_scipy: bool) -> ThreadpoolController:
    """The loaded BLAS libraries. Finding them is slow, so it is repeated only once scipy adds its own."""
    return ThreadpoolController()


@contextmanager
def numerics() -> Iterator[None]:
    """The setting in which all numbers are computed."""
    # glibc hands freed memory back, to be faulted in again, until it has seen a block this large freed.
    np.empty(32_000_000, dtype=np.uint8)
    with _blas("scipy.linalg" in sys.modules).limit(limits=1), np.errstate(all="ignore"):
        yield


class Workers:
    def __init__(self, jobs: int | None) -> None:
        self.jobs = jobs

    def local(self) -> "Workers":
        """Local threads, for work whose data are not worth sending to a cluster."""
        return Workers(self.jobs)

    def run(self, label: str, shared: object, tasks: Sequence[Task[Result]]) -> dict[str, list[Result]]:
        """Each candidate's results, in the order of its tasks."""
        results: dict[str, list[Result]] = {task.name: [] for task in tasks}
        # The candidates take turns, so that the pace of each is soon known.
        turns = {name: itertools.count() for name in results}
        tasks, lanes = sorted(tasks, key=lambda task: next(turns[task.name])), self._lanes(tasks)
        ended = follow(shared, [(task.name, task.size) for task in tasks], lanes)
        with progress(label, sum(task.size for task in tasks)) as advance:
            for task, (result, seconds) in zip(tasks, self._results(shared, tasks, lanes), strict=True):
                results[task.name].append(result)
                advance(task.size)
                ended(task.name, task.size, seconds)
        return results

    def _lanes(self, tasks: Sequence[Task[Result]]) -> int:
        """How many run at once."""
        if self.jobs == 1 or len(tasks) < 2 or not _gains_from_threads(tasks):
            return 1
        from joblib import cpu_count

        return min(self.jobs or cpu_count(), cpu_count(), len(tasks))

    def _results(
        self, shared: object, tasks: Sequence[Task[Result]], lanes: int
    ) -> Iterator[tuple[Result, float]]:
        return (task(shared) for task in tasks) if lanes == 1 else _on_threads(shared, tasks, lanes)


def _on_threads(shared: object, tasks: Sequence[Task[Result]], lanes: int) -> Iterator[tuple[Result, float]]:
    from joblib import Parallel, delayed

    busy: set[int] = set()

    def work(task: Task[Result]) -> tuple[Result, float]:
        busy.add(get_ident())
        try:
            return task(shared)
        finally:
            busy.discard(get_ident())

    try:
        yield from Parallel(lanes, backend="threading", return_as="generator")(map(delayed(work), tasks))
    except KeyboardInterrupt:
        # Only the main thread hears Ctrl-C. The others would work on, in a notebook perhaps for minutes.
        for thread in busy.copy():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))
        raise


def _gains_from_threads(tasks: Sequence[Task[Result]]) -> bool:
    """Whether the tasks are long enough: short ones only queue for the interpreter."""
    size = sum(task.size for task in tasks)
    return size > _WORTH_THREADS and size / len(tasks) > _WORTH_THREADS / 10
