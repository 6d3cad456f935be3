"""What changed between two runs: first the causes, then what came of them."""

from collections.abc import Iterator
from typing import Any

from selreport.audit.history import spelled
from selreport.audit.values import Pair, beyond_tolerance, pairs
from selreport.errors import listing
from selreport.numbers import counted, sig
from selreport.record.results import Record

MOST_ROWS = 20


def explain(first: Record, second: Record) -> dict[str, list[str]]:
    """Sentences by topic; empty when the runs differ in nothing but who ran them and when."""
    topics = {
        "Data": _data(first, second),
        "Candidates": _candidates(first, second),
        "Options": _options(first, second),
        "Software": _software(first, second),
        "Results": _results(first, second),
    }
    return {topic: lines for topic, found in topics.items() if (lines := list(found))}


def changed_columns(first: Record, second: Record) -> list[str]:
    ones, others = first.provenance.column_digests, second.provenance.column_digests
    return [name for name, digest in ones.items() if others.get(name, digest) != digest]


def result_pairs(first: Record, second: Record) -> list[Pair]:
    """All the values that follow from the study and the data."""
    inputs: Any = dict.fromkeys(("study", "run_id", "provenance", "format_version"), True)
    inputs["data"] = {"source", "test_source"}
    latest = max(first.provenance.method, second.provenance.method)
    # A field that was added after a record was written is absent from it, whatever its default.
    ones, others = (
        one.model_dump(mode="json", exclude=inputs, exclude_unset=one.provenance.method < latest)
        for one in (first, second)
    )
    was, now = (record.intervals and record.intervals.covariance for record in (first, second))
    if was and now and was.packs_the_same(now):  # as text, the least difference would count
        others["intervals"]["covariance"]["packed"] = was.packed
    return list(pairs(ones, others))


def differing(found: list[Pair], record: Record, rough: bool = False) -> list[Pair]:
    return beyond_tolerance(found, abs(record.performance.expected.estimate), record.response.sd, rough)


def _change(what: str, first: object, second: object) -> Iterator[str]:
    if first != second:
        yield f"{what}: {first} → {second}"


def _data(first: Record, second: Record) -> Iterator[str]:
    one, other = first.data.source, second.data.source
    yield from _change("Source", one.name or one.format, other.name or other.format)
    yield from _change("Rows in the table", f"{one.rows:,}", f"{other.rows:,}")
    yield from _change("Rows analysed", f"{first.data.rows:,}", f"{second.data.rows:,}")
    was, now = first.provenance, second.provenance
    wholes = [(one.sha256, other.sha256), (was.frame_sha256, now.frame_sha256)]
    comparable = [hashes for hashes in wholes if all(hashes)]
    columns = changed_columns(first, second)
    if any(old == new for old, new in comparable):
        if columns:
            yield "The table is the same, but other rows were left out, or it was read in another way."
    elif columns:
        yield f"The analysed values differ in {listing(columns, 10)}."
    elif not was.column_digests.keys() & now.column_digests.keys():
        yield "The two runs analysed no column in common."
    elif comparable:
        yield "The table differs, though not in any value that both runs analysed."
    if (was.test_sha256 is None) != (now.test_sha256 is None):
        yield "Only one of the runs has a sealed test set."
    elif was.column_digests.keys() == now.column_digests.keys():  # the hash covers the columns in use
        if was.test_sha256 != now.test_sha256:
            yield "The sealed test set differs."
    elif (old := first.data.test_source) and (new := second.data.test_source) and old.sha256 != new.sha256:
        yield "The test file differs."
    if was.folds_sha256 != now.folds_sha256:
        yield "The folds differ, so every cross-validated figure moves."


def _candidates(first: Record, second: Record) -> Iterator[str]:
    ones, others = first.study.entrants, second.study.entrants
    for name in ones | others:
        if name not in others:
            yield f"Removed {name}: {spelled(ones[name])}"
        elif name not in ones:
            yield f"Added {name}: {spelled(others[name])}"
        else:
            yield from _change(f"Changed {name}", spelled(ones[name]), spelled(others[name]))
            yield from _change(f"Rationale of {name}", ones[name].rationale, others[name].rationale)
    if ones.keys() == others.keys():
        yield from _change("Order", ", ".join(ones), ", ".join(others))


def _options(first: Record, second: Record) -> Iterator[str]:
    ones, others = (record.study.options.model_dump(mode="json") for record in (first, second))
    for key in ones:
        values = ones[key], others[key]
        yield from _change(key, *("not set" if value in (None, [], {}) else repr(value) for value in values))


def _software(first: Record, second: Record) -> Iterator[str]:
    was, now = first.provenance, second.provenance
    for name in was.versions | now.versions:
        yield from _change(name, was.versions.get(name, "absent"), now.versions.get(name, "absent"))
    yield from _change("Revision of the method", was.method, now.method)
    yield from _change("Platform", was.platform, now.platform)
    yield from _change("Own functions", listing(was.functions) or "none", listing(now.functions) or "none")
    if was.templates_sha256 != now.templates_sha256:
        yield "The templates differ."


def _results(first: Record, second: Record) -> Iterator[str]:
    if not (changed := differing(result_pairs(first, second), second)):
        return
    for what, old, new in (
        ("Selected", first.selected, second.selected),
        ("Verdict", first.verdict, second.verdict),
    ):
        yield f"{what}: {old}, in both" if old == new else f"{what}: {old} → {new}"
    yield from _change("Expected error", _expected(first), _expected(second))
    statuses = {check.code: check.status for check in second.checks}
    for check in first.checks:
        yield from _change(f"Check {check.code}", check.status, statuses.get(check.code, "absent"))
    errors = {row.name: row.cv_mean for row in second.evidence}
    moved = [
        line
        for row in first.evidence
        if row.name in errors
        for line in _change(f"CV error of {row.name}", sig(row.cv_mean, 4), sig(errors[row.name], 4))
    ]
    yield from moved[:MOST_ROWS]
    errors = {one.name: one.held_out.loss for one in second.benchmarks}
    for one in (one for one in first.benchmarks if one.name in errors):
        yield from _change(f"CV error of {one.name}", sig(one.held_out.loss, 4), sig(errors[one.name], 4))
    parts = list(dict.fromkeys(pair.field.partition(".")[0] for pair in changed))
    yield f"In all, {counted(len(changed), 'value')} changed, under {listing(parts, len(parts))}."


def _expected(record: Record) -> str:
    return f"{sig(record.performance.expected.estimate, 4)} ({record.response.loss_name})"
