import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from selreport.errors import DataError, StudyError
from selreport.formula import apply_blueprint
from selreport.record.blueprint import Blueprint
from tests.formula.building import FRAME, build, columns_of, predict

SAVED = """{
  "formula": "y ~ g:scale(x) + bs(z, 2, degree=1) + offset(np.log(z))",
  "variables": ["z", "g", "x"], "kinds": {"g": "categories"}, "functions": [], "width": 5, "intercept": true,
  "terms": [["bs(z, df = 2, degree = 1)"], ["g", "scale(x)"]], "offsets": ["log(z)"],
  "levels": {"g": ["b", "a"]},
  "learned": {
    "scale(x)": {"center": [1], "scale": [2]},
    "bs(z, df = 2, degree = 1)": {"knots": [2], "boundary": [0, 4]}
  }
}"""


def test_a_saved_blueprint_keeps_its_meaning():
    new = pd.DataFrame({"x": [5.0, 0.0], "z": [1.0, 6.0], "g": ["a", "b"]})
    matrix, offset = apply_blueprint(Blueprint.model_validate_json(SAVED), columns_of(new), new.index)
    assert_allclose(matrix, [[1, 0.5, 0, 0, 2], [1, -1, 2, -0.5, 0]])
    assert_allclose(offset, np.log([1, 6]))


def test_a_row_alone_gets_the_values_it_has_among_the_others():
    design = build("y ~ relevel(g, 'c') + relevel(factor(k), 2) + I(h == 'v') + poly(x, 2) + ns(z, 3)")
    for row in range(6):
        assert_allclose(predict(design, FRAME[row : row + 1])[0], design.matrix()[row : row + 1], atol=1e-14)


def test_missing_and_undefined_inputs_give_nan_in_that_row_only():
    design = build("y ~ I(x > 0) + center(x) + bs(log(z), 4) + g + offset(k)")
    new = FRAME[:6].copy()
    new.loc[0, "x"], new.loc[1, "g"], new.loc[2, "z"] = np.nan, None, -1
    matrix, offset = predict(design, new)
    assert np.isnan(matrix[:3]).all() and np.isnan(offset[:3]).all()
    assert_allclose(matrix[3:], design.matrix()[3:6], atol=1e-14)
    assert_array_equal(offset[3:], FRAME.k[3:6])
    assert np.isnan(predict(design, new.assign(g=np.nan))[0]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": ["a", "d"]}, "g is 'd' in row second"),
        ({"k": [1, 7]}, r"factor\(k\) is '7' in row second"),
        ({"g": [1.5, 2.5]}, "'g' held categories .* numbers, such as '1.5' in row first"),
        ({"z": ["low", "high"]}, "'z' held numbers .* categories, such as 'low' in row first"),
        ({"z": [1, 0]}, r"log\(z\) is infinite in row second"),
    ],
)
def test_new_rows_that_do_not_suit_the_model(change, message):
    new = FRAME[:2].set_axis(["first", "second"]).assign(**change)
    with pytest.raises(DataError, match=message):
        predict(build("y ~ g + factor(k) + log(z)"), new)


def test_what_the_model_needs_must_be_there():
    design = build("y ~ f(x) + z", functions={"f": np.tanh})
    with pytest.raises(StudyError, match="calls f"):
        predict(design, FRAME)
    with pytest.raises(DataError, match="no column 'z'"):
        predict(design, FRAME[["x"]], functions={"f": np.tanh})
