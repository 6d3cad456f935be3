"""The registry of checks."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from selreport.checks.grading import GRAVITY, not_assessed
from selreport.record.draft import Finding
from selreport.record.findings import FATAL
from selreport.study.options import CheckCode

# What a check examines: the defended model; that and the two winners of BIC and CV; or the rule's pick.
Subject = Literal["defended", "contenders", "pick"]
# Whether it applies to a study that defends an exposure's estimate, or only to such a study.
# A yardstick is measured there, and not judged.
WithExposure = Literal["also", "never", "only", "yardstick"]
Function = TypeVar("Function", bound=Callable[..., Finding])

PREDICTION, EXPLANATION, NEITHER = ("prediction",), ("explanation",), ()
FORM: tuple[CheckCode, ...] = ("nonlinearity", "challenger")


@dataclass(frozen=True)
class RegisteredCheck:
    code: CheckCode
    function: Callable[..., Finding]
    subject: Subject
    requires: tuple[str, ...]
    bears_on: tuple[str, ...]
    follows: tuple[CheckCode, ...]
    with_exposure: WithExposure
    only_with: str | None
    each_class: bool

    @property
    def reads_residuals(self) -> bool:
        """Whether it is one of the checks in `residuals/`, which judge the fit in its own rows."""
        return self.function.__module__.startswith(f"{__package__}.residuals.")

    def run(self, inputs: Any) -> Finding:
        if self.reads_residuals:
            inputs = inputs.completed
            if {"distribution", "order"} & {*self.requires}:  # it judges each row's own error
                inputs = inputs.with_independent_rows
        for name in self.requires:
            if (value := getattr(inputs, name)) is None or value is False:
                return not_assessed(name, needed=self.code in FATAL)
        names, views = (
            inspect.signature(self.function).parameters,
            inputs.each_class if self.each_class else [inputs],
        )
        found = [self.function(*(getattr(view, name) for name in names)) for view in views]
        if len(views) == 1:
            return found[0]
        gravest = min(range(len(views)), key=lambda at: (GRAVITY.index(found[at].status), found[at].p or 0))
        return replace(
            found[gravest], facts=found[gravest].facts | {"of_class": views[gravest].response.event}
        )


_REGISTERED: dict[CheckCode, RegisteredCheck] = {}


def check(
    code: CheckCode,
    subject: Subject = "defended",
    *,
    requires: tuple[str, ...] = (),
    bears_on: tuple[str, ...] = PREDICTION + EXPLANATION,
    follows: tuple[CheckCode, ...] = (),
    with_exposure: WithExposure = "also",
    only_with: str | None = None,
    each_class: bool = False,
) -> Callable[[Function], Function]:
    """Register a function whose parameters name the `CheckInputs` that it reads.

    If one that it `requires` is absent, it is not assessed. A caution is a condition for the goals that it
    `bears_on`. It `follows` from the first of those checks that is at least as grave, as its likely cause.
    A study that lacks the input named by `only_with` does not list the check at all. One that judges a
    predicted mean is run for `each_class` of a response that has them, and the gravest finding stands.
    """

    def register(function: Function) -> Function:
        _REGISTERED[code] = RegisteredCheck(
            code, function, subject, requires, bears_on, follows, with_exposure, only_with, each_class
        )
        return function

    return register


@cache
def registry() -> dict[CheckCode, RegisteredCheck]:
    """Every check, in the order in which they run."""
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        import_module(module.name)
    return {code: _REGISTERED[code] for code in get_args(CheckCode)}
