"""The table that describes the analysed rows."""

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask, thinned
from selreport.core import Copies, FittedModel, Response, Sample
from selreport.core.response import spell
from selreport.data import Column, clock
from selreport.findings.prepared import present, with_gap_level
from selreport.formula.gaps import GAP
from selreport.numbers import decimals
from selreport.record.description import DescribedVariable, Description, Line, Stratum

MOST_LINES = 40
MOST_LEVELS = 6
MOST_STRATA = 4
FEWEST_ROWS = 5  # a summary of fewer would be nearly the rows themselves
SKEWED = 1  # beyond this skewness a mean and SD mislead

Strata = list[tuple[Stratum, Mask]]


def describe_data(model: FittedModel, response: Response, sample: Sample, by: str | None) -> Description:
    """Split by the column `by`, or else by a binary outcome. Counts of rows are never weighted."""
    outcome: Column = response.y
    if response.levels:
        outcome, by = (
            pd.Categorical.from_codes(response.y.argmax(axis=1), pd.Index(response.levels)),
            by or response.name,
        )
    elif response.event is not None:
        outcome = pd.Categorical.from_codes(response.y.astype(int), _outcome_levels(model, response, sample))
        by = by or response.name
    left, shown = model.formula.response, response.name
    if response.event is None and left.scale and sample.columns[left.variables[0]].dtype.kind == "f":
        shown, outcome = left.variables[0], sample.columns[left.variables[0]]  # in its own units
    columns = {shown: outcome}
    if (follow_up := model.outcome.follow_up) is not None:
        status = pd.Categorical.from_codes(follow_up[:, 1].astype(int), pd.Index(["censored", "event"]))
        shown = left.parts[0].name
        columns = {shown: follow_up[:, 0]} | {part.name: status for part in left.parts[1:]}
    columns |= {name: sample.columns[name] for name in model.step.variables}
    factors, copies = _factors(model), sample.copies
    strata: Strata = [(Stratum(kind="all", rows=copies.total), np.ones(len(sample), dtype=bool))]
    if by is not None:
        known = ~sample.filled([by])
        split = _as_described(
            (columns.pop(by) if by in columns else sample.columns[by])[known], by in factors
        )
        for stratum, part in _split(split, copies.take(known)):
            strata.append((stratum, rows := known.copy()))
            rows[known] = part
        if not known.all():
            strata.append((Stratum(kind="missing", rows=copies.count(~known)), ~known))

    variables: list[DescribedVariable] = []
    for name, column in columns.items():
        seen: Mask | slice = ~sample.gaps[name] if name in sample.gaps else slice(None)  # no filled value
        column, own = column[seen], [(one, rows[seen]) for one, rows in strata]
        if name != shown or response.event is not None:
            column = _as_described(column, name in factors)
        if isinstance(column, pd.Categorical):
            described = _levels(name, column, own, model.outcome.shares[seen], copies.take(seen))
        else:
            sampling = None if response.sampling is None else response.sampling[seen]
            described = _numbers(name, column, own, sampling, copies.take(seen))
        if sum(len(one.lines) for one in [*variables, described]) > MOST_LINES:
            break
        variables.append(described)
    return Description(
        by=by, strata=[one for one, _ in strata], variables=variables, left_out=len(columns) - len(variables)
    )


def split_by(model: FittedModel, sample: Sample, name: str) -> Strata:
    """The rows by a variable, as the table splits them."""
    return _split(_as_described(sample.columns[name], name in _factors(model)), sample.copies)


def _outcome_levels(model: FittedModel, response: Response, sample: Sample) -> pd.Index:
    values = model.formula.response.evaluate(sample.columns)
    return pd.Index([spell(values[int(response.y.argmin())]), response.event])


def _factors(model: FittedModel) -> set[str]:
    """The columns whose own values the model takes as levels."""
    calls = (one for one in model.formula.expressions if one.kind == "call")
    inputs = (
        call.args[0] for call in calls if call.value in ("factor", "ordered", "C", "relevel", "addNA", "lump")
    )
    return {one.value for one in inputs if one.kind == "column"}


def _as_described(column: Column, is_factor: bool) -> Column:
    """Levels for a factor, and for a number that takes two values."""
    if isinstance(column, pd.Categorical):
        return with_gap_level(column.rename_categories(str).remove_unused_categories())
    if column.dtype.kind == "M":
        return clock(np.asanyarray(column)).astype("datetime64[D]")
    known = present(column)
    if is_factor or (len(set(known[thinned(len(known), 100)])) <= 2 and len(pd.unique(known)) <= 2):
        codes, values = pd.factorize(column, sort=True)
        names = [spell(value) for value in values.tolist()]
        levels = pd.Categorical(np.array([*names, None])[codes], categories=list(dict.fromkeys(names)))
        return with_gap_level(levels)
    return column


def _commonest(column: pd.Categorical, most: int, copies: Copies) -> Ints:
    """The codes of all levels if there is room, or else of the commonest, leaving one place for the rest."""
    sizes = copies.tally(column.codes)
    return np.sort(np.argsort(-sizes, kind="stable")[: most - (len(sizes) > most)])


def _split(column: Column, copies: Copies) -> Strata:
    if (gaps := pd.isna(column)).any():
        strata = [(Stratum(kind="level", rows=copies.count(gaps), level=GAP), gaps)]
        for one, among in reversed(_split(column[~gaps], copies.take(~gaps))):
            rows = ~gaps
            rows[~gaps] = among
            strata.insert(0, (one, rows))
        return strata
    if isinstance(column, np.ndarray) and (column.dtype.kind == "M" or len(pd.unique(column)) <= MOST_STRATA):
        column = _date_thirds(column) if column.dtype.kind == "M" else _as_described(column, True)
    if isinstance(column, pd.Categorical):
        kept = _commonest(column, MOST_STRATA, copies)
        strata = [
            (Stratum(kind="level", rows=copies.count(rows), level=column.categories[code]), rows)
            for code in kept
            for rows in [column.codes == code]
        ]
        rest = ~np.isin(column.codes, kept)
        return [*strata, (Stratum(kind="others", rows=copies.count(rest)), rest)] if rest.any() else strata
    cuts, places = _thirds(np.asarray(column), copies)
    return [
        (Stratum(kind="range", rows=copies.count(places == place), above=above, up_to=up_to), places == place)
        for place, (above, up_to) in enumerate(zip([None, *cuts], [*cuts, None], strict=True))
    ]


def _thirds(values: Floats, copies: Copies) -> tuple[list[float], Ints]:
    """The cuts, rounded as they are shown, and each row's part. Ties may leave only two parts."""
    ordered, its_copies = copies.in_order(values)
    cuts = ordered[its_copies.rows_of(np.array([1, 2]) * (copies.total - 1) // 3)]
    cuts = cuts.round(decimals(cuts[1] - cuts[0] or copies.std(values), 2))
    cuts = np.unique(cuts[(values.min() <= cuts) & (cuts < values.max())])
    if not len(cuts):
        cuts = values[values < values.max()].max(keepdims=True)
    return cuts.tolist(), np.searchsorted(cuts, values)


def _date_thirds(dates: Column) -> pd.Categorical:
    days = pd.Series(dates)
    parts = days.groupby(pd.qcut(days, 3, labels=False, duplicates="drop").fillna(0))
    return pd.Categorical(parts.transform("min").astype(str) + " to " + parts.transform("max").astype(str))


def _levels(
    name: str, column: pd.Categorical, strata: Strata, shares: Floats, copies: Copies
) -> DescribedVariable:
    count, kept = len(column.categories), _commonest(column, MOST_LEVELS, copies)
    # Of two levels, one says all.
    members = {column.categories[code]: [code] for code in (kept[1:] if count == 2 else kept)}
    if count > len(kept):
        members[None] = np.setdiff1d(np.arange(count), kept).tolist()
    tallies = [
        [
            copies.take(rows).tally(column.codes[rows], count),
            np.bincount(column.codes[rows], shares[rows], count),
        ]
        for _, rows in strata
    ]
    lines = [
        Line(
            level=level,
            cells=[
                [counts[codes].sum(), _rounded(100 * weighted[codes].sum() / weighted.sum(), 1)]
                if counts.sum() >= FEWEST_ROWS
                else []
                for counts, weighted in tallies
            ],
        )
        for level, codes in members.items()
    ]
    return DescribedVariable(name=name, summary="shares", decimals=1, level_count=count, lines=lines)


def _numbers(
    name: str, column: np.ndarray, strata: Strata, sampling: Floats | None, copies: Copies
) -> DescribedVariable:
    if not (known := ~pd.isna(column)).all():
        column, sampling = column[known], None if sampling is None else sampling[known]
        strata, copies = [(one, rows[known]) for one, rows in strata], copies.take(known)
    values, is_date = column.astype(float, copy=False), column.dtype.kind == "M"
    sd = float(copies.std(values))
    standard = (values - copies.mean(values)) / (sd or 1)
    # Where most rows share one value, as in a count that is mostly zero, its quartiles would say nothing.
    skewed = is_date or (
        abs(copies.mean(standard**2 * standard)) > SKEWED
        and np.ptp(copies.quantile(values, [0.25, 0.75])) > 0
    )

    def summarise(rows: Mask) -> Floats:
        part, weights = values[rows], None if sampling is None else sampling[rows]
        own = copies.take(rows)
        if skewed and weights is None:
            return np.asarray(own.quantile(part, [0.5, 0.25, 0.75]))
        if skewed:
            return np.quantile(part, [0.5, 0.25, 0.75], weights=weights, method="inverted_cdf")
        mean = np.average(part, weights=(weights := own.counts if weights is None else weights))
        return np.array(
            [mean, np.sqrt(np.average((part - mean) ** 2, weights=weights) / (1 - 1 / own.total))]
        )

    cells = [summarise(rows) if copies.count(rows) >= FEWEST_ROWS else np.empty(0) for _, rows in strata]
    spread = (float(np.ptp(cells[0])) if skewed and len(cells[0]) else 0) or sd
    places = decimals(spread, 3 if spread >= 10 else 2) if spread else 0
    if is_date or (skewed and not (np.concatenate(cells) % 1).any()):
        places = 0
    return DescribedVariable(
        name=name,
        summary="date" if is_date else "median" if skewed else "mean",
        decimals=places,
        level_count=0,
        lines=[Line(cells=[[_rounded(value, places) for value in cell] for cell in cells])],
    )


def _rounded(value: float, places: int) -> float:
    """First to twelve digits, so that a value half-way between two falls the same way on every machine."""
    return round(float(f"{value:.12g}"), places)
