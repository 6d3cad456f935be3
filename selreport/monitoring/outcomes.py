"""The outcomes of new rows. Some may be missing, and a missing one is never taken for a non-event."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.core.response import spell
from selreport.core.sample import LARGEST
from selreport.data import Columns, Table
from selreport.data.tolerant import Expected
from selreport.data.words import ABSENT, loose_name
from selreport.errors import DataError, FormulaError, StudyError, listing
from selreport.findings.segments import segment_column
from selreport.formula import LeftSide
from selreport.formula.expressions import Scope
from selreport.formula.response import read_left_side
from selreport.formula.syntax import PlacedError, parse_sides
from selreport.record.results import Record

MISSING, UNKNOWN = -1, -2
_ANSWERS = dict.fromkeys(("0", "false", "no", "n"), "no") | dict.fromkeys(("1", "true", "yes", "y"), "yes")
_RELABELLING = ("factor", "ordered", "C", "relevel")


class NewOutcomes(NamedTuple):
    y: Floats  # rows, or rows x classes; for survival, the status
    times: Floats | None
    trials: Floats | None
    missing: Mask
    unusable: Mask


def left_side(record: Record, table: Table) -> LeftSide:
    """The model's left side, whether or not the table has its columns."""
    functions = record.study.options.functions
    fitted = {loose_name(name): name for name in record.provenance.column_digests}
    scope = Scope(table.names, lambda name: table.find(name) or fitted.get(loose_name(name)), functions)
    try:
        return read_left_side(parse_sides(record.model.formula)[0], scope)
    except PlacedError as error:
        if absent := [name for name in record.provenance.functions if name not in functions]:
            raise StudyError(f"The study calls {listing(absent)}. Pass the same with functions=.") from None
        raise FormulaError(str(error)) from None


def read_outcomes(record: Record, left: LeftSide, table: Table) -> NewOutcomes:
    response = record.response
    if response.classes or response.event is not None:
        codes = _coded(record, left, 0, table)
        y = np.eye(len(response.classes))[codes.clip(0)] if response.classes else (codes == 1) * 1.0
        return NewOutcomes(y, None, None, codes == MISSING, codes == UNKNOWN)
    if left.pair == "Surv":
        columns, unread = _read(left, 0, table)
        times = np.asarray(left.evaluate_part(0, columns), dtype=float)
        codes = _coded(record, left, 1, table) if left.parts[1:] else np.ones(len(times), np.intp)
        unusable = unread | (codes == UNKNOWN) | (times < 0) | (times > LARGEST)
        missing = (np.isnan(times) | (codes == MISSING)) & ~unusable
        return NewOutcomes((codes == 1) * 1.0, times, None, missing, unusable)
    columns, unread = _read(left, None, table)
    missing = np.any([pd.isna(column) for column in columns.values()], axis=0) & ~unread
    values = columns[left.variables[0]] if record.model.back_transform else None
    y = np.full((len(missing), 2) if left.pair else len(missing), np.nan)
    if not missing.all():  # an empty column has no type to evaluate
        y = np.asarray(left.evaluate(columns) if values is None else values, dtype=float)
    trials = None
    if left.pair:
        trials = y.sum(axis=1)
        y = np.where(((y >= 0) & (y % 1 == 0)).all(axis=1), y[:, 0] / trials, np.nan)
        missing |= trials == 0
    return NewOutcomes(y, None, trials, missing, ~missing & ~(np.abs(y) <= LARGEST))


def _read(left: LeftSide, place: int | None, table: Table) -> tuple[Columns, Mask]:
    """The columns of one part or of all, and the rows in which a number was something else."""
    columns, unread = {}, np.zeros(len(table.rows), dtype=bool)
    for part in left.parts if place is None else left.parts[place : place + 1]:
        for name in part.variables:
            if left.scale or part.kind == "column":
                columns[name], wrong = table.read_as(name, Expected("numbers"))
                unread |= wrong
            else:
                columns[name] = segment_column(table, name)
    return columns, unread


def _coded(record: Record, left: LeftSide, place: int, table: Table) -> Ints:
    """Each row's place among the classes, or 1 for an event and 0 for none."""
    part = left.parts[place]
    if any(map(part.calls, _RELABELLING)) and "labels" not in part.key and part.args[0].kind == "column":
        part = part.args[0]
    if part.kind == "column" or (record.model.back_transform and len(part.variables) == 1):
        values = table.labels(part.variables[0])
    else:
        columns = {name: segment_column(table, name) for name in part.variables}
        if any(pd.isna(column).all() for column in columns.values()):
            return np.full(len(table.rows), MISSING)
        values = pd.Categorical(left.evaluate_part(place, columns))
    values = values.remove_unused_categories()
    spelt = [spell(level) for level in values.categories]
    known = list(record.response.classes) or _two_outcomes(record, spelt, part.name)
    answers = len(known) == 2 and {_ANSWERS.get(_plain(one)) for one in known} == {"no", "yes"}

    def meaning(word: str) -> str:
        return _ANSWERS.get(_plain(word), word) if answers else _plain(word)

    places = {meaning(one): code for code, one in enumerate(known)}
    codes = [
        known.index(one) if one in known else places.get(meaning(one), MISSING if _is_gap(one) else UNKNOWN)
        for one in spelt
    ]
    # Leaving out every event because it is spelt otherwise would pass for a fall in their rate.
    if UNKNOWN in codes and (max(codes) < 0 or (len(known) == 2 and 1 not in codes and 0 in codes)):
        strange = [repr(one) for one, code in zip(spelt, codes, strict=True) if code == UNKNOWN]
        raise DataError(
            f"{part.name} is {listing(strange)} in the new rows, and the model was fitted to "
            f"{listing([*map(repr, known)])}. Spell them alike, and leave an unknown outcome empty."
        )
    return np.array([*codes, MISSING])[values.codes]


def _two_outcomes(record: Record, spelt: list[str], name: str) -> list[str]:
    """A record of 0.1.0 names only the event."""
    if record.reference and record.reference.outcomes:
        return record.reference.outcomes
    event = record.response.event or "1"
    if answer := _ANSWERS.get(_plain(event)):
        others = [one for one in spelt if _plain(one) in _ANSWERS or _is_gap(one)]
        if len(others) == len(spelt) or any(_ANSWERS.get(_plain(one), answer) != answer for one in others):
            return ["no" if answer == "yes" else "yes", event]
    others = [one for one in spelt if _plain(one) != _plain(event) and not _is_gap(one)]
    if len(others) > 1:
        raise DataError(
            f"Besides the event {event!r}, {name} is {listing([*map(repr, others)])}, and this record does "
            "not say which of them is its absence. Keep one, and leave an unknown outcome empty."
        )
    return [*(others or [""]), event]


def _plain(word: str) -> str:
    with suppress(ValueError):
        return spell(float(word))
    return word.strip().casefold()


def _is_gap(word: str) -> bool:
    return not word.strip() or loose_name(word) in ABSENT
