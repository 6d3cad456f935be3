"""Prints constraints that hold each dependency in pyproject.toml at exactly its floor."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
for line in project["dependencies"] + extras:
    if not (found := re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", line)):
        raise SystemExit(f"Give {line!r} a floor, as in name>=1.2.")
    print(f"{found[1]}=={found[2]}")
