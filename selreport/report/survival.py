"""The names of a survival study's curves, which its chart and its table share."""

from selreport.numbers import plain
from selreport.record.survival import SurvivalCurve


def curve_name(curve: SurvivalCurve, of_risk: bool) -> str:
    group = curve.group
    if group.kind != "range":
        return group.level or ("all rows" if group.kind == "all" else "other levels")
    ends = " to ".join(dict.fromkeys(plain(end, 6) for end in (group.above, group.up_to) if end is not None))
    if of_risk:
        return f"{ends}%"
    return f"up to {ends}" if group.above is None else f"over {ends}"
