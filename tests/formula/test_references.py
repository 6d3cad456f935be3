"""Design matrices against R's and patsy's, on the training rows and on new ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from tests.formula.building import FRAME, build, predict, simulated

R = json.loads(Path(__file__).with_name("r_matrices.json").read_text())


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_matches_r_column_for_column(case):
    design = build(case["formula"], pd.DataFrame(R["train"]))
    matrix, offset = predict(design, pd.DataFrame(R["new"]))
    # R's answers are stored to 12 digits.
    assert_allclose(design.matrix(), case["train"], rtol=1e-10, atol=1e-11)
    assert_allclose(matrix, case["new"], rtol=1e-10, atol=1e-11)
    if case["offset"] is None:
        assert offset is None
    else:
        assert_allclose(offset, case["offset"], rtol=1e-10)


@pytest.mark.parametrize(
    "right",
    [
        "g:h",
        "0 + g:h",
        "g + g:h + x:h",
        "x:g + x:h + x:g:h",
        "g * h * x",
        "(g + h + z) ** 2 - 1",
        "C(g, Sum) * C(h, Helmert)",
        "0 + C(g, Sum('a')) + C(k, Diff)",
        "C(k, Poly) + C(g, Poly([1, 2, 10]))",
        "C(g, Treatment(reference='b')) + C(k, Treatment(3)) + C(h, Treatment(-1))",
        "C(g, levels=['c', 'a', 'b'])",
        "np.log(z) + I(x ** 2) + I((x > 0) & (z < 3)) + np.where(x > 0, z, 0) + np.maximum(x, 0)",
        "center(x) + standardize(z) + standardize(k, center=False, ddof=1)",
    ],
)
def test_matches_patsy_by_column_name(right):
    new = simulated(20, seed=1)
    theirs = patsy.dmatrix(right, FRAME)
    design = build(f"y ~ {right}")
    assert sorted(design.columns) == sorted(theirs.design_info.column_names)
    order = [theirs.design_info.column_name_indexes[name] for name in design.columns]
    assert_allclose(design.matrix(), np.asarray(theirs)[:, order], atol=1e-12)
    later = np.asarray(patsy.dmatrix(theirs.design_info, new))
    assert_allclose(predict(design, new)[0], later[:, order], atol=1e-12)


@pytest.mark.parametrize(
    "right",
    [
        "cr(x, df=4)",
        "cr(x, df=3, constraints='center')",
        "cr(z, knots=[2, 3], lower_bound=0, upper_bound=6)",
        "cc(z, df=4)",
        "cc(z, df=3, constraints='center')",
        "te(cr(x, df=3), cc(z, df=3), constraints='center')",
        "te(cr(x, df=3), z)",
        "bs(z, df=5, include_intercept=True, lower_bound=-20, upper_bound=20)",
        "bs(z, knots=(2, 3), degree=0, lower_bound=-20, upper_bound=20)",
    ],
)
def test_smooths_match_patsy(right):
    new = simulated(20, seed=1).eval("x = 2 * x").eval("z = 2 * z - 3")
    theirs = patsy.dmatrix(right, FRAME)
    design = build(f"y ~ {right}")
    assert_allclose(design.matrix(), theirs, atol=1e-11)
    assert_allclose(predict(design, new)[0], patsy.dmatrix(theirs.design_info, new), atol=1e-11)


def test_poly_is_orthonormal_far_from_zero():
    basis = build("y ~ 0 + poly(x, 10)", FRAME.assign(x=FRAME.z + 1.7e5)).matrix()
    assert_allclose(basis.T @ basis, np.eye(10), atol=1e-9)
