"""From the formulas' left sides to one response: encoded as numbers, and checked against each family."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints
from selreport.core.censoring import CensoringFactors
from selreport.core.classes import Classes, asks_for_order, read_classes, refuse_accidents
from selreport.core.copies import Copies
from selreport.core.family import Family, family_class, make_family
from selreport.core.metrics import choose_metric
from selreport.core.response import UNTRANSFORMED, Binary, Count, Proportion, Response, spell
from selreport.core.sample import LARGEST, Sample, row_keys
from selreport.core.survival import Survival, by_horizon, checked_follow_up, usual_horizon
from selreport.data import Column
from selreport.errors import DataError, StudyError, did_you_mean, listing
from selreport.formula import Formula, LeftSide
from selreport.study import Candidate, Options
from selreport.study.options import FAMILY_OPTIONS, FamilyName


def make_response(
    candidates: Mapping[str, Candidate],
    formulas: Mapping[str, Formula],
    sample: Sample,
    options: Options,
    labelled: Collection[str] = (),
) -> tuple[Response, dict[str, Family]]:
    """The response, and each candidate's family. The `labelled` columns' levels follow their codes."""
    lefts = list({formula.response.text: formula.response for formula in formulas.values()}.values())
    if len({left.variables for left in lefts}) > 1:
        raise StudyError(
            f"The candidates have different responses ({listing([left.text for left in lefts])}), so their "
            "errors and likelihoods cannot be compared. Give them one response, or run a study for each."
        )
    usual = {left.text: options.family or _usual_family(left, sample, len(lefts) > 1) for left in lefts}
    families = {
        name: _family(name, spec, formulas[name], usual[formulas[name].response.text], options)
        for name, spec in candidates.items()
    }
    for key, owner in FAMILY_OPTIONS.items():
        if getattr(options, key) is not None and all(family.name != owner for family in families.values()):
            way_out = "Write Surv(time, status) on the left" if owner == "cox" else f"Set family = {owner!r}"
            raise StudyError(f"{key!r} is for the {owner} family, which no candidate has. {way_out}.")
    kinds = {family.response_kind for family in families.values()}
    if len(kinds) > 1 and kinds & {"classes", "survival"}:
        names = listing(sorted({family.name for family in families.values()}))
        raise StudyError(
            f"The candidates' families ({names}) predict different things, so their errors cannot be "
            "compared. Set 'family', or run a study for each."
        )
    for name, family in families.items():
        (part, *_), stated = formulas[name].response.parts, candidates[name].family or options.family
        if family.proportional_odds:
            coded = (one for one in part.variables if one in labelled)
            in_order = {one: pd.Categorical(sample.columns[one], ordered=True) for one in coded}
            sample = replace(sample, columns=sample.columns | in_order)
        elif family.response_kind == "classes" and part.kind == "column" and not stated:
            if part.value in options.categories or options.letter_case == "keep":
                continue
            refuse_accidents(part.value, pd.Categorical(sample.columns[part.value]))
    read = _classes if kinds == {"classes"} else _survival if kinds == {"survival"} else _numbers
    response = read({name: formulas[name].response for name in families}, families, sample, options)
    return response, families


def _usual_family(left: LeftSide, sample: Sample, mixed: bool) -> FamilyName:
    if left.pair:
        return "cox" if left.pair == "Surv" else "binomial"
    values = left.evaluate(sample.columns)
    if isinstance(values, pd.Categorical) and len(values.unique()) > 2:
        return "ordinal" if asks_for_order(left, sample.columns) else "multinomial"
    return "binomial" if not mixed and _two_values(values) else "gaussian"


def _family(name: str, spec: Candidate, formula: Formula, usual: FamilyName, options: Options) -> Family:
    link = spec.link or (options.link if spec.family in (None, usual) else None)
    chosen = spec.family or usual
    if formula.has_bar:
        plain = family_class(spec.family or options.family or "poisson")
        if plain.inflated_form is None:
            raise StudyError(
                f"Candidate {name!r} has a bar, which gives the terms of a count's extra zeros. Set family = "
                "'zip' or 'zinb'; or, for a logical or, write I(a | b)."
            )
        chosen = plain.inflated_form
    if (chosen == "cox") != (formula.response.pair == "Surv"):
        raise StudyError(
            f"Candidate {name!r} has {formula.response.text} on the left and the {chosen} family. "
            "Surv(time, status) and the cox family go together, and the first is enough."
        )
    return make_family(chosen, link, options)


def _weights(sample: Sample) -> tuple[Floats, Floats | None]:
    """The rows' weights, and the part of them that says how the rows were drawn."""
    weights = sample.copies.times(np.ones(len(sample)) if sample.weights is None else sample.weights)
    if sample.sampling is None:
        return weights, None
    return weights * (sampling := sample.sampling / sample.sampling.mean()), sampling


def _classes(
    lefts: Mapping[str, LeftSide], families: Mapping[str, Family], sample: Sample, options: Options
) -> Classes:
    if paired := [left.text for left in lefts.values() if left.pair]:
        raise StudyError(
            f"{paired[0]} is no column of classes. Give one row for each class, and its count as 'frequency'."
        )
    in_order = {lefts[name] for name, family in families.items() if family.proportional_odds}
    left, values = read_classes({left: left in in_order for left in lefts.values()}, sample.columns)
    name = left.variables[0] if len(left.variables) == 1 else left.text
    if (undefined := values.codes < 0).any():
        raise DataError(f"{left.text} has no class in {sample.mention(undefined)}. Give every value one.")
    names, y = tuple(values.categories), np.eye(len(values.categories))[values.codes]
    first = len(names) - 1 if values.ordered else int(sample.copies.sum(y[:, 1:]).argmax()) + 1
    event = names[first] if options.event is None else str(_event(list(names), options.event, name))
    _refuse_counting_weights(y[:, 0], left, sample, options)
    (weights, sampling), metric = _weights(sample), choose_metric(options.loss, families.values())
    common = name, event, y, weights, metric, False, sampling, sample.counts
    return Classes(*common, names=names, ordered=values.ordered, left=left)


def _survival(
    lefts: Mapping[str, LeftSide], families: Mapping[str, Family], sample: Sample, options: Options
) -> Survival:
    left, *others = dict.fromkeys(lefts.values())
    if others:
        raise StudyError(f"{left.text} and {others[0].text} differ. Give every candidate the same left side.")
    if options.event is not None:
        raise StudyError("Name a survival study's event in its formula, as in Surv(time, status == 2).")
    follow_up, (weights, sampling) = checked_follow_up(left, sample), _weights(sample)
    horizon = options.horizon or usual_horizon(follow_up)
    columns = {name: sample.columns[name] for name in sorted(sample.columns) if name not in left.variables}
    if sample.times and options.time:
        columns[options.time] = sample.times.values
    factors = CensoringFactors.of(columns)
    y, scoring, used = by_horizon(follow_up, weights, factors, horizon, left.text)
    _refuse_counting_weights(follow_up[:, 1], left, sample, options)
    common = left.text, None, y, scoring, choose_metric(options.loss, families.values()), False
    return Survival(
        *common,
        sampling,
        follow_up=follow_up,
        horizon=horizon,
        case_weights=weights,
        factors=factors,
        censoring_by=used,
    )


def _numbers(
    lefts: Mapping[str, LeftSide], families: Mapping[str, Family], sample: Sample, options: Options
) -> Response:
    """A response with one mean for each row."""
    first, *others = {left.text: left for left in lefts.values()}.values()
    if mixed := bool(others):
        _require_one_scale([first, *others])
    name = first.variables[0] if mixed or first.scale == UNTRANSFORMED else first.text
    values = sample.columns[name] if mixed else first.evaluate(sample.columns)
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    if values.ndim == 2:
        values, weights = _proportions(np.asarray(values), name, sample)
        levels = []
    else:
        levels = _levels(values, name, sample)
    for candidate, family in families.items():
        if mixed and lefts[candidate].scale != UNTRANSFORMED and not family.least_squares:
            raise StudyError(
                f"Candidate {candidate!r} both transforms the response and uses a link. Write {name} on the "
                "left, or make it a gaussian model with the identity link."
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
    if first.pair and kinds != {"proportion"}:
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

    if event and probability:
        _refuse_counting_weights(y, first, sample, options)
    kind: type[Response] = Count if kinds == {"count"} else Response
    if probability:
        kind = Binary if event else Proportion
    if (sampling := sample.sampling) is not None:
        sampling = sampling / sampling.mean()
        weights = weights * sampling
    metric = choose_metric(options.loss, families.values())
    return kind(name, event, y, sample.copies.times(weights), metric, mixed, sampling, sample.counts)


def _require_one_scale(responses: list[LeftSide]) -> None:
    texts = listing([response.text for response in responses])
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
                f"The response {name} has {len(levels):,} categories ({listing(levels)}). Use family = "
                f"'multinomial' or 'ordinal', or pick one, as in I({name} == \"{levels[0]}\")."
            )
    elif values.dtype.kind != "f":
        raise DataError(f"The response {name} holds dates. Use as.numeric({name}), which counts days.")
    elif (undefined := ~(np.abs(values) <= LARGEST)).any():
        raise DataError(
            f"The response {name} is undefined or infinite in {sample.mention(undefined)}. "
            "Correct those rows, or use a transform that is defined for them, such as log1p."
        )
    else:
        levels = sorted({values.min(), values.max()}) if _two_values(values) else []
    if len(levels) == 1:
        raise DataError(
            f"The response {name} is {spell(levels[0])} in every row used, so there is nothing to explain. "
            "Check the column, and the rows dropped for missing values."
        )
    return levels


def _two_values(values: Column) -> bool:
    """Or fewer."""
    if isinstance(values, pd.Categorical):
        return len(values.unique()) <= 2
    return bool(((values == values.min()) | (values == values.max())).all())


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
    return bool(np.ptp(weights)) and not any(np.ptp(weights[y == value]) for value in np.unique(y))


def _refuse_counting_weights(y: Floats, left: LeftSide, sample: Sample, options: Options) -> None:
    """Refuses, for an outcome that either happens or not, weights that stand for numbers of rows."""
    if options.weights and sample.weights is not None:
        rows = sample.copies.singled_out()
        predictors = (one[rows] for key, one in sample.columns.items() if key not in left.variables)
        _refuse_counted_cells(y[rows], sample.weights[rows], predictors, options.weights)
        _refuse_population_weights(y, sample.weights, sample.copies, options.weights)


def _refuse_population_weights(y: Floats, weights: Floats, copies: Copies, name: str) -> None:
    """Refuses survey weights: a 0/1 row of weight 3,000 would count as 3,000 like outcomes."""
    few_trials = not (weights % 1).any() and copies.mean(weights) < 3 and not follow_outcome(weights, y)
    if copies.mean(weights) > 1.1 and not few_trials:
        raise StudyError(
            f"As 'weights', {name!r} would make {copies.total:,} yes-or-no outcomes count as "
            f"{copies.sum(weights):,.0f}, and every error too small. For a survey or an undersampled table, "
            f"give sampling_weights = {name!r}. If each row really occurred that often, give frequency = "
            f"{name!r}."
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
