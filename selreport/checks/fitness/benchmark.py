"""Does a benchmark predict so much better that the price of this model must be declared?"""

import numpy as np

from selreport.checks import FORM, GRAVITY, PREDICTION, Finding, check, finding, grade
from selreport.core import FittedModel, Response
from selreport.findings.sealed_test import TestScores
from selreport.findings.yardstick import yardstick
from selreport.validation import HeldOut
from selreport.validation.benchmark_gaps import BenchmarkGap

CAUTION, FAIL = 0.05, 0.2  # of the yardstick
MOST_ALLOWANCE = 0.1  # of the loss


@check("benchmark", bears_on=PREDICTION, follows=FORM, with_exposure="never", only_with="benchmarks")
def benchmark(
    benchmarks: list[BenchmarkGap],
    model: FittedModel,
    response: Response,
    held_out: HeldOut,
    baseline: HeldOut,
    test: TestScores | None,
) -> Finding:
    # Even a correct model loses to the true means, by the cost of estimating its coefficients. That is half
    # of the way from its training loss to its held-out loss.
    trained = np.average(response.losses(model.step.fitted), weights=held_out.weights)
    allowance = float(np.clip(np.nan_to_num((1 - trained / held_out.loss) / 2), 0, MOST_ALLOWANCE))
    trials = [(gap, gap.held_out, baseline.loss / held_out.loss) for gap in benchmarks]
    if test:
        own, null = test.losses.means
        trials += [(gap, gap.test, null / own) for gap in benchmarks if gap.test]

    findings = []
    for gap, paired, null in trials:  # losses are in units of the model's own
        gain = -np.expm1(paired.log_ratio)
        size = gain / yardstick(1, np.fmax(null, 1) - 1 + gain)
        p, scores = paired.p(allowance) * len(trials), gap.run.formula is None
        findings.append(
            finding(
                grade(p, size, CAUTION, FAIL),
                p=p,
                effect=1 - paired.error.ratio.estimate,
                name=gap.run.name,
                scores=scores,
                on_test=paired is gap.test,
                paired=paired.error,
                of_explainable=gain / (null - 1 + gain) if size > gain * 1.001 > 0 and null > 1 else None,
                follows=() if scores else FORM,
            )
        )
    return min(
        findings, key=lambda one: (GRAVITY.index(one.status), one.facts["on_test"], -(one.effect or 0))
    )
