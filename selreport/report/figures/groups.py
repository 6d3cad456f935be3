"""Caterpillar plots of the groups' effects."""

import numpy as np

from selreport.record.results import Record
from selreport.report.display import Display
from selreport.report.figures import style
from selreport.report.figures.style import BLUE, Charts
from selreport.report.groups import MOST_NAMED, grouping_name

_Z = 1.96


def draw(record: Record, display: Display) -> Charts:
    for one in record.groups.caterpillars if record.groups else ():
        name, count = grouping_name(one.grouping, display), len(one.ranks)
        title = f"{name}: {'intercept' if one.term == 'Intercept' else 'slope of ' + display.term(one.term)}"
        estimates, margins = np.array(one.estimates), _Z * np.array(one.errors)
        if one.labels and count <= MOST_NAMED:
            axes, at = style.listed_chart(title, "Group’s effect", one.labels[::-1]), np.arange(count)[::-1]
        else:
            axes, at = style.chart(title, "Group’s effect", "Rank of the group"), np.array(one.ranks)
        style.guide(axes, x=0)
        dense = count > MOST_NAMED
        style.strokes(
            axes,
            estimates - margins,
            at,
            estimates + margins,
            at,
            color="#8fa9c4" if dense else BLUE,
            linewidth=0.5 if dense else 0.8,
        )
        axes.plot(estimates, at, "o", color=BLUE, markersize=1.5 if dense else 3, markeredgewidth=0)
        if not one.labels or dense:
            style.round_ticks(axes.yaxis, whole=True)
        yield f"groups:{one.grouping}:{one.term}", axes
