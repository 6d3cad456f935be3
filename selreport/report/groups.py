"""The decisions behind the sentences on groups. Templates see them as `grouped`."""

from typing import Any

from selreport.record.results import Results
from selreport.report.display import Display, clip

MOST_NAMED = 30  # groups, up to which a chart has a line of text for each
NEARLY_ALL = 0.95


def grouping_name(name: str, display: Display) -> str:
    return clip(":".join(map(display.label, name.split(":"))), 40)


def group_cases(results: Results) -> dict[str, Any] | None:
    if (found := results.groups) is None:
        return None
    display, group = Display.of(results), results.study.options.group
    used = {":".join(one.grouping) for one in results.model.random}
    known = [one.name for one in found.groupings if one.known]
    # An effect for each row is no group to a reader.
    single = {one.name for one in found.groupings if one.sizes[1] == 1}
    new = [one.name for one in found.groupings if not one.known and one.name not in single]
    alone, slopes = found.groups_alone, any(one.term != "Intercept" for one in found.components)
    return {
        "name": lambda name: grouping_name(name, display),
        "new": list(dict.fromkeys([*filter(None, [group]), *new])),
        "known": known,
        "single": sorted(single),
        "partly_known": [dict(one) for one in found.groupings if 0 < one.known < NEARLY_ALL],
        "uses_known": bool(used.intersection(known)),
        "predictors_gain": alone and alone.versus_selected == "worse",
        "slopes": slopes,
        "shares": found.shares and found.shares.summary,
        "clustered_by": group or next((one.name for one in found.groupings if one.name not in single), None),
        "most_named": MOST_NAMED,
    }
