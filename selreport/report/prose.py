"""The sentences that the record stores as plain text: the findings and the executive defense."""

from markupsafe import Markup
from pydantic_core import to_jsonable_python

from selreport.errors import OutputError
from selreport.record.draft import RAISED, Draft
from selreport.record.results import Results
from selreport.report.context import report_context
from selreport.report.environment import render_template, render_templates


def write_findings(draft: Draft) -> Results:
    results, templates = draft.results, []
    for check in results.checks:
        finding = draft.findings[check.code]
        own = (
            finding.facts
            | vars(finding)
            | {"code": check.code, "raised": finding.status in RAISED, "facts": None}
        )
        templates.append(
            (f"wording/checks/{check.code}.html", to_jsonable_python(own, fallback=lambda x: x.item()))
        )
    context = report_context(results) | {"shortcuts": draft.shortcuts}
    *findings, notes = render_templates(
        [*templates, ("wording/notes.html", {})], results.study.options.templates, context
    )

    checks = []
    for check, (name, _), written in zip(results.checks, templates, findings, strict=True):
        message, remedy, effect, *_ = *_paragraphs(written), "", ""
        # The pages know an open finding by its remedy, so a house template must not drop or add one.
        if not message or bool(remedy) != draft.findings[check.code].is_open:
            raise OutputError(
                f"The template {name} must write a message, and a remedy for an open finding only."
            )
        checks.append(
            check.model_copy(
                update={"message": message, "remedy": remedy or None, "effect_name": effect or None}
            )
        )
    reason, *shortcuts = _paragraphs(notes)
    choice, validation = results.choice, results.validation
    if choice.override and not choice.override.reason:
        choice = choice.model_copy(update={"override": choice.override.model_copy(update={"reason": reason})})
    validation = validation.model_copy(
        update={"approximations": [*validation.approximations, *filter(None, shortcuts)]}
    )
    return results.model_copy(update={"checks": checks, "choice": choice, "validation": validation})


def write_paragraphs(results: Results) -> list[str]:
    """Performance and stability; information criteria and complexity; operational limitations."""
    name = "wording/exposure.html" if results.exposure else "wording/paragraphs.html"
    written = render_template(name, results.study.options.templates, report_context(results))
    if len(paragraphs := list(filter(None, _paragraphs(written)))) != 3:
        raise OutputError(f"The template {name} must write three <p> paragraphs, not {len(paragraphs)}.")
    return paragraphs


def write_headlines(results: Results) -> str:
    """The findings of page one; empty for a model without predictors."""
    context = report_context(results)
    if not (context["says"] and context["says"]["headlines"]):
        return ""
    return _paragraphs(render_template("wording/headlines.html", results.study.options.templates, context))[0]


def _paragraphs(html: str) -> list[str]:
    return [Markup(part).striptags() for part in html.split("</p>")]
