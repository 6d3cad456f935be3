"""Might a candidate that could not be fitted have won?"""

from selreport.checks import Finding, check, finding
from selreport.core import FittedModel
from selreport.study.options import CheckCode
from selreport.validation import CVResults, HeldOut, Validator


@check("lost-candidate")
def lost_candidate(
    model: FittedModel,
    held_out: HeldOut,
    results: CVResults,
    validator: Validator,
    findings: dict[CheckCode, Finding],
) -> Finding:
    def could_not_win(name: str) -> bool:
        response, learner = results.response, results.learners.get(name)
        formula = validator.candidates.formulas[name]
        if validator.candidates.options.exposure:  # a confounder matters however the candidate fits
            return set(formula.variables) <= set(model.formula.variables)
        # One that failed only in some fold has a fit to all rows.
        if learner and all(
            response.mean(response.losses(step.fitted)) > held_out.loss for step in learner.steps
        ):
            return True
        alike = formula.response == model.formula.response and validator.families[name] == model.family
        return alike and set(formula.variables) <= set(model.step.variables) and findings["challenger"].status == "pass"

    missed = [name for name in results.failures if not could_not_win(name)]
    return finding(
        "caution" if missed else "pass", effect=len(missed), missed=missed, failures=results.failures
    )
