import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from selreport.errors import FitError, FormulaError
from selreport.formula import Designs, parse_formula
from tests.formula.building import FRAME, build, columns_of, parse, predict, table_of


def test_columns_and_terms():
    design = build("y ~ x * g + ns(z, df = 2) + g:h")
    assert design.columns[:7] == (
        *("Intercept", "x", "g[T.b]", "g[T.c]"),
        *("ns(z, df = 2)[1]", "ns(z, df = 2)[2]", "x:g[T.b]"),
    )
    assert tuple(term[:5] for term in design.terms) == (
        ("x", slice(1, 2), ("x",), (), False),
        ("g", slice(2, 4), ("g",), (), True),
        ("ns(z, df = 2)", slice(4, 6), ("z",), (), False),
        ("x:g", slice(6, 8), ("x", "g"), (0, 1), False),
        ("g:h", slice(8, 11), ("g", "h"), (1,), True),
    )
    assert design.reference_levels == {"g": "a", "h": "u"}
    assert build("y ~ 0 + g + C(h, Sum)").reference_levels == {}


def test_matrix_is_fresh_and_takes_any_rows():
    design = build("y ~ x * g")
    whole = design.matrix()
    assert whole.flags.f_contiguous
    for rows in slice(50, 5000), np.array([7, 3, 3]), slice(0, 0):
        assert_array_equal(design.matrix(rows), whole[rows])
    design.matrix().fill(0)
    assert_array_equal(design.matrix(), whole)


def test_sharing_does_not_mix_up_codings():
    designs = Designs(columns_of(FRAME), FRAME.index)
    for text in "y ~ g + g:x", "y ~ 0 + g + x + g:x", "y ~ g:h", "y ~ h:g + ns(x, 2)", "y ~ ns(x, df=2):g":
        shared, alone = designs.build(parse(text)), build(text)
        assert (shared.columns, shared.blueprint) == (alone.columns, alone.blueprint)
        assert_array_equal(shared.matrix(), alone.matrix())
        assert_array_equal(shared.relearn_one(FRAME.index < 30), alone.relearn_one(FRAME.index < 30))


def test_a_design_survives_pickling_even_at_the_deepest_nesting():
    design = build(f"y ~ g * ns(x, 3) + {'abs(' * 60}z{')' * 60}")
    copy = cloudpickle.loads(cloudpickle.dumps(design))
    assert_array_equal(copy.matrix(), design.matrix())
    assert_array_equal(copy.relearn_one(FRAME.index < 30), design.relearn_one(FRAME.index < 30))


def test_powers_of_integers_are_neither_xor_nor_overflow():
    frame = pd.DataFrame({"y": [1, 2, 3], "v": np.array([4, 50_000, 3_000_000], dtype=np.int32)})
    expected = [[16, 64], [2.5e9, 1.25e14], [9e12, 2.7e19]]
    assert_allclose(build("y ~ 0 + I(v^2) + I(v**3)", frame).matrix(), expected)


def test_unused_levels_are_dropped_and_a_lone_level_is_noted():
    columns = {name: column[FRAME.g != "a"] for name, column in columns_of(FRAME).items()}
    columns["h"] = pd.Categorical(["v"] * 40, ["u", "v"])
    design = Designs(columns, pd.RangeIndex(40)).build(parse("y ~ g + h * x"))
    assert design.columns == ("Intercept", "g[T.c]", "x")
    assert design.reference_levels == {"g": "b"}
    assert design.notes == ("h is 'v' in every row used, so its effect cannot be estimated.",)


def test_column_names_are_unique_whatever_the_levels():
    frame = FRAME.assign(g=FRAME.g.map({"a": "a", "b": "b", "c": "b]:h[T.v"}))
    columns = build("y ~ g * h", frame).columns
    assert len(set(columns)) == len(columns) == 6


DATED = FRAME.assign(day=pd.date_range("1969-12-02", periods=60), id=[f"p{row % 31}" for row in range(60)])


def test_dates_are_converted_explicitly():
    matrix = build(
        "y ~ 0 + as.numeric(day) + year(day) + month(day) + as.numeric(day >= '1970-01-01')", DATED
    ).matrix()
    assert_array_equal(matrix[[0, 30]], [[-30, 1969, 12, 0], [0, 1970, 1, 1]])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("day", r"as\.numeric\(day\)"),
        ("log(day)", r"as\.numeric\(date\)"),
        ("id", "- id, or use the group option"),
        ("factor(x)", "looks like an ID"),
        ("log(g)", "needs numbers"),
        ("as.numeric(g)", "List them in order"),
        ("I(g == 'A')", "Did you mean 'a'"),
        ("I(g == 1)", "'1' is not a level"),
        ("I(g %in% c('a', 'd'))", "'d' is not a level"),
        ("relevel(g, 'd')", "'d' is not a level"),
        ("C(k, Treatment(0))", "'0' is not a level"),
        ("factor(g, levels = c('a', 'b'))", "'c' is not among the levels"),
        ("I(scale(x) > 0)", "cannot depend on what is learned"),
        ("I(2 * ns(x, 3))", "needs one column"),
    ],
)
def test_refusals_that_need_the_data(right, message):
    with pytest.raises(FormulaError, match=message):
        build(f"y ~ {right}", DATED)


@pytest.mark.parametrize("right", ["log(z)", "ns(log(z), 2)", "offset(log(z))", "I(1 / z)"])
def test_an_infinite_value_names_the_term_and_rows(right):
    frame = FRAME.assign(z=FRAME.z.mask(FRAME.index.isin([3, 8]), 0)).rename(index="r{}".format)
    with pytest.raises(FitError) as caught:
        build(f"y ~ {right}", frame)
    assert f"{right} is infinite in rows r3 and r8" in str(caught.value)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("poly(k, 4)", "needs 5 different values"),
        ("bs(z, knots = 9)", "knot 9 is outside"),
        ("ns(0 * x, 2)", "vary"),
    ],
)
def test_a_basis_that_the_data_cannot_support(right, message):
    with pytest.raises(FitError, match=message):
        build(f"y ~ {right}")


def test_twenty_thousand_columns_by_dot_or_by_name():
    values = np.random.default_rng(0).normal(size=(5, 20_001))
    frame = pd.DataFrame(values).add_prefix("gene")
    table = table_of(frame)
    dotted = parse_formula("gene0 ~ . - 1", table)
    assert parse_formula(dotted.with_terms(dotted.terms).text, table).terms == dotted.terms
    assert_array_equal(Designs(table.columns(table.names), table.rows).build(dotted).matrix(), values[:, 1:])


def test_size_is_judged_before_memory_is_taken():
    frame = pd.DataFrame(np.eye(2, 201)).add_prefix("x")
    columns = dict.fromkeys(frame, np.arange(1e6))
    designs = Designs(columns, pd.RangeIndex(1_000_000))
    assert len(designs.build(parse("x0 ~ .", frame)).columns) == 201
    for right in ".^2", "bs(x1, 200) + bs(x2, 200) + bs(x3, 200)":
        with pytest.raises(FormulaError, match="500,000,000 cells"):
            designs.build(parse(f"x0 ~ {right}", frame))


OWN = {
    "hinge": lambda x, at=0: np.maximum(x - at, 0),
    "upper": lambda g: g.str.upper(),
    "waves": lambda x, counts: np.column_stack([np.sin(count * x) for count in counts]),
}


def test_own_functions():
    design = build("y ~ hinge(log(z), at = 1) + upper(g) + waves(x, c(1, 2))", functions=OWN)
    expected = [
        np.maximum(np.log(FRAME.z) - 1, 0),
        FRAME.g == "b",
        FRAME.g == "c",
        np.sin(FRAME.x),
        np.sin(2 * FRAME.x),
    ]
    assert_allclose(design.matrix()[:, 1:], np.column_stack(expected))
    assert design.columns[2] == "upper(g)[T.B]"
    assert_allclose(predict(design, FRAME[:1], functions=OWN)[0], design.matrix()[:1])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - x.mean(), "other rows change"),
        (lambda x: x.rank(), "other rows change"),
        (lambda x: x > x.median(), "other rows change"),
        (lambda x: x.shift(fill_value=0), "other rows change"),
        (lambda x: x.clip(upper=x.quantile(0.999)), "other rows change"),
        (lambda x: x.mean(), "a value for each row"),
        (lambda x: x.nothing, "raised AttributeError"),
    ],
)
def test_an_own_function_must_be_row_wise(function, message):
    with pytest.raises(FormulaError, match=message):
        build("y ~ f(x)", functions={"f": function})
    with pytest.raises(FormulaError, match=message):
        parse("f(y) ~ x", functions={"f": function}).response.evaluate(columns_of(FRAME))


@pytest.mark.parametrize("base", [2, 10])
def test_the_log_of_a_power_is_whole_as_in_r(base):
    frame = pd.DataFrame({"y": 1.0, "x": [float(base**power) for power in range(23)]})
    assert build(f"y ~ floor(log(x, {base}))", frame).matrix()[:, 1].tolist() == list(range(23))
