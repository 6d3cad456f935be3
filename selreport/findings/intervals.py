"""What a model's errors and its covariance say about the intervals of new rows."""

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, Mask, stream
from selreport.core import Family, FittedModel, Response, Sample, Uncertainty, critical
from selreport.core.predictive import LEVELS, predictive
from selreport.findings.delta import link_slopes
from selreport.findings.inflated_spread import held_out_counts
from selreport.findings.spread import fit_ramps, log_variance
from selreport.record.intervals import Caveat, Covariance, Intervals, NoSpread, Spread
from selreport.record.model import BackTransform, ChosenModel
from selreport.record.packing import pack
from selreport.validation import HeldOut
from selreport.validation.units import Units

FEWEST_ROWS = 10
FEWEST_GROUPS = 5
FEW_FOR_QUANTILES = 40  # with fewer independent errors, none lies beyond the 2.5% point
CLEARLY = 15  # a ramp's chi-square that is hardly chance, though it is the best of many
MOST_ROWS = 10_000  # enough to fix the coverage to a fifth of a point


def describe_intervals(
    model: FittedModel,
    chosen: ChosenModel,
    errors: Uncertainty | None,
    response: Response,
    held_out: HeldOut,
    sample: Sample,
) -> Intervals:
    if model.formula.random and errors:
        from selreport.findings.group_intervals import describe_group_intervals  # which builds on this module

        return describe_group_intervals(
            model, _covariance(model, errors, sample, held_out.units, False), response
        )
    spread = _spread(model, chosen, errors, response, held_out, sample.filled(model.predictors))
    uneven = isinstance(spread, Spread) and any(ramp.chi_square > CLEARLY for ramp in spread.ramps)
    return Intervals(
        covariance=errors
        and _covariance(model, errors, sample, held_out.units, uneven or model.design.has_fills),
        spread=spread,
    )


def spread_sources(eta: Floats, offset: Floats, precisions: Floats, matrix: Floats, filled: Mask) -> Floats:
    """All that the spread of errors may depend on, in the order in which a `Ramp` counts it."""
    return np.vstack([eta - offset, offset, np.log(precisions), matrix.T, filled]).T


def leverage(family: Family, eta: Floats, std_errors: Floats, variance: Floats) -> Floats:
    """The variance of a fitted mean, as a share of its outcome's."""
    return (family.link.slope(eta) * std_errors) ** 2 / variance


def _covariance(
    model: FittedModel, errors: Uncertainty, sample: Sample, units: Units, uneven: bool
) -> Covariance:
    width = len(errors.columns)
    matrix = _gradients(model, sample.copies.spaced(2_000))[:, errors.columns]
    std_errors = errors.of(matrix)
    # A sandwich from few groups is singular, and would have no one triangular root.
    ridge = np.eye(width) * (1e-10 * errors.covariance.diagonal().max(initial=0) + 1e-300)
    root = errors.transform @ np.linalg.cholesky((errors.covariance + ridge)[::-1, ::-1])[::-1, ::-1]
    root *= np.where(root.diagonal() < 0, -1, 1)  # a QR's signs can hang on a machine's rounding
    # Rounding may move a small standard error by this share. An ill-conditioned design thus gets more digits.
    slack = np.clip(1e-10 * width**2, 1e-8, 1e-4)
    small = np.quantile(std_errors[std_errors > 0], 0.05) if std_errors.any() else 1.0
    columns = [
        (one.design, place) for one in model.linear_predictors for place in range(len(one.design.columns))
    ]
    sizes = np.array([np.abs(design.column(place)).max() for design, place in columns])[errors.columns]
    steps = np.maximum(slack * small / np.sqrt(width) / sizes, np.abs(root).max(axis=1, initial=0) / 2**52)

    caveats: list[Caveat] = ["search"] if model.terms_chosen else []
    if uneven and model.outcome.scale and model.outcome.scale.function != "identity":
        caveats.append("correction")
    if model.held_by_prior:
        caveats.append("prior")
    elif model.separated:
        caveats.append("separation")
    elif errors.kind == "classical" and (robust := model.uncertainty(sample, robust=True)):
        count = robust.df if robust.kind == "cluster-robust" else sample.copies.total
        by_chance = 0.1 + 2 * np.sqrt(width / count)
        if np.mean(robust.of(matrix) > (1 + by_chance) * std_errors) > 0.1:
            caveats.append("variance")
    return Covariance(
        columns=errors.columns.tolist(),
        steps=steps.tolist(),
        packed=pack((root / steps[:, None])[np.triu_indices(width)]),
        critical=critical(min(errors.df_of(matrix))),
        correction_error=_correction_error(model, units),
        caveats=caveats,
    )


def _gradients(model: FittedModel, rows: Ints) -> Floats:
    """Rows x coefficients: how the link of each row's prediction moves; of classes, the last one's."""
    if not model.family.joint:
        return model.design.matrix(rows)
    predictors, coefficients = model.linear_predictors, np.nan_to_num(np.asarray(model.coefficients))
    matrices = [one.design.matrix(rows) for one in predictors]
    etas = [
        matrix @ coefficients[one.places] + (0 if one.offset is None else one.offset[rows])
        for one, matrix in zip(predictors, matrices, strict=True)
    ]
    slopes = link_slopes(model.family, etas)[:, :, -1:]
    return np.hstack([matrix * slope for matrix, slope in zip(matrices, slopes, strict=True)])


def _correction_error(model: FittedModel, units: Units) -> float:
    """The correction is a mean over the residuals, whose error the coefficients' covariance leaves out."""
    outcome, scale = model.outcome, model.outcome.scale
    if scale is None or scale.function == "identity":
        return 0.0
    residuals, correction = (outcome.y - model.eta) / scale.slope, outcome.correction(model.eta)

    def variance(values: Floats) -> float:
        scatter = units.scatter(outcome.weights * values / outcome.weights.sum())
        return float(scatter * units.count / (units.count - 1))

    if scale.function == "sqrt":
        return variance(residuals**2 - correction) ** 0.5
    # What the mean residual contributes is already in the intercept's error.
    return max(variance(np.exp(residuals) - correction) - variance(correction * residuals), 0) ** 0.5


def _spread(
    model: FittedModel,
    chosen: ChosenModel,
    errors: Uncertainty | None,
    response: Response,
    held_out: HeldOut,
    filled: Mask,
) -> Spread | NoSpread:
    if (kind := model.family.response_kind) == "classes" or kind == "survival":
        return kind
    if response.event is not None:
        return "binary"
    family, rows = model.family, np.flatnonzero(held_out.scored)
    rows = rows[response.copies.take(rows).drawn(MOST_ROWS, stream(0, "interval rows"))]
    mean = _as_modelled(held_out.mean[rows], chosen.back_transform)
    possible = np.isfinite(family.link.apply(mean)) & (family.normal_errors | (mean > 0))
    rows, mean = rows[possible], mean[possible]
    outcome, units, eta = model.outcome.singly(rows), held_out.units.singly(rows), family.link.apply(mean)
    if len(rows) < FEWEST_ROWS:
        return "too few rows"
    if units.kind == "group" and units.count < FEWEST_GROUPS:
        return "too few groups"

    if model.inflated:
        counts, shape = held_out_counts(outcome, mean, model.inflated.share[rows])
        scores, fitted = counts.scores(outcome.y), model.eta - model.offset
        df = _degrees_of_freedom(scores, outcome.shares, units)
        cuts, seen = _cuts(scores, outcome.shares, df, 0).tolist(), (fitted.min(), fitted.max())
        return Spread(shape=shape, dispersion=1, level=0, ramps=[], cuts=cuts, df=df, seen=seen)
    matrix, shares, misses = model.design.matrix(rows), outcome.shares, outcome.y - mean
    variance = family.variance(mean) / outcome.precisions
    dispersion = max(np.average(misses**2 / variance, weights=shares), 1e-200)
    if errors:
        # Left out of the fit, a row of leverage h has an error of 1 / (1 - h) times its variance.
        std_errors = errors.of(matrix[:, errors.columns])
        variance /= 1 - leverage(family, eta, std_errors, dispersion * variance).clip(max=0.5)
    sources = spread_sources(
        eta, model.offset[rows], outcome.precisions, matrix[:, _built(model, chosen)], filled[rows]
    )
    # Roots of errors bear heavy tails better, but where zeros are common only squares follow the variance.
    ramps = fit_ramps(
        misses / np.sqrt(variance), sources, shares, units, 2 if family.has_point_masses else 0.5
    )
    variance *= np.exp(log_variance(ramps, sources))
    level = max(np.average(misses**2 / variance, weights=shares), 1e-200)
    scores = predictive(family, mean, level * variance, outcome.precisions).scores(outcome.y)
    fitted, df = model.eta - model.offset, _degrees_of_freedom(scores, shares, units)
    return Spread(
        shape=float(family.shape),
        dispersion=dispersion,
        level=np.log(level),
        ramps=ramps,
        cuts=_cuts(scores, shares, df, len(ramps)).tolist(),
        df=df,
        seen=(fitted.min(), fitted.max()),
    )


def _built(model: FittedModel, chosen: ChosenModel) -> Ints:
    """The columns that new rows will have."""
    places = {name: place for place, name in enumerate(model.design.columns)}
    names = places if chosen.built_columns is None else chosen.built_columns
    return np.array([places[name] for name in names], dtype=np.intp)


def _as_modelled(predicted: Floats, back: BackTransform | None) -> Floats:
    """Undoes a back-transform."""
    if back is None:
        return predicted
    inner = predicted + back.shift
    if back.function == "log":
        inner = np.log(inner / back.correction)
    elif back.function == "sqrt":
        inner = np.sqrt((inner - back.correction).clip(0))
    return back.slope * inner + back.constant


def _effective_count(shares: Floats) -> float:
    return float(shares.sum() ** 2 / (shares @ shares))


def _degrees_of_freedom(scores: Floats, shares: Floats, units: Units) -> float:
    """Satterthwaite's, for the part of the variance that lies between units and the part within them."""
    size = np.bincount(units.of)[units.of].mean()
    between = min((units.design_effect(scores, shares) - 1) / (size - 1), 1) if size > 1 else 0
    rows = max(_effective_count(shares) - 1, 1)
    return float(1 / (between**2 / max(units.count - 1, 1) + (1 - between) ** 2 / rows))


def _cuts(scores: Floats, shares: Floats, df: float, ramps: int) -> Floats:
    """The values below which a new row's score falls with the chances in `LEVELS`."""
    count, levels = _effective_count(shares), np.array(LEVELS)
    order = np.argsort(scores, kind="stable")
    # A new score falls below the i-th of n with a chance of i / (n + 1).
    ranks = (shares[order].cumsum() - shares[order] / 2) / shares.sum() * count + 0.5
    centre = np.average(scores, weights=shares)
    reach = np.interp(levels * (count + 1), ranks, scores[order]) - centre
    reach *= critical(df) / critical(count - 1)  # dependent errors tell less
    if df < FEW_FOR_QUANTILES:
        sd = np.sqrt(np.average((scores - centre) ** 2, weights=shares) * (1 + 1 / df))
        by_t = sd * scipy.special.stdtrit(df, levels)
        reach = np.where(levels < 0.5, np.minimum(reach, by_t), np.maximum(reach, by_t))
    # The ramps were fitted to these same errors, and flatter them.
    return centre + reach * (1 + 2 * ramps / count)
