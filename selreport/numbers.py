"""The one way that numbers are written, in sentences, tables and the terminal."""

import math
import re
import unicodedata

UNDEFINED = "–"
MULTIPLES = {6: "million", 9: "billion", 12: "trillion"}  # by power of ten


def fixed(value: float | None, places: int = 1) -> str:
    """With this many decimals, thousands separators and a true minus sign."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    return f"{value:z,.{places}f}".replace("-", "−")


def decimals(value: float, digits: int = 3) -> int:
    """The decimals that show `value` to this many significant digits."""
    return max(0, digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2]))


def sig(value: float | None, digits: int = 3) -> str:
    """To this many significant digits, but never rounding away whole units: 0.0123, 99.1, 26,658."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}".replace("-", "−")
    return fixed(value, decimals(value, digits))


def short(value: float | None, digits: int = 3) -> str:
    """As `sig`, for a reader who does not count digits or read exponents: 607 million, 0.00000123."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    power = int(f"{value:.{digits - 1}e}".partition("e")[2])
    if word := MULTIPLES.get(power - power % 3):
        return f"{sig(value / 10 ** (power - power % 3), digits)} {word}"
    return fixed(value, decimals(value, digits)) if -12 <= power < 0 else sig(value, digits)


def between(low: float, high: float, digits: int = 3) -> str:
    """An interval. Ends that would read the same are rounded outwards, so that it keeps a width."""
    if low < high and short(low, digits) == short(high, digits):
        step = 10.0 ** (math.floor(math.log10(abs(high))) + 1 - digits)
        step = min(step, 1) if abs(high) < 1e6 else step  # whole units are shown
        low, high = math.floor(low / step) * step, math.ceil(high / step) * step
    return f"{short(low, digits)} to {short(high, digits)}"


def in_unit(number: str, unit: str | None) -> str:
    """A written number with its unit where a reader expects it: 12 kg, 12%, −$12, €12 per day."""
    if not unit or number == UNDEFINED:
        return number
    money = re.fullmatch(r"([A-Z]{0,3}(\W))((?:/| per ).+)?", unit)
    if money and unicodedata.category(money[2]) == "Sc":
        return f"{'−' if number.startswith('−') else ''}{money[1]}{number.removeprefix('−')}{money[3] or ''}"
    return f"{number}{unit}" if unit == "%" else f"{number} {unit}"


def percent(share: float | None) -> str:
    """A share as a percentage, which reads 0% or 100% only when it is exactly that."""
    if share is None or not math.isfinite(share):
        return UNDEFINED
    if 0 < abs(share) < 0.0005:
        return "under 0.1%"
    if 0.9995 <= share < 1:
        return "over 99.9%"
    places = 1 if 0 < abs(share) < 0.0995 or 0.99 < share < 1 else 0
    return fixed(100 * share, places).removesuffix(".0") + "%"


def p_value(p: float) -> str:
    if not 0.001 <= p <= 0.99:
        return "p < 0.001" if p < 0.001 else "p > 0.99"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def counted(number: float, noun: str, plural: str | None = None) -> str:
    """`1 row`, `1,200 rows`."""
    text = f"{number:,.0f}"
    return f"{text} {noun if text == '1' else plural or noun + 's'}"


def plain(value: float | None, digits: int = 3) -> str:
    """A value that may well be whole, such as k or the end of a range, without trailing zeros."""
    text = sig(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def could_be_years(low: float, high: float) -> bool:
    """If so, they take no thousands separator; other quantities in this range lose nothing by that."""
    return 1700 <= low <= high <= 2200


def span(low: float, high: float) -> str:
    """A range, with the digits that its width needs."""
    extra = int(math.log10(max(abs(low), abs(high)) / (high - low))) if high > low else 0
    text = " to ".join(dict.fromkeys(plain(end, 3 + max(0, extra)) for end in (low, high)))
    return text.replace(",", "") if could_be_years(low, high) else text
