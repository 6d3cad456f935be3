"""From a table and its candidates to the choice among them."""

import re
from collections.abc import Mapping
from dataclasses import replace

from selreport.core.exclusions import TableRows
from selreport.core.survival import checked_follow_up, usual_horizon
from selreport.data import Table
from selreport.errors import DataError, SelreportError, StudyError, listing
from selreport.study import Entrant, Options
from selreport.validation.benchmarks import run_benchmarks
from selreport.validation.candidates import CandidateSet
from selreport.validation.choice import asked_for
from selreport.validation.grouping import held_out_group
from selreport.validation.imputing import refuse_prepared, require_imputable
from selreport.validation.power import estimate_power
from selreport.validation.rules import CRITERIA
from selreport.validation.sealed import seal, seal_table
from selreport.validation.summary import Summary
from selreport.validation.validator import Validator
from selreport.validation.workers import Workers


def run_comparison(
    table: Table, specs: Mapping[str, Entrant], options: Options, workers: Workers, *, defending: bool
) -> Summary:
    candidates = CandidateSet.parse(table, specs, options)
    if group := held_out_group(candidates):
        candidates = CandidateSet.parse(table, specs, options.model_copy(update={"group": group}))
    options = asked = candidates.options
    if any(options.exposure in formula.weighed for formula in candidates.formulas.values()):
        raise StudyError(
            f"The exposure {options.exposure!r} is inside woe(), whose weights are fitted to the outcome, so "
            "its effect would have no valid interval. Enter it as it is, or with bin() or lump()."
        )
    if options.impute:
        refuse_prepared(candidates)
    rows = TableRows(table, candidates.formulas.values(), options)
    if _refusal_for_rows(candidates, rows):
        reasons = {name: _why_unfit(candidates, name, rows, workers) for name in candidates.formulas}
        if not all(reasons.values()):
            candidates = replace(candidates, withdrawn={name: why for name, why in reasons.items() if why})
        if refusal := _refusal_for_rows(candidates, rows):
            raise DataError(refusal)
    while True:
        formulas = candidates.remaining.values()
        complete, exclusions = rows.shared(formulas, candidates.obstacle_to_bundles)
        sample, sealed = complete, None
        if asked.horizon is None and (left := next(iter(formulas)).response).pair == "Surv":
            # Settled once, so that the test set and every rerun on fewer rows are scored at the same time.
            options = asked.model_copy(update={"horizon": usual_horizon(checked_follow_up(left, complete))})
            candidates = replace(candidates, options=options)
        if options.impute:
            require_imputable(candidates, complete)
        if options.test_size is not None:
            sample, sealed = seal(
                complete, exclusions, Validator.on(candidates, complete, workers).response, options
            )
        elif options.test_data is not None:
            sealed = seal_table(table.open_new_rows(options.test_data), complete, candidates)
        if options.impute and sample is not complete:
            require_imputable(candidates, sample)
        likelihood = defending and options.deciding_rule in CRITERIA
        validator = Validator.on(candidates, sample, workers)
        if joint := next((family.name for family in validator.families.values() if family.joint), None):
            _refuse_beside(joint, validator)
        if options.impute and any(formula.random for formula in formulas):
            raise StudyError(
                "'impute' is not available with random effects. Drop it, or use is.na() and addNA()."
            )
        if options.threshold is not None and validator.response.levels:
            name, event = validator.response.name, validator.response.event
            raise StudyError(
                f"'threshold' is a cut-off for two classes, and {name} has more, of which the likeliest is "
                f'predicted. Drop the option, or model one class, as in I({name} == "{event}").'
            )
        if options.threshold is not None and not validator.response.is_probability:
            raise StudyError(
                f"'threshold' is a cut-off on a probability, and {validator.response.name} is not modelled "
                "as a binary outcome. Drop the option."
            )
        if power := estimate_power(validator):  # after the sealing, so that the test set has no say in it
            candidates = replace(candidates, options=options.with_estimated_power(power.estimate))
            validator = Validator.on(candidates, sample, workers)
        results = validator.run(likelihood=likelihood)
        # The rows that only a failed candidate could not use go back in.
        rest = replace(candidates, withdrawn=results.failures)
        gained = rows.count(rest.remaining.values()) > complete.copies.total or (sealed and sealed.dropped)
        if len(rest.withdrawn) == len(candidates.withdrawn) or not gained:
            summary = Summary(
                validator, results, rows, complete, exclusions, sealed, *asked_for(results, options)
            )
            return replace(summary, benchmark_runs=run_benchmarks(validator, results), power=power)
        candidates = rest


def _refuse_beside(family: str, validator: Validator) -> None:
    """Refuses what a joint family does not go with."""
    candidates = validator.candidates
    if candidates.options.impute:
        raise StudyError(
            f"'impute' is not available for the {family} family. Drop the option, and let is.na(), addNA() "
            "or bin() keep the gaps."
        )
    if candidates.benchmarks and validator.response.kind not in ("count", "classes"):
        raise StudyError(f"Benchmarks are not available for the {family} family. Leave them out.")


def _refusal_for_rows(candidates: CandidateSet, rows: TableRows) -> str | None:
    """The refusal, if sharing rows with its rivals would cost some candidate most of its own."""
    formulas = candidates.remaining
    if 2 * (shared := rows.count(formulas.values())) >= rows.counts.sum():
        return None
    counts = {name: rows.count([formula]) for name, formula in formulas.items()}
    fullest = max(counts, key=counts.__getitem__)
    if 2 * shared >= counts[fullest]:
        return None
    own = rows.usable([formulas[fullest]])
    lost = {name: int(rows.counts @ (gaps & own)) for name, gaps in rows.gaps_of(formulas.values()).items()}
    columns = [f"{name} ({lost[name]:,})" for name in sorted(lost, key=lambda n: -lost[n]) if lost[name]]
    rivals = [repr(name) for name in sorted(counts, key=counts.__getitem__) if counts[name] < counts[fullest]]
    cause = f"values are missing in {listing(columns)}"
    if 2 * sum(lost.values()) < counts[fullest] - shared:
        worst = formulas[min(counts, key=counts.__getitem__)]
        parts = [*(factor for term in worst.terms for factor in term.factors), *worst.offsets]
        cause = (
            f"one of its transforms ({listing([part.name for part in parts if part.args])}) has no value in "
            "the rest"
        )
    way_out = "Set 'impute'" if any(lost.get(name) for name in rows.fillable) else "Fill those gaps"
    return (
        f"Candidate {fullest!r} could use {counts[fullest]:,} rows, but only {shared:,} are also complete "
        f"for {listing(rivals or ['its rivals'])}, and all must share their rows: {cause}. {way_out} "
        "or drop those terms. To study the complete rows alone, remove the others from the table."
    )


def _why_unfit(candidates: CandidateSet, name: str, rows: TableRows, workers: Workers) -> str | None:
    """Why a candidate cannot be fitted even to all the rows that are complete for it."""
    formula = candidates.formulas[name]
    alone = replace(candidates, specs={name: candidates.specs[name]}, formulas={name: formula})
    count, total = rows.count([formula]), rows.counts.sum()
    try:
        sample = rows.shared([formula], alone.obstacle_to_bundles)[0]
        why = Validator.on(alone, sample, workers).fit_all()[1].get(name)
    except SelreportError as error:
        if 2 * count >= total:  # so its gaps are not to blame
            raise
        why = str(error).removeprefix(f"Candidate {name!r}: ").rstrip(".")
        why = re.sub("^(The|No|One|Only) ", lambda word: word[0].lower(), why)
    if why is None or 2 * count >= total:
        return why
    gaps = rows.gaps_of([formula])
    columns = listing(sorted(gaps, key=lambda column: -gaps[column].sum()), 3) or "its transforms"
    return f"gaps in {columns} leave it {count:,} of {total:,.0f} rows, where {why}"
