import pytest

import selreport as sr


@pytest.fixture
def defend():
    """`sr.defend` with few resamples."""
    return lambda data, models=("y ~ a + b",), **options: sr.defend(
        data, models, **{"subsamples": 20, "repeats": 2} | options
    )
