"""Would curves and interactions of the same variables predict materially better?"""

from dataclasses import dataclass

import numpy as np

from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding, not_assessed
from selreport.diagnostics.flexible import Challenger, challengers_of, used_terms
from selreport.errors import SelreportError
from selreport.fitting.inference import one_sided
from selreport.record.findings import Benchmark, Check
from selreport.record.selection import Status
from selreport.resampling.units import UnitLosses
from selreport.selection.evidence import versus

CAUTION, FAIL = 0.02, 0.05  # of the loss
SIGNIFICANT = 0.025  # one-sided; a needless term costs error, which more than offsets trying up to four
_ALL_REPEATS = 20_000  # rows


@dataclass(frozen=True)
class Bout:
    """The defended terms' losses, then a challenger's."""

    challenger: Challenger
    losses: UnitLosses

    @property
    def ratio(self) -> float:
        return float(self.losses.means[1] / self.losses.means[0])

    @property
    def p(self) -> float:
        own, other = self.losses.means
        return one_sided((own - other) / self.losses.errors(0)[1], len(self.losses.weights) - 1)


def check_challenger(case: Case) -> tuple[Check, Benchmark | None]:
    why = "The penalised model has too many columns for its rows to support a larger one."
    if case.residuals is not None:
        challengers = challengers_of(case, case.residuals)
        if bouts := _bouts(case, challengers) if challengers else []:
            return _judge(case, min(bouts, key=lambda bout: (not bout.p < SIGNIFICANT, bout.ratio)))
        why = "There is no curve or interaction to add, or these rows are too few to fit one."
    return not_assessed("challenger", why), None


def _bouts(case: Case, challengers: list[Challenger]) -> list[Bout]:
    """Of the challengers that can be fitted."""
    contest = case.contest
    formulas = {str(place): challenger.formula for place, challenger in enumerate(challengers)}
    if case.fit.origin != "formula":
        # The terms were chosen on all rows, which flatters any formula made of them. So both sides get them.
        formulas["own"] = case.fit.design.formula.with_terms(used_terms(case)).text
    splits = contest.splits if len(contest.sample) <= _ALL_REPEATS else contest.splits.first_repeat()
    try:
        side = contest.side_contest({name: case.model(text) for name, text in formulas.items()}, splits)
    except SelreportError:
        return []
    own = side.row_losses[-1]
    if case.fit.origin == "formula":
        losses = contest.target.losses(contest.predicted(case.index)[: splits.repeats])
        own = np.where(splits.scored, losses.mean(axis=0), 0)
    bouts = [
        Bout(challenger, contest.paired(own, side.row_losses[place], challenger.judged_on))
        for place, challenger in enumerate(challengers)
    ]
    return [bout for bout in bouts if np.isfinite(bout.ratio)]


def _judge(case: Case, bout: Bout) -> tuple[Check, Benchmark]:
    own, formula = case.contest.losses.means[case.index], bout.challenger.formula
    if not np.isclose(bout.losses.means[0], own, rtol=1e-9, atol=0):
        case.approximate(
            "The challenger is compared with the defended terms on part of the rows or repeats, or with "
            "those terms held fixed; its error is the defended model's times the ratio found there."
        )
    error, gap_se = own * bout.ratio, own * bout.losses.errors(0)[1] / bout.losses.means[0]
    standing, gain = versus(error - own, gap_se, own), 1 - bout.ratio
    if standing == "better" and not bout.p < SIGNIFICANT:  # among few units, two standard errors are too few
        standing = "indistinguishable"
    status: Status = (
        "pass" if standing != "better" or gain < CAUTION else "caution" if gain < FAIL else "fail"
    )
    errors = f"a cross-validated {case.error_name} of {case.error(error)} against {case.error(own)}"
    if status != "pass":
        message = (
            "A model with curves or interactions in the candidates’ variables predicts better, with "
            f"{errors}."
        )
    elif gain >= CAUTION:
        message = f"curves and interactions give {errors}, but that gain could be chance."
    else:
        message = f"adding curves and interactions brings no material gain, with {errors}."
    remedy = f"Add this candidate and compare again: {formula}"
    effect = f"share of {case.error_name} removed", case.reduction(error, own)
    benchmark = Benchmark(
        formula=formula, cv_mean=error, gap=error - own, gap_se=gap_se, versus_selected=standing
    )
    return finding("challenger", status, message, remedy, p=bout.p, effect=effect), benchmark
