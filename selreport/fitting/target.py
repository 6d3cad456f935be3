"""The response on which all candidates are scored: encoded, and checked against each family."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, Mask
from selreport.data import Column, Columns
from selreport.errors import DataError, FitError, StudyError, did_you_mean, listing
from selreport.fitting.families import Family, make_family
from selreport.fitting.losses import Loss, choose_loss
from selreport.fitting.outcome import Outcome
from selreport.fitting.sample import LARGEST, Sample, row_keys
from selreport.formula import Formula, LeftSide, Scale
from selreport.study import Candidate, Options
from selreport.study.options import FamilyName

Kind = Literal["continuous", "binary", "proportion", "count"]
_BARE = Scale("identity", 1, 0, 0)


@dataclass(frozen=True)
class Target:
    name: str
    kind: Kind
    event: str | None
    y: Floats
    weights: Floats
    loss: Loss
    families: dict[str, Family]  # by candidate
    mixed_scales: bool  # candidates transform the response differently, so each is brought back to `y`
    sampling: Floats | None = None  # the part of `weights` that says how rows were drawn; its mean is 1

    @property
    def binomial(self) -> bool:
        return self.kind in ("binary", "proportion")

    def losses(self, predicted: Floats, rows: Ints | Mask | slice = slice(None)) -> Floats:
        return self.loss.of(self.y[rows], predicted)

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values / self.weights.sum())

    def events(self, rows: Mask | bool = True) -> float:
        """Of a binomial response: how often the rarer outcome occurred."""
        trials = (1 if self.kind == "binary" else self.weights / self._shares) * np.broadcast_to(
            rows, len(self.y)
        )
        return min(float(trials @ self.y), float(trials @ (1 - self.y)))

    @property
    def _shares(self) -> Floats | float:
        return 1.0 if self.sampling is None else self.sampling

    def observed(self, response: LeftSide, columns: Columns) -> Floats:
        """The response in other rows, coded as it is here; not finite where it has no value."""
        values = columns[self.name] if self.mixed_scales else response.evaluate(columns)
        if values.ndim == 2:
            return np.asarray(values)[:, 0] / np.asarray(values).sum(axis=1)
        if self.event is None:
            return np.asarray(values, dtype=float)
        return np.where(pd.isna(values), np.nan, [_show(value) == self.event for value in values.tolist()])

    def for_candidates(self, candidates: Mapping[str, Candidate]) -> "Target":
        """The same response for other candidates, each with its family stated."""
        families = {
            name: make_family(spec.family or "gaussian", spec.link) for name, spec in candidates.items()
        }
        return replace(self, families=families)

    def outcome(self, candidate: str, response: LeftSide, sample: Sample) -> Outcome:
        family = self.families[candidate]
        if not self.mixed_scales or response.scale == _BARE:
            return Outcome(family, self.y, self.weights, None, self.sampling)
        y = np.asarray(response.evaluate(sample.columns))
        undefined = ~np.isfinite(y)
        if response.scale and response.scale.function == "sqrt":
            undefined |= self.y + response.scale.shift == 0  # the Jacobian is infinite there
        if undefined.any():
            # Dropping rows for their outcome would bias every other candidate.
            raise FitError(
                f"{response.text} cannot be compared with {self.name} in {sample.mention(undefined)}. "
                "Add a constant inside it, as in "
                f"{response.scale.function if response.scale else 'log'}({self.name} + 1)"
            )
        return Outcome(family, y, self.weights, response.scale, self.sampling)


def make_target(
    candidates: Mapping[str, Candidate], formulas: Mapping[str, Formula], sample: Sample, options: Options
) -> Target:
    responses = {formula.response.text: formula.response for formula in formulas.values()}
    mixed = len(responses) > 1
    first = next(iter(responses.values()))
    if mixed:
        _require_one_response(list(responses.values()))
    name = first.variables[0] if mixed or first.scale == _BARE else first.text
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
        families[candidate] = family = make_family(spec.family or usual, link)
        if mixed and formulas[candidate].response.scale != _BARE and not family.linear:
            raise StudyError(
                f"Candidate {candidate!r} both transforms the response and uses a link. Write {name} on the "
                "left, or make it a gaussian model with the identity link."
            )
    names: set[FamilyName] = {family.name for family in families.values()}

    event = None
    if len(levels) == 2 and ("binomial" in names or isinstance(values, pd.Categorical)):
        level = _event(levels, options.event, name)
        y, event = np.asarray(values == level, dtype=float), _show(level)
    elif options.event is not None:
        raise StudyError(f"'event' is for a response with two values, which {name} is not. Remove it.")
    else:
        y = np.asarray(values, dtype=float)
    if first.text.startswith("cbind(") and names != {"binomial"}:
        raise StudyError("cbind(successes, failures) is a binomial response. Set family = 'binomial'.")
    if "binomial" in names and not event:
        y = _whole_successes(y, weights)
    for family_name in sorted(names):
        _require_support(family_name, y, weights, name, sample)

    if event and "binomial" in names and options.weights:
        predictors = (one for key, one in sample.columns.items() if key not in first.variables)
        _refuse_counted_cells(y, weights, predictors, options.weights)
        _refuse_population_weights(y, weights, options.weights)
    kind: Kind = "count" if names <= {"poisson", "negbin"} else "continuous"
    if "binomial" in names:
        kind = "binary" if event else "proportion"
    if (sampling := sample.sampling) is not None:
        sampling = sampling / sampling.mean()
        weights = weights * sampling
    return Target(name, kind, event, y, weights, choose_loss(options.loss, names), families, mixed, sampling)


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
                "be "
                f'modelled. Pick one, as in I({name} == "{levels[0]}").'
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
            f"The response {name} is {_show(levels[0])} in every row used, so there is nothing to explain. "
            "Check the column, and the rows dropped for missing values."
        )
    return levels


def _show(level: object) -> str:
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def _event(levels: list[object], asked: str | bool | float | None, name: str) -> object:
    spellings = {_show(level).casefold(): level for level in levels}
    if asked is None:
        positive = [level for level in levels if _show(level).casefold() in ("1", "true", "yes")]
        return positive[0] if positive else levels[1]
    if exact := [level for level in levels if level == asked]:
        return exact[0]
    if (spelling := _show(asked).casefold()) in spellings:
        return spellings[spelling]
    shown = [_show(level) for level in levels]
    raise StudyError(
        f"The event {_show(asked)!r} is not a value of {name}, which takes {listing(shown)}."
        + did_you_mean(_show(asked), shown)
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
    """A 0/1 row of weight 3,000 counts as 3,000 like outcomes, which makes any noise significant."""
    few_trials = not (weights % 1).any() and weights.mean() < 3 and not follow_outcome(weights, y)
    if weights.mean() > 1.1 and not few_trials:
        raise StudyError(
            f"As 'weights', {name!r} would make {len(y):,} yes-or-no outcomes count as {weights.sum():,.0f}, "
            "and every error too small. For a survey or an undersampled table, give sampling_weights = "
            f"{name!r}. If each row really occurred that often, give frequency = {name!r}."
        )


def _refuse_counted_cells(y: Floats, weights: Floats, predictors: Iterable[Column], name: str) -> None:
    """R's glm(weights = Freq) on a contingency table: a fold would hold out all events of a cell at once."""
    if len(y) > 500 or (weights % 1).any() or weights.mean() < 5:
        return
    cells = row_keys(predictors, len(y))
    if np.isin(cells, np.intersect1d(cells[y == 0], cells[y == 1])).mean() > 0.5:
        raise StudyError(
            f"Column {name!r} looks like the counts of a contingency table. Give it as frequency = "
            f"{name!r}, so that folds hold out individuals and not whole cells. If they are a survey's "
            f"weights, give sampling_weights = {name!r}."
        )


def _require_support(family: FamilyName, y: Floats, weights: Floats, name: str, sample: Sample) -> None:
    if family == "gaussian":
        return
    if family == "gamma":
        wrong, need = y <= 0, "values above zero. Use the gaussian family, or correct those rows"
    elif family == "binomial":
        successes = y * weights
        wrong = (y < 0) | (y > 1) | ((y % 1 > 0) & (np.abs(successes - successes.round()) > 1e-3))
        need = "two values, cbind(successes, failures), or proportions with the trials as 'weights'"
    else:
        wrong = (y < 0) | (y % 1 > 0)
        need = "whole counts from 0 up. For a rate, model the count and add offset(log(exposure))"
    if wrong.any():
        raise DataError(
            f"The response {name} is {y[wrong][0]:g} in row {sample.names(wrong)[0]}, "
            f"but the {family} family needs {need}."
        )
