"""The `selreport` command. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
from contextlib import suppress


class _WithoutPolars:
    """statsmodels imports polars, which no command needs. It is slow to load and swallows Ctrl-C."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "polars":
            raise ModuleNotFoundError("The command does not load polars.", name=name)


def main() -> None:
    """Runs the command in a process that is its own."""
    # Python would answer Ctrl-C only between two of numpy's calls, which can last many seconds. Whatever
    # writes a file holds the signal back. A container's first process is deaf to one that has no handler.
    if os.name == "posix" and os.getpid() != 1 and signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.meta_path.insert(0, _WithoutPolars())
    # A run's objects are mostly its imports and its pages, which stay alive: searching them is waste.
    gc.set_threshold(2_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # it would start a thread for each core, and use none
    status: list[int] = []
    atexit.register(_leave, status)  # the first to be registered runs last
    try:
        run_command()
    except SystemExit as stop:
        if isinstance(stop.code, int):
            status.append(stop.code)
        raise


def _leave(status: list[int]) -> None:
    """Ends the process without taking its million objects apart. If output is stuck, Python says so."""
    with suppress(OSError, ValueError):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if status:
            os._exit(status[0])


def run_command() -> None:
    """Exit status: 0 done, 1 a difference or an unmet verdict, 2 bad input, 3 an unexpected error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal or pipe can show ± or a user's labels
        sys.stdout.reconfigure(errors="replace")
    from selreport.cli.commands import app
    from selreport.errors import SelreportError, printable

    try:
        app(prog_name="selreport")
    except SelreportError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python would exit with 1, which a pipeline takes for a finding
        print(*map(printable, traceback.format_exc().split("\n")), sep="\n", end="", file=sys.stderr)
        print("Error: selreport did not expect this. Report it, with the lines above.", file=sys.stderr)
        sys.exit(3)
