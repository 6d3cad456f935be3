"""The one way that numbers are written, in sentences, tables and the terminal."""

import math

UNDEFINED = "–"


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
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def plain(value: float | None, digits: int = 3) -> str:
    """A value that may well be whole, such as k or the end of a range, without trailing zeros."""
    text = sig(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def span(low: float, high: float) -> str:
    """A range, with the digits that its width needs; years take no thousands separator."""
    if 1800 <= low <= high <= 2200 and low % 1 == high % 1 == 0:
        return " to ".join(dict.fromkeys([f"{low:.0f}", f"{high:.0f}"]))
    extra = int(math.log10(max(abs(low), abs(high)) / (high - low))) if high > low else 0
    return " to ".join(dict.fromkeys(plain(end, 3 + max(0, extra)) for end in (low, high)))
