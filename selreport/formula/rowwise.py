"""Operators and functions whose value in a row depends on that row alone. Missing stays missing."""

from collections.abc import Callable
from datetime import datetime

import numpy as np

from selreport.arrays import Floats
from selreport.data import Zoned, clock
from selreport.formula import options
from selreport.formula.values import (
    BadInput,
    Categories,
    Operation,
    Value,
    alphabetical,
    categories,
    is_date,
    is_text,
    label,
    logical,
    missing,
    numbers,
    require_level,
)


def on_numbers(function: Callable[..., Value]) -> Operation:
    return Operation(lambda *inputs: function(*map(numbers, inputs)))


def log(base: object = None) -> Operation:
    if base is None:
        return on_numbers(np.log)
    size = options.number("base", base)
    if size <= 0 or size == 1:
        raise BadInput(f"base must be positive and other than 1, not {size:g}.")
    # As in R: log(1000) / log(10) falls just short of 3.
    exact: dict[float, Callable[..., Value]] = {10: np.log10, 2: np.log2}
    return on_numbers(exact.get(size, lambda x: np.log(x) / np.log(size)))


def rounded(digits: object = 0.0) -> Operation:
    decimals = options.whole("digits", digits, -15, 15)
    return on_numbers(lambda x: x.round(decimals))


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    truth = numbers(test)
    if is_text(yes) or is_text(no):
        yes, no = categories(yes), categories(no)
        levels = alphabetical(yes.levels + no.levels)
        codes = np.where(truth != 0, yes.recoded(levels).codes, no.recoded(levels).codes)
        return Categories(np.where(np.isnan(truth), -1, codes), tuple(levels))
    return np.where(np.isnan(truth), np.nan, np.where(truth != 0, numbers(yes), numbers(no)))


def as_numeric(x: Value) -> Floats:
    if is_date(x):
        return (as_date(x) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    if isinstance(x, Categories) and x.origin == "listed":
        return np.where(x.codes < 0, np.nan, x.codes + 1.0)
    if is_text(x):
        raise BadInput(
            "The numbers of these levels would depend on which ones the data hold. "
            'List them in order: as.numeric(factor(g, levels = c("low", "high"))).'
        )
    return numbers(x)


def as_date(x: Value) -> np.ndarray:
    if isinstance(x, np.ndarray) and is_date(x):
        return x
    if not (isinstance(x, Categories) and x.origin == "literal"):
        raise BadInput('This needs a column of dates, or a date such as "2020-01-31".')
    try:
        moment = datetime.fromisoformat(x.levels[0])
    except ValueError:
        raise BadInput(f'{x.levels[0]!r} is not a date. Write it like "2020-01-31".') from None
    dates = np.full(len(x.codes), np.datetime64(moment.replace(tzinfo=None)))
    if (offset := moment.utcoffset()) is None:
        return dates
    dates -= np.timedelta64(offset)
    return Zoned.of(dates, dates)  # beside dates without a zone, it is in UTC


def _on_one_clock(left: Value, right: Value) -> tuple[np.ndarray, np.ndarray]:
    """Two dates made comparable: as instants if both have a time zone, and else as local times."""
    one, other = as_date(left), as_date(right)
    if isinstance(one, Zoned) and isinstance(other, Zoned):
        return np.asarray(one), np.asarray(other)
    return clock(one), clock(other)


def _months_since_1970(x: Value) -> Floats:
    return np.where(missing(x), np.nan, clock(as_date(x)).astype("datetime64[M]").astype(np.int64))


def year(x: Value) -> Floats:
    return _months_since_1970(x) // 12 + 1970


def month(x: Value) -> Floats:
    return _months_since_1970(x) % 12 + 1


def _require_exact(*sides: Value) -> None:
    floats = [side for side in sides if isinstance(side, np.ndarray) and not is_date(side)]
    if floats and all((np.isfinite(side) & (np.abs(side) >= 2**53)).any() for side in floats):
        raise BadInput(
            "Numbers this long lose their last digits, so different codes would be equal. "
            "List the column under the option categories, and put the code in quotes."
        )


def member(choices: object) -> Operation:
    """`x %in% choices`."""
    wanted = options.several(choices)

    def apply(x: Value) -> Categories:
        if is_text(x) or any(not isinstance(choice, float | bool) for choice in wanted):
            x = categories(x)
            return logical(x.recoded([label(choice) for choice in wanted]).codes >= 0, missing(x))
        return logical(np.isin(numbers(x), np.array(wanted, dtype=float)), missing(x))

    def check(x: Value) -> None:
        _require_exact(np.array([choice for choice in wanted if isinstance(choice, float)]))
        if is_text(x) or any(isinstance(choice, str) for choice in wanted):
            levels = categories(x).levels
            for level in sorted({label(choice) for choice in wanted}.difference(levels)):
                require_level(level, levels)

    return Operation(apply, check=check)


def _subtract(left: Value, right: Value) -> Floats:
    if is_date(left) and is_date(right):
        return np.subtract(*map(as_numeric, _on_one_clock(left, right)))
    return numbers(left) - numbers(right)


def _comparison(compare: np.ufunc) -> Operation:
    def apply(left: Value, right: Value) -> Categories:
        if is_date(left) or is_date(right):
            truth = compare(*_on_one_clock(left, right))
        elif compare in (np.equal, np.not_equal) and (is_text(left) or is_text(right)):
            first = categories(left)
            truth = compare(first.codes, categories(right).recoded(first.levels).codes)
        else:
            truth = compare(numbers(left), numbers(right))
        return logical(truth, missing(left) | missing(right))

    def check(left: Value, right: Value) -> None:
        if compare in (np.equal, np.not_equal):
            _require_exact(left, right)
        # A misspelt level would be false in every row.
        for typed, other in (left, right), (right, left):
            if isinstance(typed, Categories) and typed.origin == "literal" and not is_date(other):
                require_level(typed.levels[0], categories(other).levels)
            elif isinstance(other, Categories) and other.origin in ("data", "listed") and not is_text(typed):
                levels = categories(typed).levels
                if levels and set(levels).isdisjoint(other.levels):
                    require_level(levels[0], other.levels)

    return Operation(apply, check=check)


def _connective(decisive: bool) -> Operation:
    """`|` if `decisive` is true, else `&`. One side with that value decides, even if the other is missing."""

    def apply(left: Floats, right: Floats) -> Categories:
        decided = np.logical_or(*(((side != 0) == decisive) & ~np.isnan(side) for side in (left, right)))
        return logical(decided == decisive, ~decided & (np.isnan(left) | np.isnan(right)))

    return on_numbers(apply)


PREFIXES = {
    "-": on_numbers(np.negative),
    "+": on_numbers(np.positive),
    "!": on_numbers(lambda x: logical(x == 0, np.isnan(x))),
}
OPERATORS = {
    "+": on_numbers(np.add),
    "-": Operation(_subtract),
    "*": on_numbers(np.multiply),
    "/": on_numbers(np.divide),
    "^": on_numbers(np.power),
    **dict.fromkeys(["%%", "%"], on_numbers(np.mod)),
    **dict.fromkeys(["%/%", "//"], on_numbers(np.floor_divide)),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "|": _connective(True),
    "&": _connective(False),
}
