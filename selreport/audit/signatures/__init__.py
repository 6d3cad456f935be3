"""Signatures on a PDF. Its modules import pyHanko, an extra, so import them inside `pyhanko_needed`."""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from selreport.errors import OutputError

Result = TypeVar("Result")


@contextmanager
def pyhanko_needed(purpose: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # it imports algorithms that are deprecated
            import pyhanko.sign.validation
    except ImportError:
        raise OutputError(f"{purpose} needs pyHanko. Install it: pip install 'selreport[sign]'") from None
    # Without any handler, logging would print a traceback for each certificate that is not trusted.
    loggers, silence = [*map(logging.getLogger, ("pyhanko", "pyhanko_certvalidator"))], logging.NullHandler()
    for logger in loggers:
        logger.addHandler(silence)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(silence)


def in_thread(call: Callable[[], Result]) -> Result:
    """pyHanko starts an event loop, which it cannot do in a notebook's thread, where one is running."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()
