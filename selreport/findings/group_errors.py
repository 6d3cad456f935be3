"""The error for new groups and for known ones, and how much of the gain is the groups' own."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from selreport.arrays import Ints
from selreport.core import FittedModel, Resamples
from selreport.errors import DataError, FitError
from selreport.formula.groups import Groups, nested
from selreport.formula.syntax import quote
from selreport.record.findings import Benchmark
from selreport.record.groups import OtherSplit
from selreport.validation import CVResults, HeldOut, UnitLosses, Validator
from selreport.validation.expected import interval
from selreport.validation.rules import versus
from selreport.validation.splits import Splits, other_splits

_FOLDS, _REPEATS = 10, 2


def known_share(groups: Groups, splits: Splits) -> float:
    """Of the held-out rows, those whose group has training rows."""
    codes = groups.codes
    if not isinstance(resamples := splits.resamples, Resamples):
        return float(np.mean(np.bincount(codes)[codes] > 1))
    pairs = zip(resamples.train, resamples.test, strict=True)
    known = sum(np.count_nonzero(np.bincount(codes, train)[codes[test]]) for train, test in pairs)
    return float(known / resamples.test.sum())


def intercept_of(columns: Collection[str]) -> str:
    return f"(1 | {':'.join(map(quote, columns))})"


def groups_alone(model: FittedModel, held_out: HeldOut, validator: Validator) -> Benchmark | None:
    """What the known groups' intercepts achieve without predictors; None unless the model has both."""
    groupings = {frozenset(groups.columns): groups for _, groups in model.design.random}
    known = [one.columns for one in groupings.values() if known_share(one, held_out.splits)]
    if not (known and model.step.variables):
        return None
    formula = model.formula.without_predictors().spelled([], [*map(intercept_of, known)])
    try:
        alone = validator.run_others([formula], model.family, held_out.splits).held_out(0)
    except FitError:
        return None
    pair = held_out.beside(alone.row_losses)
    gap, error = pair.means[1] - pair.means[0], pair.tie_errors(0)[1]
    standing = versus(gap, error, pair.means[1])
    return Benchmark(formula=formula, cv_mean=pair.means[1], gap=gap, gap_se=error, versus_selected=standing)


def other_errors(results: CVResults, index: int, validator: Validator) -> Iterator[OtherSplit]:
    """With rows held out, and with each outermost grouping's groups; but not as the study itself does."""
    sample, model = validator.sample, results.model(index)
    groupings, options = sample.groupings, validator.candidates.options
    outermost: list[Groups] = []
    for one in groupings:
        if one.size < len(sample) and not any(nested(one.codes, outer.codes) for outer in outermost):
            outermost.append(one)
    mixed = [one for one in results.fitted if results.learner(one).design.random and not model.design.random]
    rival = min(mixed, key=lambda one: np.nan_to_num(results.criterion("aic")[one]), default=None)
    shown = [index] if rival is None else [index, rival]
    own = None if sample.groups is None else sample.groups.codes.astype(np.intp)
    for whole in (None, *outermost):
        if _same(own, whole and whole.codes):
            continue
        other = replace(validator, sample=sample.grouped_by(whole))
        try:
            repeats = min(_REPEATS, results.splits.repeats)
            splits = other_splits(other.sample, results.response, options, _FOLDS, repeats)
            runs = [other.run_again(results, one, splits) for one in shown]
            bare = other.run_others([model.formula.without_predictors().text], model.family, splits)
        except (DataError, FitError):  # too few groups, or too little past
            continue
        known = [one.name for one in groupings if known_share(one, splits)]
        (defended, *others), metric = runs, results.response.metric
        if whole or known:
            yield OtherSplit(
                new=[one.name for one in groupings if one.name not in known],
                known=known,
                loss=interval(
                    defended.loss,
                    UnitLosses.of(defended.row_losses[None], defended.weights, splits.units),
                    metric,
                ),
                baseline=bare.held_out(0).loss,
                rival=None if rival is None else (results.name(rival), others[0].loss),
            )


def _same(one: Ints | None, other: Ints | None) -> bool:
    if one is None or other is None:
        return one is other
    return nested(one, other) and nested(other, one)
