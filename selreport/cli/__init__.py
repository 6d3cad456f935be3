"""The `selreport` command. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import sys
import traceback


def main() -> None:
    """Exit status: 0 done, 1 a difference or an unmet verdict, 2 bad input, 3 an unexpected error."""
    # A run is short and mostly imports, whose objects all stay alive: searching them for garbage is waste.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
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
