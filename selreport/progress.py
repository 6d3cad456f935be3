"""A progress bar on long work, shown on a terminal or in a notebook and nowhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LONG = 150_000  # a size of work that takes about half a second


@contextmanager
def progress(label: str, size: float) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the size of each piece of work as it ends."""
    if size < _LONG or not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        bar.console.show_cursor()  # a command that Ctrl-C ends could not bring it back
        task = bar.add_task(label, total=size)
        yield lambda done: bar.advance(task, done)
