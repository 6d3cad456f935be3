"""One folder for each kind of model. Its `learner.make_learner` fits a candidate to all rows."""

from importlib import import_module

from selreport.core import Learner, Outcome
from selreport.formula import Design, Designs
from selreport.study import Candidate

_FOLDERS = {
    "model": "glm",
    "search": "search",
    "refine": "refine",
    "lasso": "penalty",
    "ridge": "penalty",
    "elastic-net": "penalty",
}


def make_learner(spec: Candidate, designs: Designs, design: Design, outcome: Outcome) -> Learner:
    folder = (
        "joint" if outcome.family.joint and spec.kind not in ("search", "refine") else _FOLDERS[spec.kind]
    )
    folder = "mixed" if design.random else folder
    return import_module(f"{__name__}.{folder}.learner").make_learner(spec, designs, design, outcome)
