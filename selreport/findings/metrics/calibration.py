"""Whether predictions come true: observed against expected, and the calibration slope and intercept.

Under a holdout or a rolling origin, the error of the fit does not cancel between folds, and `inflation`
widens these intervals for it.
"""

import numpy as np
import scipy

from selreport.core import Outcome, critical
from selreport.errors import FitError
from selreport.findings.metrics.estimates import Estimate, Scored, mean, spread, symmetric, wilson
from selreport.models.glm.newton import maximise


def bias(rows: Scored) -> Estimate:
    """The mean of observed minus predicted."""
    y, predicted, weights = rows.columns
    value, influence = mean(y - predicted, weights)
    return symmetric(value, influence * np.sqrt(rows.agreement.inflation), rows.units)


def observed_expected(rows: Scored) -> Estimate:
    """The ratio of the totals, with a score interval, which stays open where nothing was observed.

    The variance is the larger of the scatter seen and the model's own: few events can understate either.
    """
    y, predicted, weights = rows.columns
    observed, expected, whole = np.dot(weights, y), np.dot(weights, predicted), weights.sum()
    if not expected > 0:
        return Estimate(np.nan, np.nan, np.nan, 0 * y)
    ratio = observed / expected
    influence = weights * (y - ratio * predicted) / expected
    error, t = spread(influence, rows.units)
    seen = rows.agreement.inflation * (error * expected) ** 2
    modelled = rows.agreement.inflation * rows.dispersion * rows.agreement.weighted_variance.sum()
    if rows.agreement.family.models_probability:
        rate, chance = min(observed / whole, 1), expected / whole
        if chance >= 1:  # a linear model's probabilities may run past 1
            return Estimate(ratio, np.nan, np.nan, influence)
        by_model = chance * (1 - chance) / modelled
        trials = whole**2 * np.fmin(by_model, rate * (1 - rate) / seen if 0 < rate < 1 else np.inf)
        low, high = wilson(rate, trials, critical() if rows.independent else t)
        return Estimate(ratio, low / chance, high / chance, influence)
    # As for a Poisson total, the variance is taken to grow in step with the mean.
    pull = t**2 * np.fmax(seen / observed, modelled / expected) / expected
    reach = np.sqrt(pull * ratio + pull**2 / 4)
    return Estimate(ratio, np.maximum(ratio + pull / 2 - reach, 0), ratio + pull / 2 + reach, influence)


def slope(rows: Scored) -> dict[str, Estimate]:
    """The slope that the calibration and test-set checks quote."""
    if rows.agreement.slope_fit is None:
        return {}
    value, error, influence = rows.agreement.slope_fit
    reach = spread(influence, rows.units)[1] * error * np.sqrt(rows.agreement.inflation)
    return {"calibration_slope": Estimate(value, value - reach, value + reach, influence)}


def intercept(rows: Scored) -> dict[str, Estimate]:
    """Calibration in the large: what must be added to every log odds for the totals to agree."""
    y, predicted, weights = rows.columns
    if not 0 < y.mean() < 1:
        return {}
    odds = scipy.special.logit(predicted.clip(1e-12, 1 - 1e-12))
    try:
        fit = maximise(np.ones((len(y), 1)), Outcome(rows.agreement.family, y, weights), odds, np.zeros(1))
    except FitError:
        return {}
    chance = scipy.special.expit(fit.eta)
    influence = weights * (y - chance) / (weights @ (chance * (1 - chance)))
    influence *= np.sqrt(rows.agreement.inflation)
    return {"calibration_intercept": symmetric(fit.coordinates[0], influence, rows.units)}
