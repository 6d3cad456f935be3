"""Does each term multiply the odds alike at every cut-point, as an ordinal model assumes?"""

from typing import Any

import numpy as np

from selreport.checks import FORM, GRAVITY, RAISED, Finding, check, finding, grade, not_assessed
from selreport.core import FittedModel
from selreport.core.family import make_family
from selreport.errors import FitError, SelreportError
from selreport.findings.cut_points import FEWEST_BESIDE, odds_by_cut, tested_cuts
from selreport.validation import CVResults, HeldOut, Units, Validator
from selreport.validation.rules import versus

CAUTION, FAIL = 1.5, 3  # one cut-point's odds ratio over another's


@check("proportional-odds", "contenders", requires=("residuals",), follows=FORM, only_with="levels")
def proportional_odds(
    model: FittedModel, units: Units, held_out: HeldOut, results: CVResults, validator: Validator
) -> Finding:
    if not model.family.proportional_odds:
        return not_assessed("multinomial")
    if len(cuts := tested_cuts(model)) < 2:
        return not_assessed("few rows", fewest=FEWEST_BESIDE)
    try:
        terms = list(odds_by_cut(model, cuts, units))
    except (FitError, np.linalg.LinAlgError):
        return not_assessed("no fit")
    if not terms:
        return not_assessed("no predictors")
    graded = [(grade(one.p * len(terms), one.spread, CAUTION, FAIL), one) for one in terms]
    graded.sort(key=lambda pair: (GRAVITY.index(pair[0]), pair[1].p))
    status, worst = graded[0]
    return finding(
        status,
        p=worst.p * len(terms),
        effect=worst.spread,
        worst=vars(worst),
        others=[one.term for own, one in graded[1:] if own in RAISED],
        tried=_multinomial(model, held_out, results, validator) if status in RAISED else None,
    )


def _multinomial(
    model: FittedModel, held_out: HeldOut, results: CVResults, validator: Validator
) -> dict[str, Any] | None:
    """The same terms without the assumption, on the same folds; None if they cannot be fitted so."""
    try:
        other = validator.run_others([model.formula.text], make_family("multinomial"), results.splits)
    except SelreportError:
        return None
    pair = held_out.beside(other.held_out(0).row_losses)
    own, loss = pair.means
    return {"loss": loss, "own": own, "standing": versus(loss - own, pair.tie_errors(0)[1], own)}
