"""What a study with a zero-inflated candidate may say of the extra zeros. Templates see it as `inflated`."""

from typing import Any

from selreport.formula.syntax import Node, parse_sides
from selreport.record.results import Results
from selreport.record.selection import EvidenceRow
from selreport.report.headlines import MOST_TABLE_ROWS, _clarity, _direction, _shown

FAMILIES = ("zip", "zinb")
CLEAR_LEAD = 6  # in BIC
CLEAR = ({"higher"}, {"lower"})


def extra_zero_cases(results: Results) -> dict[str, Any]:
    chosen = next(row for row in results.evidence if row.name == results.selected)
    others = [row for row in results.evidence if not row.failure and _differs_in_spread(row, chosen)]
    ranked = [row for row in others if row.bic_rank and chosen.bic_rank]
    nearest = min(ranked, key=lambda row: row.bic or 0, default=None)
    gap = (nearest.bic or 0) - (chosen.bic or 0) if nearest else 0
    tied = [row for row in others if row.versus_selected != "worse"]
    contrasts = results.extra_zeros.contrasts if results.extra_zeros else []
    clearest = sorted(contrasts, key=lambda one: -_clarity(one))[:MOST_TABLE_ROWS]
    # The interval of the change and that of its odds ratio can disagree, and page one needs both.
    clear = (one for one in clearest if {_direction(one.change), _direction(one.ratio, 1)} in CLEAR)
    return {
        # Rivals that cross-validation does not rule out, though their zeros or random effects differ.
        "alike_in_mean": [row.name for row in tied],
        "by_bic": {"name": nearest.name, "gap": gap} if nearest and abs(gap) >= CLEAR_LEAD else None,
        "table": [_shown(one, "points") for one in contrasts if one in clearest],
        "driver": next((_shown(one, "points") for one in clear), None),
    }


def _differs_in_spread(row: EvidenceRow, other: EvidenceRow) -> bool:
    if row.family in FAMILIES or other.family in FAMILIES:
        return row.family != other.family
    return _random_effects(row.formula) != _random_effects(other.formula)


def _random_effects(formula: str) -> set[str]:
    def bars(node: Node) -> set[str]:
        if node.kind == "chain" and node.value in (("|",), ("||",)):
            return {"".join(node.typed.split())}
        return set() if node.kind == "call" else set().union(*map(bars, node.args))

    return bars(parse_sides(formula)[1]) if "|" in formula else set()
