"""What formulas mean, and which are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from selreport.errors import FormulaError
from selreport.formula import quote
from tests.formula.building import FRAME, build, columns_of, parse, predict


def names(formula):
    return [term.name for term in formula.terms]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("x:z + g + x", ["g", "x", "x:z"]),
        ("(x + z + g)^2", ["x", "z", "g", "x:z", "x:g", "z:g"]),
        ("(x + z)**1e300", ["x", "z", "x:z"]),
        ("x * g - g:x", ["x", "g"]),
        ("g / h / x", ["g", "g:h", "g:h:x"]),
        ("x %in% g", ["x:g"]),
        ("ns(x,4) + splines::ns(x, df = 4L)", ["ns(x,4)"]),
        ("log(z) + np.log(z):g", ["log(z)", "log(z):g"]),
        ("X + Q('z')", ["x", "z"]),
        (". - (g + h) - y", ["x", "z", "k"]),
    ],
)
def test_terms_are_ordered_by_degree_then_as_typed(right, expected):
    assert names(parse(f"y ~ {right}")) == expected


@pytest.mark.parametrize(
    ("right", "intercept"),
    [
        ("x", True),
        ("x - 1", False),
        ("-1 + x", False),
        ("0 + x", False),
        ("0 + x + 1", True),
        ("x - 0", True),
    ],
)
def test_intercept(right, intercept):
    assert parse(f"y ~ {right}").intercept is intercept


def test_dot_leaves_out_other_roles_and_removed_terms_are_unused():
    formula = parse("log(y) ~ . - g + offset(log(z))", reserved=["k"])
    assert names(formula) == ["x", "h"]
    assert formula.variables == ("x", "h", "z")
    assert names(parse("y ~ k", reserved=["k"])) == ["k"]


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        ("y ~ z + k^2", "Write I(k^2)", "k^2"),
        ("y ~ x**2", "Write I(x**2)", "x**2"),
        ("y ~ log(z)^2", "Write I(log(z)^2)", "log(z)^2"),
        ("y ~ x:x", "write I(x^2)", "x:x"),
        ("y ~ x*x", "write I(x^2)", "x*x"),
        ("y ~ x/2", "inside I()", "2"),
        ("y ~ x > 0", "write I(x > 0)", "x > 0"),
        ("y ~ k %in% c(1, 2)", "write I(k %in% c(1, 2))", "k %in% c(1, 2)"),
        ("y ~ x + (offset(z)|k)", "Before the bar", "offset(z)|k"),
        ("y ~ x - z", "I(a - b)", "z"),
        ("y ~ . - zz", "Did you mean 'z'", "zz"),
        ("y ~ x + y", "part of the response", "y"),
        ("y ~ x:log(y)", "part of the response", "log(y)"),
        ("y ~ offset(y)", "part of the response", "offset(y)"),
        ("y - z ~ x + z", "part of the response", "z"),
        ("y ~ I(x - x.mean())", "depends on the other rows", "x.mean()"),
        ("y ~ x.rank()", "depends on the other rows", "x.rank()"),
        ("y ~ I(x > median(x))", "depends on the other rows", "median(x)"),
        ("y ~ cut(x, 3)", "breaks must list", "cut(x, 3)"),
        ("y ~ ns(x, knots = z)", "must be a constant", "z"),
        ("y ~ ns(x, dff = 3)", "Did you mean 'df'", "dff = 3"),
        ("y ~ ns(x, df = 5, knots = 0)", "give df = 2", "ns(x, df = 5, knots = 0)"),
        ("y ~ lgo(z)", "Did you mean 'log'", "lgo(z)"),
        ("y ~ g:offset(z)", "term by itself", "offset(z)"),
        ("y ~ offset(scale(z))", "known in advance", "offset(scale(z))"),
        ("scale(y) ~ x", "cannot be learned", "scale(y)"),
        ("y ~ I(0 < x < 1)", "cannot be chained", "<"),
        ("y ~ x z", "Expected an operator", "z"),
        ("y ~ log(z", "closing )", ""),
        ("y ~ d$x", "no meaning", "$"),
        ("y ~ `x", "never closed", "`"),
        ("y = x", "needs a ~", "="),
        ("~ x", "no response", "~"),
    ],
)
def test_refusals_give_the_fix_and_point_at_the_place(text, message, place):
    with pytest.raises(FormulaError) as caught:
        parse(text)
    sentence, shown, carets = str(caught.value).split("\n")
    assert message in sentence
    assert shown.strip() == text
    assert shown[carets.index("^") : len(carets)] == place


def test_text_is_never_run_and_names_come_only_from_the_table(tmp_path):
    outside = np.arange(60.0)  # noqa: F841
    path = str(tmp_path / "written")
    for right in f"open({path!r}, 'w')", f"np.save({path!r}, x)", "I(x.__class__)", "I(lambda: x)", "outside":
        with pytest.raises(FormulaError):
            parse(f"y ~ {right}")
    assert not list(tmp_path.iterdir())


AWKWARD = [
    "a.b",
    "my col",
    "class",
    "2020",
    "µg",
    "C",
    "I",
    "Q",
    "np",
    "Intercept",
    "w-tr",
    "a`b\\",
    ".",
    "TRUE",
]


@pytest.mark.parametrize("name", [*AWKWARD, "x:z", "log(z)", "two\nlines", "pi", "np.pi", "g[T.b]"])
def test_any_column_name_works(name):
    frame = FRAME.rename(columns={"k": name})
    typed = quote(name)
    design = build(f"y ~ {typed} + I({typed}^2) + np.log(z) + C(g) + g + x:z", frame)
    assert_array_equal(design.matrix()[:, 1:3], np.column_stack([FRAME.k, FRAME.k**2]))
    assert not any(column.endswith("#2") for column in design.columns)
    assert len(set(design.columns)) == len(design.columns)
    assert_array_equal(predict(design, frame)[0], design.matrix())
    dotted = parse("y ~ .", frame)
    assert parse(dotted.with_terms(dotted.terms).text, frame).terms == dotted.terms


@pytest.mark.parametrize("name", ["my col", "2020", "w-tr", "x-z", "cost ($)"])
def test_an_unquoted_awkward_name_gets_its_spelling(name):
    with pytest.raises(FormulaError) as caught:
        parse(f"y ~ z + {name}", FRAME.rename(columns={"k": name}))
    assert f"write `{name}`" in str(caught.value)


def test_with_terms_is_ready_to_paste():
    formula = parse("log(y) ~ x * g + offset(log(z)) - 1")
    smaller = formula.with_terms([formula.terms[2], formula.terms[0]])
    assert smaller.text == "log(y) ~ 0 + x + x:g + offset(log(z))"
    assert parse(smaller.text) == smaller
    assert formula.with_terms([]).variables == ("z",)
    assert parse("y ~ x").with_terms([]).text == "y ~ 1"


@pytest.mark.parametrize(
    "right", ["log(x)", "I(sqrt(x) > 1)", "ns(log(x), 3)", "offset(log(x))", "cut(x, c(0, 9))"]
)
def test_undefined_rows(right):
    assert_array_equal(parse(f"y ~ z + {right}").undefined(columns_of(FRAME)), FRAME.x < 0)


def test_a_branch_not_taken_leaves_the_row_defined():
    assert (
        not parse("y ~ ifelse(x > 0, log(x), 0) + I(z > 0 | log(x) > 0)").undefined(columns_of(FRAME)).any()
    )


def test_the_left_side_is_arithmetic():
    columns = columns_of(FRAME)
    assert_allclose(parse("y - z ~ x").response.evaluate(columns), FRAME.y - FRAME.z)
    assert_allclose(parse("cbind(k, 5 - k) ~ x").response.evaluate(columns), np.c_[FRAME.k, 5 - FRAME.k])
    assert list(parse("g == 'a' ~ x").response.evaluate(columns)) == list(FRAME.g == "a")
    assert list(parse("h ~ x").response.evaluate(columns)) == list(FRAME.h)
    assert parse("np.log(I(Y+1)) ~ x").response == parse("log(y + 1.0) ~ z").response


@pytest.mark.parametrize(
    ("left", "function"),
    [
        *((left, "identity") for left in ["y", "I(y/1000)", "-(3 - 2 * y) / 4"]),
        *((left, "log") for left in ["log10(y)", "log1p(y)", "100 * log2(y / 7 + 2) - 1", "log(y, 3)"]),
        *((left, "sqrt") for left in ["sqrt(4 * y + 1)", "y^0.5"]),
    ],
)
def test_the_scale_reproduces_the_response(left, function):
    response = parse(f"{left} ~ x").response
    name, slope, shift, constant = response.scale
    transform = {"identity": np.positive, "log": np.log, "sqrt": np.sqrt}[name]
    assert name == function
    assert_allclose(slope * transform(FRAME.y + shift) + constant, response.evaluate(columns_of(FRAME)))


@pytest.mark.parametrize(
    "left", ["1 / y", "y^2", "y * y", "y + z", "log(log(y))", "log(9 - y)", "0 * y", "y > 1"]
)
def test_other_responses_have_no_scale(left):
    assert parse(f"{left} ~ x").response.scale is None


WIDE = (
    pd.DataFrame(np.random.default_rng(0).normal(size=(8, 41))).add_prefix("x").rename(columns={"x40": "y"})
)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(.)^5", "too many terms"),
        (".:.:.:.:.", "too many terms"),
        (":".join(f"x{index}" for index in range(9)), "up to 8 factors"),
        ("poly(x1, 10**9)", "from 1 to 30"),
        ("poly(x1, x2, x3, x4, degree = 30)", "limit is 1,000"),
        ("ns(x1, df = 1e9)", "from 1 to 200"),
        ("te(cr(x1, df = 99), cr(x2, df = 99))", "1,000 columns"),
        ("cut(x1, 1:1e12)", "100,000 values"),
        ("(" * 5000 + "x1" + ")" * 5000, "nested more than 64"),
        ("I(" + "-" * 5000 + "x1)", "nested more than 64"),
        ("I(" + "(" * 30 + "x1" + "^2*2+1>0&1)" * 30 + ")", "nested more than 64"),
        ("x1" + " " * 2_000_000, "characters"),
    ],
    ids=lambda value: value[:25],
)
def test_limits(right, message):
    with pytest.raises(FormulaError, match=message) as caught:
        parse(f"y ~ {right}", WIDE)
    assert len(str(caught.value)) < 700
