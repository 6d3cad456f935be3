"""The benchmarks beside the defended model, out of fold and on the sealed test."""

from dataclasses import replace

import numpy as np

from selreport.findings.sealed_test import TestScores
from selreport.validation import HeldOut, Validator
from selreport.validation.benchmark_gaps import BenchmarkGap, pair
from selreport.validation.benchmarks import BenchmarkRun, predict_sealed
from selreport.validation.units import make_units


def benchmark_gaps(
    runs: list[BenchmarkRun], validator: Validator, held_out: HeldOut, test: TestScores | None
) -> list[BenchmarkGap]:
    response = validator.response
    gaps = [BenchmarkGap.of(run, response, held_out) for run in runs]
    if test is None:
        return gaps
    y, weights, own = test.agreement.y, test.agreement.weights, test.agreement.predicted[None]
    if response.levels:
        y = np.column_stack([one.y for one in test.agreements])
        own = np.column_stack([one.predicted for one in test.agreements])[None]
    units, one_fold = make_units(test.sealed.sample), np.zeros(len(y), dtype=np.intp)
    predictions = (predict_sealed(run, validator, test.sealed, y)[None] for run in runs)
    return [
        replace(gap, test=pair(response, y, weights, own, predicted, units, one_fold))
        for gap, predicted in zip(gaps, predictions, strict=True)
    ]
