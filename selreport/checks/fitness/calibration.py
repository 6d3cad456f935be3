"""Do out-of-fold predictions come true: in their spread, overall, by segment and by period?"""

from collections.abc import Iterator
from dataclasses import replace

from selreport.checks import FORM, GRAVITY, PREDICTION, RAISED, Finding, check, finding, grade, not_assessed
from selreport.checks.fitness.bias import Bias, slope_mismatch
from selreport.checks.remedies import shrinking
from selreport.core import FittedModel, Response, Sample
from selreport.findings.agreement import Agreement
from selreport.findings.segments import Division, by_period
from selreport.study import Options
from selreport.validation import HeldOut


@check(
    "calibration",
    "contenders",
    bears_on=PREDICTION,
    follows=("baseline", *FORM, "proportional-odds", "autocorrelation", "sample-size"),
    with_exposure="never",
    each_class=True,
)
def calibration(
    model: FittedModel,
    agreement: Agreement,
    response: Response,
    held_out: HeldOut,
    options: Options,
    divisions: Iterator[Division],
    sample: Sample,
    classes: int,
) -> Finding:
    unbiased = model.family.least_squares and not response.is_probability  # on average, by construction
    if unbiased and not (options.segments or options.time):
        return not_assessed("linear")
    bias = Bias(agreement, model, response)
    whole = [bias.overall]
    if not unbiased and model.predictors and agreement.slope and not (classes > 1 and agreement.is_flat):
        whole.insert(0, slope_mismatch(*agreement.slope))
    parts = list(bias.by_segment([*divisions, *by_period(held_out, options, sample)], options))
    # The segments share one allowance, so that their number costs the two main tests no power.
    tests = [replace(test, p=3 * classes * test.p) for test in whole]
    tests += [replace(test, p=3 * classes * len(parts) * test.p) for test in parts]
    graded = [(grade(test.p, test.size, 1, large=1), test) for test in tests]
    raised = sorted((pair for pair in graded if pair[0] in RAISED), key=lambda pair: pair[1].p)
    status, test = raised[0] if raised else min(graded[: len(whole)], key=lambda pair: GRAVITY.index(pair[0]))
    if test.observed is None or test.predicted is None:
        fault = "extreme" if test.effect < 1 else "timid"
    else:
        fault = "low" if test.observed > test.predicted else "high"
    return finding(
        status,
        p=test.p,
        effect=test.effect,
        test=test,
        fault=fault,
        segments=len(parts),
        over_time=options.time is not None and test.column in (None, options.time),
        in_model=test.column in model.step.variables,
        shrinking=shrinking(model),
    )
