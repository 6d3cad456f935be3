"""How long the rows were followed, and their survival curves."""

from typing import cast

import numpy as np

from selreport.arrays import Floats, sums_by
from selreport.core import FittedModel
from selreport.core.censoring import KaplanMeier
from selreport.core.survival import Survival, checked_follow_up, usual_horizon
from selreport.findings.description import FEWEST_ROWS, Strata, split_by
from selreport.findings.metrics.ranking import large_ties
from selreport.record.description import Stratum
from selreport.record.survival import FollowUp, HazardDrift, HazardTest, SurvivalCurve
from selreport.validation import HeldOut
from selreport.validation.summary import Summary

STEPS, HEIGHTS = 100, 200  # of the grid on which a curve is kept
MOST_TICKS = 6


def describe_follow_up(
    summary: Summary,
    model: FittedModel,
    held_out: HeldOut,
    tests: list[HazardTest],
    drift: HazardDrift | None,
) -> FollowUp:
    response, exposure = cast(Survival, summary.results.response), summary.options.exposure
    follow_up, weights, left = response.follow_up, response.case_weights, model.formula.response
    times, status = follow_up.T
    groups = split_by(model, summary.validator.sample, exposure) if exposure else _by_risk(model, held_out)
    # The curves end where few rows are left, since their tails would be noise, and single rows.
    end = max(response.horizon, np.sort(times)[-min(len(times), max(FEWEST_ROWS, len(times) // 50))])
    gap = next(
        one
        for one in 10 ** np.floor(np.log10(end / 10)) * np.array([1, 2, 5, 10, 20])
        if end < one * MOST_TICKS
    )
    ticks = np.array([float(f"{gap * count:.6g}") for count in range(int(end / gap) + 1)])
    step = float(f"{end / STEPS:.2g}")

    def curve(group: Stratum, own: Floats, its_weights: Floats) -> SurvivalCurve:
        fit, ends = KaplanMeier.of(own, its_weights), np.sort(own[:, 0])
        grid = step * np.arange(int(min(end, ends[-FEWEST_ROWS]) / step) + 1)
        return SurvivalCurve(
            group=group,
            events=own[:, 1].sum(),
            median=fit.median,
            survival=(np.floor(fit.at(grid) * HEIGHTS + 0.500001) / HEIGHTS).tolist(),
            at_risk=(len(ends) - np.searchsorted(ends, ticks)).tolist(),
        )

    return FollowUp(
        time=left.parts[0].name,
        events=status.sum(),
        events_by_horizon=response.y.sum(),
        censored_early=np.sum((status == 0) & (times < response.horizon)),
        median_follow_up=KaplanMeier.of(np.column_stack([times, 1 - status]), weights).median,
        longest=float(f"{times.max():.2g}"),
        median_survival=KaplanMeier.of(follow_up, weights).median,
        usual_horizon=response.horizon == usual_horizon(checked_follow_up(left, summary.complete)),
        censoring_by=response.censoring_by,
        curves_by=exposure,
        step=step,
        ticks=ticks.tolist(),
        curves=[
            curve(one, follow_up[rows], weights[rows]) for one, rows in groups if one.rows >= FEWEST_ROWS
        ],
        hazard_tests=tests,
        drift=drift,
    )


def _by_risk(model: FittedModel, held_out: HeldOut) -> Strata:
    """Thirds of the held-out rows. Those that the model cannot tell apart stay together."""
    scored = held_out.scored
    risks = 100 * held_out.mean[scored]
    ties = large_ties(model.step.fitted[scored], np.ones(len(risks)), held_out.units.copies.take(scored))
    risks = np.where(ties > 0, (sums_by(ties, risks) / np.bincount(ties).clip(1))[ties], risks)
    _, places, sizes = np.unique(risks, return_inverse=True, return_counts=True)
    thirds = (3 * (sizes.cumsum() - sizes / 2) // len(risks))[places]
    groups: Strata = []
    for third in np.unique(thirds):
        rows, own = scored.copy(), risks[thirds == third]
        rows[scored] = thirds == third
        low, high = (float(f"{end:.2g}") for end in (own.min(), own.max()))
        groups.append((Stratum(kind="range", rows=len(own), above=low, up_to=high), rows))
    return groups if groups[1:] else [(Stratum(kind="all", rows=len(scored)), scored | True)]
