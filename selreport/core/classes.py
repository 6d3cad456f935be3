"""A response of three or more classes, with an order or without."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.core.families.binomial import Binomial
from selreport.core.links import LINKS
from selreport.core.metrics import choose_metric
from selreport.core.response import Binary, Response, spell
from selreport.data import Columns
from selreport.data.words import ABSENT, loose_name
from selreport.errors import DataError, StudyError, listing
from selreport.formula import Formula, LeftSide
from selreport.formula.evaluation import Expression

MOST_CLASSES = 30
_KEEP_ORDER = ("factor", "ordered", "C")
_ANSWERS = dict.fromkeys(("y", "true"), "yes") | dict.fromkeys(("n", "false"), "no")


@dataclass(frozen=True, kw_only=True)
class Classes(Response):
    """`y` is rows x classes, with a 1 in each row. `event` is the class to show where one must do."""

    names: tuple[str, ...]
    ordered: bool
    left: LeftSide  # the one among the candidates' that names and orders the classes

    kind = "classes"

    @property
    def levels(self) -> tuple[str, ...]:
        return self.names

    @property
    def strata(self) -> Floats:
        return self.y @ np.arange(len(self.names), dtype=float)

    def residuals(self, predicted: Floats) -> Floats:
        """In rank if the classes have an order, or else in being of the commonest."""
        ranks = np.arange(len(self.names))
        return (self.y - predicted) @ (ranks if self.ordered else ranks == self.copies.sum(self.y).argmax())

    def events(self, rows: Mask | bool = True) -> float:
        return float(self.copies.times(self.y.T * rows).sum(axis=1).min())

    def information(self) -> tuple[Literal["rows", "events"], Floats]:
        """The rows outside the commonest class, as for two classes."""
        return "events", self.copies.times(1 - self.y[:, self.copies.sum(self.y).argmax()])

    def rarer(self, mean: Floats) -> Floats:
        return np.minimum(mean, 1 - mean)

    def observed(self, formula: Formula, columns: Columns) -> Floats:
        values = as_classes(self.left, columns)
        known = np.where(pd.isna(values), np.nan, 1)
        return (np.asarray(values, dtype=object)[:, None] == np.array(self.names, dtype=object)) * known[
            :, None
        ]

    def table(self, rows: Ints, predicted: Floats) -> dict[str, Any]:
        """With the likeliest class as `predicted`, and then each one's probability."""
        observed, likeliest = (
            pd.Categorical.from_codes(one.argmax(axis=1), pd.Index(self.names), self.ordered)
            for one in (self.y[rows], predicted)
        )
        shares = {f"p({name})": own for name, own in zip(self.names, predicted.T, strict=True)}
        return {"observed": observed, "predicted": likeliest, **shares}

    def each_class(self) -> list[Response]:
        common = (
            self.weights,
            choose_metric(self.metric.name, [Binomial(LINKS["logit"])]),
            False,
            self.sampling,
            self.counts,
        )
        return [
            Binary(self.name, name, y, *common) for name, y in zip(self.names, self.y.T.copy(), strict=True)
        ]


def as_classes(left: LeftSide, columns: Columns) -> pd.Categorical:
    """The left side's values as levels. They are `ordered` if anything but the alphabet gave their order."""
    values = pd.Categorical(left.evaluate(columns), ordered=_has_order(left, columns))
    return values.rename_categories(spell)


def _has_order(left: LeftSide, columns: Columns) -> bool:
    (part,) = left.parts
    if part.calls("cut") or _lists_levels(part):
        return True
    if any(map(part.calls, _KEEP_ORDER)):
        return _has_order(replace(left, parts=part.args[:1]), columns)
    if part.kind == "column" and getattr(columns[part.value], "ordered", False):
        return True
    values = left.evaluate(columns)
    if not isinstance(values, pd.Categorical):
        return True
    numbers = _as_numbers(values.categories)
    return not part.calls("relevel") and bool((np.diff(numbers) > 0).all())


def _lists_levels(part: Expression) -> bool:
    """Whether this call itself has `levels`, and not one inside it."""
    return any(map(part.calls, _KEEP_ORDER)) and "levels =" in part.key.replace(part.args[0].key, "", 1)


def _as_numbers(levels: pd.Index) -> Floats:
    """NaN for a word."""
    return np.asarray(pd.to_numeric(levels.astype(str), errors="coerce"), dtype=float)


def refuse_accidents(name: str, values: pd.Categorical) -> None:
    """Refuses a column that would become classes only through a stray word or a second spelling."""
    levels = values.remove_unused_categories().categories.astype(str)
    meanings = pd.Index([_ANSWERS.get(loose_name(one), loose_name(one)) for one in levels])
    numeric = np.isfinite(_as_numbers(levels))
    # Among other words, "none" is the mildest grade.
    absent = meanings.isin(ABSENT) & ((meanings != "none") | meanings.isin(["yes", "no"]).any())
    if meanings.has_duplicates:
        fault = f"both {listing([*map(repr, levels[meanings == meanings[meanings.duplicated()][0]])])}"
        way_out = "Spell them alike"
    elif absent.any():
        fault, way_out = f"{levels[absent][0]!r}", f"If that is a gap, set missing = {levels[absent][0]!r}"
    elif numeric.any() and not numeric.all():
        fault, way_out = f"{levels[~numeric][0]!r} among numbers", "Correct it, or list it in 'missing'"
    else:
        return
    raise DataError(
        f"The response {name} holds {fault}, which would make {len(levels):,} classes. {way_out}. "
        "If all are meant as classes, set family = 'multinomial'."
    )


def asks_for_order(left: LeftSide, columns: Columns) -> bool:
    (part,) = left.parts
    if part.kind == "column":
        return bool(getattr(columns[part.value], "ordered", False))
    return part.calls("ordered") or (part.calls("factor") and "ordered = TRUE" in part.key)


def read_classes(lefts: Mapping[LeftSide, bool], columns: Columns) -> tuple[LeftSide, pd.Categorical]:
    """The classes that all these left sides share. Each comes with whether its family needs an order."""
    found = {left: as_classes(left, columns).remove_unused_categories() for left in lefts}
    for left, values in found.items():
        if lefts[left] and not values.ordered:
            (part,), levels = left.parts, values.categories[:MOST_CLASSES]
            name = (part.args[0] if any(map(part.calls, _KEEP_ORDER)) else part).node.typed
            shown = ", ".join(f'"{level}"' for level in levels)
            raise StudyError(
                f"The values of {name} have no declared order, and the alphabet's would be a guess. List "
                f"them in ordered({name}, levels = c({shown})), rearranged from low to high; or use family "
                "= 'multinomial'."
            )
    first = max(lefts, key=lambda left: (lefts[left], asks_for_order(left, columns)))
    values = found[first]
    for left, other in found.items():
        codes = [one.codes if lefts[left] else pd.factorize(one)[0] for one in (values, other)]
        if not np.array_equal(*codes):
            raise StudyError(
                f"{first.text} and {left.text} do not give the same classes in the same order, so they "
                "cannot be compared. Give every candidate the same left side."
            )
    count, name = len(values.categories), first.variables[0]
    if count > MOST_CLASSES:
        raise DataError(
            f"The response {name} has {count:,} classes ({listing(values.categories)}); the limit is "
            f"{MOST_CLASSES}. Merge the rare ones or, if it is a number, model it as one."
        )
    if count < 3:
        raise DataError(
            f"The response {name} has only {listing(values.categories)} in the rows used. For two classes, "
            "use family = 'binomial'."
        )
    # Numbers, or levels listed to choose the reference, have an order that nobody may have meant.
    meant = any(needed or asks_for_order(left, columns) for left, needed in lefts.items())
    return first, values if meant else values.as_unordered()
