"""Might a candidate that could not be fitted have won?"""

from selreport.checks.finding import finding
from selreport.checks.inputs import Case
from selreport.errors import listing
from selreport.numbers import counted
from selreport.record.findings import Check


def check_lost_candidate(case: Case, challenger: Check) -> Check:
    failures = case.contest.failures
    open_ = [name for name in failures if not _could_not_win(case, name, challenger)]
    effect = "unfitted candidates that might have won", len(open_)
    if not open_:
        message = "every candidate was fitted and scored."
        if failures:
            message = (
                f"{counted(len(failures), 'candidate')} could not be scored, but either fits worse even in "
                "sample or offers nothing that the challenger did not try."
            )
        return finding("lost-candidate", "pass", message, effect=effect)
    names = listing([f"“{name}”" for name in open_], 3)
    message = (
        f"The comparison lacks {names}, which might have won. “{open_[0]}” was set aside because "
        f"{failures[open_[0]]}."
    )
    remedy = f"Mend {names} and compare again, or withdraw {'them' if open_[1:] else 'it'} and say why."
    return finding("lost-candidate", "caution", message, remedy, effect=effect)


def _could_not_win(case: Case, name: str, challenger: Check) -> bool:
    contest, own = case.contest, case.fit.design.formula
    if learner := contest.bench.learners.get(name):  # it has a fit, and failed in some fold
        fitted = (contest.target.mean(contest.target.losses(step.fitted)) for step in learner.steps)
        if all(loss > contest.losses.means[case.index] for loss in fitted):
            return True
    formula = contest.field.formulas[name]
    alike = formula.response == own.response and contest.target.families[name] == case.fit.outcome.family
    return alike and set(formula.variables) <= set(case.variables) and challenger.status == "pass"
