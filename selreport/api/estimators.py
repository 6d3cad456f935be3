"""Estimators, given again to `verify`."""

from collections.abc import Mapping
from typing import Any

from selreport.audit.outcome import Verification
from selreport.errors import StudyError, listing
from selreport.record.setting import Study
from selreport.study import AnyBenchmark, Estimator


def with_estimators(
    outcome: Verification, study: Study, estimators: Mapping[str, Any]
) -> dict[str, AnyBenchmark]:
    """The study's benchmarks with their estimators, which no saved record holds."""
    recorded = {name: one for name, one in study.benchmarks.items() if isinstance(one, Estimator)}
    if not isinstance(estimators, Mapping) or recorded.keys() - estimators.keys():
        raise StudyError(
            f"The study was run with estimators of its own ({listing(list(recorded))}), and a record holds "
            "no code. Verify it from Python: sr.verify(path, estimators={name: estimator})."
        )
    if unknown := [repr(name) for name in estimators if name not in recorded]:
        raise StudyError(f"This study had no estimator called {listing(unknown)}. Drop it from 'estimators'.")
    benchmarks = dict(study.benchmarks)
    for name, then in recorded.items():
        given = estimators[name]
        given = given.estimator if isinstance(given, Estimator) else given
        benchmarks[name] = now = Estimator(given, then.formula, rationale=then.rationale)
        if now.description != then.description:
            outcome.differences.append(
                f"The estimator {name!r} is {now.description}, and the record has {then.description}."
            )
    return benchmarks
