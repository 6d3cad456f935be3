"""95% intervals for new rows, from a record's plain values."""

import warnings
from typing import cast

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Mask
from selreport.core.family import family_class, make_family
from selreport.core.links import LINKS
from selreport.core.predictive import InflatedCounts, predictive
from selreport.core.sample import read_variables
from selreport.data import Table
from selreport.errors import DataError, RowsWarning, SelreportError, StudyError
from selreport.findings.delta import link_errors
from selreport.findings.group_intervals import link_variances, prediction_ends
from selreport.findings.intervals import FEWEST_GROUPS, FEWEST_ROWS, leverage, spread_sources
from selreport.findings.spread import log_variance
from selreport.formula import parse_formula
from selreport.formula.syntax import parse_sides
from selreport.models.prediction import NewRows, group_rows, new_rows, on_response_scale, predictor_columns
from selreport.record.intervals import Covariance, Intervals, Spread
from selreport.record.model import BackTransform, ChosenModel
from selreport.study import Options

FAR = 0.25  # of the range of the fitted values, beyond either end
ROUGH = 100  # fewer independent errors than this can hide an unequal variance

_NO_SPREAD = {
    "binary": "A yes-or-no outcome has no prediction interval: the predicted probability says all that "
    "is known of it. For the uncertainty of that probability, use interval='confidence'.",
    "classes": "A class has no prediction interval: the predicted probabilities say all that is known of "
    "it. For the uncertainty of each probability, use interval='confidence'.",
    "survival": "What is predicted is the risk of the event by the horizon, not its time, so there is no "
    "prediction interval. For the uncertainty of that risk, use interval='confidence'.",
    "too few rows": f"A prediction interval is set by out-of-fold errors, and fewer than {FEWEST_ROWS} rows "
    "have one. Use more rows, or a split that scores them all.",
    "too few groups": f"A prediction interval is set by out-of-fold errors, and fewer than {FEWEST_GROUPS} "
    "groups have them. Use more groups, or a split that scores them all.",
}
_CAVEATS = {
    "search": "they take no account of the search that chose the model's terms.",
    "separation": "some rows are predicted perfectly, so the data put no limit on the size of an effect.",
    "prior": "the likelihood has no finite maximum, so a weak prior, and not the data, limits some effects.",
    "correction": "one correction brings every mean back from the transformed response, but its errors vary "
    "more in some rows than in others, which biases those means. A log link needs no correction.",
    "variance": "they use classical standard errors, and robust ones are clearly larger. `defend` changes to "
    "those when its unequal-variance or dispersion check does not pass.",
}


def predict_interval(
    kind: object, model: ChosenModel, intervals: Intervals | None, table: Table, options: Options
) -> pd.DataFrame:
    if kind not in ("prediction", "confidence"):
        raise StudyError(
            f"There is no {kind!r} interval. Use 'prediction' for an outcome, 'confidence' for its mean."
        )
    if intervals is None:
        raise SelreportError(
            "This record was written before selreport stored what intervals need. Run the study again for "
            "them, or predict without 'interval'."
        )
    if kind == "prediction" and isinstance(intervals.spread, str):
        raise SelreportError(_NO_SPREAD[intervals.spread])
    if kind == "prediction" and model.predictors and isinstance(intervals.spread, Spread):
        return _inflated_prediction(model, intervals.spread, table, options)
    if kind == "confidence" and intervals.covariance is None:
        why = "A penalty biases the coefficients on purpose, so this" if model.origin == "penalty" else "This"
        raise SelreportError(
            f"{why} model has no standard errors and no confidence interval. Fit a formula without a penalty."
        )
    if kind == "confidence" and model.weighed:
        raise SelreportError(
            "Weights of evidence are fitted to the outcome before the model is, and its covariance leaves "
            "out their errors, so there is no confidence interval. For one, use bin() or lump() for woe()."
        )
    if kind == "confidence" and intervals.covariance:
        _warn_of(intervals.covariance)
        if model.predictors:
            return _joint_confidence(model, intervals.covariance, table, options)
    if model.random:
        return _in_groups(kind, model, intervals, table, options)
    rows = new_rows(model, table, options.functions)
    predicted = on_response_scale(model, rows.eta)
    if kind == "prediction" and isinstance(intervals.spread, Spread):
        ends = _prediction(model, intervals.spread, intervals.covariance, rows, table, options)
    elif intervals.covariance and model.filling:
        if rows.filled.any():
            wording = (
                "There is no confidence interval for {rows} with a gap: the mean depends on the value that "
                "is missing."
            )
            _warn(_of_rows(wording, rows.filled, table), 4)
        # About the pooled estimates, whose covariance this is, and stretched to hold the prediction.
        eta = rows.matrix @ np.array([one.estimate or 0.0 for one in model.coefficients]) + rows.offset
        low, high = _confidence(
            model, intervals.covariance, rows._replace(eta=eta), on_response_scale(model, eta)
        )
        ends = np.where(rows.filled, np.nan, [np.minimum(low, predicted), np.maximum(high, predicted)])
    elif intervals.covariance:
        ends = _confidence(model, intervals.covariance, rows, predicted)
    return pd.DataFrame({"predicted": predicted, "low": ends[0], "high": ends[1]}, index=table.rows)


def _std_errors(covariance: Covariance, rows: NewRows) -> Floats:
    return np.asarray(np.linalg.norm(rows.matrix[:, covariance.columns] @ covariance.root(), axis=1))


def _warn_of(covariance: Covariance) -> None:
    for caveat in covariance.caveats:
        _warn(f"These confidence intervals may be too narrow: {_CAVEATS[caveat]}")


def _joint_confidence(
    model: ChosenModel, covariance: Covariance, table: Table, options: Options
) -> pd.DataFrame:
    """For classes, each of `predicted`, `low` and `high` has a column for each class."""
    family = family_class(model.family)(LINKS[model.link])
    matrices, offsets = zip(*predictor_columns(model, table, options.functions), strict=True)
    each = zip(model.predictors, matrices, offsets, strict=True)
    etas = [matrix @ one.weights + offset for one, matrix, offset in each]
    weights = np.hstack([one.weights for one in model.predictors])
    root = np.zeros((len(weights), len(covariance.columns)))
    root[covariance.columns] = covariance.root()
    # A column with a weight and no variance: the baseline of a stratum that had no event by the horizon.
    lacking = (weights != 0) & ~root.any(axis=1)
    unknown = (
        (np.abs(np.hstack(matrices)[:, lacking]) > 0).any(axis=1)
        if lacking.any()
        else np.zeros(len(table.rows), dtype=bool)
    )
    if unknown.any():
        wording = (
            "There is no confidence interval for {rows} whose stratum had no event by the horizon: its risk "
            "is estimated as 0, but may well be higher."
        )
        _warn(_of_rows(wording, unknown, table))
    reach = covariance.critical * link_errors(family, matrices, etas, root)
    reach[unknown] = np.nan
    linked, predicted = family.on_link(etas).reshape(reach.shape), family.combine(etas).reshape(reach.shape)
    # At the ends of the scale, rounding could leave the prediction outside its interval.
    low, high = (
        np.minimum(family.link.mean(linked - reach), predicted),
        np.maximum(family.link.mean(linked + reach), predicted),
    )
    names = ["predicted", "low", "high"]
    columns = pd.MultiIndex.from_product([names, model.classes]) if model.classes else names
    return pd.DataFrame(np.hstack([predicted, low, high]), index=table.rows, columns=columns)


def _confidence(model: ChosenModel, covariance: Covariance, rows: NewRows, predicted: Floats) -> Floats:
    etas = rows.eta + np.outer([-1, 1], covariance.critical * _std_errors(covariance, rows))
    if LINKS[model.link].direction < 0:  # the mean grows without limit as eta falls to zero
        etas = np.where(rows.eta > 0, np.maximum(etas, 0), np.nan)
    if (back := model.back_transform) is None:
        return np.sort(on_response_scale(model, etas), axis=0)
    low, high = _inverted(etas, back)
    extra = covariance.critical * covariance.correction_error
    if back.function == "log":
        reach = np.hypot(np.log((high + back.shift) / (low + back.shift)) / 2, extra / back.correction)
        return (predicted + back.shift) * np.exp([-reach, reach]) - back.shift
    low, high = low + back.correction, np.maximum(high + back.correction, predicted)
    return np.array(
        [predicted - np.hypot(predicted - low, extra), predicted + np.hypot(high - predicted, extra)]
    )


def _prediction(
    model: ChosenModel,
    spread: Spread,
    covariance: Covariance | None,
    rows: NewRows,
    table: Table,
    options: Options,
) -> Floats:
    family = make_family(model.family, model.link, options).with_shape(spread.shape)
    precisions, mean = _precisions(model, table, options), family.link.mean(rows.eta)
    sources = spread_sources(rows.eta, rows.offset, precisions, rows.matrix, rows.filled)
    variance = family.variance(mean) / precisions
    if covariance:
        variance *= 1 + leverage(
            family, rows.eta, _std_errors(covariance, rows), spread.dispersion * variance
        )
    variance *= np.exp(spread.level + log_variance(spread.ramps, sources))

    _warn_of_spread(spread, sources[:, 0], rows.offset, rows.filled, table)
    ends = np.full((2, len(mean)), np.nan)
    known = np.isfinite(variance) & (family.normal_errors | (mean > 0))
    if known.any():
        ends[:, known] = predictive(family, mean[known], variance[known], precisions[known]).interval(
            spread.cuts
        )
    return ends if model.back_transform is None else _inverted(ends, model.back_transform)


def _inflated_prediction(model: ChosenModel, spread: Spread, table: Table, options: Options) -> pd.DataFrame:
    sides = predictor_columns(model, table, options.functions)
    etas = [
        matrix @ one.weights + offset for one, (matrix, offset) in zip(model.predictors, sides, strict=True)
    ]
    predicted, offset = make_family(model.family).combine(etas), sides[0][1]
    known, ends = np.isfinite(predicted), np.full((2, len(predicted)), np.nan)
    _warn_of_spread(spread, np.log(predicted) - offset, offset, np.zeros(0, dtype=bool), table)
    ends[:, known] = InflatedCounts.of(etas[0][known], etas[1][known], spread.shape).interval(spread.cuts)
    return pd.DataFrame({"predicted": predicted, "low": ends[0] + 0.0, "high": ends[1]}, index=table.rows)


def _warn_of_spread(spread: Spread, fitted: Floats, offset: Floats, filled: Mask, table: Table) -> None:
    """`fitted` is on the scale of the link, less the offset."""
    if (worth := round(spread.df + 1)) < ROUGH:
        _warn(
            f"These prediction intervals rest on about {worth} independent errors. They hold about 95% on "
            "average, but may be too narrow for the rows that vary most.",
            6,
        )
    if filled.any():
        wording = (
            "A gap was filled in {rows}. The intervals allow only for such gaps as the study had, on "
            "average, and may be too narrow where an important variable is missing."
        )
        _warn(_of_rows(wording, filled, table), 6)
    least, most = spread.seen
    margin = FAR * (most - least) + 1e-9 * (abs(least) + np.abs(offset))
    if (far := (fitted < least - margin) | (fitted > most + margin)).any():
        wording = (
            "The prediction lies far outside the fitted values in {rows}, first in row {first}. No error was "
            "seen there, so the interval may be too narrow."
        )
        _warn(_of_rows(wording, far, table), 6)


def _inverted(ends: Floats, back: BackTransform) -> Floats:
    """The outcomes that these values of the left side stand for, in order."""
    inner = (ends - back.constant) / back.slope
    if back.function != "identity":
        inner = np.exp(inner) if back.function == "log" else inner.clip(0) ** 2
    return np.sort(inner, axis=0) - back.shift


def _in_groups(
    kind: object, model: ChosenModel, intervals: Intervals, table: Table, options: Options
) -> pd.DataFrame:
    """A confidence interval is for a known group's own mean, and for the average of new groups."""
    covariance, known, back = intervals.covariance, intervals.known, model.back_transform
    assert covariance
    assert known
    rows, family = group_rows(model, table, options.functions), make_family(model.family, model.link)
    unsure, seen = link_variances(rows, covariance, known), (rows.places >= 0).all(axis=0)
    if any(one.singular for one in model.random):
        _warn("These intervals may be too narrow: the fit is singular, and they take that for the truth.")
    if kind == "confidence":
        if family.link.multiplicative or (back and back.function == "log"):
            # The mean of new groups also rises with the variance of their effects.
            slope = back.slope if back else 1
            unsure += (rows.variance * known.variance_error / 2 / slope) ** 2
            unsure += (slope * covariance.correction_error / back.correction) ** 2 if back else 0
        reach = covariance.critical * np.sqrt(unsure)
        ends = np.sort([rows.means(model, -reach), rows.means(model, reach)], axis=0)
    else:
        new, precisions = cast(Spread, intervals.spread), _precisions(model, table, options)
        if (worth := round(new.df + 1)) < ROUGH and not seen.all():
            _warn(
                f"For new groups, these prediction intervals rest on about {worth} independent errors. They "
                "hold about 95% on average, but may be too narrow for the rows that vary most."
            )
        ends = np.where(
            seen,
            *(prediction_ends(family, rows, unsure, precisions, one) for one in (known.spread or new, new)),
        )
        ends = ends if back is None else _inverted(ends, back)
    predicted = rows.means(model)
    low, high = (
        (np.minimum(ends[0], predicted), np.maximum(ends[1], predicted)) if kind == "confidence" else ends
    )
    return pd.DataFrame({"predicted": predicted, "low": low, "high": high}, index=table.rows)


def _precisions(model: ChosenModel, table: Table, options: Options) -> Floats:
    """Each new row's weight or number of trials, on which the width of its interval depends."""
    left = parse_sides(model.formula)[0]
    if options.weights:
        name = table.require(
            options.weights, "A prediction interval needs each row's weight. Option 'weights'"
        )
        if (values := table.columns([name])[name]).dtype.kind != "f":
            raise DataError(f"Option 'weights' needs a column of numbers, and {name!r} is not one.")
        precisions = np.asarray(values, dtype=float)
    elif (left.kind, left.value) == ("call", "cbind"):
        try:
            counts = parse_formula(f"{left.typed} ~ 1", table, (), options.functions).response
        except SelreportError as error:
            raise DataError(
                f"A prediction interval needs each row's number of trials. Give the columns of {left.typed}, "
                "of which only the total is read."
            ) from error
        precisions = np.asarray(counts.evaluate(read_variables(table, counts.variables, ()))).sum(axis=1)
    else:
        return np.ones(len(table.rows))
    return np.where(precisions > 0, precisions, np.nan)


def _of_rows(wording: str, which: Mask, table: Table) -> RowsWarning:
    return RowsWarning(wording, int(which.sum()), table.rows[which.argmax()])


def _warn(message: str | Warning, depth: int = 5) -> None:
    warnings.warn(message, stacklevel=depth)  # the caller of `predict`
