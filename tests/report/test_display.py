import math

import pytest

from selreport.numbers import plain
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
