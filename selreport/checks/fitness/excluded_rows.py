"""How many rows were lost to gaps, through whose columns, and do their outcomes differ?"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from selreport.arrays import Floats, Mask
from selreport.checks import GRAVITY, SIGNIFICANT, Finding, Status, check, finding
from selreport.core import Response, Sample, two_sided
from selreport.core.censoring import risk_by
from selreport.core.exclusions import TableRows
from selreport.core.survival import Survival, read_follow_up
from selreport.formula import Formula
from selreport.validation import CVResults
from selreport.validation.candidates import CandidateSet
from selreport.validation.sealed import SealedRows

CAUTION, FAIL = 0.2, 0.5  # of the rows
UNKNOWN = 0.1  # of the rows, lost without an outcome to compare
SHIFT = 0.05  # in the mean outcome: relative for a rate, else in standard deviations
MOSTLY_FILLED = 0.5  # of one variable's values


@check("excluded-rows")
def excluded_rows(
    results: CVResults,
    index: int,
    candidates: CandidateSet,
    rows: TableRows,
    sealed: SealedRows | None,
    sample: Sample,
) -> Finding:
    found = _lost_anywhere(results, index, candidates, rows, sealed)
    shares = {name: sample.gaps[name].mean() for name in results.predictors(index) if name in sample.gaps}
    emptiest = max(shares.items(), key=lambda pair: pair[1], default=None)
    mostly = emptiest if emptiest and emptiest[1] >= MOSTLY_FILLED else None
    facts = {"kept": sample.filled(sample.gaps).sum(), "mostly_filled": mostly, "loses": found.is_open}
    return replace(
        found, status="caution" if mostly and not found.is_open else found.status, facts=found.facts | facts
    )


def _lost_anywhere(
    results: CVResults, index: int, candidates: CandidateSet, rows: TableRows, sealed: SealedRows | None
) -> Finding:
    lost_from = partial(_lost, candidates.remaining, results.entries[index].candidate, results.response)
    found = lost_from(rows)
    if not (sealed and sealed.rows and sealed.dropped):
        return found
    tested = lost_from(sealed.rows)
    if GRAVITY.index(tested.status) < GRAVITY.index(found.status) or not found.effect:
        return replace(tested, facts=tested.facts | {"of_test": True})
    return replace(found, facts=found.facts | {"test_share": tested.effect})


def _lost(formulas: Mapping[str, Formula], own: str, response: Response, rows: TableRows) -> Finding:
    kept = rows.usable(formulas.values())
    lost, total = (rows.counts > 0) & ~kept, rows.counts.sum()
    if not lost.any():
        return finding("pass", effect=0)
    if isinstance(response, Survival):
        y, risks = _pseudo_values(response, formulas[own], rows, kept, lost)
    else:
        y, risks = response.observed(formulas[own], rows.all.columns), None
    columns = np.atleast_2d(y.T)  # one for each class, if there are classes
    share, known = rows.counts @ lost / total, np.isfinite(columns[0])
    unknown = rows.counts @ (lost & ~known)
    compared = {
        one.event: _compare(one, rows, np.where(known, own, 0), kept, lost & known)
        for one, own in zip(response.each_class(), columns, strict=True)
    }
    event, (means, p, shift) = min(compared.items(), key=lambda pair: np.float32(pair[1][1] or 0))
    p = p and p * len(compared)
    status: Status = "pass"
    if (
        share >= CAUTION
        or unknown / total >= UNKNOWN
        or (p is not None and p < SIGNIFICANT and shift >= SHIFT)
    ):
        status = "fail" if share >= FAIL else "caution"
    sizes = {name: int(rows.counts @ gaps) for name, gaps in rows.gaps_of(formulas.values()).items()}
    spare = rows.usable([formulas[own]]) & lost
    others = [gaps for name, gaps in rows.gaps_of(formulas.values()).items() if name not in rows.fillable]
    fillable = [gaps for name, gaps in rows.gaps_of(formulas.values()).items() if name in rows.fillable]
    return finding(
        status,
        p=p,
        effect=share,
        total=total,
        gaps=sorted(((name, size) for name, size in sizes.items() if size), key=lambda gap: -gap[1]),
        rivals=[name for name, formula in formulas.items() if (spare & ~rows.usable([formula])).any()],
        spare=rows.counts @ spare,
        fillable=rows.counts @ (lost & np.any(fillable, axis=0) & ~np.any(others, axis=0)),
        means=means if risks is None else risks if means and np.isfinite(risks).all() else None,
        compared=rows.counts @ (lost & known),
        unknown=unknown,
        many_unknown=unknown / total >= UNKNOWN,
        of_test=False,
        test_share=None,
        **({"of_class": event} if response.levels else {}),
    )


def _pseudo_values(
    response: Survival, formula: Formula, rows: TableRows, kept: Mask, lost: Mask
) -> tuple[Floats, list[float]]:
    """Each row's part in the risk, which a censored row has too; and the lost and the kept rows' risks."""
    follow_up = read_follow_up(formula.response, rows.all.columns)
    weights = rows.counts * (1 if rows.all.sampling is None else np.nan_to_num(rows.all.sampling))
    known, y = np.isfinite(follow_up).all(axis=1) & (weights > 0), np.full(len(kept), np.nan)
    risk, influence = risk_by(follow_up[known], weights[known], response.horizon)
    y[known] = risk + influence * weights[known].sum() / weights[known]
    parts = (lost & known, kept & known)
    return y, [
        risk_by(follow_up[one], weights[one], response.horizon)[0] if one.any() else np.nan for one in parts
    ]


def _compare(
    response: Response, rows: TableRows, y: Floats, kept: Mask, lost: Mask
) -> tuple[tuple[float, float] | None, float | None, float]:
    """The lost and the kept rows' mean outcomes, their p-value, and how far the overall mean moves."""
    if rows.counts @ lost < 2:
        return None, None, 0
    both = kept | lost
    each = np.ones(len(y)) if rows.all.sampling is None else np.nan_to_num(rows.all.sampling)
    weights = rows.counts * each
    without, within, overall = (float(np.average(y, weights=weights * part)) for part in (lost, kept, both))
    variance = float(np.average((y - overall) ** 2, weights=weights * both))
    # The variance that the difference would have if rows were lost at random.
    spread = variance * sum((weights * each) @ part / (weights @ part) ** 2 for part in (lost, kept))
    p = float(two_sided((without - within) / np.sqrt(spread)))
    scale = np.sqrt(variance)
    if response.is_rate:
        scale = min(scale, response.rarer(np.asarray(overall)))
    return (without, within), p, abs(overall - within) / scale
