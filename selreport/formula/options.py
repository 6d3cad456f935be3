"""Checks on the constant options of formula functions."""

import math

from selreport.formula.syntax import enclose
from selreport.formula.values import BadInput, Contrast


def flag(name: str, option: object) -> bool:
    if option not in (True, False):
        raise BadInput(f"{name} must be TRUE or FALSE, not {show(option)}.")
    return bool(option)


def whole(name: str, option: object, least: int, most: int) -> int:
    if not (isinstance(option, float) and option.is_integer() and least <= option <= most):
        raise BadInput(f"{name} must be a whole number from {least:,} to {most:,}, not {show(option)}.")
    return int(option)


def number(name: str, option: object) -> float:
    if not (isinstance(option, float) and math.isfinite(option)):
        raise BadInput(f"{name} must be a finite number, not {show(option)}.")
    return option


def several(option: object) -> tuple[object, ...]:
    """As in R, one value is a list of one."""
    return option if type(option) is tuple else (option,)


def ascending(name: str, option: object) -> list[float]:
    return sorted(number(f"Each of {name}", item) for item in several(option))


def show(option: object) -> str:
    """A constant in the one spelling that expressions are compared and saved in."""
    if isinstance(option, Contrast):
        return f"{option.name}({'' if option.option is None else show(option.option)})"
    if isinstance(option, tuple):
        return f"c({', '.join(map(show, option))})"
    if isinstance(option, str):
        return enclose(option, '"')
    if isinstance(option, float):
        return repr(option).removesuffix(".0").replace("inf", "np.inf").replace("nan", "np.nan")
    return "NULL" if option is None else str(option).upper()
