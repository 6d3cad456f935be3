"""Does the model predict values that the outcome never takes?"""

import numpy as np

from selreport.diagnostics.case import Case
from selreport.diagnostics.finding import finding, not_assessed
from selreport.numbers import percent, sig
from selreport.record.findings import Check

FAIL = 0.05  # of the rows


def check_impossible_predictions(case: Case) -> Check:
    target, outcome = case.contest.target, case.fit.outcome
    y, fitted, name = target.y, case.contest.step(case.index).fitted, case.label(target.name)
    if not outcome.family.linear:
        message = (
            f"the {outcome.family.link.name} link keeps all {len(y):,} fitted values in the outcome's range."
        )
        return finding("impossible-predictions", "pass", message, effect=("share of rows", 0))
    if target.name not in case.contest.sample.columns:
        return not_assessed(
            "impossible-predictions", f"The response, {name}, is a transform with no evident bound."
        )
    if y.min() < 0:
        return not_assessed(
            "impossible-predictions", "The response takes negative values, so it has no evident bound."
        )
    ceiling = y.max() if y.max() in (1, 100) else 1 if 0.9 < y.max() < 1 else np.inf
    slack = 1e-9 * y.max()
    below, above = int((fitted < -slack).sum()), int((fitted > ceiling + slack).sum())
    share = (below + above) / len(y)
    if not share:
        bounds = "is never negative" if np.isinf(ceiling) else f"stays between 0 and {ceiling:g}"
        message = (
            f"{name} {bounds}, and the fitted values run from {sig(fitted.min())} to {sig(fitted.max())}."
        )
        return finding("impossible-predictions", "pass", message, effect=("share of rows", 0))
    where = " or ".join(["negative"] * bool(below) + [f"above {ceiling:g}"] * bool(above))
    extreme = f"as low as {sig(fitted.min())}" if below else f"as high as {sig(fitted.max())}"
    verb = "is" if below + above == 1 else "are"
    message = (
        f"Of the {len(y):,} fitted values, {below + above:,} ({percent(share)}) {verb} {where}, {extreme}, "
        f"though {name} never is."
    )
    remedy = (
        "Use a link that keeps predictions in range, such as log or logit, or cut them off at the bound in "
        "use."
    )
    return finding(
        "impossible-predictions",
        "fail" if share >= FAIL else "caution",
        message,
        remedy,
        effect=("share of rows", share),
    )
