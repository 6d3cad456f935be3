"""Follows a page of the manual as its reader would. The tests and pictures.py both use it."""

import io
import re
import shlex
import subprocess
import tomllib
from contextlib import redirect_stdout
from pathlib import Path


def run(*words):
    """A command's exit status, standard output and standard error."""
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


def follow(page, names, run=run):
    """Run the page's `python`, `sh` and `toml` blocks in the current folder, and count them.

    Each line of an `output` block must be among what the block before it printed. Others are only shown.
    """
    blocks, printed = re.findall(r"```(python|sh|toml|output)\n(.*?)```", page.read_text(), re.S), ""
    for language, text in blocks:
        if language == "output":
            for line in text.splitlines():
                assert "".join(line.split()) in "".join(printed.split()), f"{page.name}: {line}\n{printed}"
        elif language == "python":
            with redirect_stdout(io.StringIO()) as stream:
                exec(text, names)
            printed = stream.getvalue()
        else:
            printed = ""
            for line in text.splitlines() if language == "sh" else _write_study(text):
                status, out, err = run(*shlex.split(line, comments=True))
                assert status == 0, f"{page.name}: {line}: {out}{err}"
                printed += out
    return len(blocks)


def _write_study(text):
    """A whole study file has its name in its first line. A fragment is completed, and tried by a command."""
    if named := re.match(r"# (\w+\.toml)\n", text):
        Path(named[1]).write_text(text)
        return []
    needed = {"data": 'data = "trial.csv"', "models": 'models.lean = "reduction ~ dose"'}
    added = [line for key, line in needed.items() if key not in tomllib.loads(text)]
    Path("snippet.toml").write_text("\n".join([*added, text]))
    return ["selreport compare snippet.toml --repeats 1"]
