"""From the formulas' left sides to one response: encoded as numbers, and checked against each family."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints
from selreport.core.family import Family, make_family
from selreport.core.metrics import choose_metric
from selreport.core.response import UNTRANSFORMED, Binary, Count, Proportion, Response, spell
from selreport.core.sample import LARGEST, Sample, row_keys
from selreport.data import Column
from selreport.errors import DataError, StudyError, did_you_mean, listing
from selreport.formula import Formula, LeftSide
from selreport.study import Candidate, Options
from selreport.study.options import FAMILY_OPTIONS


def make_response(
    candidates: Mapping[str, Candidate], formulas: Mapping[str, Formula], sample: Sample, options: Options
) -> tuple[Response, dict[str, Family]]:
    """The response, and each candidate's family."""
    responses = {formula.response.text: formula.response for formula in formulas.values()}
    mixed = len(responses) > 1
    first = next(iter(responses.values()))
    if mixed:
        _require_one_response(list(responses.values()))
    name = first.variables[0] if mixed or first.scale == UNTRANSFORMED else first.text
    values = sample.columns[name] if mixed else first.evaluate(sample.columns)
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights

    if values.ndim == 2:
        values, weights = _proportions(np.asarray(values), name, sample)
        levels, usual = [], options.family or "binomial"
    else:
        levels = _levels(values, name, sample)
        usual = options.family or ("binomial" if len(levels) == 2 and not mixed else "gaussian")
    families = {}
    for candidate, spec in candidates.items():
        link = spec.link or (options.link if spec.family in (None, usual) else None)
        families[candidate] = family = make_family(spec.family or usual, link, options)
        if mixed and formulas[candidate].response.scale != UNTRANSFORMED and not family.least_squares:
            raise StudyError(
                f"Candidate {candidate!r} both transforms the response and uses a link. Write {name} on the "
                "left, or make it a gaussian model with the identity link."
            )
    for key, owner in FAMILY_OPTIONS.items():
        if getattr(options, key) is not None and all(family.name != owner for family in families.values()):
            raise StudyError(
                f"{key!r} is for the {owner} family, which no candidate has. Set family = {owner!r}."
            )
    kinds = {family.response_kind for family in families.values()}
    probability = "proportion" in kinds

    event = None
    if len(levels) == 2 and (probability or isinstance(values, pd.Categorical)):
        level = _event(levels, options.event, name)
        y, event = np.asarray(values == level, dtype=float), spell(level)
    elif options.event is not None:
        raise StudyError(f"'event' is for a response with two values, which {name} is not. Remove it.")
    else:
        y = np.asarray(values, dtype=float)
    if len(first.parts) == 2 and kinds != {"proportion"}:
        raise StudyError("cbind(successes, failures) is a binomial response. Set family = 'binomial'.")
    if probability and not event:
        y = _whole_successes(y, weights)
        _levels(y, name, sample)  # rounding may have left one value
    for _, family in sorted({family.name: family for family in families.values()}.items()):
        if (wrong := family.outside_support(y, weights)).any():
            raise DataError(
                f"The response {name} is {y[wrong][0]:g} in row {sample.names(wrong)[0]}, "
                f"but the {family.name} family needs {family.support}."
            )

    if event and probability and options.weights:
        predictors = (one for key, one in sample.columns.items() if key not in first.variables)
        _refuse_counted_cells(y, weights, predictors, options.weights)
        _refuse_population_weights(y, weights, options.weights)
    kind: type[Response] = Count if kinds == {"count"} else Response
    if probability:
        kind = Binary if event else Proportion
    if (sampling := sample.sampling) is not None:
        sampling = sampling / sampling.mean()
        weights = weights * sampling
    metric = choose_metric(options.loss, families.values())
    return kind(name, event, y, weights, metric, mixed, sampling), families


def _require_one_response(responses: list[LeftSide]) -> None:
    texts = listing([response.text for response in responses])
    if len({response.variables for response in responses}) > 1:
        raise StudyError(
            f"The candidates have different responses ({texts}), so their errors and likelihoods cannot be "
            "compared. Give them one response, or run a study for each."
        )
    if any(response.scale is None for response in responses):
        raise StudyError(
            f"The responses {texts} cannot be brought to one scale. Only log, sqrt, shifts and rescalings "
            "can be compared with each other; otherwise give every candidate the same left side."
        )


def _levels(values: Column, name: str, sample: Sample) -> list[object]:
    """The response's two values in R's order; nothing if it has more. What cannot be modelled is refused."""
    if isinstance(values, pd.Categorical):
        levels = list(values.remove_unused_categories().categories)
        if len(levels) > 2:
            raise DataError(
                f"The response {name} has {len(levels):,} categories ({listing(levels)}), and only two can "
                f'be modelled. Pick one, as in I({name} == "{levels[0]}").'
            )
    elif values.dtype.kind != "f":
        raise DataError(f"The response {name} holds dates. Use as.numeric({name}), which counts days.")
    elif (undefined := ~(np.abs(values) <= LARGEST)).any():
        raise DataError(
            f"The response {name} is undefined or infinite in {sample.mention(undefined)}. "
            "Correct those rows, or use a transform that is defined for them, such as log1p."
        )
    else:
        low, high = values.min(), values.max()
        levels = sorted({low, high}) if ((values == low) | (values == high)).all() else []
    if len(levels) == 1:
        raise DataError(
            f"The response {name} is {spell(levels[0])} in every row used, so there is nothing to explain. "
            "Check the column, and the rows dropped for missing values."
        )
    return levels


def _event(levels: list[object], asked: str | bool | float | None, name: str) -> object:
    spellings = {spell(level).casefold(): level for level in levels}
    if asked is None:
        positive = [level for level in levels if spell(level).casefold() in ("1", "true", "yes")]
        return positive[0] if positive else levels[1]
    if exact := [level for level in levels if level == asked]:
        return exact[0]
    if (spelling := spell(asked).casefold()) in spellings:
        return spellings[spelling]
    shown = [spell(level) for level in levels]
    raise StudyError(
        f"The event {spell(asked)!r} is not a value of {name}, which takes {listing(shown)}."
        + did_you_mean(spell(asked), shown)
    )


def _proportions(counts: Floats, name: str, sample: Sample) -> tuple[Floats, Floats]:
    if (wrong := ~((counts >= 0) & (counts % 1 == 0)).all(axis=1)).any():
        raise DataError(
            f"{name} needs whole, non-negative counts of successes and failures; see {sample.mention(wrong)}."
        )
    if sample.weights is not None:
        raise StudyError(f"The trials already weight {name}. Remove 'weights', or use 'frequency'.")
    trials = counts.sum(axis=1)
    if (counts.sum(axis=0) == 0).any():
        raise DataError(f"{name} has no successes or no failures at all, so there is nothing to explain.")
    return counts[:, 0] / trials, trials


def _whole_successes(y: Floats, trials: Floats) -> Floats:
    """Proportions that were rounded to three places, as the counts that they came from."""
    exact = (y * trials).round() / trials
    return np.where((trials % 1 == 0) & (np.abs(y - exact) <= 0.00050001), exact, y)


def follow_outcome(weights: Floats | Ints, y: Floats) -> bool:
    """Whether the weights of a 0/1 response differ, and by the outcome alone, as after undersampling."""
    return bool(np.ptp(weights)) and not any(np.ptp(weights[y == value]) for value in (0, 1))


def _refuse_population_weights(y: Floats, weights: Floats, name: str) -> None:
    """Refuses survey weights: a 0/1 row of weight 3,000 would count as 3,000 like outcomes."""
    few_trials = not (weights % 1).any() and weights.mean() < 3 and not follow_outcome(weights, y)
    if weights.mean() > 1.1 and not few_trials:
        raise StudyError(
            f"As 'weights', {name!r} would make {len(y):,} yes-or-no outcomes count as {weights.sum():,.0f}, "
            "and every error too small. For a survey or an undersampled table, give sampling_weights = "
            f"{name!r}. If each row really occurred that often, give frequency = {name!r}."
        )


def _refuse_counted_cells(y: Floats, weights: Floats, predictors: Iterable[Column], name: str) -> None:
    """Refuses a contingency table's counts as weights: a fold would hold out whole cells."""
    if len(y) > 500 or (weights % 1).any() or weights.mean() < 5:
        return
    cells = row_keys(predictors, len(y))
    if np.isin(cells, np.intersect1d(cells[y == 0], cells[y == 1])).mean() > 0.5:
        raise StudyError(
            f"Column {name!r} looks like the counts of a contingency table. Give it as frequency = "
            f"{name!r}, so that folds hold out individuals and not whole cells. If they are a survey's "
            f"weights, give sampling_weights = {name!r}."
        )
