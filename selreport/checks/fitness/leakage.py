"""Could cross-validation be flattered, by a copy of the response or by rows that are not independent?"""

from itertools import pairwise

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.checks import Finding, check, finding
from selreport.checks.fitness.consequences import consequence
from selreport.checks.fitness.hidden_structure import copied_rows, counted_copies, undeclared_columns
from selreport.core import Copies, FittedModel, Response, Sample
from selreport.core.metrics import auc
from selreport.data import Column
from selreport.findings.metrics.concordance import concordance
from selreport.findings.other_groupings import with_intercepts
from selreport.findings.prepared import as_merged
from selreport.formula import Designs
from selreport.validation import CVResults, HeldOut, Shortcuts, Validator

CAUTION, FAIL = 0.975, 0.995  # one predictor's R², or its AUC for a binary response
JOINTLY = 5e-4  # the share of the deviance that all of them leave
FORETOLD = 0.25  # of the rarer outcome, by separation
_FEWEST_ALIKE = 5
FEWEST_APART = 20  # rows of a class that one predictor gives away
_MOST_TRIED = 4  # suspects, each of which costs a cross-validation


@check("leakage")
def leakage(
    model: FittedModel,
    null: FittedModel,
    baseline: HeldOut,
    results: CVResults,
    index: int,
    validator: Validator,
    shortcuts: Shortcuts,
) -> Finding:
    response, sample, options = validator.response, validator.sample, validator.candidates.options
    each = [_strongest_predictor(model, one, sample, validator.designs) for one in response.each_class()]
    name, strength = (
        _strongest_for_all(model, sample, [one for one, _ in each]) if response.levels else each[0]
    )
    # One class at the end of a range stands apart more easily than all do, so it takes more to suspect it.
    apart = [
        finding("caution", effect=area, kind="class", column=column, name=level, area=area)
        for level, y, (column, area) in zip(response.levels, response.y.T, each, strict=False)
        if area >= FAIL and sample.copies.sum(y) >= FEWEST_APART
    ]
    leaks = []
    if strength >= CAUTION:
        leaks.append(finding("fail" if strength >= FAIL else "caution", effect=strength, kind="predictor"))
    elif apart:
        leaks.append(apart[0])
    elif model.separated and response.is_binary:
        scored, count = response.weights > 0, sample.copies.count
        rarer = scored & (response.y == (count(scored & (response.y == 1)) < count(scored) / 2))
        share = count(rarer & (np.abs(response.y - model.step.fitted) < 0.05)) / max(count(rarer), 1)
        if share >= FORETOLD:
            leaks.append(finding("caution", effect=strength, kind="separation", share=share))
    elif (left := model.step.deviance / null.step.deviance) < JOINTLY:
        leaks.append(finding("caution", effect=strength, kind="together", share=left))

    suspects = [
        *copied_rows(sample, results.splits.units),
        *counted_copies(model, response, sample, options),
        *undeclared_columns(model, results.held_out(index), validator),
    ]
    if len(suspects) > _MOST_TRIED:
        shortcuts["suspects"] = {"found": len(suspects), "tried": _MOST_TRIED}
    for suspect in sorted(suspects, key=lambda suspect: -suspect.strength)[:_MOST_TRIED]:
        if found := consequence(suspect, results, index, baseline, validator):
            leaks.append(found)
            if found.is_open:  # the other suspects would show the same leak again
                break
        elif suspect.dependent:
            leaks.append(finding("caution", effect=np.nan, losses=None, **suspect.facts))

    raised = sorted((leak for leak in leaks if leak.is_open), key=lambda leak: leak.status != "fail")[:3]
    clustered = next((leak.facts["column"] for leak in raised if leak.facts.get("correlation")), None)
    return finding(
        raised[0].status if raised else "pass",
        effect=raised[0].effect if raised else strength,
        leaks=[leak.facts for leak in raised or leaks],
        mixed=clustered and with_intercepts(clustered, model, results, validator),
        strongest=name,
        strength=strength,
    )


def _strongest_predictor(
    model: FittedModel, response: Response, sample: Sample, designs: Designs
) -> tuple[str, float]:
    """By R², on the scale scored or the scale fitted; for a binary response, by AUC."""
    outcome, copies = model.outcome, sample.copies
    scales = [response.y] if outcome.scale is None else [response.y, outcome.y]
    centred = [(y - copies.mean(y)) / copies.std(y) / np.sqrt(copies.total) for y in scales]
    # What fills a gap can leak into the model through it.
    names = sorted(
        {*model.predictors, *(designs.filler.observed if designs.filler and model.design.has_fills else ())}
    )
    columns = {name: as_merged(model.design, name, sample.columns[name]) for name in names}
    if outcome.follow_up is not None:
        return _strongest_by_concordance(columns, outcome.follow_up, outcome.weights)
    strengths = {name: max(_explained(columns[name], y, copies) for y in centred) for name in names}
    if response.is_binary:
        leaders = sorted(names, key=lambda name: -strengths[name])[:3]
        areas = {
            name: auc(response.y, _scores(columns[name], response.y, copies), response.weights)
            for name in leaders
        }
        strengths = {name: max(area, 1 - area) for name, area in areas.items()}
    return max(strengths.items(), key=lambda pair: pair[1], default=("", 0.0))


def _strongest_by_concordance(
    columns: dict[str, Column], follow_up: Floats, weights: Floats
) -> tuple[str, float]:
    """A predictor can give away when the event came, or only whether it did."""
    (times, status), copies = follow_up.T, Copies(len(follow_up))
    found, one_fold = [("", 0.0)], np.zeros(len(times), dtype=np.intp)
    whether = np.column_stack([np.ones(len(times)), status])
    for y, ends in ((pd.Series(times).rank().to_numpy(), follow_up), (status, whether)):
        # With a few censored rows, or a few events, chance alone could put them at one end.
        if ends is follow_up or min(status.sum(), (1 - status).sum()) >= _FEWEST_ALIKE:
            unit_y = (y - y.mean()) / (np.linalg.norm(y - y.mean()) or 1)
            for name in sorted(columns, key=lambda name: -_explained(columns[name], unit_y, copies))[:3]:
                share = concordance(ends, _scores(columns[name], y, copies), weights, one_fold)[0]
                found.append((name, max(share, 1 - share)))
    return max(found, key=lambda pair: pair[1])


def _strongest_for_all(model: FittedModel, sample: Sample, names: list[str]) -> tuple[str, float]:
    """Of these predictors, by the mean AUC with which it tells each class from the next."""
    y, weights, strengths = model.outcome.y, model.outcome.weights, {}
    copies = sample.copies
    for name in sorted(filter(None, set(names))):
        column = as_merged(model.design, name, sample.columns[name])
        ranks = copies.times(_scores(column, y.argmax(axis=1) * 1.0, copies))
        order = np.argsort(ranks @ y / copies.sum(y), kind="stable")
        areas = []
        for low, high in pairwise(order):
            rows = y[:, low] + y[:, high] > 0
            scores = _scores(column[rows], y[rows, high], copies.take(rows))
            areas.append(auc(y[rows, high], scores, weights[rows]))
        strengths[name] = float(np.mean(np.maximum(areas, np.subtract(1, areas))))
    return max(strengths.items(), key=lambda pair: pair[1], default=("", 0.0))


def _scores(column: Column, y: Floats, copies: Copies) -> Floats:
    """The column as numbers; a level is scored by its mean response, and so is a gap."""
    if isinstance(column, pd.Categorical):
        codes = column.codes.astype(np.intp) + 1
        return (np.bincount(codes, copies.times(y)) / copies.tally(codes).clip(1))[codes]
    values = np.array(column, dtype=float)
    if (gaps := pd.isna(column)).any():  # whether a value was recorded can give the outcome away
        values[gaps] = values[gaps.argmin()] if not gaps.all() else 0
        columns = np.column_stack([gaps, ~gaps, (values - values.mean()) / (values.std() or 1)])
        return columns @ np.linalg.lstsq(copies.times(columns.T, 0.5).T, copies.times(y, 0.5))[0]
    return values


def _explained(column: Column, unit_y: Floats, copies: Copies) -> float:
    values = _scores(column, unit_y, copies)
    values = copies.times(values - copies.mean(values))
    return float((values @ unit_y) ** 2 / copies.squares(values)) if values.any() else 0.0
