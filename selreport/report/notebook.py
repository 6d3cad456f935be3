"""What a comparison and a defense show in a notebook."""

from selreport.record.benchmarks import BenchmarkResult
from selreport.record.results import Record
from selreport.record.selection import Choice, EvidenceRow
from selreport.record.setting import ResponseSummary
from selreport.report.context import comparison_context, report_context
from selreport.report.display import Display
from selreport.report.environment import render_template


def comparison_html(
    evidence: list[EvidenceRow],
    choice: Choice,
    selected: str,
    response: ResponseSummary,
    benchmarks: list[BenchmarkResult],
) -> str:
    context = comparison_context(Display(response, evidence, selected, {}), choice, selected)
    context["benchmarks"] = [one.model_dump(mode="json") for one in benchmarks]
    return render_template("notebook.html", None, context | {"response": response.model_dump(mode="json")})


def defense_html(record: Record) -> str:
    return render_template("notebook.html", record.study.options.templates, report_context(record))
