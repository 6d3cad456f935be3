"""Text cells: cleaning them, the words that mean "missing", and the order of levels."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selreport.arrays import Ints, Mask

# Missing in any column.
ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#BUSY!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#UNKNOWN!", "#PYTHON!", "#EXTERNAL!", "#TIMEOUT!"),
    "#GETTING_DATA",
)
# Missing among numbers, dates and booleans, in any letter case; among words, "NA" may be North America.
# A dash is not here: accountants write it for zero.
ABSENT = ("na", "n/a", "n.a.", "nan", "nat", "<na>", "none", "null", "missing", ".", "?", "\\n")
NO_VALUE = {"", *ABSENT, *map(str.lower, ERRORS)}

_INVISIBLE = str.maketrans({"\xa0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None, "\0": None})
_COLLATION = b"\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"
_RANK = bytes(_COLLATION.find(bytes([byte]).lower()) + 1 if byte < 128 else byte for byte in range(256))


def clean(text: str) -> str:
    """The text without invisible characters or outer spaces, and with accents in one form."""
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def loose_name(name: str) -> str:
    """The form in which names are compared when they do not match exactly."""
    plain = name if name.isascii() else clean(name)
    return " ".join(plain.split()).casefold()


def has_value(cell: str | None) -> bool:
    return cell is not None and cell.strip().lower() not in NO_VALUE


def as_mask(flags: pa.Array | pa.ChunkedArray) -> Mask:
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(text, pattern))


def joined(text: pa.Array, between: bytes = b"") -> bytes:
    """All cells as one run of bytes, which is several times quicker to work on than one cell at a time."""
    cells = pa.LargeListArray.from_arrays([0, len(text)], text.cast(pa.large_binary()).fill_null(b""))
    return pc.binary_join(cells, pa.scalar(between, pa.large_binary()))[0].as_py()


def holds(cells: pa.ChunkedArray, *marks: bytes) -> bool:
    """Whether any cell contains one of these bytes."""
    return any(mark in text for text in map(joined, cells.chunks) for mark in marks)


def among(text: pa.Array, words: Iterable[str]) -> Mask:
    return as_mask(pc.is_in(text, pa.array(words, text.type)))


@dataclass(frozen=True)
class Words:
    """A text column by its distinct values, so that each is examined once."""

    distinct: pa.Array  # in order of first appearance
    codes: Ints  # for each row, its place in `distinct`; -1 when missing

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> "Words":
        encoded = pc.dictionary_encode(cells.cast(pa.large_string()).combine_chunks())
        raw = cls(encoded.dictionary, encoded.indices.fill_null(-1).to_numpy())
        text = pc.ascii_trim_whitespace(raw.distinct)
        if (unusual := ~as_mask(pc.ascii_is_printable(text))).any():
            cleaned = [clean(word) for word in text.filter(unusual).to_pylist()]
            text = pc.replace_with_mask(text, unusual, pa.array(cleaned, text.type))
        return raw.renamed(text)

    def __getitem__(self, place: int | np.integer) -> str:
        return self.distinct[int(place)].as_py()

    def renamed(self, text: pa.Array) -> "Words":
        """With each distinct value replaced; those that become equal are merged."""
        if text.equals(self.distinct):
            return self
        merged = pc.dictionary_encode(text)
        return Words(merged.dictionary, self.spread(merged.indices.to_numpy(), -1))

    def without(self, unwanted: Mask) -> "Words":
        if not unwanted.any():
            return self
        places = np.where(unwanted, -1, np.cumsum(~unwanted) - 1)
        return Words(self.distinct.filter(~unwanted), self.spread(places, -1))

    def spread(self, values: np.ndarray, missing: object) -> np.ndarray:
        """Turns one value for each distinct word into one for each row."""
        return np.concatenate([values, np.array([missing], values.dtype)])[self.codes]

    def count(self, chosen: Mask) -> int:
        return int(self.spread(chosen, False).sum())


def collation_key(text: pa.Array) -> pa.Array:
    """Bytes that sort as R does in an English locale: signs, digits, letters; blind to case and accents."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(pc.utf8_normalize(pc.utf8_lower(text), "NFD"), r"\p{Mn}", "")
    ranks = pa.array([joined(text, b"\xff").translate(_RANK)], pa.large_binary())  # UTF-8 has no such byte
    return pc.split_pattern(ranks, b"\xff").flatten()[: len(text)]


def alphabetical_order(text: pa.Array) -> Ints:
    """The places of the words in R's order, where ties go to plain letters and then to lower case."""
    keys = {"letters": collation_key(text), "ties": pc.utf8_swapcase(text)}
    return pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]).to_numpy().astype(np.intp)


def is_word(cell: str) -> bool:
    """Whether a cell could be a name or a unit: not a number, a date or a missing value."""
    return has_value(cell) and not is_figure(cell)


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a date, in any spelling made of digits and signs."""
    return bool(re.fullmatch(r"[-+−\s.,$€£(]*\d[-+\d\s.,:/eET$€£%)]*", cell.strip()))
