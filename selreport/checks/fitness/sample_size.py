"""Are there enough rows, or events, for the number of coefficients?"""

import numpy as np

from selreport.checks import Finding, Status, check, finding, not_assessed
from selreport.checks.remedies import shrinking
from selreport.core import FittedModel, Response
from selreport.findings.agreement import Agreement
from selreport.findings.limits import CUSTOMARY, coefficient_count, information
from selreport.study import Options
from selreport.validation import Units

TOO_FEW = 2  # for each coefficient
FEW_EVENTS, FEW_ROWS = 5, 4  # a caution however little the effects shrink
SHRINKAGE, HEAVY = 0.1, 0.4  # a caution below the customary size, and at any size


@check("sample-size", "contenders", follows=("baseline",))
def sample_size(
    model: FittedModel, response: Response, agreements: list[Agreement], clusters: Units, options: Options
) -> Finding:
    if not model.predictors:
        return not_assessed("no predictors")
    (counted, amount), size = information(response, model), coefficient_count(model)
    each = amount / size
    # The out-of-fold slope is the factor by which the effects hold on new rows, after any search.
    # It is a matter of prediction, and says nothing against an exposure's estimate.
    shrinkage = _shrinkage(agreements) if options.exposure is None else None
    status: Status = "pass"
    rarest = None
    if each < (FEW_EVENTS if counted == "events" else FEW_ROWS) or (shrinkage or 0) >= (
        SHRINKAGE if each < CUSTOMARY else HEAVY
    ):
        status = "fail" if each < TOO_FEW else "caution"
    elif (of_groups := _group_coefficients(model, clusters)) >= 2 and clusters.count / of_groups < FEW_ROWS:
        return finding(
            "caution",
            effect=clusters.count / of_groups,
            counted="groups",
            size=of_groups,
            group_count=clusters.count,
        )
    elif response.levels and not model.family.proportional_odds:  # each class learns its own coefficients
        shares, own = model.outcome.shares, size / (len(response.levels) - 1)
        effective = (shares @ response.y) ** 2 / (response.copies.each(shares**2) @ response.y)
        if (least := effective.min()) < FEW_EVENTS * own:
            status, rarest, amount, size, each = (
                "caution",
                response.levels[effective.argmin()],
                least,
                own,
                least / own,
            )
    return finding(
        status,
        effect=each,
        counted="non-events"
        if response.kind in ("binary", "proportion") and response.copies.mean(response.y) > 0.5
        else counted,
        amount=amount,
        size=size,
        rarest=rarest,
        shrinkage=shrinkage,
        slight=(shrinkage or 0) < 0.01,
        vanishes=(shrinkage or 0) >= 0.95,
        small=each < CUSTOMARY,
        wanted=CUSTOMARY * size if each < CUSTOMARY else 2 * amount,
        shrinking=shrinking(model),
    )


def _shrinkage(agreements: list[Agreement]) -> float | None:
    """The slopes of several classes count by their precision."""
    if not (fits := [one.slope_fit[:2] for one in agreements if one.slope_fit]):
        return None
    slopes, errors = np.array(fits).T
    precisions = 1 / np.fmax(errors, 1e-12) ** 2
    return min(1.0, max(0.0, 1 - float(slopes @ (precisions / precisions.sum()))))


def _group_coefficients(model: FittedModel, units: Units) -> int:
    """Counts the columns that are constant within groups, and so are learned from the groups alone."""
    if units.kind != "group" or model.penalised:
        return 0
    first = np.unique(units.of, return_index=True)[1][units.of]
    columns = map(model.design.column, np.flatnonzero(model.used_columns).tolist())
    return sum(bool((column == column[first]).all()) for column in columns)
