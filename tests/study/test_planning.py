import pytest
from statsmodels.stats.proportion import proportion_confint

import selreport as sr


def test_the_textbook_sizes():
    assert sr.plan(0.05) == {"wilson": 381, "hoeffding": 738}
    assert sr.plan(0.05, rate=0.1)["wilson"] == 141
    assert sr.plan(2, sd=10) == {"normal": 97}


@pytest.mark.parametrize(("margin", "rate", "confidence"), [(0.01, 0.03, 0.99), (0.2, 0.7, 0.9)])
def test_the_size_is_the_smallest_whose_wilson_interval_is_narrow_enough(margin, rate, confidence):
    size = sr.plan(margin, rate=rate, confidence=confidence)["wilson"]
    (low, high), (lower, higher) = (
        proportion_confint(rate * n, n, 1 - confidence, "wilson") for n in (size, size - 1)
    )
    assert high - low <= 2 * margin < higher - lower


@pytest.mark.parametrize("options", [{"margin": 0}, {"margin": 5}, {"confidence": 95}])
def test_an_impossible_precision_is_refused(options):
    with pytest.raises(sr.SelreportError):
        sr.plan(**options)
