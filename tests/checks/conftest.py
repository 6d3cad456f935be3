import pytest

import selreport as sr


@pytest.fixture
def defend():
    """`sr.defend` with few resamples."""
    return lambda data, models=("y ~ a + b",), **options: sr.defend(
        data, models, **{"subsamples": 20, "repeats": 2} | options
    )


@pytest.fixture(scope="module")
def without_repairs():
    """For tests of the checks alone, to which the search for a repair adds only time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("selreport.checks.examination.smallest_repair", lambda *_: None)
        yield
