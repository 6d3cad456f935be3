"""Keeps the built-in templates compiled between runs, since compiling takes far longer than running them.

What is kept is code. Jinja's own cache would load it from any folder, and from any release of Jinja.
"""

import hashlib
import os
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import IO

import jinja2
from jinja2.bccache import Bucket

from selreport.version import __version__


class TemplateCache(jinja2.BytecodeCache):
    """One file for each template. If it is stale, damaged or out of reach, the template is compiled again."""

    def __init__(self, settings: bytes, own: Collection[str]) -> None:
        """`settings` is the source that sets up the environment. A user's `own` templates are never kept."""
        self._compiler = MAGIC_NUMBER + jinja2.__version__.encode() + settings
        self._own = own

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        return name

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, RuntimeError), _open(bucket.key, "rb") as file:
            seal, _, code = file.read().partition(b"\n")
            if seal == self._seal(bucket, code):
                bucket.bytecode_from_string(code)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if bucket.key not in self._own:
            code = bucket.bytecode_to_string()
            with suppress(OSError, RuntimeError), _open(bucket.key, "wb") as file:
                file.write(self._seal(bucket, code) + b"\n" + code)

    def _seal(self, bucket: Bucket, code: bytes) -> bytes:
        made_from = self._compiler + (bucket.key + bucket.checksum).encode()
        return hashlib.sha256(made_from + code).hexdigest().encode()


def _open(name: str, mode: str) -> IO[bytes]:
    """A template's file, in a folder that nobody else can enter. RuntimeError means that there is no home."""
    if os.name != "posix":
        raise PermissionError("Who may write to a folder is not known here.")
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    base = base if base.is_absolute() else Path.home() / ".cache"
    path = base / f"selreport-{__version__}-{sys.implementation.cache_tag}"
    path.mkdir(0o700, parents=True, exist_ok=True)
    # Held open, so that the folder that is checked is the one that is used.
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if (status := os.fstat(folder)).st_uid != os.geteuid() or status.st_mode & 0o077:
            raise PermissionError(f"{path} is not private.")
        return open(name.replace("/", "."), mode, opener=partial(os.open, mode=0o600, dir_fd=folder))
    finally:
        os.close(folder)
