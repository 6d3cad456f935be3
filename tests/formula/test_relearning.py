"""Learned state comes from the training rows only."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from selreport.errors import FitError
from tests.formula.building import FRAME, build, predict

TRAIN = (FRAME.x.abs() < 1.2).to_numpy() & (FRAME.index % 5 > 0)  # so that held-out rows extrapolate


def fitted(matrix):
    return matrix @ np.linalg.lstsq(matrix[TRAIN], FRAME.y[TRAIN])[0]


@pytest.mark.parametrize(
    ("right", "relearned"),
    [
        ("z + ns(x, 3)", [2, 3, 4]),
        ("bs(x, df = 5)", [1, 2, 3, 4, 5]),
        ("h * ns(x, 2)", [2, 3, 4, 5]),
        ("ns(x, knots = 0)", [1, 2]),
        ("ns(scale(x), knots = 0, Boundary.knots = c(-1, 1))", [1, 2]),
        ("cr(x, df = 3, constraints = 'center')", [1, 2, 3]),
        ("te(cr(x, df = 3), z, constraints = 'center')", [1, 2]),
        ("I(center(x)^2)", [1]),
        ("0 + scale(x)", [0]),
        ("0 + poly(x, 2)", [0, 1]),
        ("scale(x) + scale(x):z", [1, 2]),
        ("scale(x):g", [1, 2, 3]),
        ("scale(x) * ns(z, 2)", [2, 3, 4, 5]),
        ("scale(x) * standardize(z) * h", []),
        ("poly(x, 3) * h + center(z)", []),
        ("poly(x, z, degree = 2)", []),
        ("g + g:poly(x, 2)", []),
        ("ns(x, knots = 0, Boundary.knots = c(-1, 1))", []),
    ],
)
def test_relearning_predicts_like_a_design_built_on_the_training_rows(right, relearned):
    design = build(f"y ~ {right}")
    assert design.relearned.tolist() == relearned
    matrix = design.matrix()
    matrix[:, design.relearned] = design.relearn_one(TRAIN).T
    rebuilt, _ = predict(build(f"y ~ {right}", FRAME[TRAIN]), FRAME)
    assert_allclose(fitted(matrix), fitted(rebuilt), rtol=1e-8)


@pytest.mark.parametrize(
    "right",
    [
        "ns(x, 4)",
        "ns(k, 2) * h + bs(round(z), 4, degree = 2)",
        "ns(k, 2):ns(round(x), 2)",
        "ns(k, 2):scale(x)",
        "ns(x, 3, Boundary.knots = c(-1, 1))",
        "ns(scale(k), 2)",
    ],
)
def test_each_of_many_training_sets_gets_the_columns_of_a_design_built_on_it(right, rng):
    train = rng.random((20, len(FRAME))) < 0.85
    design = build(f"y ~ {right}")
    columns, failures = design.relearn(train)
    assert not failures
    for rows, relearned in zip(train, columns, strict=True):
        rebuilt, _ = predict(build(f"y ~ {right}", FRAME[rows]), FRAME)
        assert_array_equal(relearned.T, rebuilt[:, design.relearned])


def test_a_training_set_that_fails_is_named_and_spoils_no_other():
    design = build("y ~ ns(x, 2) + I(1 / center(k))")
    everywhere = np.ones(len(FRAME), bool)
    train = np.array([TRAIN, FRAME.k == 2, everywhere, ~everywhere])
    columns, failures = design.relearn(train)
    assert failures.keys() == {1, 3} and "is infinite in rows" in failures[1] and "no rows" in failures[3]
    assert_array_equal(columns[0], design.relearn_one(TRAIN))
    assert_array_equal(columns[1:], 3 * [design.matrix().T[1:]])
    with pytest.raises(FitError, match="is infinite in rows"):
        design.relearn_one(train[1])


@pytest.mark.parametrize(
    "basis", ["ns(k, 5)", "bs(k, 7)", "cr(k, df = 4)", "cc(k, df = 3)", "poly(k, 3)", "scale(k)"]
)
@pytest.mark.parametrize("values", [[2], [1, 4], [1, 2, 3]])
def test_tied_training_values_keep_the_count_of_columns(basis, values):
    design = build(f"y ~ 0 + {basis}")
    redone = design.relearn_one(FRAME.k.isin(values).to_numpy())
    assert redone.shape == design.matrix().T.shape
    assert np.isfinite(redone).all()


def test_threads_do_not_share_state():
    design = build("y ~ ns(scale(x), 3) + bs(z, 4)")
    trains = [np.roll(FRAME.index < 30, start) for start in range(30)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(design.relearn_one, trains)), [design.relearn_one(train) for train in trains]
        )
