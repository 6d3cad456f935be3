"""The smallest repair: the fewest changes after which the checks of the model's form object no more."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from selreport.checks.fitness.flexible import used_terms
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.errors import FitError, SelreportError, StudyError
from selreport.findings.repairs import RepairPath, repair_paths
from selreport.record.draft import RAISED, Finding
from selreport.record.repair import NoRepair, Repair
from selreport.record.selection import Status
from selreport.study import Model
from selreport.study.options import CheckCode
from selreport.validation import UnitLosses, Validator
from selreport.validation.candidates import CandidateSet
from selreport.validation.splits import Splits
from selreport.validation.summary import Summary

MOST_CHANGES = 10
FURTHER = 2  # changes that it is worth to clear a caution too, once nothing fails
MOST_SCORED = 3  # repairs whose search is cross-validated
# Sizes of that cross-validation, beyond which the first repeat is used: if it is decisive, and in any case.
FIRST_REPEAT, ALL_REPEATS = 100_000, 400_000
BEHIND = 1.05  # times the defended model's error
DECISIVE = 4  # paired standard errors
_FORM: tuple[CheckCode, ...] = ("nonlinearity", "challenger", "estimate-form")
_NAME = "\0repair"  # which no analyst's candidate has

Statuses = dict[CheckCode, Status]


@dataclass(eq=False)
class Attempt:
    path: RepairPath
    stop: int
    left: list[CheckCode] = field(default_factory=list)  # the objections found so far
    behind: bool = False  # even as a plain formula, which its search has flattered

    def size(self, splits: Splits) -> float:
        """Of cross-validating its search."""
        return self.path.learner.shortened(self.stop).size * splits.repeats * splits.count

    @property
    def changes(self) -> int:
        return self.stop + bool(self.path.recast)

    @property
    def burden(self) -> tuple[float, float]:
        """Until the search has come this far, the least that it can be."""
        k = self.path.learner.steps[self.stop].k if self.stop in self.path.stops else 0
        return self.changes + (FURTHER + 0.5) * bool(self.left), k


def smallest_repair(
    summary: Summary, inputs: CheckInputs, judged: Mapping[CheckCode, Finding]
) -> Repair | None:
    """None unless there is an objection to the model's form."""
    objections = {
        code: judged[code].status for code in _FORM if code in judged and judged[code].status in RAISED
    }
    if not objections:
        return None
    model, none = inputs.model, Repair(objections=list(objections))
    try:
        paths = repair_paths(
            model, model.formula.with_terms(used_terms(model)), inputs.validator, MOST_CHANGES
        )
    except SelreportError as error:
        return none.model_copy(
            update={"reason": "too large" if isinstance(error, StudyError) else "no change"}
        )
    attempt, barred = None, set[CheckCode]()
    for attempt in islice(_attempts(inputs, paths, objections, barred), MOST_SCORED):
        if not attempt.behind and (repair := _scored(attempt, paths[0], inputs, objections)):
            return repair
    tried = max(len(path.stops) for path in paths)
    reason: NoRepair = "no gain" if attempt else "not cleared" if tried else "no change"
    if "few-rows" in barred and not attempt:
        reason = "outliers"
    elif (judged["nonlinearity"].facts.get("add") or {}).get("after_bar") and "nonlinearity" in objections:
        reason = "after the bar"
    elif judged["nonlinearity"].facts.get("rows") and not attempt and "fail" not in objections.values():
        reason = "few rows"
    kind, text = (attempt and attempt.path.recast) or (None, None)
    passed_over = text if kind == "response" else None
    return none.model_copy(update={"reason": reason, "tried": tried, "passed_over": passed_over})


def _attempts(
    inputs: CheckInputs, paths: list[RepairPath], objections: Statuses, barred: set[CheckCode]
) -> Iterator[Attempt]:
    """The repairs that clear the objections, or else every failure among them; the least burden first.

    An objection only adds to the burden, so each is checked no further than it takes to know the next.
    `barred` gains each check that rules one out.
    """
    waiting = [Attempt(path, stop) for path in paths for stop in range(path.stops.start, MOST_CHANGES + 1)]
    checks = {attempt: _objections_to(inputs, attempt) for attempt in waiting}
    while waiting:
        attempt = min(waiting, key=lambda one: one.burden)
        if attempt.stop not in attempt.path.stops:
            if not attempt.path.reaches(attempt.stop):
                waiting.remove(attempt)
            continue
        if (objection := next(checks[attempt], None)) is None:
            yield attempt
        elif objection[1] == "caution" and "fail" in objections.values():
            attempt.left.append(objection[0])
            continue
        else:
            barred.add(objection[0])
        waiting.remove(attempt)
        del checks[attempt]


def _objections_to(defended: CheckInputs, attempt: Attempt) -> Iterator[tuple[CheckCode, Status]]:
    """Runs the checks of form as a study would that defended this repair, the cheapest first."""
    summary, options, splits = defended.summary, defended.options, defended.results.splits
    repaired, findings = attempt.path.candidate(attempt.stop), dict[CheckCode, Finding]()

    def raised(inputs: CheckInputs, codes: tuple[CheckCode, ...]) -> list[tuple[CheckCode, Status]]:
        inputs.findings, found = findings, list[tuple[CheckCode, Status]]()
        for check in (registry()[code] for code in codes):
            if check.with_exposure != "only" or options.exposure:
                finding = findings[check.code] = check.run(inputs)
                if finding.is_open and not (options.exposure and check.with_exposure == "yardstick"):
                    found.append((check.code, "fail" if finding.status == "fail" else "caution"))
        return found

    # The first check bars most repairs. It reads only the fit, which the search has made already.
    yield from raised(defended.about(attempt.path.fit(attempt.stop)), _FORM[:1])
    # Entered alone, another scale or family changes the loss by which it is checked.
    rescored = attempt.path.recast and attempt.path.recast[0] != "link"
    for beside in (True, False) if rescored else (True,):
        try:
            inputs = _study_of(summary, repaired, beside, most=FIRST_REPEAT)
            attempt.behind |= beside and _is_behind(inputs, defended)
            if attempt.behind and attempt.size(splits) > ALL_REPEATS:
                return  # the other checks are costly, and could only add to the reasons against it
            if inputs.results.splits.repeats < splits.repeats:
                # A failure on the first repeat is enough. Only what may be suggested needs them all.
                yield from (one for one in raised(inputs, _FORM[1:]) if one[1] == "fail")
                inputs = _on_splits(inputs, splits)
        except SelreportError:
            yield "challenger", "fail"
            return
        yield from raised(inputs, _FORM[1:])
    # Entered beside the defended formula, a few outliers must not decide between the two.
    if not options.exposure and summary.selected in summary.validator.candidates.specs:
        with suppress(SelreportError):
            both = _study_of(summary, repaired, True, rival=summary.selected)
            if registry()["few-rows"].run(both).status == "fail":
                yield "few-rows", "fail"


def _is_behind(repaired: CheckInputs, defended: CheckInputs) -> bool:
    held_out = repaired.held_out
    own = defended.held_out.row_losses_on(held_out.splits, defended.response)
    return held_out.loss > BEHIND * float(np.average(own, weights=held_out.weights))


def _study_of(
    summary: Summary, repaired: Model, beside: bool, rival: str | None = None, most: float = np.inf
) -> CheckInputs:
    """Other candidates settle the loss and offer their variables, but only a `rival` is fitted again."""
    own = summary.validator
    parsed = CandidateSet.parse(own.candidates.table, {_NAME: repaired}, summary.options)
    if beside:
        parsed = replace(
            parsed,
            specs={**parsed.specs, **own.candidates.specs},
            formulas={**parsed.formulas, **own.candidates.formulas},
            withdrawn={name: "it was fitted before" for name in own.candidates.specs if name != rival},
        )
    validator = Validator.on(parsed, own.sample, own.workers.local())
    validator = replace(validator, sample=own.sample, designs=own.designs)  # with the study's own fills
    results = validator.run(summary.results.splits, most=most)
    index = results.pick()
    return CheckInputs(replace(summary, validator=validator, results=results, index=index), index, {})


def _on_splits(inputs: CheckInputs, splits: Splits) -> CheckInputs:
    """The same fit, cross-validated again."""
    results = inputs.results.on_splits(splits, inputs.validator.workers)
    if np.isnan(results.losses.means[inputs.index]):
        raise FitError("it cannot be scored in every fold")
    again = CheckInputs(replace(inputs.summary, results=results), inputs.index, {})
    again.model = inputs.model
    return again


def _scored(attempt: Attempt, own: RepairPath, inputs: CheckInputs, objections: Statuses) -> Repair | None:
    """The repair with what each change buys; None if it buys nothing once its search is paid for."""
    path, held_out = attempt.path, inputs.held_out
    splits = held_out.splits
    size = attempt.size(splits)
    try:
        if size > FIRST_REPEAT:
            first = splits.first_repeat()
            if size > ALL_REPEATS or _is_decisive(_losses(attempt, own, inputs, first)):
                splits = first
        defended, start, *errors = _losses(attempt, own, inputs, splits).means
    except SelreportError:
        return None
    if not (np.isfinite(errors).all() and errors[-1] < min(start, defended)):
        return None
    challenger = inputs.findings["challenger"].facts["benchmark"] if "challenger" in objections else None
    candidate, recast = path.candidate(attempt.stop), path.recast and path.recast[0] != "response"
    return Repair(
        objections=list(objections),
        formula=candidate.formula,
        family=candidate.family if recast else None,
        link=candidate.link if recast else None,
        start=start,
        one_repeat=splits.repeats < held_out.splits.repeats,
        steps=path.describe(errors),
        recovered=challenger and (1 - errors[-1] / start) / (1 - challenger.cv_mean / held_out.loss),
        left=list(dict.fromkeys(attempt.left)),
    )


def _losses(attempt: Attempt, own: RepairPath, inputs: CheckInputs, splits: Splits) -> UnitLosses:
    """Of the defended model, of its terms held fixed, and after each change."""
    path, held_out = attempt.path, inputs.held_out
    losses = path.cross_validate(attempt.stop, splits, inputs.validator)
    before = own.cross_validate(0, splits, inputs.validator)[0] if path.recast else losses[0]
    defended = held_out.row_losses_on(splits, inputs.response)
    return UnitLosses.of(np.vstack([defended, before, losses]), held_out.weights, held_out.units)


def _is_decisive(losses: UnitLosses) -> bool:
    """Whether the repair gains so much on both that further repeats would only say so again."""
    return bool((losses.means[:2] - losses.means[-1] > DECISIVE * losses.errors(-1)[:2]).all())
