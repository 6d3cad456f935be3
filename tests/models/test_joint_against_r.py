"""Cox, ordinal, multinomial and zero-inflated fits against R's; see reference/joint.R."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr

REFERENCE = Path(__file__).parents[1] / "reference"
CASES = json.loads((REFERENCE / "joint.json").read_text())["cases"]
DATA = pd.read_csv(REFERENCE / "joint.csv")


@pytest.mark.filterwarnings("ignore:These confidence intervals")  # weights count as repeats, as in R
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['options']['family']} {case['name']}")
def test_estimates_errors_and_predictions_equal_r(case):
    options = case["options"] | ({"horizon": 6} if case["options"]["family"] == "cox" else {})
    found = sr.compare(DATA, [case["formula"]], folds=2, repeats=1, **options)
    if case["name"] != "sampled":
        assert_allclose(found.evidence.loglik, case["loglik"], rtol=1e-9)
    # But for coxph, R maximises by BFGS and takes its Hessian from differences.
    assert_allclose(found.coefficients.estimate, case["estimates"], atol=1e-5)
    assert_allclose(found.coefficients.std_error, case["std_errors"], rtol=1e-4)
    assert_allclose(found.predict(DATA[:6]), case["predicted"], rtol=2e-5)
    if "low" in case:
        ends = found.predict(DATA[:6], interval="confidence")
        assert_allclose([ends.low, ends.high], [case["low"], case["high"]], rtol=1e-6)
