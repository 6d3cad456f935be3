"""Learned state comes from the training rows only."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.formula.building import FRAME, build, predict

TRAIN = np.flatnonzero((FRAME.x.abs() < 1.2) & (FRAME.index % 5 > 0))  # so that held-out rows extrapolate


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
    matrix[:, design.relearned] = design.relearn(TRAIN).T
    rebuilt, _ = predict(build(f"y ~ {right}", FRAME.iloc[TRAIN]), FRAME)
    assert_allclose(fitted(matrix), fitted(rebuilt), rtol=1e-8)


def test_repeated_rows_count_as_often_as_they_are_drawn():
    drawn = np.random.default_rng(0).integers(0, 30, 60)
    rebuilt, _ = predict(build("y ~ 0 + ns(x, 4)", FRAME.iloc[drawn].reset_index(drop=True)), FRAME)
    assert_allclose(build("y ~ 0 + ns(x, 4)").relearn(drawn).T, rebuilt, atol=1e-12)


@pytest.mark.parametrize(
    "basis", ["ns(k, 5)", "bs(k, 7)", "cr(k, df = 4)", "cc(k, df = 3)", "poly(k, 3)", "scale(k)"]
)
@pytest.mark.parametrize("values", [[2], [1, 4], [1, 2, 3]])
def test_tied_training_values_keep_the_count_of_columns(basis, values):
    design = build(f"y ~ 0 + {basis}")
    redone = design.relearn(np.flatnonzero(FRAME.k.isin(values)))
    assert redone.shape == design.matrix().T.shape
    assert np.isfinite(redone).all()


def test_threads_do_not_share_state():
    design = build("y ~ ns(scale(x), 3) + bs(z, 4)")
    trains = [np.arange(start, start + 30) for start in range(30)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(design.relearn, trains)), [design.relearn(train) for train in trains]
        )
