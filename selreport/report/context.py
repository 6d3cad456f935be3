"""What a template can see: the record as plain values, and functions that format them.

Templates never get the record's own objects, whose methods could reach the disk from inside the sandbox.
"""

from typing import Any

from selreport.numbers import between, plain, span
from selreport.record.findings import fatal_checks
from selreport.record.results import Results
from selreport.record.selection import Choice
from selreport.report.benchmarks import benchmark_case, same_error
from selreport.report.cases import gap_case, report_cases, responses_differ
from selreport.report.description import described_cell
from selreport.report.display import Display, clip, p_cell, ratio
from selreport.report.equation import equation
from selreport.report.extra_zeros import extra_zero_cases
from selreport.report.groups import group_cases
from selreport.report.headlines import effect_cases
from selreport.report.metrics import metrics_view
from selreport.report.survival import curve_name


def comparison_context(display: Display, choice: Choice, selected: str) -> dict[str, Any]:
    rows = {name: row.model_dump(mode="json") for name, row in display.rows.items()}
    return {
        "rows": rows,
        "chosen": rows[selected],
        "choice": choice.model_dump(mode="json"),
        "measure": display.measure,
        "unit": display.unit,
        "error": display.error,
        "against": display.against,
        "errors_between": display.errors_between,
        "error_share": display.error_share,
        "loss": display.loss,
        "loss_multiple": display.loss_multiple,
        "label": display.label,
        "unit_of": display.unit_of,
        "term": display.term,
        "plain": plain,
        "span": span,
        "between": between,
        "clip": clip,
        "ratio": ratio,
        "p_cell": p_cell,
        "gap_case": gap_case,
        "same_error": same_error,
        "responses_differ": responses_differ,
    }


def report_context(results: Results) -> dict[str, Any]:
    record = results.model_dump(mode="json", exclude={"evidence": True, "model": {"blueprint", "filling"}})
    context = record | comparison_context(Display.of(results), results.choice, results.selected)
    return context | {
        "evidence": list(context["rows"].values()),
        "options": record["study"]["options"],
        "check": {check["code"]: check for check in record["checks"]},
        "concerns": [check for check in record["checks"] if check["remedy"]],
        "inconclusive": [
            check
            for check in record["checks"]
            if check["status"] == "not assessed" and check["effect"] is not None
        ],
        "fatal": list(fatal_checks(results.study.options)),
        "case": report_cases(results),
        "benchmark_case": lambda one: benchmark_case(results, one),
        "says": effect_cases(results),
        "inflated": extra_zero_cases(results),
        "grouped": group_cases(results),
        "measured": metrics_view(results),
        "curve_names": (own := results.follow_up)
        and [curve_name(one, not own.curves_by) for one in own.curves],
        "largest": _largest,
        "described_cell": described_cell,
        "equation": lambda: equation(results, context["term"]),
    }


def _largest(coefficients: list[dict[str, Any]], most: int) -> list[dict[str, Any]]:
    """The coefficients with the largest effects per standard deviation of their columns."""
    return sorted(coefficients, key=lambda item: -abs((item["estimate"] or 0) * item["column_sd"]))[:most]
