"""Can the variables' effects be told apart?"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import Case
from selreport.core.basis import triangular_factor
from selreport.core.residuals import Residuals
from selreport.errors import listing
from selreport.formula import DesignTerm
from selreport.models.glm.prediction import aliases
from selreport.numbers import counted, sig
from selreport.record.findings import Check

CAUTION = 10.0


def check_collinearity(case: Case) -> Check:
    if case.fit.origin != "penalty" and np.isnan(case.fit.coefficients).any():
        return _aliased(case)
    if case.contest.options.goal != "explanation":
        return not_assessed(
            "collinearity", "It blurs single coefficients but not predictions, and the goal is prediction."
        )
    if case.residuals is None or case.fit.origin == "penalty":
        return not_assessed("collinearity", "A penalty shares an effect among correlated columns by design.")
    # A variable and its own square are collinear by construction, as is an interaction with its margins.
    by_variable: dict[str, list[DesignTerm]] = defaultdict(list)
    for term in case.fit.design.terms:
        if not term.margins:
            by_variable[", ".join(map(case.label, term.variables))].append(term)
    inflation = {name: gvif ** (1 / df) for name, (gvif, df) in gvifs(case.residuals, by_variable).items()}
    if not inflation:
        return not_assessed("collinearity", "It needs an intercept and at least two variables.")
    worst = sorted(inflation, key=lambda name: -np.float32(inflation[name]))  # two variables tie exactly
    high = [name for name in worst if inflation[name] >= CAUTION]
    largest = inflation[worst[0]]
    message = f"the largest variance inflation factor is {sig(largest)}, for {worst[0]}."
    if high:
        message = f"The separate effects of {listing(high)} are poorly determined: {message}"
    remedy = (
        "Keep one of the overlapping variables or combine them, and do not interpret their coefficients "
        "singly."
    )
    return finding("collinearity", "caution" if high else "pass", message, remedy, effect=("VIF", largest))


def _aliased(case: Case) -> Check:
    """The limit of collinearity, which a VIF of the remaining columns no longer shows."""
    design, found = case.fit.design, aliases(case.fit)
    owners = {
        column: case.label(term.name) for term in design.terms for column in design.columns[term.columns]
    }
    terms = list(dict.fromkeys(owners[alias.term] for alias in found))
    others = (owners.get(column) for alias in found for column in alias.equals)
    causes = [name for name in dict.fromkeys(others) if name and name not in terms]
    whole = len(found) == sum(owner in terms for owner in owners.values())
    names, dropped = listing(terms), counted(len(found), "column")
    message = (
        f"The effect of {names} cannot be estimated in full: in these rows, {dropped} had nothing to add."
    )
    remedy = f"Simplify {names} or merge sparse levels, and do not read the remaining coefficients singly."
    if whole and causes:
        message = (
            f"The effect of {names} cannot be estimated, since it follows exactly from {listing(causes)}."
        )
        remedy = f"Remove {names}; the coefficients beside it now carry its effect."
    return finding("collinearity", "caution", message, remedy, effect=("aliased columns", len(found)))


def gvifs(residuals: Residuals, groups: Mapping[str, list[DesignTerm]]) -> dict[str, tuple[float, int]]:
    """Fox and Monette's generalised VIF of each group of terms, and its degrees of freedom."""
    places = {
        name: np.concatenate(list(map(residuals.basis.places, terms))) for name, terms in groups.items()
    }
    members = {name: own for name, own in places.items() if len(own)}
    if len(members) < 2 or not residuals.fit.design.formula.intercept:
        return {}
    # The intercept is the first axis of the basis, so leaving that axis out centres every column.
    columns = np.linalg.inv(residuals.basis.transform)[1:, np.concatenate(list(members.values()))]
    factor = triangular_factor(columns / np.linalg.norm(columns, axis=0))
    inverse, start, found = np.linalg.inv(factor), 0, {}
    for name, own in members.items():
        part = slice(start, start := start + len(own))
        volumes = (np.linalg.svd(block, compute_uv=False) for block in (factor[:, part], inverse[part]))
        found[name] = float(np.exp(2 * sum(np.log(volume).sum() for volume in volumes))), len(own)
    return found
