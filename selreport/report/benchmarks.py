"""The decisions behind the sentences on benchmarks. They take the record's parts as templates see them."""

from typing import Any

from selreport.record.results import Results

SAME = 1e-6  # the relative difference between two solvers of one model


def same_error(paired: dict[str, Any]) -> bool:
    return all(abs(value - 1) < SAME for value in paired["ratio"].values())


def benchmark_case(results: Results, benchmark: dict[str, Any]) -> str:
    """What its gaps, out of fold and on any test set, say of the model."""
    held_out, scores = benchmark["held_out"], benchmark["kind"] == "scores"
    standings = {paired["versus_selected"] for paired in (held_out, benchmark["test"]) if paired}
    if {"better", "worse"} <= standings:
        return "mixed"
    if "better" in standings:
        return "behind" if scores else "price"
    # To beat what cannot beat the baseline is no credit. As ratios, since scores may cover fewer rows.
    own = next(row.cv_mean or 0 for row in results.evidence if row.name == results.selected)
    if held_out["loss"] * own >= results.performance.baseline.cv_mean * held_out["model_loss"]:
        return "weak"
    if "worse" in standings:
        # One that sees less than the model, or is not the strongest, cannot show that there is no price.
        fitted = [one for one in results.benchmarks if one.kind != "scores"]
        strongest = min(fitted, key=lambda one: one.held_out.ratio.estimate, default=None)
        priced = any(one.test and one.test.versus_selected == "better" for one in fitted)
        speaks = strongest and strongest.name == benchmark["name"] and not (strongest.lacks or priced)
        # Nor can trees where the model follows a trend in time, which they cannot extend.
        trend = results.study.options.time in results.model.blueprint.variables
        return "no price" if speaks and not (trend and benchmark["kind"] == "boosting") else "gain"
    return "tie"
