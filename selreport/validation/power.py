"""The one Tweedie power of a study that gives none. One loss must score every candidate, so they share it."""

from contextlib import suppress

import numpy as np
import scipy

from selreport.core import FittedModel, critical
from selreport.core.families.tweedie import EstimatedTweedie
from selreport.errors import FitError, StudyError
from selreport.models.glm.power import Peak, PowerProfile
from selreport.record.setting import EstimatedPower
from selreport.validation.candidates import naming
from selreport.validation.units import make_units
from selreport.validation.validator import Validator

ROWS_PER_COLUMN = 5  # counting those above zero; a fit with fewer understates the spread that tells the power
_USUAL = 1.5


def estimate_power(validator: Validator) -> EstimatedPower | None:
    """With the terms of the Tweedie candidate whose AIC is lowest at the usual power; None without one."""
    formulas, sample = validator.candidates.remaining, validator.sample
    names = [name for name in formulas if isinstance(validator.families[name], EstimatedTweedie)]
    if not names:
        return None
    best: tuple[float, str, PowerProfile] | None = None
    for name in names:
        with suppress(FitError), naming(name):
            design = validator.designs.build(formulas[name])
            outcome = validator.response.outcome(validator.families[name], formulas[name], sample)
            if np.count_nonzero(outcome.y) >= ROWS_PER_COLUMN * len(design.columns):
                profile = PowerProfile(design, outcome)
                aic = 2 * profile.rank - 2 * profile.logliks(_USUAL).sum()
                if np.isfinite(aic) and (best is None or aic < best[0] - 1e-6):
                    best = aic, name, profile
    if best:
        with suppress(FitError):
            return _with_interval(best[2].peak(), best[1], validator)
    raise StudyError(
        "The Tweedie power cannot be estimated: that needs a candidate that can be fitted, with at least "
        f"{ROWS_PER_COLUMN} rows above zero for each of its columns. Add a smaller formula, or set 'power', "
        f"such as power = {_USUAL}."
    )


def likeliest_power(model: FittedModel) -> float:
    """With this Tweedie model's own terms. Raises FitError."""
    return PowerProfile(model.design, model.outcome).peak().power


def _with_interval(peak: Peak, candidate: str, validator: Validator) -> EstimatedPower:
    if peak.information is None:
        return EstimatedPower(estimate=peak.power, low=None, high=None, candidate=candidate)
    units = make_units(validator.sample)
    # The larger of the likelihood's variance and the sandwich, which allows for sampling weights.
    variance = max(1 / peak.information, float(peak.scores @ peak.scores) / peak.information**2)
    variance *= units.design_effect(peak.scores, np.ones(len(peak.scores)))
    reach = critical(units.count - 1) * np.sqrt(variance) * np.array([-1, 1])
    low, high = 1 + scipy.special.expit(scipy.special.logit(peak.power - 1) + reach)
    return EstimatedPower(estimate=peak.power, low=low, high=high, candidate=candidate)
