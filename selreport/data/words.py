"""Text cells: cleaning them, the words that mean "missing", and the order of levels."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from selreport.arrays import Ints, Mask

# Missing in any column.
ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#BUSY!"),
    *(
        "#FIELD!",
        "#BLOCKED!",
        "#CONNECT!",
        "#UNKNOWN!",
        "#PYTHON!",
        "#EXTERNAL!",
        "#TIMEOUT!",
        "#GETTING_DATA",
    ),
)
# Missing among numbers, dates and booleans, in any letter case; among words, "NA" may be North America.
# A dash is not here: accountants write it for zero.
ABSENT = ("na", "n/a", "n.a.", "nan", "nat", "<na>", "none", "null", "missing", ".", "?", "\\n")
_NO_VALUE = {"", *ABSENT, *map(str.lower, ERRORS)}

_INVISIBLE = str.maketrans({"\xa0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None, "\0": None})
_COLLATION = b"\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"
_RANK = bytes(_COLLATION.find(bytes([byte]).lower()) + 1 if byte < 128 else byte for byte in range(256))


def clean(text: str) -> str:
    """Without the differences that nobody can see."""
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def loosely(name: str) -> str:
    """The form in which names are compared when they do not match exactly."""
    plain = name if name.isascii() else clean(name)
    return " ".join(plain.split()).casefold()


def has_value(cell: str | None) -> bool:
    return cell is not None and cell.strip().lower() not in _NO_VALUE


def as_mask(flags: pa.Array | pa.ChunkedArray) -> Mask:
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(text, pattern))


def holds(cells: pa.ChunkedArray, byte: bytes) -> bool:
    """False proves that no cell has the byte. One look at the memory is far quicker than one at each cell."""
    return any(byte in text.to_pybytes() for chunk in cells.chunks if (text := chunk.buffers()[2]))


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
        """One value for each distinct word becomes one for each row."""
        return np.concatenate([values, np.array([missing], values.dtype)])[self.codes]

    def count(self, chosen: Mask) -> int:
        return int(self.spread(chosen, False).sum())

    def first_row(self, place: int | np.integer) -> int:
        return int(np.argmax(self.codes == place))


def collation_key(text: pa.Array) -> pa.Array:
    """Bytes that sort as R does in an English locale: signs, digits, letters; blind to case and accents."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(pc.utf8_normalize(pc.utf8_lower(text), "NFD"), r"\p{Mn}", "")
    return translated(text, _RANK, pa.large_binary())


def translated(text: pa.Array, table: bytes, kind: pa.DataType) -> pa.Array:
    """Each byte replaced through a table, in one pass over the memory."""
    valid, offsets, data = text.buffers()
    replaced = pa.py_buffer(data.to_pybytes().translate(table) if data else b"")
    return pa.Array.from_buffers(kind, len(text), [valid, offsets, replaced], offset=text.offset)


def alphabetical(text: pa.Array) -> Ints:
    """The places of the words in R's order, where ties go to plain letters and then to lower case."""
    keys = {"letters": collation_key(text), "ties": pc.utf8_swapcase(text)}
    return pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]).to_numpy().astype(np.intp)


def initials(cells: pa.ChunkedArray) -> NDArray[np.uint8]:
    """The first byte of each cell, or 0 for an empty one: a quick sieve ahead of a proper test."""
    parts = [np.empty(0, np.uint8)]
    for chunk in cells.chunks:
        _, offsets, text = chunk.buffers()
        width = "i8" if chunk.type == pa.large_string() else "i4"
        if not len(chunk) or not text:
            parts.append(np.zeros(len(chunk), np.uint8))
            continue
        starts: Ints = np.frombuffer(offsets, width)[chunk.offset :][: len(chunk) + 1]
        parts.append(
            np.frombuffer(text, np.uint8).take(starts[:-1], mode="clip") * (starts[1:] > starts[:-1])
        )
    return np.concatenate(parts)


def is_word(cell: str) -> bool:
    """Whether a cell could be a name or a unit: not a number, a date or a missing value."""
    return has_value(cell) and not is_figure(cell)


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a date, in any spelling made of digits and signs."""
    return bool(re.fullmatch(r"[-+−\s.,$€£(]*\d[-+\d\s.,:/eET$€£%)]*", cell.strip()))
