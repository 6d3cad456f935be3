"""Charts of what changes when the data do: the coefficients, and the choice itself."""

import numpy as np
from matplotlib.axes import Axes

from selreport.numbers import percent
from selreport.record.findings import CoefficientSpread, Stability
from selreport.record.results import Record
from selreport.report.display import Display
from selreport.report.figures import style
from selreport.report.figures.style import BLUE, ORANGE, Charts

VISIBLE = 0.05  # of a coefficient: a smaller range across folds is drawn as a dot


def draw(record: Record, display: Display) -> Charts:
    stability = record.stability
    spreads = [spread for spread in stability.coefficients if spread.estimate]
    if any(one.fold_high - one.fold_low >= VISIBLE * abs(one.estimate) for one in spreads):
        yield "stability", _coefficients(spreads, display)
    # A choice that never changes is one full bar and two flat lines, which a sentence says better.
    if stability.other_term_shares or len(stability.subsample_shares | stability.seed_shares) > 1:
        yield "shares", _shares(stability)
    if any(run.same < 1 for run in stability.perturbations):
        runs = stability.perturbations
        axes = style.chart("With fewer data", "Share of the data removed", "Share of runs")
        style.key(axes, ("● same pick", BLUE), ("□ materially different", ORANGE))
        steps = range(len(runs))
        axes.plot(steps, [run.same for run in runs], "o-", color=BLUE)
        axes.plot(steps, [run.different for run in runs], "s--", color=ORANGE, markerfacecolor="white")
        axes.set_xticks(steps, [percent(run.removed) for run in runs])
        axes.set_ylim(-0.06, 1.06)
        style.share_ticks(axes.yaxis)
        yield "perturbation", axes


def _coefficients(spreads: list[CoefficientSpread], display: Display) -> Axes:
    shown = sorted(spreads, key=lambda one: -abs((one.fold_high - one.fold_low) / one.estimate))[:11]
    names = [display.term(spread.term) for spread in shown]
    axes = style.listed_chart("Coefficients across folds", "Relative to the fit on all rows", names)
    ends = np.clip([np.divide([item.fold_low, item.fold_high], item.estimate) for item in shown], -3, 5)
    style.guide(axes, x=1)
    axes.axvline(0, color=ORANGE, linewidth=0.8)
    lines = np.arange(len(shown))
    style.strokes(axes, ends[:, 0], lines, ends[:, 1], lines, linewidth=2.5, solid_capstyle="round")
    axes.set_xlim(min(0, ends.min()) - 0.1, max(1.5, ends.max()) + 0.1)
    return axes


def _shares(stability: Stability) -> Axes:
    others = {f"{name}, other terms": share for name, share in stability.other_term_shares.items()}
    shares, seeds = stability.subsample_shares | others, stability.seed_shares
    names = sorted(shares | seeds, key=lambda name: -shares.get(name, 0) - seeds.get(name, 0))[:8]
    axes = style.listed_chart("Who wins on a rerun", "Share of reruns won", names)
    style.bars(axes, [shares.get(name, 0) for name in names])
    if seeds:
        axes.plot([seeds.get(name, 0) for name in names], range(len(names)), "D", color=ORANGE, mfc="white")
        style.key(axes, ("■ subsamples", BLUE), ("◇ new folds", ORANGE))
    axes.set_xlim(-0.02, 1.03)
    style.share_ticks(axes.xaxis)
    return axes
