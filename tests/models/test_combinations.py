"""Repairs, prepared terms, imputation and benchmarks in one study. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr

QUICK = {"folds": 3, "repeats": 1, "subsamples": 20}


@pytest.fixture
def gappy(rng):
    data = pd.DataFrame(
        {"x": rng.normal(size=300), "z": rng.normal(size=300), "g": rng.choice(["a", "b"], 300)}
    )
    signal = data.x**2 + data.z
    data["y"], data["event"] = (
        signal + rng.normal(size=300) / 2,
        1 * (rng.logistic(size=300) < 2 * signal - 2),
    )
    return data.assign(z=data.z.mask(rng.random(300) < 0.1), g=data.g.mask(rng.random(300) < 0.1))


@pytest.mark.parametrize(
    ("model", "options"),
    [("refine(y ~ x + z)", {"impute": True}), ("refine(event ~ x + woe(z, bins = 4))", {})],
)
def test_a_refinement_learns_its_fills_and_weights_from_the_training_rows(gappy, model, options):
    data = gappy.assign(fold=np.arange(300) % 2)
    found = sr.compare(data, [model], fold_column="fold", choose="m1[1]", reason="To test.", **options)
    fresh = sr.compare(data[data.fold == 0], [model], choose="m1[1]", reason="To test.", **QUICK | options)
    held_out = found.predictions.set_index("row").predicted[data.index[data.fold == 1]]
    assert_allclose(held_out, fresh.predict(data[data.fold == 1]), rtol=1e-5)


def test_a_repair_is_tried_on_the_studys_own_fills(gappy):
    defense = sr.defend(gappy, ["y ~ x + z", "y ~ x + z + g"], impute=True, **QUICK)
    assert (defense.record.data.rows, defense.suggestion) == (300, "y ~ x + I(x^2) + z")


def test_imputation_and_prepared_terms_are_not_mixed(gappy):
    with pytest.raises(sr.SelreportError, match=r"has bin\(z\), which does not go with 'impute'"):
        sr.compare(gappy, ["y ~ x + bin(z)"], impute=True)


def test_a_column_without_values_and_counts_that_die_out_end_in_a_report(rng):
    data = pd.DataFrame({"x": rng.normal(size=60), "empty": np.nan, "day": range(60)})
    data["n"] = np.where(data.day < 30, rng.poisson(3, 60), data.day % 29 == 0)
    models = ["n ~ x + is.na(empty)", sr.Boosting("n ~ x", depth=1, learning_rate=0.7)]
    defense = sr.defend(data, models, family="poisson", time="day", **QUICK)
    assert np.isfinite(defense.evidence.cv_mean).all()
