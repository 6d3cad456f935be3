"""The allow-list: every function that a formula may call, and advice on some that it may not."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from selreport.formula import binning, evidence_weights, factors, from_patsy, gaps, rowwise, scaling, splines
from selreport.formula.rowwise import on_numbers
from selreport.formula.values import Operation


class Function(NamedTuple):
    """`make` takes the constant options, named as in the formula but in lower case and with _ for a dot."""

    make: Callable[..., Operation]
    inputs: tuple[str, ...] | None = ("x",)  # None: any number, and `make` first takes their widths


def _plain(operation: Operation, *inputs: str) -> Function:
    return Function(lambda: operation, inputs or ("x",))


_UNARY: dict[str, Callable[..., np.ndarray]] = {
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "tanh", "asinh")},
    **{name: getattr(np, name) for name in ("floor", "trunc", "square", "cbrt")},
    "ceiling": np.ceil,
    "plogis": lambda x: 1 / (1 + np.exp(-x)),
    "qlogis": lambda p: np.log(p / (1 - p)),
}
FUNCTIONS = {
    **{name: _plain(on_numbers(function)) for name, function in _UNARY.items()},
    "log": Function(rowwise.log),
    "round": Function(rowwise.rounded),
    "pmin": Function(lambda widths: on_numbers(lambda *xs: reduce(np.minimum, xs)), None),
    "pmax": Function(lambda widths: on_numbers(lambda *xs: reduce(np.maximum, xs)), None),
    "power": _plain(on_numbers(np.power), "x", "y"),
    "clip": _plain(on_numbers(np.clip), "x", "min", "max"),
    "ifelse": _plain(Operation(rowwise.ifelse), "test", "yes", "no"),
    "as.numeric": _plain(Operation(rowwise.as_numeric)),
    "as.integer": _plain(Operation(lambda x: np.trunc(rowwise.as_numeric(x)))),
    "as.Date": _plain(Operation(rowwise.as_date)),
    "year": _plain(Operation(rowwise.year)),
    "month": _plain(Operation(rowwise.month)),
    "factor": Function(factors.factor),
    "ordered": Function(factors.ordered),
    "C": Function(factors.coded),
    "relevel": Function(factors.relevel),
    "cut": Function(factors.cut),
    "is.na": _plain(gaps.IS_NA),
    "addNA": _plain(gaps.ADD_NA),
    "lump": Function(binning.lump),
    "bin": Function(binning.binned),
    "woe": Function(evidence_weights.woe),
    "scale": Function(scaling.scale),
    "center": _plain(scaling.scale(scale=False)),
    "standardize": Function(scaling.standardize),
    "poly": Function(scaling.poly, None),
    "ns": Function(splines.ns),
    "bs": Function(splines.bs),
    "cr": Function(partial(from_patsy.cubic, False)),
    "cc": Function(partial(from_patsy.cubic, True)),
    "te": Function(from_patsy.te, None),
}
_NUMPY = {
    **{name: name for name in (*_UNARY, "log", "round", "power", "clip") if hasattr(np, name)},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh")},
    "absolute": "abs",
    "ceil": "ceiling",
    "minimum": "pmin",
    "maximum": "pmax",
    "where": "ifelse",
}
SPELLINGS = {
    **{f"{module}.{name}": ours for module in ("np", "numpy") for name, ours in _NUMPY.items()},
    "as.factor": "factor",
    "as.ordered": "ordered",
    "as.double": "as.numeric",
}
CONTRASTS = {
    **{name: name for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    **{
        start + name.lower(): name
        for name in ("Treatment", "Sum", "Poly", "Helmert")
        for start in ("", "contr.")
    },
    "contr.sdif": "Diff",
}

_OTHER_ROWS = (
    "depends on the other rows, so held-out rows and new rows would be treated differently. Use center(), "
    "scale() or ns(), which learn from the training rows; write the number itself; or compute a column first."
)
_ADVICE = {
    **dict.fromkeys(["mean", "median", "sd", "std", "var", "quantile", "percentile", "sum"], _OTHER_ROWS),
    **dict.fromkeys(["rank", "cumsum", "lag", "shift", "diff", "sort", "rev", "length"], _OTHER_ROWS),
    **dict.fromkeys(["qcut", "ntile"], "is written bin(x, bins = 5), which learns from the training rows."),
    "fct_lump": "is written lump(g, n = 5), which learns from the training rows.",
    **dict.fromkeys(["min", "max"], _OTHER_ROWS + " pmin() and pmax() compare within a row."),
    **dict.fromkeys(["s", "lo", "rcs"], "is not supported. For a smooth curve use ns(x, df = 4)."),
    **dict.fromkeys(
        ["Error", "cluster", "frailty"], "is not supported. For grouped rows use the group option."
    ),
    **dict.fromkeys(["isna", "isnan", "isnull"], "is written is.na(x)."),
    "fillna": "is written ifelse(is.na(x), 0, x) for a number, and addNA(g) for a factor.",
    "Surv": "must be the whole left side, as in Surv(time, status) ~ x.",
    "strata": "must be a term by itself in a survival model, as in Surv(time, status) ~ x + strata(g).",
    "tt": "is not supported: effects that change with time need start-stop data. Use strata() instead.",
    "interaction": "is not supported. Write a:b.",
    "offset": "must be added to the right side as a term by itself, as in y ~ x + offset(log(n)).",
    "cbind": "must be the whole left side, as in cbind(successes, failures) ~ x.",
    "c": "lists constants, for an option or after %in%. For a categorical term write factor(x) or C(x).",
}


def advice(name: str) -> str | None:
    """Why a function is not on the list, to follow its name. Covers `np.mean` and `x.mean` too."""
    return _ADVICE.get(name.rpartition(".")[2])
