"""Compare candidate regression models, cross-examine the winner and write its defense."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from selreport.errors import DataError, FitError, FormulaError, OutputError, SelreportError, StudyError
from selreport.version import __version__ as __version__

if TYPE_CHECKING:
    from selreport.api.analysis import compare, defend
    from selreport.api.loading import load
    from selreport.api.monitoring import Monitoring, monitor
    from selreport.api.results import Comparison, Defense
    from selreport.api.signing import sign
    from selreport.api.verification import verify
    from selreport.audit.outcome import Signature, Verification
    from selreport.study import ElasticNet, Lasso, Model, Refine, Ridge, Search
    from selreport.study.benchmarks import Boosting, Estimator, Scores
    from selreport.study.planning import plan

__all__ = [
    "Boosting",
    "Comparison",
    "DataError",
    "Defense",
    "ElasticNet",
    "Estimator",
    "FitError",
    "FormulaError",
    "Lasso",
    "Model",
    "Monitoring",
    "OutputError",
    "Refine",
    "Ridge",
    "Scores",
    "Search",
    "SelreportError",
    "Signature",
    "StudyError",
    "Verification",
    "compare",
    "defend",
    "load",
    "monitor",
    "plan",
    "sign",
    "verify",
]

# Loaded on first use, so that `selreport --help` does not wait for pandas.
_HOMES = {
    "api.analysis": ("compare", "defend"),
    "api.loading": ("load",),
    "api.monitoring": ("Monitoring", "monitor"),
    "api.results": ("Comparison", "Defense"),
    "api.signing": ("sign",),
    "api.verification": ("verify",),
    "audit.outcome": ("Signature", "Verification"),
    "study": ("ElasticNet", "Lasso", "Model", "Refine", "Ridge", "Search"),
    "study.benchmarks": ("Boosting", "Estimator", "Scores"),
    "study.planning": ("plan",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"selreport.{module}"), name)
    raise AttributeError(f"module 'selreport' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
