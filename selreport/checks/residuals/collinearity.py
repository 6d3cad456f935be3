"""Can the variables' effects be told apart?"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from selreport.checks import EXPLANATION, Finding, check, finding, not_assessed
from selreport.core import FittedModel
from selreport.core.basis import find_aliases
from selreport.findings.classical import largest_gvifs
from selreport.formula import Design, DesignTerm
from selreport.record.model import Alias
from selreport.study import Options

CAUTION = 10.0


@check("collinearity", "contenders", requires=("coefficients",), bears_on=EXPLANATION, with_exposure="never")
def collinearity(model: FittedModel, options: Options) -> Finding:
    sides = [side for side in (model.design, model.formula.has_bar and model.design.second) if side]
    for side in sides:
        if found := model.aliases if side is model.design else find_aliases(side):
            return _aliased(side, found)
    if model.formula.strata and (lost := _within_strata(model)):
        return _aliased(model.design, lost, [f"strata({one.args[0].key})" for one in model.formula.strata])
    if options.goal != "explanation":
        return not_assessed("prediction")
    if model.penalised or model.residuals is None:
        return not_assessed("penalised")
    inflation = {name: gvif ** (1 / df) for name, (gvif, df) in largest_gvifs(model, _by_variable).items()}
    if not inflation:
        return not_assessed("one variable")
    worst = sorted(inflation, key=lambda name: -np.float32(inflation[name]))  # two variables tie exactly
    high = [name for name in worst if inflation[name] >= CAUTION]
    return finding(
        "caution" if high else "pass", effect=inflation[worst[0]], aliased=[], worst=worst[0], high=high
    )


def _by_variable(design: Design) -> dict[str, list[DesignTerm]]:
    """A variable and its own square are collinear by construction, as is an interaction with its margins."""
    groups = defaultdict(list)
    for term in design.terms:
        if not term.margins:
            groups[", ".join(term.variables)].append(term)
    return groups


def _within_strata(model: FittedModel) -> list[Alias]:
    """The columns that have no coefficient, though the other columns do not determine them."""
    lost = (name for name, used in zip(model.design.columns, model.used_columns, strict=True) if not used)
    return [Alias(term=name, equals={}, size=0) for name in lost]


def _aliased(design: Design, found: list[Alias], strata: Sequence[str] = ()) -> Finding:
    """The limit of collinearity, which a VIF of the remaining columns no longer shows."""
    owners = {column: term.name for term in design.terms for column in design.columns[term.columns]}
    terms = list(dict.fromkeys(owners[alias.term] for alias in found))
    others = (owners.get(column) for alias in found for column in alias.equals)
    causes = [name for name in dict.fromkeys(others) if name and name not in terms]
    causes += strata
    whole = len(found) == sum(owner in terms for owner in owners.values())
    return finding(
        "caution",
        effect=len(found),
        aliased=terms,
        in_strata=bool(strata),
        determined_by=causes if whole else [],
    )
