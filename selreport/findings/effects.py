"""What each variable does to the predicted mean, through its splines, transforms and interactions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from selreport.arrays import Floats, finite, stream
from selreport.core import Copies, FittedModel, Uncertainty, critical
from selreport.core.basis import column_sds
from selreport.data import Column, Columns, clock, level_name
from selreport.findings.joint_scenarios import make_scenarios
from selreport.findings.learning import variance_metric
from selreport.findings.prepared import factors_of, present, side_with, sole_call
from selreport.findings.scenarios import MOST_ROWS, Average, Scenarios, pooled_averages
from selreport.findings.term_tests import term_tests
from selreport.formula.binning import OTHER
from selreport.formula.gaps import GAP
from selreport.formula.values import State
from selreport.numbers import span
from selreport.record.effects import ClassCurve, Curve, Effect, Effects, EffectSize, Subgroup
from selreport.record.model import Ratio
from selreport.validation import Validator

MOST_VARIABLES = 200
MOST_CURVES, MOST_CLASS_CURVES = 24, 4  # the latter in one chart
CURVE_POINTS, CURVE_ROWS = 30, 1_000
MOST_CELLS = 200_000_000  # of all the matrices that one pass over the scenarios reads
SHUFFLED_ROWS = 5_000  # fewer rows are shuffled several times
MOST_INTERACTING, MOST_SUBGROUP_SCENARIOS = 4, 40  # the latter for each of those variables

Compared = tuple[Column, list[str]]  # a variable's values, the reference first, and their names


class Contrasts:
    """The effects of a model's variables, with delta-method intervals."""

    def __init__(
        self,
        model: FittedModel,
        validator: Validator,
        errors: Uncertainty | None,
        values: dict[str, Compared],
    ) -> None:
        self.model, self.validator, self.errors, self.values = model, validator, errors, values
        self.fitted = model  # whose rows say which effects are determined
        scenarios = sum(len(values) for values, _ in self.values.values())
        rows = np.clip(MOST_CELLS // max(1, scenarios * len(model.design.columns)), CURVE_ROWS, MOST_ROWS)
        self.scenarios = make_scenarios(model, validator, int(rows))
        settings = {name: values for name, (values, _) in self.values.items()}
        self.averages = pooled_averages(self.scenarios, validator, errors, lambda one: one.averages(settings))

    @property
    def of_log(self) -> bool:
        """Whether the model is linear in the log of the outcome."""
        scale = self.model.formula.response.scale
        return bool(scale and scale.function == "log" and not scale.shift and self.model.family.link.additive)

    @cached_property
    def ratio(self) -> tuple[Ratio | Literal["ratio of geometric means"], float] | None:
        """What a difference in the linear predictor is the log of, and the unit in which it is that."""
        family, scale = self.model.family, self.model.formula.response.scale
        if scale and self.of_log:
            return "ratio of means" if self.model.outcome.scale else "ratio of geometric means", scale.slope
        return (name, 1) if (name := family.ratios.get(family.link.name)) else None

    def of(self, name: str, averages: list[Average] | None = None) -> Iterator[Effect]:
        (_, labels), levels = self.values[name], self.model.outcome.levels
        numeric = not _has_levels(self.model, name, self.validator.sample.values(name))
        for turn, place, start, end in comparisons(averages or self.averages[name]):
            label = labels[turn]
            change = original = ratio = None
            if np.isfinite(end.mean[0] - start.mean[0]) and self._is_determined((end.eta - start.eta)[1:]):
                change, ratio = self.estimate(name, end.mean - start.mean), self._ratio(name, start, end)
                if levels and not (place or self.model.family.proportional_odds):
                    ratio = None  # the others' odds are against this class
                if self.scenarios.transformed and np.isfinite(end.original[0] - start.original[0]):
                    original = self.estimate(name, end.original - start.original)
            yield Effect(
                variable=name,
                start=labels[0],
                end=label,
                numeric=numeric and label != GAP,
                change=change,
                original=original,
                ratio=ratio,
                means=(start.original[0], end.original[0]) if change else None,
                varies=name in self.scenarios.interacting,
                of_class=levels[place] if levels else None,
            )

    def estimate(self, name: str, with_gradient: Floats) -> EffectSize:
        """Without an interval for weights of evidence, whose own errors the covariance leaves out."""
        value, error, reach = with_gradient[0], np.nan, np.nan
        if self.errors and name not in self.model.formula.weighed:
            error, df = self.errors.of_estimate(
                *np.split(with_gradient[1:], [len(self.scenarios.coefficients)])
            )
            reach = critical(df) * error
        return EffectSize(
            estimate=value, std_error=finite(error), low=finite(value - reach), high=finite(value + reach)
        )

    def _ratio(self, name: str, start: Average, end: Average) -> EffectSize | None:
        if self.ratio is None or name in self.scenarios.without_ratio:
            return None
        logs = self.estimate(name, (end.eta - start.eta) / self.ratio[1])
        if not abs(logs.estimate) < 300:
            return None
        low, high = (None if one is None else finite(np.exp(one)) for one in (logs.low, logs.high))
        return EffectSize(estimate=np.exp(logs.estimate), std_error=logs.std_error, low=low, high=high)

    @cached_property
    def _aliases(self) -> Floats:
        """For each aliased column, the combination of columns that is zero in every row."""
        places = {name: place for place, name in enumerate(self.model.design.columns)}
        aliases = self.fitted.aliases
        combinations = np.zeros((len(aliases), len(places)))
        for row, alias in zip(combinations, aliases, strict=True):
            row[[places[name] for name in (alias.term, *alias.equals)]] = -1, *alias.equals.values()
            row /= alias.size or 1
        return combinations

    def _is_determined(self, change: Floats) -> bool:
        """Whether a change of the columns keeps them as they were related in the rows fitted."""
        return bool((np.abs(self._aliases @ change[: len(self.model.design.columns)]) < 1e-7).all())


def comparisons(averages: list[Average]) -> Iterator[tuple[int, int, Average, Average]]:
    """Each later value against the first, class by class: the value's place, the class's, and the two."""
    starts = averages[0].each_class()
    for turn, ends in enumerate(averages[1:], start=1):
        for place, (start, end) in enumerate(zip(starts, ends.each_class(), strict=True)):
            yield turn, place, start, end


def describe_effects(model: FittedModel, validator: Validator, errors: Uncertainty | None) -> Effects | None:
    if model.coefficients is None:
        return None
    strength: dict[str, float] = defaultdict(float)
    for one in model.linear_predictors:
        sizes = np.abs(np.nan_to_num(model.coefficients[one.places])) * column_sds(one.design)
        for term in one.design.terms:
            for name in term.variables:
                strength[name] += sizes[term.columns].sum()
    strongest = set(sorted(model.predictors, key=lambda name: (-strength[name], name))[:MOST_VARIABLES])
    values = {name: compared_values(model, name, validator) for name in strength if name in strongest}
    contrasts = Contrasts(model, validator, errors, values)
    importance = _importance(contrasts)
    curves = _curves(contrasts, list(importance))
    return Effects(
        contrasts=[contrast for name in contrasts.values for contrast in contrasts.of(name)],
        ratio=contrasts.ratio[0] if contrasts.ratio else None,
        outcome=model.formula.response.variables[0]
        if contrasts.scenarios.transformed
        else validator.response.name,
        of_log=contrasts.of_log,
        importance=importance,
        subgroups=list(_subgroups(contrasts, list(importance))),
        curves=curves[:MOST_CURVES],
        curves_left_out=len(curves[MOST_CURVES:]),
        tests=list(term_tests(model, errors.centre(model.coefficients), errors)) if errors else [],
        rows=len(contrasts.scenarios.rows),
    )


def _has_levels(model: FittedModel, name: str, column: Column) -> bool:
    if isinstance(column, pd.Categorical) or name in model.formula.factored:
        return True
    if not len(column := present(column)):
        return True
    return column.dtype.kind != "M" and bool(((column == column.min()) | (column == column.max())).all())


def compared_values(model: FittedModel, name: str, validator: Validator) -> Compared:
    """The values to compare, with their names: the reference and the other levels, or two quartiles.

    A gap comes last, and the levels that the model merges are compared as one.
    """
    if (side := side_with(model.design, name)) is not model.design:
        model = replace(model, design=side)
    column, sampling = validator.sample.values(name), validator.response.sampling
    gaps, learned = pd.isna(column), _learned(model, name)
    if gaps.all():
        return column[:1], [GAP]
    sampling = None if sampling is None else sampling[~validator.sample.filled([name])][~gaps]
    copies = validator.sample.copies_with(name)
    values, labels = _present_values(model, name, present(column), sampling, copies, learned)
    in_strata = any(name in factor.variables for factor in model.formula.strata)
    if not (in_strata or factors_of(model.design, name)):  # the model asks only whether it is there
        values, labels = values[:1], ["present"]
    elif "levels" in learned and set(learned["levels"]) <= {*labels, GAP}:
        factors = (model.design.reference_levels.get(one.name) for one in factors_of(model.design, name))
        kept, reference = set(learned["levels"]), next(factors)
        named = {label if label in kept else OTHER: place for place, label in enumerate(labels)}
        labels = sorted(named, key=lambda label: (label != reference, label == OTHER))
        values = values[np.array([named[label] for label in labels])]
    if not gaps.any():
        return values, labels
    if column.dtype.kind == "f":
        return np.append(values, np.nan), [*labels, GAP]
    rows = [np.asarray(column == values[place]).argmax() for place in range(len(values))]
    return column[np.array([*rows, gaps.argmax()])], [*labels, GAP]  # from rows, which keeps time zones


def _learned(model: FittedModel, name: str) -> State:
    """The cuts or the kept levels, if nothing else of the variable enters the model."""
    call = sole_call(model.design, name)
    if call is None:
        return {}
    state: State = model.design.blueprint.learned[call.key]
    return {} if "cuts" in state and call.args[0].kind != "column" else state


def _present_values(
    model: FittedModel, name: str, column: Column, sampling: Floats | None, copies: Copies, learned: State
) -> Compared:
    if _has_levels(model, name, column):
        rows = np.unique(getattr(column, "codes", column), return_index=True)[1]
        labels = [level_name(one) if isinstance(one, float) else str(one) for one in column[rows].tolist()]
        factors = (one for term in model.formula.terms for one in term.factors if one.variables == (name,))
        design = model.design
        for factor in factors:  # the formula may have chosen another order or reference
            if set(
                levels := [one for one in design.blueprint.levels.get(factor.key, []) if one != GAP]
            ) == set(labels):
                reference = design.reference_levels.get(factor.name, levels[0])
                ordered = sorted(levels, key=lambda level: level != reference)
                places = dict(zip(labels, rows, strict=True))
                return column[np.array([places[level] for level in ordered])], ordered
        return column[rows], labels
    for tail in (0.25, 0.05, 0):  # further out if most rows share one value, or one bin
        values = _quantiles(column, np.array([tail, 1 - tail]), sampling, copies)
        if len(set(np.searchsorted(learned["cuts"], values) if learned.get("cuts") else values)) > 1:
            break
    if values.dtype.kind == "M":
        return values, list(np.datetime_as_string(clock(np.asanyarray(values)), "D"))
    ends = span(*np.asarray(values).tolist()).split(" to ")
    return values, [ends[0], ends[-1]]


def _quantiles(column: Column, levels: Floats, sampling: Floats | None, copies: Copies) -> Column:
    """As R's, or of the population. Dates are taken from rows, which keeps their time zones."""
    if column.dtype.kind == "M":
        ranks = (levels * (copies.total - 1)).round().astype(np.intp)
        order = np.argsort(np.asarray(column), kind="stable")
        return column[order[copies.take(order).rows_of(ranks)]]
    if sampling is None:
        return np.asarray(copies.quantile(column, levels))
    return np.quantile(column, levels, weights=sampling, method="inverted_cdf")


def _importance(contrasts: Contrasts) -> dict[str, float]:
    scenarios, response = contrasts.scenarios, contrasts.validator.response
    y, weights = response.y[scenarios.rows], response.copies.each(response.weights)[scenarios.rows]
    metric = variance_metric(response)
    rng = stream(contrasts.validator.candidates.options.seed, "importance")
    orders = [rng.permutation(len(y)) for _ in range(min(20, -(-SHUFFLED_ROWS // len(y))))]
    fitted = scenarios.fitted
    own, rises = float(weights @ metric.of(y, fitted)), {}
    for name in contrasts.values:
        # A shuffled row can hold a combination for which a transform has no value. It then stays as it was.
        shuffled = (scenarios.shuffled(name, order) for order in orders)
        means = (np.where(np.isfinite(one), one, fitted) for one in shuffled)
        loss = float(np.mean([weights @ metric.of(y, one) for one in means]))
        rises[name] = finite(np.divide(loss, own) ** metric.power - 1) or 0.0
    return dict(sorted(rises.items(), key=lambda item: -np.float32(item[1])))


def _subgroups(contrasts: Contrasts, variables: list[str]) -> Iterator[Subgroup]:
    """An average hides an interaction, so each effect is also given at the values of its chief partner."""
    exposure, terms = contrasts.validator.candidates.options.exposure, contrasts.model.design.terms
    interacting = [name for name in variables if name in contrasts.scenarios.interacting]
    settings: dict[tuple[str, str, str], list[Columns]] = {}
    for name in [one for one in interacting if exposure in (None, one)][:MOST_INTERACTING]:
        values = contrasts.values[name][0]
        partners = {other for term in terms if name in term.variables for other in term.variables} - {name}
        by = next((other for other in variables if other in partners), None)
        if by is None or len(values) * len(contrasts.values[by][0]) > MOST_SUBGROUP_SCENARIOS:
            continue
        held, labels = contrasts.values[by]
        for place, at in enumerate(labels):
            settings[name, by, at] = [
                {name: values[[turn]], by: held[[place]]} for turn in range(len(values))
            ]

    def work(scenarios: Scenarios) -> dict[tuple[str, str, str], list[Average]]:
        return {key: list(map(scenarios.average_with, held)) for key, held in settings.items()}

    for (name, by, at), averages in pooled_averages(
        contrasts.scenarios, contrasts.validator, contrasts.errors, work
    ).items():
        yield from (Subgroup(by=by, at=at, effect=effect) for effect in contrasts.of(name, averages))


def _curves(contrasts: Contrasts, variables: list[str]) -> list[Curve]:
    """For the quantities that do not enter as a straight line, and the leading one of a probability."""
    model, validator = contrasts.model, contrasts.validator
    columns = {name: present(validator.sample.values(name)) for name in variables}
    transformed = {
        name for term in model.formula.terms for one in term.factors if one.args for name in one.variables
    }
    transformed |= {
        name
        for term in model.formula.terms
        for name in term.variables
        if sum(name in one.variables for one in term.factors) > 1
    }
    leading = set(variables[:1]) if model.family.models_probability else set()
    grids: dict[str, Column] = {}
    for name in variables:
        if (
            name in transformed | leading
            and len(columns[name])
            and not _has_levels(model, name, columns[name])
        ):
            copies = validator.sample.copies_with(name)
            grid = _quantiles(columns[name], np.linspace(0.01, 0.99, CURVE_POINTS), None, copies)
            if len(pd.unique(np.asarray(grid))) > 2:
                grids[name] = grid if grid.dtype.kind == "M" else np.linspace(grid[0], grid[-1], CURVE_POINTS)
                if cuts := [
                    cut for cut in _learned(model, name).get("cuts", []) if grid[0] <= cut < grid[-1]
                ]:
                    grids[name] = np.unique([grid[0], *cuts, *np.nextafter(cuts, np.inf), grid[-1]])  # steps
    if not grids:
        return []
    curves, scenarios = [], make_scenarios(model, validator, CURVE_ROWS)
    found = pooled_averages(scenarios, validator, contrasts.errors, lambda one: one.averages(grids))
    for name, averages in found.items():
        x = np.asarray(grids[name])
        x = 1970 + x.astype("datetime64[s]").astype(float) / 31_556_952 if x.dtype.kind == "M" else x
        by_class = list(zip(*(one.each_class() for one in averages), strict=True))
        eta, means = np.array([[(one.eta[0], one.original[0]) for one in own] for own in by_class]).T
        bend = max(np.abs(one - np.interp(x, x[[0, -1]], one[[0, -1]])).max() for one in eta.T)
        reach = np.ptp(eta, axis=0).max()
        if np.isfinite(means).all() and reach > 0 and (name in leading or bend > 1e-6 * reach):
            moving = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:MOST_CLASS_CURVES])
            classes = [
                ClassCurve(name=levels[place], **_band(contrasts, name, by_class[place]))
                for place in moving
                if (levels := model.outcome.levels)
            ]
            band = _band(contrasts, name, by_class[validator.response.leading])
            curves.append(Curve(variable=name, x=x.tolist(), classes=classes, **band))
    return curves


def _band(contrasts: Contrasts, name: str, averages: Sequence[Average]) -> dict[str, list[float]]:
    points = [contrasts.estimate(name, one.original) for one in averages]
    ends = np.array([(one.low, one.high) for one in points if one.low is not None]).reshape(-1, 2)
    low, high = ends.clip(*contrasts.model.family.mean_range).T.tolist()
    return {"y": [one.estimate for one in points], "low": low, "high": high}
