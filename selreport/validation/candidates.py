"""The field of candidates: parsed against a table, then fitted to all rows of a sample."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from selreport.core.learner import Learner
from selreport.core.outcome import Outcome
from selreport.core.response import Target, make_target
from selreport.core.sample import Sample
from selreport.data import Table
from selreport.errors import FitError, FormulaError, StudyError
from selreport.formula import Design, Designs, Formula, parse_formula
from selreport.models.kinds import make_learner
from selreport.study import Candidate, Options
from selreport.validation.workers import Task, Workers


@dataclass(frozen=True)
class Field:
    """The candidates, parsed against a table."""

    table: Table
    candidates: Mapping[str, Candidate]
    formulas: Mapping[str, Formula]
    options: Options
    withdrawn: Mapping[str, str] = field(default_factory=dict)  # why; they have no say in which rows are used

    @classmethod
    def parse(cls, table: Table, candidates: Mapping[str, Candidate], options: Options) -> "Field":
        options = options.with_columns(table.require)
        reserved, formulas = list(options.roles.values()), {}
        for name, spec in candidates.items():
            with _naming(name):
                formulas[name] = parse_formula(spec.formula, table, reserved, options.functions)
        if any(column.dtype.kind != "f" for column in table.columns(options.coordinates).values()):
            raise StudyError("Option 'coordinates' needs columns of numbers, such as easting and northing.")
        return cls(table, candidates, formulas, options)

    @property
    def standing(self) -> dict[str, Formula]:
        return {name: formula for name, formula in self.formulas.items() if name not in self.withdrawn}

    def target(self, sample: Sample) -> Target:
        return make_target(self.candidates, self.formulas, sample, self.options)


def fit_field(
    field: Field, sample: Sample, designs: Designs, target: Target, workers: Workers
) -> tuple[dict[str, Learner], dict[str, str]]:
    """Each candidate's learner or, where it cannot be fitted, the reason."""
    tasks, failures = [], dict(field.withdrawn)
    for name, formula in field.standing.items():
        try:
            with _naming(name):
                design, outcome = designs.build(formula), target.outcome(name, formula.response, sample)
        except FitError as error:
            failures[name] = _reason(error)
            continue
        seconds = len(sample) * len(design.columns) * (3e-8 if outcome.family.linear else 1e-7)
        tasks.append(Task(_fit, (name, field.candidates[name], design, outcome), seconds))
    learners = {}
    for task, learner in zip(tasks, workers.local().run("Fitting", designs, tasks), strict=True):
        if isinstance(learner, FitError):
            failures[task.arguments[0]] = _reason(learner)
        else:
            learners[task.arguments[0]] = learner
    return learners, failures


def _fit(
    designs: Designs, name: str, spec: Candidate, design: Design, outcome: Outcome
) -> Learner | FitError:
    try:
        with _naming(name):
            return make_learner(spec, designs, design, outcome)
    except FitError as error:
        return error


def _reason(error: FitError) -> str:
    return str(error).rstrip(".")


@contextmanager
def _naming(candidate: str) -> Iterator[None]:
    try:
        yield
    except (FormulaError, StudyError) as error:
        raise type(error)(f"Candidate {candidate!r}: {error}") from None
