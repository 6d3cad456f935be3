"""Signs that rows are not as independent as the folds assume: copies, repeated IDs and dates."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, thinned
from selreport.checks.finding import SIGNIFICANT
from selreport.checks.inputs import Case
from selreport.core.response import follow_outcome
from selreport.core.sample import Sample, row_keys
from selreport.data import Column, Times
from selreport.errors import DataError
from selreport.numbers import counted, fixed, percent
from selreport.validation.units import stream

COPIES = 0.02  # of the rows
FEWEST_GROUPS = 10
CLUSTERING = 0.02  # the correlation of errors within groups
SUBJECT_SIZE = 50  # larger groups are more often categories than subjects
_ID_NAME = re.compile(
    r"(^|[\W_])id$|^id[\W_]|(?-i:[a-z](Id|ID))$"
    r"|(subject|patient|participant|respondent|customer|site|cent(re|er)|clinic|hospital|school)"
    r"[\W_]?(id|no|nr|number|code)?$",
    re.I,
)


class Suspect(NamedTuple):
    found: str  # a clause
    allowing: str  # how the folds of `sample` differ
    remedy: str
    sample: Sample  # with the groups or times that allow for it
    dependent: bool  # so that wider standard errors are a consequence too
    strength: float  # the strongest are tried first
    certain: bool = False  # a mistake, whatever it changes


def copied_rows(case: Case) -> Iterator[Suspect]:
    """Rows that agree on all that the study uses, far more often than columns this coarse would by chance."""
    sample = case.contest.sample
    _, rows, origin = np.unique(sample.origins, return_index=True, return_inverse=True)
    columns, units = [column[rows] for column in sample.columns.values()], case.units.of[rows]
    keys, rng = row_keys(columns, len(rows)), stream(0, "duplicates")
    if (copies := _copies(keys, units)) < max(3, COPIES * len(rows)):
        return
    shuffled = (column[rng.permutation(len(rows))] for column in columns)
    if copies >= 10 * _copies(row_keys(shuffled, len(rows)), units):
        remedy = "Remove the copies" + (
            "." if case.contest.options.group else ", or keep them together with 'group'."
        )
        found = f"{counted(copies, 'row')} ({percent(copies / len(rows))}) repeat another row exactly"
        yield Suspect(found, "copies kept in one fold", remedy, _grouped(sample, keys[origin]), True, np.inf)


def counted_copies(case: Case) -> Iterator[Suspect]:
    """In a real table of counts, rows share their predictors. If they do not, the counts are weights."""
    contest, sample, name = case.contest, case.contest.sample, case.contest.options.frequency
    _, rows, times = np.unique(sample.origins, return_index=True, return_counts=True)
    if name is None or contest.options.group or times.max() == 1:
        return
    outcomes = case.fit.design.formula.response.variables
    cells = row_keys(
        (column[rows] for key, column in sample.columns.items() if key not in outcomes), len(rows)
    )
    if times @ (np.bincount(cells)[cells] > 1) < len(sample) / 2:
        certain = contest.target.kind == "binary" and follow_outcome(times, contest.target.y[rows])
        subject = f"{name} depends on the outcome alone and" if certain else name
        found = f"{subject} puts copies of one row into different folds, which 'sampling_weights' would not"
        remedy = (
            f"If {name} says how many units a sampled row stands for, as in an undersampled table, give it "
            "as 'sampling_weights' and not as 'frequency'."
        )
        grouped = _grouped(sample, sample.origins)
        yield Suspect(found, "copies kept in one fold", remedy, grouped, certain, np.inf, certain)


def _copies(keys: Ints, units: Ints) -> int:
    """Rows equal to a row of another unit."""
    return len(pd.unique(keys * (units.max() + 1) + units)) - int(keys.max() + 1)


def _grouped(sample: Sample, labels: Ints) -> Sample:
    """Declared groups stay whole as well, so those that share a label are merged."""
    if sample.groups is not None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = labels, labels.max() + 1 + sample.groups.codes.astype(np.intp)
        links = coo_array((np.ones(len(labels)), ends), shape=(ends[1].max() + 1,) * 2)
        labels = connected_components(links, directed=False)[1][labels]
    return replace(sample, groups=pd.Categorical(labels))


def undeclared_columns(case: Case) -> Iterator[Suspect]:
    contest, sample, options = case.contest, case.contest.sample, case.contest.options
    factors = {name for term in case.fit.design.terms if term.categorical for name in term.variables}
    declared = {*options.roles.values(), *options.coordinates, *case.fit.design.formula.response.variables}
    errors = _standardised_errors(case)
    for name in sorted(set(contest.field.table.names) - declared):
        try:
            column = (
                sample.columns[name]
                if name in sample.columns
                else contest.field.table.columns([name])[name][sample.origins]
            )
        except DataError:  # only the columns that the study uses may cause a refusal
            continue
        # Under `y ~ .` a numbered ID becomes a predictor, which does nothing to keep its rows together.
        modelled = name in factors or (name in case.variables and not _ID_NAME.search(name))
        if column.dtype.kind == "M":
            if options.time is None:
                yield from _date(case, name, np.array(column), errors)
        elif options.group is None and name not in options.segments and not modelled:
            yield from _repeated_id(case, name, column, errors)


def _standardised_errors(case: Case) -> Floats:
    """Out of fold, of even spread, and capped so that no outlier can sway them. NaN where never held out."""
    errors = (case.contest.target.y - case.held_out) / np.sqrt(np.abs(case.variance_at(case.held_out)))
    return errors.clip(*np.nanquantile(errors, [0.005, 0.995]))


def _date(case: Case, name: str, dates: np.ndarray, errors: Floats) -> Iterator[Suspect]:
    known = ~np.isnat(dates)
    if known.mean() < 0.9:
        return
    seconds = np.where(known, dates, dates[known].min()).astype("datetime64[s]").astype(float)
    tenths = np.unique(
        np.searchsorted(np.quantile(seconds, np.arange(1, 10) / 10), seconds), return_inverse=True
    )[1]
    yield Suspect(
        f"the folds mix earlier and later values of {case.label(name)}",
        "each period predicted from its past",
        f"If the model will predict later rows, set time = {name!r}.",
        replace(case.contest.sample, times=Times(seconds, str, numeric=True)),
        False,
        _intraclass(np.nan_to_num(errors), tenths)[0],
    )


def _repeated_id(case: Case, name: str, column: Column, errors: Floats) -> Iterator[Suspect]:
    """A column with many repeated values, whose rows share their errors or their predictors."""
    sample = case.contest.sample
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
    numbers = (sample.columns[one][known] for one in case.variables if sample.columns[one].dtype.kind == "f")
    nested = sum(bool((one == one[first]).all()) for one in numbers)  # measurements of the group, not the row
    # Whole numbers such as ages repeat too, but an ID's rows stand together.
    together = np.count_nonzero(np.diff(groups)) < levels
    subjects = named or (rows <= SUBJECT_SIZE * levels and bool(text or together or nested))
    correlation, p = _intraclass(errors[known], groups)
    clustered = correlation >= CLUSTERING and p < SIGNIFICANT / 10
    # With enough such measurements a model learns each group by heart, and leaves no error to share.
    if named or (clustered and (subjects or nested)) or 10 * nested > max(levels, 10):
        found = f"{case.label(name)} repeats {counted(levels, 'value')} over {counted(rows, 'row')}"
        if clustered:
            found += f", and rows that share one have similar errors (correlation {fixed(correlation, 2)})"
        codes = pd.factorize(values)[0]
        labels = np.where(pd.isna(column), codes.max() + 1 + sample.origins, codes)
        remedy = (
            f"If it identifies a subject or site and the model is for new ones, set group = {name!r}; "
            "otherwise it may be a missing predictor."
        )
        allowing = f"each value of {case.label(name)} kept in one fold"
        strength = correlation + named + bool(nested)
        yield Suspect(found, allowing, remedy, _grouped(sample, labels), clustered and subjects, strength)


def _intraclass(errors: Floats, groups: Ints) -> tuple[float, float]:
    """By one-way analysis of variance, with its p-value."""
    from scipy.special import fdtrc

    errors, sizes = errors - errors.mean(), np.bincount(groups)
    between = np.sum(np.bincount(groups, errors) ** 2 / sizes)
    df = len(sizes) - 1, len(errors) - len(sizes)
    ratio = between / df[0] / max((errors @ errors - between) / df[1], 1e-300)
    return float(np.nan_to_num((ratio - 1) / (ratio - 1 + sizes.mean()))), float(fdtrc(*df, ratio))
