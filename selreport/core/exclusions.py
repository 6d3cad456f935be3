"""Which rows a set of candidates can share, and a log of those left out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Mask
from selreport.core.bundles import counted_out
from selreport.core.sample import LARGEST, Sample, read_variables
from selreport.data import Column, Columns, Table
from selreport.errors import DataError, listing
from selreport.formula import Formula
from selreport.record.setting import Exclusion
from selreport.study import Options

_UNDEFINED = "a predictor's transform is undefined, such as the log of a negative number"


@dataclass
class ExclusionLog:
    """Which rows were left out, and why."""

    excluded: list[Exclusion] = field(default_factory=list)
    missing: dict[str, int] = field(default_factory=dict)

    def drop(self, sample: Sample, reasons: Mapping[str, Mask]) -> Sample:
        kept = np.ones(len(sample), dtype=bool)
        for reason, rows in reasons.items():
            if (first := rows & kept).any():
                self.excluded.append(Exclusion(reason=reason, rows=sample.names(first)))
                kept &= ~rows
        if not kept.any():
            counts = [f"{entry.reason} in {len(entry.rows):,}" for entry in self.excluded]
            raise DataError(f"No complete row is left: {listing(counts)}. Use columns that have values.")
        return sample if kept.all() else sample.take(kept)


class TableRows:
    """Every row of a table, with the columns that these formulas use and the gaps in them."""

    def __init__(
        self, table: Table, formulas: Iterable[Formula], options: Options, texts: Collection[str] = ()
    ) -> None:
        formulas = list(formulas)
        self._roles = roles = {
            key: table.require(name, f"Option {key!r}") for key, name in options.roles.items()
        }
        used = dict.fromkeys(name for formula in formulas for name in _variables(formula))
        counts: dict[str, Floats] = {
            key: _counts(table, key, roles[key])
            for key in ("weights", "sampling_weights", "frequency")
            if key in roles
        }
        self.all = sample = Sample(
            read_variables(table, used, texts),
            table.rows,
            np.arange(len(table.rows)),
            counts.get("weights"),
            table.labels(roles["group"]) if "group" in roles else None,
            table.labels(roles["fold_column"]) if "fold_column" in roles else None,
            table.times(roles["time"]) if "time" in roles else None,
            counts.get("sampling_weights"),
        )
        steering: dict[str, Column | None] = {
            "group": sample.groups,
            "fold_column": sample.folds,
            "time": sample.times.values if sample.times else None,
            **counts,
        }
        self.gaps = _gaps(sample, {roles[key]: one for key, one in steering.items() if one is not None})
        # The gaps that `impute` would fill. With it they cost no row.
        dates = {name for name, column in sample.columns.items() if column.dtype.kind == "M"}
        self.fillable = self.gaps.keys() - never_filled(formulas, options) - dates
        self.imputed = {name: self.gaps.pop(name) for name in sorted(self.fillable) if options.impute}

        self._empty = {f"{roles[key]} is zero": values == 0 for key, values in counts.items()}
        if (response := formulas[0].response).pair == "cbind":
            self._empty["it has no trials"] = (np.asarray(response.evaluate(sample.columns)) == 0).all(axis=1)
        # How many observations each row holds. Leaving out a row that holds none is no loss.
        self.counts: Floats = np.nan_to_num(counts.get("frequency", 1.0), nan=1) * ~self._any(
            self._empty.values()
        )
        self._undefined = {formula.text: self._undefined_in(formula) for formula in formulas}

    def gaps_of(self, formulas: Iterable[Formula]) -> dict[str, Mask]:
        """By column, the rows that its gaps cost these formulas or the options.

        A gap in a column that is not `required` costs its row only if it leaves a term without a value.
        """
        lost = self._required_gaps(formulas := list(formulas))
        for formula in formulas:
            for name in self.gaps.keys() & set(formula.variables) - formula.required:
                if (rows := self.gaps[name] & self._undefined[formula.text]).any():
                    lost[name] = rows | lost.get(name, False)
        return {name: lost[name] for name in self.gaps if name in lost}

    def _required_gaps(self, formulas: Iterable[Formula]) -> dict[str, Mask]:
        needed = set(self._roles.values()).union(*(formula.required for formula in formulas))
        return {name: rows for name, rows in self.gaps.items() if name in needed}

    def usable(self, formulas: Collection[Formula]) -> Mask:
        undefined = (self._undefined[formula.text] for formula in formulas)
        return (self.counts > 0) & ~self._any([*self.gaps_of(formulas).values(), *undefined])

    def count(self, formulas: Collection[Formula]) -> int:
        """How many observations these formulas can share."""
        return int(self.counts @ self.usable(formulas))

    def shared(self, formulas: Collection[Formula], obstacle: str | None) -> tuple[Sample, ExclusionLog]:
        """The rows that are complete for every formula, so that no candidate gains by its gaps.

        `obstacle` says why a frequency's copies cannot go in bundles.
        """
        gaps = self.gaps_of(formulas)
        used = {*gaps, *(name for formula in formulas for name in _variables(formula))}
        exclusions = ExclusionLog(
            missing={
                name: int(rows.sum()) for name, rows in (self.gaps | self.imputed).items() if name in used
            }
        )
        reasons = {f"{name} is missing": rows for name, rows in gaps.items()} | self._empty
        reasons[_UNDEFINED] = self._any(self._undefined[formula.text] for formula in formulas)
        sample = exclusions.drop(self.all, reasons)
        holed = {name for name, rows in self.gaps.items() if rows[sample.origins].any()} - used
        holed |= self.imputed.keys() - used
        sample = replace(
            sample, columns={name: one for name, one in sample.columns.items() if name not in holed}
        )
        if random := {frozenset(one.grouping): one.grouping for own in formulas for one in own.random}:
            sample = replace(sample, random=tuple(random.values()))
        if "frequency" in self._roles:
            sample = counted_out(sample, self.counts[sample.origins], self._roles["frequency"], obstacle)
        return sample, exclusions

    def _undefined_in(self, formula: Formula) -> Mask:
        """The rows that have every required value, but in which a transform has none."""
        undefined = np.zeros(len(self.all), dtype=bool)
        if formula.offsets or any(factor.args for term in formula.terms for factor in term.factors):
            complete = (self.counts > 0) & ~self._any(self._required_gaps([formula]).values())
            # A row that is kept despite a gap is still judged by each transform of the values that it has.
            pieces = [
                replace(formula, terms=(), offsets=(one,), second=None, random=())
                for one in formula.expressions
                if one.args
            ]
            for piece in pieces if self.imputed else [formula]:
                known = complete & ~self._any(
                    self.imputed[name] for name in piece.variables if name in self.imputed
                )
                rows: Mask | slice = slice(None) if known.all() else known
                undefined[rows] |= piece.undefined(
                    {name: self.all.columns[name][rows] for name in _variables(piece)}
                )
        return undefined

    def _any(self, masks: Iterable[Mask]) -> Mask:
        return reduce(np.logical_or, masks, np.zeros(len(self.all), dtype=bool))


def never_filled(formulas: Iterable[Formula], options: Options) -> set[str]:
    """The outcome, the columns that steer the study, and those of an offset."""
    names = set(options.roles.values())
    for formula in formulas:
        names.update(
            formula.response.variables, formula.grouping, *(offset.variables for offset in formula.offsets)
        )
    return names


def _variables(formula: Formula) -> tuple[str, ...]:
    return (*formula.response.variables, *formula.variables, *formula.grouping)


def _gaps(sample: Sample, steering: Columns) -> dict[str, Mask]:
    """The missing rows of each column that has any. An infinite value is refused."""
    gaps = {}
    for name, column in (sample.columns | steering).items():
        if isinstance(column, np.ndarray) and column.dtype.kind == "f":
            if (
                1 / LARGEST**2 < np.dot(column, column) < LARGEST**2
            ):  # one quick pass clears nearly every column
                continue
            if (huge := np.abs(column) > LARGEST).any():
                raise DataError(
                    f"Column {name!r} is infinite or beyond {LARGEST:g} in {sample.mention(huge)}. "
                    "Correct those values, or leave them empty to have the rows dropped."
                )
            if 0 < np.fmax.reduce(np.abs(column)) < 1 / LARGEST:
                raise DataError(f"Every value of column {name!r} is below {1 / LARGEST:g}. Rescale it.")
        if (missing := pd.isna(column)).any():
            gaps[name] = missing
    return gaps


def _counts(table: Table, key: str, name: str) -> Floats:
    column = table.columns([name])[name]
    if column.dtype.kind != "f":
        raise DataError(f"Option {key!r} needs a column of numbers, and {name!r} is not one.")
    values = np.asarray(column, dtype=float)
    wrong = (values < 0) | (values % 1 > 0) if key == "frequency" else values < 0
    if wrong.any():
        first = int(wrong.argmax())
        need = (
            "whole numbers from 0 up; for other weights use 'weights' or 'sampling_weights'"
            if key == "frequency"
            else "0 or more"
        )
        raise DataError(
            f"Column {name!r} is {values[first]:g} in row {table.rows[first]}. Option {key!r} needs {need}."
        )
    return values
