"""A factor's contrast changes its coefficients, and nothing that the checks find."""

import pandas as pd
import pytest

import selreport as sr


@pytest.mark.parametrize("factor", ["C(g, Sum)", "C(g, Helmert)", "ordered(g)"])
def test_unequal_variance_by_level_is_found_under_any_contrast(factor, rng):
    g, x = rng.choice(list("abcd"), 200), rng.normal(size=200)
    data = pd.DataFrame({"g": g, "x": x, "y": x + rng.normal(size=200) * (1 + 2 * (g == "b"))})
    plain, coded = (
        sr.defend(data, [f"y ~ x + {one}"], folds=3, repeats=1, subsamples=20).checks for one in ("g", factor)
    )
    assert coded.status["unequal-variance"] != "pass"
    assert coded.effect["unequal-variance"] == pytest.approx(plain.effect["unequal-variance"])
