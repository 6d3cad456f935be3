"""Comparing two records, value by value."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

RELATIVE = 1e-6
NEGLIGIBLE = 1e-9  # of the size of the numbers that one was computed from
_ROUGH = 1e-4, 1e-5  # both, between solvers that stop at different points near the same optimum
_REFIT = 1e-5  # the gap to the independent refit is itself only the error of stopping an iteration
ABSENT = type("Absent", (), {"__repr__": lambda _: "absent"})()

_NAMING = ("name", "code", "term", "column", "variable", "reason")
_LOSS_GAPS = {"cv_diff", "cv_diff_se", "cv_gap", "cv_gap_se", "gap", "gap_se", "band", "optimism"}
_TEMPLATED = ("paragraphs", "message", "remedy", "effect_name", "override.reason", "approximations")
_SENTENCES = (*_TEMPLATED, "notes", "failure", "criteria_withheld")
_DECIMAL = re.compile(r"(\d+\.\d+)")


@dataclass(frozen=True)
class Pair:
    """What two records hold in one place."""

    place: str  # "evidence[lean].cv_mean"
    field: str  # "evidence.cv_mean"
    first: Any
    second: Any
    aspect: str = ""  # "the length of ", where it is not the values that are compared

    @property
    def numeric(self) -> bool:
        return {type(self.first), type(self.second)} in ({float}, {int, float})

    def told(self, first: str, second: str) -> str:
        values = self.first, self.second
        one, other = excerpts(*values) if all(isinstance(v, str) for v in values) else map(_shown, values)
        return f"{self.aspect}{self.place} is {one} {first} and {other} {second}."


def pairs(first: Any, second: Any, place: str = "", field: str = "") -> Iterator[Pair]:
    """Every value of two JSON documents, side by side. Rows that have names are matched by them."""
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            inner = f"{place}.{key}".lstrip("."), f"{field}.{key}".lstrip(".")
            yield from pairs(first.get(key, ABSENT), second.get(key, ABSENT), *inner)
    elif isinstance(first, list) and isinstance(second, list):
        if (one := _by_name(first)) and (other := _by_name(second)):
            if one.keys() == other.keys():
                yield Pair(place, field, list(one), list(other), "the order of ")
            for name in one | other:
                yield from pairs(one.get(name, ABSENT), other.get(name, ABSENT), f"{place}[{name}]", field)
        elif len(first) != len(second):
            yield Pair(place, field, len(first), len(second), "the length of ")
        elif first != second or any(isinstance(item, float | dict | list) for item in first[:1]):
            for index, items in enumerate(zip(first, second, strict=True)):
                yield from pairs(*items, f"{place}[{index}]", field)
    else:
        yield Pair(place, field, first, second)


def beyond_tolerance(found: list[Pair], loss: float, response_sd: float, rough: bool = False) -> list[Pair]:
    """The pairs that differ by more than another machine explains or, if `rough`, another solver."""
    sizes: defaultdict[str, float] = defaultdict(lambda: min(1, response_sd**2))
    for pair in found:
        if pair.numeric:
            sizes[pair.field] = max(sizes[pair.field], abs(pair.second))
    # A difference that should be zero is rounding error, on the scale of what was subtracted.
    scales = dict.fromkeys(_LOSS_GAPS, loss) | {"bias": response_sd, "statsmodels_gap": _REFIT / NEGLIGIBLE}
    inexact = any(pair.numeric and pair.first != pair.second for pair in found)

    relative, negligible = _ROUGH if rough else (RELATIVE, NEGLIGIBLE)

    def agrees(pair: Pair) -> bool:
        if pair.numeric:
            size = max(sizes[pair.field], scales.get(pair.field.rpartition(".")[2], 0))
            return math.isclose(pair.first, pair.second, rel_tol=relative, abs_tol=negligible * size)
        sentences = isinstance(pair.first, str) and isinstance(pair.second, str) and is_wording(pair)
        return inexact and sentences and _rounded_apart(pair.first, pair.second)

    return [pair for pair in found if pair.first != pair.second and not agrees(pair)]


def is_wording(pair: Pair) -> bool:
    return pair.field.endswith(_SENTENCES)


def is_templated(pair: Pair) -> bool:
    return pair.field.endswith(_TEMPLATED)


def excerpts(first: str, second: str) -> tuple[str, str]:
    """The words around the first place where two texts part."""
    ones, others = first.split(), second.split()
    if ones == others:
        return _shown(first), _shown(second)
    alike = [one == other for one, other in zip(ones, others, strict=False)]
    place = [*alike, False].index(False)
    start, end = max(place - 5, 0), place + 5
    one, other = (
        repr("…" * (start > 0) + " ".join(word[:70] for word in words[start:end]) + "…" * (end < len(words)))
        for words in (ones, others)
    )
    return one, other


def _by_name(rows: list[Any]) -> dict[str, Any] | None:
    for key in _NAMING:
        if all(isinstance(row, dict) and isinstance(row.get(key), str) for row in rows):
            named = {row[key]: row for row in rows}
            return named if len(named) == len(rows) else None
    return None


def _rounded_apart(first: str, second: str) -> bool:
    """The same sentence, but for decimals that fell on the two sides of a rounding boundary."""
    ones, others = _DECIMAL.split(first), _DECIMAL.split(second)
    return ones[::2] == others[::2] and all(
        len(one) == len(other) and abs(float(one) - float(other)) < 1.5 * 10 ** -len(one.partition(".")[2])
        for one, other in zip(ones[1::2], others[1::2], strict=True)
    )


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "present"
    text = f"{value:.10g}" if isinstance(value, float) else "empty" if value is None else repr(value)
    return text if len(text) <= 120 else text[:119] + "…"
