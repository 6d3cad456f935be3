"""Numbers as people write them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from selreport.arrays import Floats
from selreport.data.words import as_mask, has_value, matches

MARKS = {".": "point", ",": "comma"}
_TWO_WAYS = re.compile(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")  # 1.250 is 1.25 in London and 1250 in Berlin

_SIGNS = "$€£¥₹%"
_UNIT = r"[\pL°][\pL°/²³]*"


def _pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return rf"^[+-]?(?:(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))$"


_PATTERNS = {mark: _pattern(mark) for mark in MARKS}


def plain_numbers(cells: pa.Array | pa.ChunkedArray) -> Floats | None:
    """The values, correctly rounded, if every cell is null or a number as programs write them."""
    try:
        if len(cells) > 1000:  # a cast that fails is slow, so the first rows go ahead
            pc.cast(cells[:100], pa.float64())
        return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse(text: pa.Array, mark: str) -> Floats:
    """Each value under this decimal mark, with thousands grouped or not; NaN where it is no number."""
    valid = matches(text, _PATTERNS[mark])
    digits = pc.replace_substring_regex(text.filter(valid), "[, '’]" if mark == "." else "[. '’]", "")
    values = np.full(len(text), np.nan)
    values[valid] = plain_numbers(pc.replace_substring(digits, ",", "."))
    return values


def among_words(words: tuple[str, ...], mark: str) -> list[float]:
    """Those of the words that are numbers."""
    values = parse(pa.array(words, pa.string()), mark) if words else np.empty(0)
    return values[~np.isnan(values)].tolist()


class Stripped(NamedTuple):
    text: pa.Array  # what should be only sign, digits and marks
    units: list[str]  # the currency signs, percent signs and units that were taken off
    mixed: bool  # some numbers had none


def strip_units(text: pa.Array, *, units: bool = False) -> Stripped:
    """Takes off currency and percent signs (and, if asked, units), and turns (1.5) and 1.5- into -1.5."""
    if (plain := matches(text, r"^-?\d+(?:[.,]\d+)?$")).sum() > 1:
        # The pattern below is slow. One plain number, with a mark if any has one, can stand for them all.
        marked = plain & (as_mask(pc.match_substring(text, ".")) | as_mask(pc.match_substring(text, ",")))
        plain[(marked if marked.any() else plain).argmax()] = False
        rest = strip_units(text.filter(~plain), units=units)
        return rest._replace(text=pc.replace_with_mask(text, ~plain, rest.text))
    if not pc.all(pc.string_is_ascii(text)).as_py():
        wide_digits = matches(text, "[０-９]")
        text = pc.if_else(wide_digits, pc.utf8_normalize(text, "NFKC"), text)
        text = pc.replace_substring_regex(text, "^[−–]", "-")
    after = f"[{_SIGNS}]|{_UNIT}" if units else f"[{_SIGNS}]"
    pattern = (
        rf"^(?P<a>[-+(]?)(?P<b>[{_SIGNS}]?) ?(?P<c>[-(]?[\d.,](?:[\d.,' ]*\d)?) ?(?P<d>{after}|)(?P<e>[-)]?)$"
    )
    parts = pc.extract_regex(text, pattern)
    found = as_mask(parts.is_valid())
    if not found.any():
        return Stripped(text, [], False)
    opening, before, digits, behind, closing = parts.flatten()
    nothing = pa.scalar("", text.type)
    unit = pc.binary_join_element_wise(before, behind, nothing).filter(found)
    text = pc.coalesce(pc.binary_join_element_wise(opening, digits, closing, nothing), text)
    signs = pc.unique(unit).to_pylist()
    # Only amounts are negated: (1) and 2- alone are more often a code and a grade.
    if units or any(signs) or matches(digits, "[.,]").any():
        text = pc.replace_substring_regex(text, r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2")
    return Stripped(text, [sign for sign in signs if sign], "" in signs)


def marks_shown(samples: Iterable[list[str]]) -> set[str]:
    """The decimal marks that the columns' first cells prove: 0,5 proves a comma, and 1,250 proves nothing."""
    shown = set()
    for sample in samples:
        cells = [cell.strip(f" ()\xa0{_SIGNS}").replace("\xa0", " ") for cell in sample if has_value(cell)]
        fitting = [mark for mark, pattern in _PATTERNS.items() if all(map(re.compile(pattern).match, cells))]
        if len(fitting) == 1:
            shown.add(fitting[0])
    return shown


def spell(number: float, mark: str = ".") -> str:
    """The shortest text for the number with this decimal mark. 1.125 gets a further 0, to rule out 1125."""
    text = repr(float(number)).removesuffix(".0")
    return (text + "0" if _TWO_WAYS.match(text) else text).replace(".", mark)


def level_name(number: float) -> str:
    """A number as a level's name: to 15 digits, as in R, but a whole number in full, since it is a code."""
    return str(int(number)) if number.is_integer() and abs(number) < 2**64 else f"{number:.15g}"


def level_names(text: pa.Array) -> pa.Array:
    """Numbers written as text, as the names of levels: 1.0 is 1. Any other word stays as it is."""
    names = pc.replace_substring_regex(text, r"^([+-]?\d+)\.0*$", r"\1")
    if (noisy := matches(names, r"^-?[\d.]{17}") & matches(names, r"^-?\d*\.\d*([eE][+-]?\d+)?$")).any():
        rounded = [level_name(float(name)) for name in names.filter(noisy).to_pylist()]  # 0.1 + 0.2
        names = pc.replace_with_mask(names, noisy, pa.array(rounded, names.type))
    return names
