"""Intervals for new rows under a mixed model: what the record keeps for them, and its use."""

from itertools import groupby
from typing import cast

import numpy as np
import scipy

from selreport.arrays import Floats, Ints, stream
from selreport.core import Family, FittedModel, Response, critical
from selreport.core.predictive import predictive
from selreport.findings import intervals
from selreport.findings.spread import fit_ramps, log_variance
from selreport.models.mixed.cells import product
from selreport.models.mixed.fitted import MixedFit
from selreport.models.mixed.moments import outcome_moments
from selreport.models.prediction import GroupRows
from selreport.record.intervals import Covariance, GroupErrors, Intervals, KnownGroups, Spread
from selreport.record.mixed import group_key
from selreport.validation.units import Units

WIDEST = 100  # coefficients, for which the record lists what a known group keeps of their error
_NUDGE = 1e-4


def describe_group_intervals(fit: FittedModel, covariance: Covariance, response: Response) -> Intervals:
    """Errors are those that each row would have in a new group, and in its own group without it."""
    model = cast(MixedFit, fit)
    likelihood, own = model.likelihood, model.conditional
    loadings = model.design.matrix()[:, covariance.columns] @ covariance.root()
    rest, kept, leftover = likelihood.without_effects(model.modes, loadings.T)[0].T, None, 0.0
    if loadings.shape[1] <= WIDEST:
        kept = np.linalg.lstsq(loadings, rest)[0]
        kept[np.abs(kept) < 1e-6] = 0
        leftover = float(np.sum((rest - loadings @ kept) ** 2) / len(rest))
    clusters = [Units("group", one.codes, one.size) for _, one in model.design.random]
    if not likelihood.linear:  # its coefficients' errors take the variances as known
        covariance = covariance.model_copy(
            update={"critical": max(covariance.critical, critical(min(one.count for one in clusters) - 2))}
        )
    new = known = None
    if response.event is None and len(rest) >= intervals.FEWEST_ROWS:
        between = likelihood.variances(model.modes.root)[0] * model.scale
        fixed = model.etas[0][0] * likelihood.unit
        # The fit has come nearer to its own rows than it will to new ones.
        nearer = np.minimum(np.sum(loadings**2, axis=1), between / 2)
        new = _spread(model, fixed, between - nearer, clusters)
        odds = own.leverage.clip(max=1 - 1e-8) / (1 - own.leverage).clip(1e-8)
        left_out = model.eta - odds * own.working / own.root
        left_out[np.isinf(own.one_minus_leverage)] = np.nan
        known = _spread(model, left_out, odds * own.dispersion / own.weights, [Units.rows(len(rest))])
    return Intervals(
        covariance=covariance,
        spread=new or ("too few rows" if response.event is None else "binary"),
        known=KnownGroups(
            errors=_group_errors(model),
            kept=None if kept is None else kept.tolist(),
            leftover=leftover,
            variance_error=_variance_error(model),
            spread=known,
        ),
    )


def _spread(model: MixedFit, eta: Floats, unsure: Floats, clusters: list[Units]) -> Spread | None:
    """As for a plain model, on top of the variance that the effects give."""
    family, rows = model.family, np.flatnonzero(np.isfinite(eta))
    if len(rows) > intervals.MOST_ROWS:
        rows = np.sort(stream(0, "interval rows").choice(rows, intervals.MOST_ROWS, replace=False))
    precisions = model.outcome.precisions
    mean, variance = outcome_moments(family, eta[rows], unsure[rows], model.dispersion / precisions[rows])
    possible = np.isfinite(variance) & (variance > 0)
    rows, mean, variance = rows[possible], mean[possible], variance[possible]
    if len(rows) < intervals.FEWEST_ROWS:
        return None
    y, precisions, shares = model.outcome.y[rows], precisions[rows], np.ones(len(rows))
    scores = predictive(family, mean, variance, precisions).scores(y)
    df, units = min(
        ((intervals._degrees_of_freedom(scores, shares, own := one.take(rows)), own) for one in clusters),
        key=lambda pair: pair[0],
    )
    sources = intervals.spread_sources(
        eta[rows], model.offset[rows], precisions, model.design.matrix(rows), np.zeros(len(rows), dtype=bool)
    )
    power = 2 if family.has_point_masses else 0.5
    ramps = fit_ramps((y - mean) / np.sqrt(variance), sources, shares, units, power)
    rises = log_variance(ramps, sources)
    level = -float(rises.mean())
    scores = predictive(family, mean, variance * np.exp(level + rises), precisions).scores(y)
    return Spread(
        shape=0,
        dispersion=model.dispersion,
        level=level,
        ramps=ramps,
        cuts=intervals._cuts(scores, shares, df, len(ramps)).tolist(),
        df=df,
        seen=(sources[:, 0].min(), sources[:, 0].max()),
    )


def _group_errors(model: MixedFit) -> list[GroupErrors]:
    cells, root, found = model.likelihood.cells, model.modes.root, []
    parts = product(root.swapaxes(0, 1), model.modes.weighted_root)[:, :, 0]
    for _, numbered in groupby(enumerate(model.likelihood.terms.terms), lambda pair: pair[1].groups.columns):
        numbers, terms = zip(*numbered, strict=True)
        own, groups = slice(terms[0].places.start, terms[-1].places.stop), terms[0].groups
        transform = scipy.linalg.block_diag(*(one.transform for one in terms)) * np.sqrt(model.scale)
        present, rows = np.unique(groups.codes, return_index=True)
        labels = groups.labels
        order = np.argsort([group_key(labels[code]) for code in present])
        precisions = np.tile(np.eye(len(transform)), (len(present), 1, 1))
        np.add.at(precisions, cells.codes[own.start], np.moveaxis(parts[own, own], -1, 0))
        whole = transform @ root[own, own, 0, 0]
        given = whole @ np.linalg.inv(precisions) @ whole.T
        alone = transform @ np.moveaxis(model.unsure[own, own, 0], -1, 0)[cells.of[rows]] @ transform.T
        given, alone = (one[order].reshape(len(order), -1).tolist() for one in (given, alone))
        found.append(
            GroupErrors(terms=list(numbers), given_others=given, alone=alone if cells.blocks else None)
        )
    return found


def _variance_error(model: MixedFit) -> float:
    """By the delta method, for the variance that the effects add to an average row."""
    likelihood, maximum, fixed = model.likelihood, model.maximum, len(model.basis_columns)
    step = _NUDGE * np.sqrt(likelihood.weights.sum())
    nudges = np.vstack([0 * maximum.coordinates, np.eye(len(maximum.coordinates))[fixed:] * step])
    # The effects' columns are orthonormal within each term, so that variance is the root's sum of squares.
    sizes = np.sum(likelihood.root(model.problem.etas(maximum.coordinates + nudges)) ** 2, axis=(0, 1, 3))
    if sizes[0] < 1e-8:
        return 0.0
    slopes = (sizes[1:] - sizes[0]) / step / sizes[0]
    return float(np.sqrt(abs(slopes @ np.linalg.inv(maximum.hessian)[fixed:, fixed:] @ slopes)))


def link_variances(rows: GroupRows, covariance: Covariance, known: KnownGroups) -> Floats:
    """Of the error in each row's `eta`: from the coefficients, and from the effects of the groups seen."""
    loadings, whole = (
        rows.fixed.matrix[:, covariance.columns] @ covariance.root(),
        rows.places.min(axis=0) >= 0,
    )
    variance: Floats = np.sum(loadings**2, axis=1)
    if known.kept:
        variance[whole] = np.sum((loadings[whole] @ np.array(known.kept)) ** 2, axis=1) + known.leftover
    for errors in known.errors:
        matrix = np.hstack([rows.matrices[term] for term in errors.terms])
        places: Ints = rows.places[errors.terms[0]]
        given, alone = (
            np.array(one)[places] for one in (errors.given_others, errors.alone or errors.given_others)
        )
        own = np.where(whole[:, None], given, alone).reshape(len(matrix), matrix.shape[1], -1)
        variance += np.einsum("ij,ijk,ik->i", matrix, own, matrix) * (places >= 0)
    return variance


def prediction_ends(
    family: Family, rows: GroupRows, unsure: Floats, precisions: Floats, spread: Spread
) -> Floats:
    """On the scale that was fitted."""
    mean, variance = outcome_moments(family, rows.eta, rows.variance + unsure, spread.dispersion / precisions)
    fixed = rows.fixed
    sources = intervals.spread_sources(rows.eta, fixed.offset, precisions, fixed.matrix, fixed.filled)
    variance = variance * np.exp(spread.level + log_variance(spread.ramps, sources))
    ends, known = np.full((2, len(mean)), np.nan), np.isfinite(variance) & (variance > 0)
    if known.any():
        ends[:, known] = predictive(family, mean[known], variance[known], precisions[known]).interval(
            spread.cuts
        )
    return ends + 0.0  # never a negative zero
