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
    folder = _FOLDERS[spec.kind]
    if spec.kind not in ("search", "refine"):
        folder = "mixed" if design.random else "joint" if outcome.family.joint else folder
    return import_module(f"{__name__}.{folder}.learner").make_learner(spec, designs, design, outcome)
