import math

import pytest

from selreport.numbers import between, counted, in_unit, plain, short, span
from selreport.report.display import Display, clip, ratio


@pytest.mark.parametrize(
    ("term", "shown"),
    [
        ("x0", "Rainfall"),
        ("x01", "x01"),
        ("factor(x0)[T.2]", "Rainfall = 2"),
        ("log(x0):site[T.x0]", "log(Rainfall):site = x0"),
        ("band[T.[0, 5]]", "band = [0, 5]"),
    ],
)
def test_terms_take_labels_and_levels_do_not(reports, term, shown):
    assert Display.of(reports.record("clear")).term(term) == shown


def test_errors_gain_a_digit_only_to_separate_rivals(reports):
    record = reports.record("clear")

    def shown(*errors):
        rows = [
            row.model_copy(update={"cv_mean": e**2}) for row, e in zip(record.evidence, errors, strict=True)
        ]
        display = Display(record.response, rows, "right", {})
        return [display.error(row.cv_mean) for row in rows]

    assert shown(12.34, 15.67) == ["12.3", "15.7"]
    assert shown(12.34, 12.31) == ["12.34", "12.31"]
    assert shown(1234, 0.0123) == ["1,234", "0.0123"]
    assert shown(100.2, 100.4) + shown(100.2, 99.61) == ["100.2", "100.4", "100", "99.6"]


def test_a_ratio_near_one_keeps_its_effect():
    assert [ratio(value) for value in (math.log(2.5), 0.0057, 1e4, None)] == ["2.50", "1.0057", "–", "–"]
    assert [ratio(end, estimate=0.026) for end in (-0.0584, 0.11)] == ["0.9433", "1.116"]


def test_plain_drops_only_zeros_after_the_point():
    assert [plain(value) for value in (6.0, 100.0, 2.5, 1e-10)] == ["6", "100", "2.5", "1.00e−10"]


def test_clipping_keeps_the_end_that_tells_names_apart():
    assert clip("a_long_shared_prefix_17", 12) == "a_long_s…_17"


def test_numbers_are_written_as_a_director_reads_them():
    shown = [short(value) for value in (606_838_697, 1.085e9, 999_999_999, 24_634.2, -1.234e-7, 0)]
    assert shown == ["607 million", "1.08 billion", "1.00 billion", "24,634", "−0.000000123", "0"]
    units = [in_unit("−12", unit) for unit in ("$", "US$", "€ per day", "%", "kg", "$1000s", None)]
    assert units == ["−$12", "−US$12", "−€12 per day", "−12%", "−12 kg", "−12 $1000s", "−12"]
    assert [span(1900, 2008.4), span(334, 1900)] == ["1900 to 2008", "334 to 1,900"]
    assert counted(1.2, "row") == "1 row"


@pytest.mark.parametrize(
    ("low", "high", "shown"),
    [
        (0.6931, 0.6933, "0.693 to 0.694"),
        (-50.02, -50.01, "−50.1 to −50.0"),
        (24_634.1, 24_634.2, "24,634 to 24,635"),
        (2.001e9, 2.002e9, "2.00 billion to 2.01 billion"),
        (0.41, 0.62, "0.410 to 0.620"),
    ],
)
def test_an_interval_keeps_a_width(low, high, shown):
    assert between(low, high) == shown


def test_errors_side_by_side_take_the_digits_that_tell_them_apart(reports):
    display = Display.of(reports.record("clear"))
    assert display.against(0.69314**2, 0.69312**2) == "0.69314 against 0.69312"
    assert display.against(4, 4 + 1e-12) == "2.00 against 2.00"
    assert display.error_share(0.75) == 0.5
