"""Can the variables' effects be told apart?"""

from collections import defaultdict

import numpy as np

from selreport.checks import EXPLANATION, Finding, check, finding, not_assessed
from selreport.core import FittedModel
from selreport.findings.classical import gvifs
from selreport.formula import DesignTerm
from selreport.study import Options

CAUTION = 10.0


@check("collinearity", "contenders", requires=("coefficients",), bears_on=EXPLANATION, with_exposure="never")
def collinearity(model: FittedModel, options: Options) -> Finding:
    if model.aliases:
        return _aliased(model)
    if options.goal != "explanation":
        return not_assessed("prediction")
    if model.penalised or model.residuals is None:
        return not_assessed("penalised")
    # A variable and its own square are collinear by construction, as is an interaction with its margins.
    by_variable: dict[str, list[DesignTerm]] = defaultdict(list)
    for term in model.design.terms:
        if not term.margins:
            by_variable[", ".join(term.variables)].append(term)
    inflation = {name: gvif ** (1 / df) for name, (gvif, df) in gvifs(model.residuals, by_variable).items()}
    if not inflation:
        return not_assessed("one variable")
    worst = sorted(inflation, key=lambda name: -np.float32(inflation[name]))  # two variables tie exactly
    high = [name for name in worst if inflation[name] >= CAUTION]
    return finding(
        "caution" if high else "pass", effect=inflation[worst[0]], aliased=[], worst=worst[0], high=high
    )


def _aliased(model: FittedModel) -> Finding:
    """The limit of collinearity, which a VIF of the remaining columns no longer shows."""
    design, found = model.design, model.aliases
    owners = {column: term.name for term in design.terms for column in design.columns[term.columns]}
    terms = list(dict.fromkeys(owners[alias.term] for alias in found))
    others = (owners.get(column) for alias in found for column in alias.equals)
    causes = [name for name in dict.fromkeys(others) if name and name not in terms]
    whole = len(found) == sum(owner in terms for owner in owners.values())
    return finding("caution", effect=len(found), aliased=terms, determined_by=causes if whole else [])
