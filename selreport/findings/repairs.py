"""Paths of small changes from the defended model: on its own scale, and on another that fits it better."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from selreport.core import Family, FittedModel, Learner, Response
from selreport.core.family import make_family
from selreport.core.links import LINKS
from selreport.errors import SelreportError
from selreport.formula import Formula, parse_formula
from selreport.models.formulas import plain_learner
from selreport.models.refine.learner import Refinement
from selreport.record.repair import RepairStep
from selreport.study import Model
from selreport.validation import Validator
from selreport.validation.crossvalidation import RefitInputs, cross_validate
from selreport.validation.splits import Splits

Recast = tuple[Literal["response", "family", "link"], str]


@dataclass(frozen=True)
class RepairPath:
    learner: Refinement
    response: Response
    recast: Recast | None  # what is changed before any term is
    growth: Iterator[object]  # of the learner: most repairs need only its first few changes
    _losses: dict[int, np.ndarray] = field(default_factory=dict, compare=False)  # by the study's repeats used

    @property
    def stops(self) -> range:
        """The numbers of changes to the terms, so far, at which it differs from the defended model."""
        return range(0 if self.recast else 1, len(self.learner.steps))

    def reaches(self, stop: int) -> bool:
        """Searches on from fewer changes to this many, if it can."""
        with suppress(SelreportError):  # the path ends where its search cannot go on
            return any(stop in self.stops for _ in self.growth)
        return False

    def candidate(self, stop: int) -> Model:
        family = self.learner.outcome.family
        return Model(formula=self.learner.steps[stop].formula, family=family.name, link=family.link.name)

    def fit(self, stop: int) -> FittedModel:
        """As a plain candidate with that formula would have it."""
        return self.learner.fixed_form(stop)[0].fit(0)

    def cross_validate(self, stop: int, splits: Splits, validator: Validator) -> np.ndarray:
        """Steps x rows: the held-out losses up to here, with the search run in every training fold."""
        if len(self._losses.get(splits.repeats, ())) <= stop:
            inputs = RefitInputs({"repair": self.learner.shortened(stop)}, self.response, splits)
            self._losses[splits.repeats] = cross_validate(inputs, validator.workers.local())["repair"].losses
        return self._losses[splits.repeats][: stop + 1]

    def describe(self, errors: Sequence[float]) -> list[RepairStep]:
        """Each change, with the error after it. `errors` start before the first change to the terms."""
        steps = self.learner.steps
        described: list[RepairStep] = []
        for change, step, error in zip(self.learner.changes, steps[1:], errors[1:], strict=False):
            replaces = [] if change.kind == "interaction" else [one.name for one in change.replaces]
            if described and replaces == [described[-1].text]:  # a curve made freer at once is one change
                replaces = described.pop().replaces
            described.append(
                RepairStep(kind=change.kind, text=change.text, replaces=replaces, k=step.k, cv_mean=error)
            )
        if self.recast:
            kind, text = self.recast
            described.insert(
                0, RepairStep(kind=kind, text=text, replaces=[], k=steps[0].k, cv_mean=errors[0])
            )
        return described


def repair_paths(model: FittedModel, start: Formula, validator: Validator, most: int) -> list[RepairPath]:
    """Raises StudyError if the model is too large to search from."""
    candidates, designs = validator.candidates, validator.designs
    # With an exposure, fit must choose neither the confounders nor the scale on which the effect is defined.
    free = candidates.options.exposure is None
    mains = (term.factors for formula in candidates.remaining.values() for term in formula.terms if free)
    offered = list({own[0].variables: own[0] for own in mains if len(own) == 1}.values())
    own = Refinement(designs, designs.build(start), model.outcome, offered)
    paths = [RepairPath(own, validator.response, None, own.grow(most))]
    others = list(_recast(model, start, validator)) if free else []
    if others:
        recast, response, other = max(others, key=lambda one: one[2].steps[0].loglik or -np.inf)
        if 2 * ((other.steps[0].loglik or -np.inf) - (own.steps[0].loglik or 0)) > np.log(
            response.copies.total
        ):
            learner = Refinement(designs, other.design, other.outcome, offered)
            paths.append(RepairPath(learner, response, recast, learner.grow(most)))
    return paths


def _recast(
    model: FittedModel, start: Formula, validator: Validator
) -> Iterator[tuple[Recast, Response, Learner]]:
    """The same terms under each other link, scale or family that the study's loss can score."""
    family, response, candidates = model.family, validator.response, validator.candidates
    left, y = start.response, response.y
    ways: list[tuple[Recast, str, Family]] = []
    if left.scale is not None and left.scale.function != "identity":
        return
    if not family.least_squares:
        links = (link for link in family.links if link != family.link.name)
        ways = [(("link", link), start.text, replace(family, link=LINKS[link])) for link in links]
    elif left.parts[0].kind == "column" and not start.offsets and response.event is None and y.min() >= 0:
        right = start.text[start.text.index("~", len(left.typed)) :]
        if y.min() > 0:
            ways = [
                (("response", text), f"{text} {right}", family)
                for text in (f"log({left.typed})", f"sqrt({left.typed})")
            ]
        elif not (y % 1).any():
            ways = [(("family", "negbin"), start.text, make_family("negbin"))]
    for recast, text, other in ways:
        scored = replace(response, mixed_scales=True) if recast[0] == "response" else response
        try:
            formula = parse_formula(text, candidates.table, (), candidates.options.functions)
            outcome = replace(scored.outcome(other, formula, validator.sample), groups=model.outcome.groups)
            yield recast, scored, plain_learner(validator.designs.build(formula), outcome)
        except SelreportError:
            continue
