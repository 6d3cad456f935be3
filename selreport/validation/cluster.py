"""Running the same tasks on a Dask cluster."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from selreport.errors import SelreportError, StudyError
from selreport.study import Options
from selreport.validation.workers import Result, Task, Workers, numerics

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60
_MOST_SENDINGS = 4  # or a task that kills every worker it meets would be tried for ever


@dataclass(frozen=True)
class _Parcel:
    """Keeps Dask from looking inside, so that columns which candidates share are pickled once."""

    content: object


def _run(task: Task[Result], parcel: _Parcel) -> tuple[Result, float]:
    with numerics():
        return task(parcel.content)


class Cluster(Workers):
    def __init__(self, jobs: int | None, client: Any) -> None:
        super().__init__(jobs)
        self._client = client
        self._sent: tuple[object, Any] | None = None

    def _lanes(self, tasks: Sequence[Task[Result]]) -> int:
        with _explained():
            return max(1, min(sum(self._client.nthreads().values()), len(tasks)))

    def _results(
        self, shared: object, tasks: Sequence[Task[Result]], lanes: int
    ) -> Iterator[tuple[Result, float]]:
        done = 0
        with _explained():
            for sending in range(1, _MOST_SENDINGS + 1):
                try:
                    for result in self._attempt(shared, tasks[done:]):
                        done += 1
                        yield result
                    return
                except CancelledError:
                    # Dask prunes spare copies, so the data can be lost with a single worker.
                    self._sent = None
                    if sending == _MOST_SENDINGS:
                        raise

    def _attempt(self, shared: object, tasks: Sequence[Task[Result]]) -> Iterator[tuple[Result, float]]:
        if self._sent is None or self._sent[0] is not shared:
            # Dask places a task where its data are, so every worker gets a copy.
            copies = self._client.scatter(
                _Parcel(shared), broadcast=True, hash=False, timeout=_WORKER_SECONDS
            )
            self._sent = shared, copies
        futures = [self._client.submit(_run, task, self._sent[1], pure=False) for task in tasks]
        try:
            for future in futures:
                yield future.result()
        finally:
            for future in futures:
                future.release()


@contextmanager
def _explained() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except (KilledWorker, CancelledError, OSError, ImportError) as error:
        raise SelreportError(
            f"The Dask cluster could not finish the work ({type(error).__name__}: {error}). Check that "
            "it has workers with selreport installed and enough memory, or run without 'scheduler'."
        ) from None


@contextmanager
def open_workers(options: Options) -> Iterator[Workers]:
    """The cluster at `scheduler`, else an active Dask client's, else local threads."""
    if options.scheduler is not None:
        with _connect(options.scheduler) as client:
            yield Cluster(options.jobs, client)
    elif (client := _active_client()) is not None:
        yield Cluster(options.jobs, client)
    else:
        yield Workers(options.jobs)


def _active_client() -> Any:
    try:
        return sys.modules["distributed"].Client.current()
    except (KeyError, ValueError):
        return None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise StudyError("'scheduler' needs Dask. Install it: pip install 'dask[distributed]'") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise StudyError(
            f"No Dask scheduler answers at {address!r}. Check the address (such as tcp://127.0.0.1:8786), "
            "start one with `dask scheduler`, or leave 'scheduler' out to run locally."
        ) from None
