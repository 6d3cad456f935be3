"""How many rows were lost to gaps, through whose columns, and do their outcomes differ?"""

import numpy as np

from selreport.arrays import Mask
from selreport.checks.finding import GRAVITY, SIGNIFICANT, finding
from selreport.checks.inputs import Case
from selreport.core.exclusions import TableRows
from selreport.core.inference import two_sided
from selreport.errors import listing
from selreport.numbers import counted, p_value, percent, sig
from selreport.record.findings import Check
from selreport.record.selection import Status
from selreport.validation.sealed import Sealed

CAUTION, FAIL = 0.2, 0.5  # of the rows
UNKNOWN = 0.1  # of the rows, lost without an outcome to compare
SHIFT = 0.05  # in the mean outcome: relative for a rate, else in standard deviations


def check_excluded_rows(case: Case, rows: TableRows, sealed: Sealed | None) -> Check:
    check = _lost(case, rows, "row")
    if not (sealed and sealed.rows and sealed.dropped):
        return check
    tested = _lost(case, sealed.rows, "test row")
    if GRAVITY.index(tested.status) < GRAVITY.index(check.status) or not check.effect:
        return tested
    also = f" Of the test rows, {percent(tested.effect)} were lost."
    return check.model_copy(update={"message": check.message + also})


def _lost(case: Case, rows: TableRows, noun: str) -> Check:
    formulas = case.contest.field.standing
    kept = rows.usable(formulas.values())
    lost, total = (rows.counts > 0) & ~kept, rows.counts.sum()
    if not lost.any():
        return finding("excluded-rows", "pass", "no row was lost to a gap.", effect=("share of rows lost", 0))
    share = rows.counts @ lost / total
    y = case.contest.target.observed(case.fit.design.formula.response, rows.all.columns)
    known = np.isfinite(y)
    comparison, p, shift = _compare(case, rows, np.where(known, y, 0), kept, lost & known)
    unknown = rows.counts @ (lost & ~known) / total
    if unknown >= UNKNOWN:
        comparison += f" In {unknown * total:,.0f} the outcome is unknown, so they may differ unseen."
    status: Status = "pass"
    if share >= CAUTION or unknown >= UNKNOWN or (p is not None and p < SIGNIFICANT and shift >= SHIFT):
        status = "fail" if share >= FAIL else "caution"

    sizes = {name: int(rows.counts @ gaps) for name, gaps in rows.gaps_of(formulas.values()).items()}
    columns = [
        f"{case.label(name)} ({sizes[name]:,})"
        for name in sorted(sizes, key=lambda n: -sizes[n])
        if sizes[name]
    ]
    cause = f"gaps in {listing(columns, 4)}" if columns else "a transform that is undefined there"
    message = (
        f"{share * total:,.0f} of {counted(total, noun)} ({percent(share)}) went unused because of {cause}."
    )
    remedy = "Find out why the values are missing, and state that the findings hold for complete rows only."
    own = case.contest.entries[case.index].candidate
    spare = rows.usable([formulas[own]]) & lost
    if rivals := [
        f"“{name}”" for name, formula in formulas.items() if (spare & ~rows.usable([formula])).any()
    ]:
        message += f" Only {listing(rivals, 3)} cannot use {rows.counts @ spare:,.0f} of them."
        remedy = (
            f"Refit without {listing(rivals, 3)} to get {counted(int(rows.counts @ spare), 'row')} back. "
            f"{remedy}"
        )
    return finding(
        "excluded-rows", status, message + comparison, remedy, p=p, effect=("share of rows lost", share)
    )


def _compare(
    case: Case, rows: TableRows, y: np.ndarray, kept: Mask, lost: Mask
) -> tuple[str, float | None, float]:
    """A sentence on the two sets' mean outcomes, its p-value, and how far the loss moves the overall mean."""
    if rows.counts @ lost < 2:
        return "", None, 0
    target, both = case.contest.target, kept | lost
    each = np.ones(len(y)) if rows.all.sampling is None else np.nan_to_num(rows.all.sampling)
    weights = rows.counts * each
    without, within, overall = (float(np.average(y, weights=weights * part)) for part in (lost, kept, both))
    variance = float(np.average((y - overall) ** 2, weights=weights * both))
    # The variance that the difference would have if rows were lost at random.
    spread = variance * sum((weights * each) @ part / (weights @ part) ** 2 for part in (lost, kept))
    p = float(two_sided((without - within) / np.sqrt(spread)))
    scale = np.sqrt(variance)
    if target.binomial or target.kind == "count":
        scale = min(scale, overall, 1 - overall if target.binomial else np.inf)
    show, what = (percent, "event rate") if target.binomial else (sig, f"mean {case.label(target.name)}")
    where = f"the {counted(float(rows.counts @ lost), 'lost row')}"
    if ((rows.counts > 0) & ~both).any():
        where += " with an outcome"
    sentence = f" The {what} is {show(without)} in {where} and {show(within)} in the rest ({p_value(p)})."
    return sentence, p, abs(overall - within) / scale
