import math
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from benchmarks.prose import figure_faults
from selreport.report.figures import draw_figures, export, labels, style
from selreport.report.figures.export import to_svg


def test_every_chart_is_in_the_report_with_labelled_axes(reports, name):
    figures = draw_figures(reports.record(name))
    assert sorted(map(int, reports.page(name).xpath("//img/@data-chart"))) == list(range(len(figures)))
    for chart, figure in figures.items():
        (axes,) = figure.axes
        for axis, limits in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
            assert np.isfinite(limits).all(), chart
            labels = [label.get_text() for label in axis.get_ticklabels()]
            assert labels, chart
            assert axis is axes.yaxis or len(set(labels)) == len(labels), chart


def test_drawing_leaves_matplotlib_as_it_was(reports):
    with matplotlib.rc_context({"font.size": 31}):
        before = dict(dict.items(matplotlib.rcParams))
        figures = draw_figures(reports.record("clear"))
        to_svg(figures["complexity"])
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert all(figure.canvas.manager is None for figure in figures.values())


def test_the_complexity_chart_plots_the_record(reports):
    record = reports.record("clear")
    (axes,) = draw_figures(record)["complexity"].axes
    points, ring = [line for line in axes.lines if line.get_marker() == "o"]
    expected = [(row.k, math.sqrt(row.cv_mean)) for row in record.evidence]
    np.testing.assert_allclose(points.get_xydata(), expected)
    np.testing.assert_allclose(ring.get_xydata(), expected[:1])
    band = axes.patches[0]
    assert (band.get_y() + band.get_height()) ** 2 == pytest.approx(
        record.evidence[0].cv_mean + record.choice.band
    )


def test_a_path_marks_its_minimum_and_its_one_se_choice(reports):
    record = reports.record("searched")
    terms = {row.name: row.terms for row in record.evidence}
    minimum, ring = draw_figures(record)["path-error:best"].axes[0].lines[-2:]
    assert minimum.get_xdata()[0] == terms[record.paths[0].lowest]
    assert ring.get_xdata()[0] == terms[record.paths[0].one_se] == 2


def test_labels_are_drawn_as_typed():
    with style.house_style():
        axes = style.listed_chart("cost_$ ~ price_$", "x", ["$5 to $10", "_first", "a<b", "東京"])
        svg = to_svg(style.finish(axes)).decode()
    for text in ("cost_$ ~ price_$", "$5 to $10", "_first", "a&lt;b", "東京"):
        assert f">{text}</text>" in svg


@pytest.mark.parametrize(
    ("low", "high", "tick"),
    [
        (100_000.8, 100_001.6, "100,001.0"),
        (0, 4e7, "20M"),
        (1.38e6, 1.52e6, "1.45M"),
        (1872, 2010, "1900"),
        (-1, 1, "−0.5"),
        (0, 4e-7, "2e−07"),
    ],
)
def test_ticks_carry_their_whole_value(low, high, tick):
    with style.house_style():
        axes = style.chart("Title", "x")
        axes.set_xlim(low, high)
        style.finish(axes)
    assert tick in [label.get_text() for label in axes.get_xticklabels()]


@pytest.mark.parametrize("study", ["clear", "binary", "searched"])
def test_labels_are_whole_and_every_candidate_is_named(reports, study):
    record = reports.record(study)
    figures = draw_figures(record)
    assert list(figure_faults(figures)) == []
    if not record.paths:
        names = {row.name for row in record.evidence}
        assert {text.get_text() for text in figures["complexity"].axes[0].texts} == names
        assert {text.get_text() for text in figures["criteria"].axes[0].get_yticklabels()} == names


def test_long_labels_wrap_and_crowded_points_keep_theirs():
    names = [f"Neighborhood = South_and_West_of_Iowa_State_University_{i}" for i in range(11)]
    with style.house_style():
        listed = style.finish(style.listed_chart("Title", "x", names))
        axes = style.chart("Title", "x")
        labels.name_points(axes, [(0.9, 0.1 + i / 1000, f"model {i}") for i in range(12)])
        assert list(figure_faults({"listed": listed, "points": style.finish(axes)})) == []
    assert [text.get_text().replace("\n", "") for text in listed.axes[0].get_yticklabels()] == names
    assert len(axes.texts) == 12


def test_a_choice_that_never_changes_gets_no_chart(reports):
    assert reports.record("clear").stability.subsample_shares == {"right": 1}
    assert not {"shares", "perturbation"} & set(draw_figures(reports.record("clear")))
    assert {"shares", "perturbation"} <= set(draw_figures(reports.record("searched")))


def test_leaving_out_idle_groups_keeps_every_mark_under_its_own_settings():
    def marks(element, inherited=()):
        if element.tag.endswith("}g"):
            inherited += tuple(item for item in element.items() if item[0] != "id")
        else:
            yield element.tag, element.attrib, (element.text or "").strip(), inherited
        for child in element:
            yield from marks(child, inherited)

    with style.house_style():
        axes = style.chart('<g id="a"> </g>', "<g>")
        axes.plot([1, 2], [1, 2], "o-")
    whole = export._saved(axes.figure, "svg")
    lean = export._ungrouped(whole)
    assert list(marks(ElementTree.fromstring(lean))) == list(marks(ElementTree.fromstring(whole)))
    assert b"<g id" not in lean and b"<g clip-path" in lean
