"""Is the error still falling at the largest candidate?"""

import numpy as np

from selreport.checks import NEITHER, Finding, check, finding, not_assessed
from selreport.validation import CVResults
from selreport.validation.rules import lowest

FEWEST_SIZES = 5
CAUTION = 0.01


@check("complexity-edge", bears_on=NEITHER, with_exposure="never")
def complexity_edge(results: CVResults) -> Finding:
    k, means = results.k, results.losses.means
    if (sizes := len(np.unique(k[results.fitted].round(6)))) < FEWEST_SIZES:
        return not_assessed("few sizes", sizes=sizes, fewest=FEWEST_SIZES)
    at_edge = k >= np.nanmax(k) - 1e-6
    largest, smaller = (lowest(np.where(where, means, np.nan), k) for where in (at_edge, ~at_edge))
    material = means[smaller] - means[largest] >= CAUTION * means[smaller]
    return finding(
        "caution" if material and results.versus(smaller, largest) == "worse" else "pass",
        effect=results.response.metric.reduction(means[largest], means[smaller]),
        largest=results.name(largest),
        losses=(means[largest], means[smaller]),
        material=material,
    )
