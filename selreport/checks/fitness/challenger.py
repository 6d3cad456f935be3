"""Would curves and interactions of the candidates' variables predict materially better?"""

from dataclasses import dataclass, replace

import numpy as np

from selreport.checks import SUSPICIOUS, Finding, Status, check, finding, not_assessed
from selreport.checks.fitness.flexible import Challenger, challengers_of, used_terms
from selreport.core import FittedModel, Residuals, one_sided
from selreport.errors import SelreportError
from selreport.findings.features import MainEffects
from selreport.findings.yardstick import yardstick
from selreport.record.findings import Benchmark
from selreport.validation import CVResults, HeldOut, Shortcuts, UnitLosses, Validator
from selreport.validation.rules import versus
from selreport.validation.units import SAME_MEAN

CAUTION, FAIL = 0.02, 0.05  # of the yardstick
SIGNIFICANT = 0.025  # one-sided; a needless term costs error, which more than offsets trying up to four
_ALL_REPEATS = 20_000  # rows
_LARGEST = 2_000_000  # the size of all repeats, which wide challengers that separate soon pass


@dataclass(frozen=True)
class PairedLosses:
    """The defended terms' losses, then a challenger's."""

    formula: str
    losses: UnitLosses

    @property
    def ratio(self) -> float:
        return float(self.losses.means[1] / self.losses.means[0])

    @property
    def p(self) -> float:
        own, other = self.losses.means
        return one_sided((own - other) / self.losses.tie_errors(0)[1], self.losses.count - 1)


@check("challenger", requires=("residuals",), with_exposure="yardstick")
def challenger(
    model: FittedModel,
    residuals: Residuals,
    held_out: HeldOut,
    baseline: HeldOut,
    validator: Validator,
    main_effects: MainEffects,
    shortcuts: Shortcuts,
    as_if_complete: Validator | None,
) -> Finding:
    if (challengers := challengers_of(model, residuals, held_out, validator, main_effects)) is None:
        return not_assessed("nothing to add")
    if not (pairs := _cross_validate(challengers, model, held_out, validator)):
        return not_assessed("few rows", needed=True)
    pairs, own = [one for one in pairs if one.p < SIGNIFICANT] or pairs, held_out.loss
    # Of formulas that are one model, as they can be in a table of a few cells, the first is the shortest.
    pair = next(one for one in pairs if one.ratio <= min(one.ratio for one in pairs) * (1 + SAME_MEAN))
    if not np.isclose(pair.losses.means[0], own, rtol=1e-9, atol=0):
        shortcuts["challenger"] = {}
    error, gap_se = own * pair.ratio, own * pair.losses.tie_errors(0)[1] / pair.losses.means[0]
    standing = versus(error - own, gap_se, own)
    if standing == "better" and not pair.p < SIGNIFICANT:  # among few units, two standard errors are too few
        standing = "indistinguishable"
    explainable = max(baseline.loss, own) - error
    size = (own - error) / yardstick(own, explainable) if own > 0 else 0

    status: Status
    if size < CAUTION:
        status, found = "pass", "no gain"
    elif standing == "better":
        status, found = "caution" if size < FAIL else "fail", "gain"
    elif size >= FAIL and pair.p < SUSPICIOUS:
        status, found = "caution", "likely gain"
    else:
        status, found = "not assessed" if size >= FAIL else "pass", "chance"
    # A curve can also gain by telling filled values from observed ones, which shows no fault in the form.
    from_gaps = (
        status == "fail" and as_if_complete and not _gains(pair.formula, model, held_out, as_if_complete)
    )
    return finding(
        "caution" if from_gaps else status,
        p=pair.p,
        effect=validator.response.metric.reduction(error, own),
        evidence=None,
        found=found,
        from_gaps=bool(from_gaps),
        of_explainable=(own - error) / explainable
        if size >= CAUTION and size > (1 - pair.ratio) * 1.001
        else None,
        benchmark=Benchmark(
            formula=pair.formula, cv_mean=error, gap=error - own, gap_se=gap_se, versus_selected=standing
        ),
    )


def _gains(formula: str, model: FittedModel, held_out: HeldOut, validator: Validator) -> bool:
    """Whether the formula also beats the model's terms on another version of the rows."""
    formulas = [model.formula.with_terms(used_terms(model)).text, formula]
    try:
        losses = _run(formulas, model, held_out, validator).losses
    except SelreportError:
        return True
    return not PairedLosses(formula, losses).p >= SUSPICIOUS


def _run(formulas: list[str], model: FittedModel, held_out: HeldOut, validator: Validator) -> CVResults:
    splits = held_out.splits.first_repeat() if len(validator.sample) > _ALL_REPEATS else held_out.splits
    return validator.run_others(formulas, model.family, splits, _LARGEST)


def _cross_validate(
    challengers: list[Challenger], model: FittedModel, held_out: HeldOut, validator: Validator
) -> list[PairedLosses]:
    """The paired losses of each challenger that can be fitted."""
    if not (formulas := [one.formula for one in challengers]):
        return []
    if model.terms_chosen:  # on all rows, which flatters any formula made of them, so both sides get them
        formulas.append(model.formula.with_terms(used_terms(model)).text)
    try:
        results = _run(formulas, model, held_out, validator)
    except SelreportError:
        return []
    losses = results.row_losses
    own = losses[-1] if model.terms_chosen else held_out.row_losses_on(results.splits, validator.response)
    defended = replace(held_out, row_losses=own)
    pairs = (
        PairedLosses(one.formula, defended.beside(its, one.judged_on))
        for one, its in zip(challengers, losses, strict=False)
    )
    return [pair for pair in pairs if np.isfinite(pair.ratio)]
