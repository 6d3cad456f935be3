"""Would curves and interactions of the candidates' variables predict materially better?"""

from dataclasses import dataclass

import numpy as np

from selreport.checks.finding import SUSPICIOUS, finding, not_assessed
from selreport.checks.fitness.flexible import Challenger, challengers_of, used_terms
from selreport.checks.inputs import Case, yardstick
from selreport.checks.remedies import UNTESTED_FORM
from selreport.core.inference import one_sided
from selreport.errors import SelreportError
from selreport.numbers import percent
from selreport.record.findings import Benchmark, Check
from selreport.record.selection import Status
from selreport.validation.evidence import versus
from selreport.validation.units import UnitLosses

CAUTION, FAIL = 0.02, 0.05  # of the yardstick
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
        return one_sided((own - other) / self.losses.tie_errors(0)[1], len(self.losses.weights) - 1)


def check_challenger(case: Case) -> tuple[Check, Benchmark | None]:
    if case.residuals is None:
        why = "The penalised model has too many columns for its rows to support a larger one."
    elif (challengers := challengers_of(case, case.residuals)) is None:
        return not_assessed(
            "challenger", "There is no curve, interaction or variable to add that these rows could estimate."
        ), None
    elif challengers and (bouts := _bouts(case, challengers)):
        return _judge(case, min(bouts, key=lambda bout: (not bout.p < SIGNIFICANT, bout.ratio)))
    else:
        why = "These rows are too few to fit a more flexible model."
    return not_assessed("challenger", why, UNTESTED_FORM), None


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
    error, gap_se = own * bout.ratio, own * bout.losses.tie_errors(0)[1] / bout.losses.means[0]
    standing, gain = versus(error - own, gap_se, own), 1 - bout.ratio
    if standing == "better" and not bout.p < SIGNIFICANT:  # among few units, two standard errors are too few
        standing = "indistinguishable"
    explainable = max(case.baseline.losses.means[0], own) - error
    size = (own - error) / yardstick(own, explainable) if own > 0 else 0
    errors = (
        f"a cross-validated {case.error_name} of {case.error(error, own)} against {case.error(own, error)}"
    )
    if size > gain * 1.001 and size >= CAUTION:
        errors += f", which is {percent((own - error) / explainable)} of all that it gains on the baseline"
    status: Status = "pass"
    message = f"adding gentle curves and interactions brings no material gain, with {errors}."
    if standing == "better" and size >= CAUTION:
        status = "caution" if size < FAIL else "fail"
        message = f"A more flexible model in the candidates’ variables predicts better, with {errors}."
    elif size >= FAIL and bout.p < SUSPICIOUS:
        status, message = (
            "caution",
            f"The data are too few to be sure, but a more flexible model gives {errors}.",
        )
    elif size >= CAUTION:
        status = "not assessed" if size >= FAIL else "pass"
        message = f"curves and interactions give {errors}, but that gain could be chance."
    remedy = f"Add this candidate and compare again: {formula}"
    effect = f"share of {case.error_name} removed", case.reduction(error, own)
    benchmark = Benchmark(
        formula=formula, cv_mean=error, gap=error - own, gap_se=gap_se, versus_selected=standing
    )
    return finding("challenger", status, message, remedy, p=bout.p, effect=effect), benchmark
