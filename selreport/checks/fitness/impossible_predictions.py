"""Does the model predict values that the outcome never takes, and does that cost anything?"""

import numpy as np

from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import Case
from selreport.numbers import percent, sig
from selreport.record.findings import Check
from selreport.record.selection import Status

CAUTION, FAIL = 0.02, 0.05  # of the loss, that cutting the predictions off at the bound removes
COMMON, MANY = 0.05, 0.1  # of the rows: needed for a failure; a caution at any cost, from ten rows


def check_impossible_predictions(case: Case) -> Check:
    contest, target = case.contest, case.contest.target
    y, fitted, name = target.y, contest.step(case.index).fitted, case.label(target.name)
    if target.kind == "proportion":
        name = "the observed share"
    if target.name not in contest.sample.columns and case.fit.outcome.family.linear and not target.binomial:
        why = f"The response, {name}, is a transform with no evident bound."
        return not_assessed("impossible-predictions", why)
    if y.min() < 0:
        why = "The response takes negative values, so it has no evident bound."
        return not_assessed("impossible-predictions", why)
    ceiling = 1 if target.binomial or 0.9 < y.max() <= 1 else 100 if y.max() == 100 else np.inf
    rounding = 1e-9 * y.max()
    below, above = int((fitted < -rounding).sum()), int((fitted > ceiling + rounding).sum())
    share = (below + above) / len(y)
    if not share:
        bounds = "is never negative" if np.isinf(ceiling) else f"stays between 0 and {ceiling:g}"
        message = (
            f"{name} {bounds}, and the fitted values run from {sig(fitted.min())} to {sig(fitted.max())}."
        )
        return finding("impossible-predictions", "pass", message, effect=("share of rows", 0))

    clipped = np.nan_to_num(target.losses(contest.predicted(case.index).clip(0, ceiling))).mean(axis=0)
    before, after = contest.paired(contest.row_losses[case.index], clipped).means
    cost = 1 - after / before if before > 0 else 0
    status: Status = "caution" if cost >= CAUTION or (share >= MANY and below + above >= 10) else "pass"
    if cost >= FAIL and share >= COMMON:
        status = "fail"
    where = " or ".join(["negative"] * bool(below) + [f"above {ceiling:g}"] * bool(above))
    extreme = f"as low as {sig(fitted.min())}" if below else f"as high as {sig(fitted.max())}"
    message = (
        f"{'of' if status == 'pass' else 'Of'} the {len(y):,} fitted values, {below + above:,} "
        f"({percent(share)}) {'is' if below + above == 1 else 'are'} {where}, {extreme}, though {name} "
        f"never is. Cutting predictions off at the bound would lower the {case.error_name} by "
        f"{percent(max(case.reduction(after, before), 1e-9))}."
    )
    remedy = "Cut the predictions off at the bound in use"
    if np.isin(y, (0, 1)).all():
        remedy += ", or use family = 'binomial'"
    elif not above:
        remedy += ", or use a log link"
    return finding("impossible-predictions", status, message, f"{remedy}.", effect=("share of rows", share))
