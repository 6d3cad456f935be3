"""Dates as people write them, and the order in time of a column's rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from selreport.arrays import Floats, Mask
from selreport.data.words import matches
from selreport.data.zones import Dates, Zoned
from selreport.errors import StudyError

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
FULL_DATE = (
    rf"(?i)^(?:{_WEEKDAY})?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(?:\d\d)?"
    rf"|\d\d?(?:st|nd|rd|th)?[-/. ]*{_MONTH}[a-z]*[-/., ]*\d\d(?:\d\d)?|\d{{4}}[-/ ]{_MONTH}[a-z]*[-/ ]\d\d?"
    rf"|{_MONTH}[a-z]*[-/. ]+\d\d?(?:st|nd|rd|th)?[-/., ]+\d\d(?:\d\d)?)(?:$|[ T,:]+\d\d?:)"
)
_OFFSET = r"((?:\d:|T|\d{4})\d\d[\d:.,]*(?: ?[AP]M)?) ?(?:Z|[+-]\d\d?(?::?\d\d)?)( |$)"  # after a time

# Each rewrites a spelling towards "4 mar 2020 13:05", so that a few formats read them all.
_SIMPLER = [
    (f"^{_WEEKDAY}", ""),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (f"({_MONTH})[a-z]*", r" \1 "),
    (r"(\d)([ap]m)$", r"\1 \2"),
    (r"( \d{4}):", r"\1 "),
    (r"[-/.,\s]+", " "),
]
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %f")
_NAMED = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}


@dataclass(frozen=True)
class Times:
    values: Floats  # in the order of time; NaN when missing
    show: Callable[[float], str]
    numeric: bool = False  # the values are the column's own numbers


def from_stamps(values: pd.Series | pd.Index) -> Dates:
    stamps = pd.DatetimeIndex(values)
    # One unit, whichever the library chose: nanoseconds overflow beside far dates, and round differently.
    if stamps.unit != "ns" or not np.any(stamps.dropna().asi8 % 1000):
        stamps = stamps.as_unit("us")
    if stamps.tz is None:
        return stamps.to_numpy()
    return Zoned.of(stamps.tz_convert(None).to_numpy(), stamps.tz_localize(None).to_numpy())


def formatted(text: pa.Array, spelling: str) -> Dates:
    """The dates in this strptime spelling, with NaT where a value does not fit it."""
    try:
        stamps = pd.to_datetime(text.to_pandas(), format=spelling, errors="coerce", utc=True)
    except Exception as error:  # pandas lets through whatever the regular expression module raises
        raise StudyError(f"Option 'date_format' cannot be {spelling!r}: {error}.") from None
    instants = stamps.dt.tz_convert(None).to_numpy().astype("M8[us]")
    if spelling != "ISO8601" and "%z" not in spelling:
        return instants
    # pandas keeps no offsets that differ, as those of summer and winter do.
    local = pc.replace_substring_regex(text, _OFFSET, r"\1\2")
    if local.equals(text):
        return instants
    return Zoned.of(instants, formatted(local, re.sub(" ?%z", "", spelling)))


def iso(text: pa.Array) -> Dates | None:
    """The dates, if every value is an ISO date or time, and all or none have an offset."""
    zoned = matches(text[:1], _OFFSET).all()
    kind = pa.timestamp("us", "UTC" if zoned else None)
    try:
        pc.cast(text[:100], kind)
        instants = pc.cast(text, kind).to_numpy(zero_copy_only=False)
        if not zoned:
            return instants
        local = pc.replace_substring_regex(text, r"(?:Z|[+-]\d\d:?\d?\d?)$", "").cast(pa.timestamp("us"))
        return Zoned.of(instants, local.to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def parse_in_each_order(text: pa.Array, order: str | None, learned: str | None) -> dict[str, Dates]:
    """The dates under each order of day, month and year that reads the most of them. The key is empty
    for a spelling that leaves no doubt about the order."""
    if matches(text[:1], r"^\d{4}-\d\d-\d\d").all():
        return {"": formatted(pc.replace_substring_regex(text, " UTC$", "Z"), "ISO8601")}
    simple = pc.utf8_lower(text)
    for pattern, replacement in _SIMPLER:
        simple = pc.replace_substring_regex(simple, pattern, replacement)
    simple = pc.utf8_trim_whitespace(simple)
    # Nobody writes the month first with dots.
    dotted = matches(text, r"^\d\d?\. ?\d\d?\.").all()
    orders = [order] if order else ["dmy", "ymd"] if dotted else list(_ORDERS)
    orders = [learned] if learned and learned in orders else orders
    found = {"": _first_fit(simple, _NAMED)} | {key: _first_fit(simple, _ORDERS[key]) for key in orders}
    unread = {key: int(np.isnat(dates).sum()) for key, dates in found.items()}
    found = {key: dates for key, dates in found.items() if unread[key] == min(unread.values())}
    # 31/01/24 could be in 2031, but days taken for years scatter the dates over decades.
    if "ymd" in found and any(_span(found[key]) <= _span(found["ymd"]) for key in found if key != "ymd"):
        del found["ymd"]
    return found


def unclear_century(text: pa.Array, found: Dates) -> Mask:
    """Two-digit years up to 68 are taken for 20xx, which would put 1965 after 1995."""
    return (found >= np.datetime64("2050")) & ~matches(text, r"\d{4}")


def _first_fit(text: pa.Array, spellings: Sequence[str]) -> Dates:
    dates = np.full(len(text), np.datetime64("NaT", "us"))
    for spelling in spellings:
        for clock in _CLOCKS if matches(text[:1000], ":").any() else _CLOCKS[:1]:
            unread = np.isnat(dates)
            left = text.filter(unread)
            if not np.isnat(formatted(left[:: max(1, len(left) // 200)], spelling + clock)).all():
                dates[unread] = formatted(left, spelling + clock)
    return dates


def _span(dates: Dates) -> float:
    known = dates[~np.isnat(dates)].astype(np.int64)
    return float(np.ptp(known)) if len(known) else 0.0


def date_times(dates: Dates) -> Times:
    seconds = (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    whole_days = not np.any(seconds % 86_400 > 0)

    def show(value: float) -> str:
        moment = np.datetime64(int(np.floor(value)), "s")
        return str(moment.astype("M8[D]") if whole_days else moment).replace("T", " ")

    return Times(seconds, show)


def number_times(values: Floats) -> Times:
    return Times(values, "{:.15g}".format, numeric=True)


def dotted_months(text: pa.Array) -> bool:
    """Whether the values are months like 03.2020 or 2020.10, which as numbers would be out of order."""
    if matches(text, r"^\d{4}\.([1-9]|1[0-2])$").all():
        return bool(matches(text, r"\.1\d$").any() and matches(text, r"\.\d$").any())
    return bool(matches(text, r"^(0?[1-9]|1[0-2])\.(19|20)\d\d$").all())


def may_be_compact(text: pa.Array) -> Mask:
    """All true if the values are dates like 31122019, which as numbers would be ordered by day."""
    year_last = matches(text, r"^[0-3]?\d[0-3]\d(19|20)\d\d$")
    return year_last & year_last.all() & (not matches(text, r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$").all())


def period_times(text: pa.Array) -> Times | None:
    """Months, quarters, half-years or weeks, counted from year 0; None unless the first value is such."""
    text = pc.utf8_lower(text)
    months = _MONTH[3:-1].split("|")
    if matches(text[:1], _MONTH).all():
        for number, month in enumerate(months, start=1):
            text = pc.replace_substring_regex(text, f"{month}[a-z]*", f"m{number} ")
    year, part, gap = r"(?P<year>\d{4})", r"(?P<part>\d\d?)", "[-/., ]"
    kinds = [("(?:m|[-/.])", 12, "-{:02}"), ("q", 4, "Q{}"), ("h", 2, "H{}"), ("w", 53, "-W{:02}")]
    for letter, length, suffix in kinds:
        leading = f"{letter}?" if length == 12 else letter  # 03/2020 needs no letter
        for pattern in f"^{year}{gap}*{letter}{part} ?$", f"^{leading}{part}{gap}+{year}$":
            if matches(text[:1], pattern).all():
                return _periods(pc.extract_regex(text, pattern), length, suffix)
    return None


def _periods(found: pa.Array, length: int, suffix: str) -> Times:
    year, part = (
        pc.struct_field(found, name).cast(pa.float64()).to_numpy(zero_copy_only=False)
        for name in ("year", "part")
    )
    counts = np.where((part >= 1) & (part <= length), year * length + part - 1, np.nan)
    return Times(counts, lambda value: f"{int(value // length)}{suffix.format(int(value % length) + 1)}")
