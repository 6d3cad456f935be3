"""Signs that rows are not as independent as the folds assume: copies, repeated IDs and dates."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from selreport.arrays import Floats, Ints, stream, thinned
from selreport.checks import SIGNIFICANT
from selreport.core import Copies, FittedModel, Response, Sample
from selreport.core.encoding import follow_outcome
from selreport.core.sample import row_keys
from selreport.data import Column, Times
from selreport.errors import DataError
from selreport.formula.groups import nested as lies_within
from selreport.study import Options
from selreport.validation import HeldOut, Units, Validator

COPIES = 0.02  # of the rows
FEWEST_GROUPS = 10
_CLUSTERING = 0.02  # the correlation of errors within groups
SUBJECT_SIZE = 50  # larger groups are more often categories than subjects
_ID_NAME = re.compile(
    r"(^|[\W_])id$|^id[\W_]|(?-i:[a-z](Id|ID))$"
    r"|(subject|patient|participant|respondent|customer|site|cent(re|er)|clinic|hospital|school)"
    r"[\W_]?(id|no|nr|number|code)?$",
    re.I,
)


class Suspect(NamedTuple):
    facts: dict[str, Any]  # its `kind`, and what was seen
    sample: Sample  # with the groups or times that allow for it
    dependent: bool  # so that wider standard errors are a consequence too
    strength: float  # the strongest are tried first
    certain: bool = False  # a mistake, whatever it changes


def copied_rows(sample: Sample, units: Units) -> Iterator[Suspect]:
    """Rows that agree on all that the study uses, far more often than columns this coarse would by chance."""
    _, rows, origin = np.unique(sample.origins, return_index=True, return_inverse=True)
    columns = [column[rows] for column in sample.columns.values()]
    keys, rng = row_keys(columns, len(rows)), stream(0, "duplicates")
    if (copies := _copies(keys, units.of[rows])) < max(3, COPIES * len(rows)):
        return
    shuffled = (column[rng.permutation(len(rows))] for column in columns)
    if copies >= 10 * _copies(row_keys(shuffled, len(rows)), units.of[rows]):
        facts = {"kind": "copies", "copies": copies, "share": copies / len(rows)}
        yield Suspect(facts, _grouped(sample, keys[origin]), True, np.inf)


def counted_copies(
    model: FittedModel, response: Response, sample: Sample, options: Options
) -> Iterator[Suspect]:
    """Frequencies that look like sampling weights, because few rows share their predictors."""
    _, rows, origin = np.unique(sample.origins, return_index=True, return_inverse=True)
    times = sample.copies.tally(origin)
    if options.frequency is None or options.group or times.max() == 1:
        return
    outcomes = model.formula.response.variables
    cells = row_keys(
        (column[rows] for key, column in sample.columns.items() if key not in outcomes), len(rows)
    )
    if times @ (np.bincount(cells)[cells] > 1) < times.sum() / 2:
        certain = response.is_binary and follow_outcome(times, response.y[rows])
        facts = {"kind": "frequency", "by_outcome": certain}
        yield Suspect(facts, _grouped(sample, sample.origins), certain, np.inf, certain)


def _copies(keys: Ints, units: Ints) -> int:
    """Rows equal to a row of another unit."""
    return len(pd.unique(keys * (units.max() + 1) + units)) - int(keys.max() + 1)


def _grouped(sample: Sample, labels: Ints) -> Sample:
    """The sample grouped by these labels. Declared groups that share a label are merged."""
    if sample.groups is not None:
        ends = labels, labels.max() + 1 + sample.groups.codes.astype(np.intp)
        links = scipy.sparse.coo_array((np.ones(len(labels)), ends), shape=(ends[1].max() + 1,) * 2)
        labels = scipy.sparse.csgraph.connected_components(links, directed=False)[1][labels]
    return replace(sample, groups=pd.Categorical(labels))


def undeclared_columns(model: FittedModel, held_out: HeldOut, validator: Validator) -> Iterator[Suspect]:
    sample, table, options = validator.sample, validator.candidates.table, validator.candidates.options
    factors = {name for term in model.design.terms if term.categorical for name in term.variables}
    declared = {
        *options.roles.values(),
        *options.coordinates,
        *model.formula.response.variables,
        *model.formula.grouping,
    }
    # Of even spread, and capped so that no outlier can sway them. NaN where a row is never held out.
    errors = validator.response.residuals(held_out.mean)
    if model.outcome.follow_up is not None and (own := model.residuals):
        errors = own.pearson * own.root  # the martingale residuals, which use all of the follow-up
    elif not validator.response.levels:
        errors = errors / np.sqrt(model.outcome.variance_at(held_out.mean))
    scored = ~np.isnan(errors)
    errors = errors.clip(*sample.copies.take(scored).quantile(errors[scored], [0.005, 0.995]))
    for name in sorted(set(table.names) - declared):
        try:
            column = sample.columns.get(name)
            if column is None:
                column = table.columns([name])[name][sample.origins]
        except DataError:  # only the columns that the study uses may cause a refusal
            continue
        # Under `y ~ .` a numbered ID becomes a predictor, which does nothing to keep its rows together.
        modelled = name in factors or (name in model.step.variables and not _ID_NAME.search(name))
        if column.dtype.kind == "M":
            if options.time is None:
                yield from _date(sample, name, np.array(column), errors)
        elif options.group is None and name not in options.segments and not modelled:
            # To hold out a column that describes whole groups would only make known groups new.
            of_groups = (lies_within(one.codes, pd.factorize(column)[0]) for _, one in model.design.random)
            if not any(of_groups):
                yield from _repeated_id(sample, model.step.variables, name, column, errors)


def _date(sample: Sample, name: str, dates: np.ndarray, errors: Floats) -> Iterator[Suspect]:
    known = ~np.isnat(dates)
    if sample.copies.mean(known) < 0.9:
        return
    seconds = np.where(known, dates, dates[known].min()).astype("datetime64[s]").astype(float)
    cuts = sample.copies.quantile(seconds, np.arange(1, 10) / 10)
    tenths = pd.factorize(np.searchsorted(cuts, seconds), sort=True)[0]
    dated = replace(sample, times=Times(seconds, str, numeric=True))
    strength = _intraclass(np.nan_to_num(errors), tenths, sample.copies)[0]
    yield Suspect({"kind": "date", "column": name}, dated, False, strength)


def _repeated_id(
    sample: Sample, variables: tuple[str, ...], name: str, column: Column, errors: Floats
) -> Iterator[Suspect]:
    """A column with many repeated values, whose rows share their errors or their predictors."""
    values, text = np.asarray(getattr(column, "codes", column)), isinstance(column, pd.Categorical)
    if not text and (values[thinned(len(values), 100)] % 1 > 0).any():
        return
    once = np.diff(sample.origins, prepend=-1) > 0  # a frequency repeats rows on purpose
    known = ~pd.isna(column) & np.isfinite(errors) & once
    groups = pd.factorize(values[known])[0]
    rows, levels = len(groups), int(groups.max(initial=-1)) + 1
    if not FEWEST_GROUPS <= levels <= rows / 1.2:
        return
    named, first = bool(_ID_NAME.search(name)), np.unique(groups, return_index=True)[1][groups]
    numbers = (sample.columns[one][known] for one in variables if sample.columns[one].dtype.kind == "f")
    nested = sum(bool((one == one[first]).all()) for one in numbers)  # measurements of the group, not the row
    # Whole numbers such as ages repeat too, but an ID's rows stand together.
    together = np.count_nonzero(np.diff(groups)) < levels
    subjects = named or (rows <= SUBJECT_SIZE * levels and bool(text or together or nested))
    correlation, p = _intraclass(errors[known], groups, Copies(rows))
    clustered = correlation >= _CLUSTERING and p < SIGNIFICANT / 10
    # With enough such measurements a model learns each group by heart, and leaves no error to share.
    if named or (clustered and (subjects or nested)) or 10 * nested > max(levels, 10):
        facts = {
            "kind": "id",
            "column": name,
            "levels": levels,
            "rows": rows,
            "correlation": correlation if clustered else None,
        }
        codes = pd.factorize(values)[0]
        labels = np.where(pd.isna(column), codes.max() + 1 + sample.origins, codes)
        strength = correlation + named + bool(nested)
        yield Suspect(facts, _grouped(sample, labels), clustered and subjects, strength)


def _intraclass(errors: Floats, groups: Ints, copies: Copies) -> tuple[float, float]:
    """By one-way analysis of variance, with its p-value."""
    errors, sizes = copies.times(errors - copies.mean(errors)), copies.tally(groups)
    between = np.sum(np.bincount(groups, errors) ** 2 / sizes)
    df = len(sizes) - 1, copies.total - len(sizes)
    ratio = between / df[0] / max((copies.squares(errors) - between) / df[1], 1e-300)
    correlation = np.nan_to_num((ratio - 1) / (ratio - 1 + sizes.mean()))
    return float(correlation), float(scipy.special.fdtrc(*df, ratio))
