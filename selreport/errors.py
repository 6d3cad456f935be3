"""Refusals. Each message names the cause and the way out."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Controls, marks that reorder text, and bytes that are not text. An indented line continues a message.
_UNSAFE = re.compile(r"(?!\n    )[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class SelreportError(Exception):
    """The base of every refusal."""

    def __init__(self, message: object = "", faults: "pd.Series | None" = None) -> None:
        """`faults` gives a short reason for each row at fault, by its label, if the others could go on."""
        super().__init__(printable(str(message)))
        self.faults = faults


class StudyError(SelreportError):
    """The options or the list of candidates cannot be run as given."""


class DataError(SelreportError):
    """The table cannot be read, or does not suit the study."""


class FormulaError(SelreportError):
    """A formula cannot be parsed, or cannot mean what its author intended."""


class FitError(SelreportError):
    """One candidate cannot be fitted. It stays in the evidence matrix, with this message as the reason."""


class OutputError(SelreportError):
    """A report or record cannot be written or read."""


class RowsWarning(UserWarning):
    """A caution about some rows, whose counts can be added up over batches."""

    def __init__(self, wording: str, count: int, first: Any) -> None:
        """In the `wording`, {rows} stands for their number and {first} for the first one's label."""
        super().__init__(wording, count, first)
        self.wording, self.count, self.first = wording, count, first

    def __str__(self) -> str:
        return self.wording.format(
            rows=f"{self.count:,} row{'' if self.count == 1 else 's'}", first=self.first
        )


def printable(text: str) -> str:
    """With control characters spelt out, so that a name from someone's file cannot steer a terminal."""
    return _UNSAFE.sub(lambda letter: ascii(letter[0])[1:-1], text)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known word; empty when none is near."""
    spellings = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def listing(items: Sequence[object], most: int = 5) -> str:
    """`a, b and c`, cut short with a count when there are more than `most`."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
