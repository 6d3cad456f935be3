"""The evidence matrix: one row for each candidate, with the reason that it won or lost."""

from typing import Any

import numpy as np

from selreport.arrays import Floats, finite
from selreport.core.metrics import BRIER, auc_within
from selreport.record.selection import EvidenceRow, Standing, Versus
from selreport.validation.results import CVResults
from selreport.validation.rules import CRITERIA, band, lowest, model_weights, ranks, rounding, versus

_REMARKS = {
    "undetermined": (
        "In {folds} the training rows lacked a level or a combination of levels; its effect was taken as the "
        "average of the others."
    ),
    "separated": "In {folds} the training rows were separated, so those fits are Firth's.",
    "unbounded": "In {folds} the likelihood had no finite maximum, so a weak prior held those fits.",
}


def evidence_rows(results: CVResults, selected: int, costs: dict[str, float]) -> list[EvidenceRow]:
    columns = {**_likelihoods(results), **_least_squares(results), **_errors(results, selected)}
    compared = list(map(versus, columns["gap"], results.losses.tie_errors(selected), columns["cv_mean"]))
    standings = _standings(results, selected, compared)
    rows = []
    for index, entry in enumerate(results.entries):
        numbers: dict[str, Any] = {key: finite(values[index]) for key, values in columns.items()}
        step = results.step(index) if entry.candidate in results.learners else None
        rows.append(
            EvidenceRow(
                name=entry.name,
                formula=entry.formula,
                path=entry.candidate if step and step.label else None,
                terms=step.terms if step else None,
                penalty=step.penalty if step else None,
                family=entry.family.name,
                link=entry.family.link.name,
                n=results.response.copies.total,
                failure=entry.failure,
                notes=[] if entry.failure else _notes(results, index),
                standing=standings[index],
                versus_selected=None if entry.failure or index == selected else compared[index],
                cost=cost_of(step.variables, costs) if step else None,
                **numbers,
            )
        )
    return rows


def cost_of(variables: tuple[str, ...], costs: dict[str, float]) -> float | None:
    return sum(costs.get(name, 0.0) for name in variables) if costs else None


def _likelihoods(results: CVResults) -> dict[str, Floats]:
    columns = {"k": results.k, "loglik": results.loglik}
    for name in CRITERIA:
        columns[name] = values = results.criterion(name)
        ranked = values * np.nan if results.incomparable else values
        columns[f"delta_{name}"] = ranked - np.fmin.reduce(ranked)
        columns[f"{name}_rank"] = ranks(ranked)
        columns[f"{name}_weight"] = model_weights(ranked)
    return columns


def _least_squares(results: CVResults) -> dict[str, Floats]:
    """Adjusted R² and Mallows' Cp, for unpenalised linear models of the response as it is scored."""
    rows = results.response.copies.total
    rss, total = np.full((2, len(results.entries)), np.nan)
    for index in results.fitted:
        learner, step = results.learner(index), results.step(index)
        outcome, design = learner.outcome, learner.design
        if (
            outcome.family.least_squares
            and outcome.scale is None
            and step.penalty is None
            and not design.random
        ):
            rss[index] = step.deviance
            if design.formula.intercept:  # without one, R² measures something else
                y = outcome.y if design.offset is None else outcome.y - design.offset
                total[index] = outcome.weights @ (y - results.response.mean(y)) ** 2
    coefficients = results.k - 1
    mean_square = rss / (rows - coefficients)
    largest = lowest(np.where(np.isnan(rss), np.nan, -coefficients), rss)
    return {
        "adj_r2": 1 - mean_square / (total / (rows - 1)),
        "cp": rss / mean_square[largest] - rows + 2 * coefficients
        if results.response.sampling is None
        else rss * np.nan,
    }


def _errors(results: CVResults, selected: int) -> dict[str, Floats]:
    losses, response, folds = results.losses, results.response, results.fold_losses
    means = losses.means
    best = lowest(means, results.k)
    training, areas, briers = np.full((3, len(means)), np.nan)
    scored = results.splits.scored
    y, weights = response.y[scored], response.weights[scored]
    for index in results.fitted:
        training[index] = response.mean(response.losses(results.step(index).fitted))
        if response.is_probability:
            predicted = results.held_out(index).predicted.compress(scored, axis=1)
            areas[index] = auc_within(results.splits.folds[0, scored], y, predicted[0], weights)
            briers[index] = BRIER.of(y, predicted).mean(axis=0) @ weights / weights.sum()
    return {
        "train_loss": training,
        "cv_mean": means,
        "cv_sd": folds.std(axis=1, ddof=1) if folds.shape[1] > 1 else means * np.nan,
        "cv_rmse_sd": np.sqrt(folds).std(axis=1, ddof=1)
        if folds.shape[1] > 1 and response.metric.name == "mse"
        else means * np.nan,
        "cv_rank": ranks(means),
        "cv_diff": means - means[best],
        "cv_diff_se": losses.errors(best),
        "gap": means - means[selected],
        "gap_se": losses.errors(selected),
        "auc": areas,
        "brier": briers,
    }


def _standings(results: CVResults, selected: int, compared: list[Versus]) -> list[Standing]:
    rule, k, scores, pick = results.rule, results.k, results.scores, results.pick()
    inside = None if rule in CRITERIA else band(rule, results.losses, k)

    def standing(index: int) -> Standing:
        if results.entries[index].failure:
            return "failed"
        if index in (selected, pick):
            return "selected" if index == selected else "overridden"
        if k[index] == k[selected] and abs(scores[index] - scores[selected]) <= rounding(scores[selected]):
            return "equivalent"
        if selected != pick and scores[index] < scores[selected]:
            return "not-chosen"
        if inside is None:
            return "higher-criterion"
        if compared[index] == "worse":
            return "worse"
        if rule == "min-cv" or selected != pick:
            return "higher-error"
        if not inside[index]:
            return "outside-band"
        return "larger" if k[index] > k[selected] else "higher-error"

    return [standing(index) for index in range(len(results.entries))]


def _notes(results: CVResults, index: int) -> list[str]:
    learner, validation = results.learner(index), results.validations[results.entries[index].candidate]
    notes = list(results.step(index).notes)
    if scale := learner.outcome.scale:
        note = (
            f"Fitted to {learner.design.formula.response.typed}. Its likelihood includes the Jacobian, and "
            f"its predictions are brought back to {results.response.name}"
        )
        if scale.function == "identity":
            notes.append(f"{note}.")
        elif scale.function == "sqrt":
            notes.append(f"{note} by squaring them and adding the training rows' mean squared residual.")
        elif not (results.step(index).label or learner.design.random):  # which have several factors
            factor = learner.outcome.correction(results.model(index).eta)
            notes.append(f"{note} with Duan's smearing factor ({factor:.3f} on all rows).")
        else:
            notes.append(f"{note} with Duan's smearing factor.")
    for remark, times in validation.remarks.items():
        notes.append(_REMARKS[remark].format(folds=f"{times:,} of {validation.k.shape[1]:,} folds"))
    return notes
