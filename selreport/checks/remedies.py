"""Ways out that several checks offer, each only where it applies."""

from selreport.checks.inputs import Case

UNTESTED_FORM = "State that nothing tested the model's form, and confirm it on a test set or on more rows."


def shrinking(case: Case) -> str:
    """Continues "Use fewer terms"."""
    family = case.fit.outcome.family
    if case.fit.origin == "penalty":
        return " or a stronger penalty"
    return " or a Ridge penalty" if family.link.name == family.canonical else ""


def skewed_scale(case: Case) -> str | None:
    """How to model a right-skewed outcome that is fitted as it stands."""
    response, outcome = case.fit.design.formula.response, case.fit.outcome
    if outcome.family.name != "gaussian" or response.scale is None or response.scale.function != "identity":
        return None
    if outcome.y.min() < 0:
        return None
    if outcome.y.min() > 0:
        return f"log({response.typed}) on the left, or family = 'gamma'"
    return f"sqrt({response.typed}) on the left" if (outcome.y % 1).any() else "family = 'negbin'"


def rival_outcome(case: Case) -> int | None:
    """The best candidate that has another family or response scale."""
    contest = case.contest
    others = [index for index in contest.fitted if not case.same_outcome(index)]
    return min(others, key=contest.merit.__getitem__, default=None)
