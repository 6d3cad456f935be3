"""The evidence matrix: one row for each candidate, with the reason that it won or lost."""

from typing import Any

import numpy as np

from selreport.arrays import Floats, finite
from selreport.core.metrics import BRIER, auc_within
from selreport.models.glm.regression import Regression
from selreport.record.selection import EvidenceRow, Standing, Versus
from selreport.validation.results import Contest
from selreport.validation.rules import CRITERIA, band, lowest, model_weights, ranks, rounding

_REMARKS = {
    "undetermined": (
        "In {folds} the training rows lacked a level or a combination of levels; its effect was taken as the "
        "average of the others."
    ),
    "separated": "In {folds} the training rows were separated, so those fits are Firth's.",
}


def versus(gap: float, gap_se: float, size: float) -> Versus:
    """How a rival compares, from its error minus the selected model's. Only two standard errors count."""
    if abs(gap) <= 2 * gap_se + rounding(size):
        return "indistinguishable"
    return "better" if gap < 0 else "worse"


def evidence_rows(contest: Contest, selected: int) -> list[EvidenceRow]:
    columns = {**_likelihoods(contest), **_least_squares(contest), **_errors(contest, selected)}
    compared = list(map(versus, columns["gap"], contest.losses.tie_errors(selected), columns["cv_mean"]))
    standings = _standings(contest, selected, compared)
    rows = []
    for index, entry in enumerate(contest.entries):
        numbers: dict[str, Any] = {key: finite(values[index]) for key, values in columns.items()}
        step = contest.step(index) if entry.candidate in contest.bench.learners else None
        family = contest.target.families[entry.candidate]
        rows.append(
            EvidenceRow(
                name=entry.name,
                formula=step.formula if step else contest.field.formulas[entry.candidate].text,
                path=entry.candidate if step and step.label else None,
                terms=step.terms if step else None,
                penalty=step.penalty if step else None,
                family=family.name,
                link=family.link.name,
                n=len(contest.sample),
                failure=entry.failure,
                notes=[] if entry.failure else _notes(contest, index),
                standing=standings[index],
                versus_selected=None if entry.failure or index == selected else compared[index],
                cost=cost_of(step.variables, contest.options.costs) if step else None,
                **numbers,
            )
        )
    return rows


def cost_of(variables: tuple[str, ...], costs: dict[str, float]) -> float | None:
    return sum(costs.get(name, 0.0) for name in variables) if costs else None


def _likelihoods(contest: Contest) -> dict[str, Floats]:
    columns = {"k": contest.k, "loglik": contest.loglik}
    for name in CRITERIA:
        columns[name] = values = contest.criterion(name)
        ranked = values * np.nan if contest.incomparable else values
        columns[f"delta_{name}"] = ranked - np.fmin.reduce(ranked)
        columns[f"{name}_rank"] = ranks(ranked)
        columns[f"{name}_weight"] = model_weights(ranked)
    return columns


def _least_squares(contest: Contest) -> dict[str, Floats]:
    """Adjusted R² and Mallows' Cp, for unpenalised linear models of the response as it is scored."""
    rows = len(contest.sample)
    rss, total = np.full((2, len(contest.entries)), np.nan)
    for index in contest.fitted:
        learner, step = contest.learner(index), contest.step(index)
        outcome, design = learner.outcome, learner.design
        if outcome.family.linear and outcome.scale is None and step.penalty is None:
            rss[index] = step.deviance
            if design.formula.intercept:  # without one, R² measures something else
                y = outcome.y if design.offset is None else outcome.y - design.offset
                total[index] = outcome.weights @ (y - contest.target.mean(y)) ** 2
    coefficients = contest.k - 1
    mean_square = rss / (rows - coefficients)
    largest = lowest(np.where(np.isnan(rss), np.nan, -coefficients), rss)
    return {
        "adj_r2": 1 - mean_square / (total / (rows - 1)),
        "cp": rss / mean_square[largest] - rows + 2 * coefficients
        if contest.target.sampling is None
        else rss * np.nan,
    }


def _errors(contest: Contest, selected: int) -> dict[str, Floats]:
    losses, target, folds = contest.losses, contest.target, contest.fold_losses
    means = losses.means
    best = lowest(means, contest.k)
    training, areas, briers = np.full((3, len(means)), np.nan)
    scored = contest.splits.scored
    y, weights = target.y[scored], target.weights[scored]
    for index in contest.fitted:
        training[index] = target.mean(target.losses(contest.step(index).fitted))
        if target.binomial:
            predicted = contest.predicted(index).compress(scored, axis=1)
            areas[index] = auc_within(contest.splits.folds[0, scored], y, predicted[0], weights)
            briers[index] = BRIER.of(y, predicted).mean(axis=0) @ weights / weights.sum()
    return {
        "train_loss": training,
        "cv_mean": means,
        "cv_sd": folds.std(axis=1, ddof=1) if folds.shape[1] > 1 else means * np.nan,
        "cv_rank": ranks(means),
        "cv_diff": means - means[best],
        "cv_diff_se": losses.errors(best),
        "gap": means - means[selected],
        "gap_se": losses.errors(selected),
        "auc": areas,
        "brier": briers,
    }


def _standings(contest: Contest, selected: int, compared: list[Versus]) -> list[Standing]:
    rule, k, merit, pick = contest.rule, contest.k, contest.merit, contest.pick()
    inside = None if rule in CRITERIA else band(rule, contest.losses, k)

    def standing(index: int) -> Standing:
        if contest.entries[index].failure:
            return "failed"
        if index in (selected, pick):
            return "selected" if index == selected else "overridden"
        if k[index] == k[selected] and abs(merit[index] - merit[selected]) <= rounding(merit[selected]):
            return "equivalent"
        if selected != pick and merit[index] < merit[selected]:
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

    return [standing(index) for index in range(len(contest.entries))]


def _notes(contest: Contest, index: int) -> list[str]:
    learner, validation = contest.learner(index), contest.validations[contest.entries[index].candidate]
    notes = list(contest.step(index).notes)
    if scale := learner.outcome.scale:
        note = (
            f"Fitted to {learner.design.formula.response.typed}. Its likelihood includes the Jacobian, and "
            f"its predictions are brought back to {contest.target.name}"
        )
        if scale.function == "identity":
            notes.append(f"{note}.")
        elif scale.function == "sqrt":
            notes.append(f"{note} by squaring them and adding the training rows' mean squared residual.")
        elif isinstance(learner, Regression):
            factor = learner.outcome.correction(learner.solution.eta)
            notes.append(f"{note} with Duan's smearing factor ({factor:.3f} on all rows).")
        else:
            notes.append(f"{note} with Duan's smearing factor.")
    for remark, times in validation.remarks.items():
        notes.append(_REMARKS[remark].format(folds=f"{times:,} of {validation.k.shape[1]:,} folds"))
    return notes
