"""Would a power of the fitted value, a curve or an interaction improve the fit?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, thinned
from selreport.checks import RAISED, SIGNIFICANT, SUSPICIOUS, Finding, check, finding, grade, not_assessed
from selreport.checks.fitness.flexible import used_terms
from selreport.checks.remedies import skewed_scale
from selreport.checks.residuals.added_terms import AddedTerms, Gain
from selreport.checks.residuals.marginal_terms import MarginalTerms
from selreport.core import Copies, FittedModel, Residuals
from selreport.core.links import LINKS
from selreport.core.marginal import MarginalResiduals
from selreport.core.products import Standardised, promising_products
from selreport.core.residuals import KEPT
from selreport.errors import SelreportError
from selreport.findings.features import Feature, MainEffects, finer_bins, levels_of
from selreport.findings.features import main_effects as main_effects_of
from selreport.findings.yardstick import yardstick
from selreport.formula import Design, Designs
from selreport.validation import Units, Validator

MOST_PRODUCTS = 30  # tested in full; beyond that, a quick score of all picks which
CAUTION, FAIL = 0.01, 0.05  # of the yardstick
BINS = 20
COARSE = (
    0.15  # of what can be explained; five bins lose 0.1 of a straight line, and whoever bins accepts that
)
_REFITTED = 3
_WIDEST_REFIT = 100  # coefficients

Kind = Literal["intercept", "fitted square", "fitted cube", "square", "rank", "steps", "bins", "interaction"]


@dataclass(frozen=True, eq=False)
class Addition:
    """A term to try."""

    kind: Kind
    features: tuple[Feature, ...]
    column: Callable[[], Floats] | None  # made when needed: all at once would be a second design matrix
    gain: Gain | None = None
    cells: Callable[[], Floats] | None = None  # the columns of a term that is tested whole, if they are few
    tester: AddedTerms | None = None  # of the linear predictor that it would enter

    def confirmed(self) -> Gain | None:
        """By a refit, unless the score test is exact or the term too wide."""
        assert self.tester
        if self.tester.residuals.family.least_squares and not self.tester.model.formula.random:
            return None
        if self.column:
            return self.tester.refit(self.column()[None])
        return self.tester.refit(self.cells()) if self.cells else None

    @property
    def after_bar(self) -> bool:
        return self.tester is not None and self.tester.residuals.design is not self.tester.model.design

    @property
    def name(self) -> tuple[str, ...]:
        return "|" * self.after_bar + self.kind, *(one.text for one in self.features)

    @property
    def facts(self) -> dict[str, Any]:
        curve = (
            {"curve": self.features[0].curve, "freer": self.features[0].curve_df > 3} if self.features else {}
        )
        where = {"part": self.tester and self.tester.residuals.name, "after_bar": self.after_bar}
        return {"kind": self.kind, "of": [one.text for one in self.features], **curve, **where}


@check("nonlinearity", "contenders", requires=("residuals",))
def nonlinearity(
    model: FittedModel,
    residuals: Residuals,
    null: FittedModel,
    units: Units,
    several_trials: bool,
    main_effects: MainEffects,
    validator: Validator,
) -> Finding:
    binary = not several_trials or bool(validator.response.levels)
    additions, untested = _of_each_predictor(model, units, binary, main_effects, validator)
    left = residuals.unexplained
    explained = max(
        0,
        residuals.explained
        if isinstance(residuals, MarginalResiduals)
        else null.step.deviance - model.step.deviance
        if model.family.joint
        else residuals.outcome.deviance(null.eta).sum() - left,
    )
    tested = {
        one: gain
        for one in additions
        if (gain := one.gain)
        and (one.kind != "bins" or gain.deviance >= COARSE * (explained + gain.deviance))
    }
    if not tested:
        return not_assessed("fine bins" if any(one.kind == "bins" for one in additions) else "nothing to add")
    if residuals.df < 3:
        return not_assessed("no rows left", needed=True)
    tests = len(tested) + untested
    # Steps also follow any plain bend, so they are named only where they surely do far more than one.
    plainest = max(
        (gain.deviance for addition, gain in tested.items() if addition.kind != "steps"), default=0
    )
    clear = {
        one for one, gain in tested.items() if gain.deviance >= 2 * plainest and gain.p * tests < SIGNIFICANT
    }
    tested = {
        one: gain for one, gain in tested.items() if one.kind != "steps" or one in clear or not plainest
    }

    def significant() -> list[Addition]:
        found = (addition for addition, gain in tested.items() if gain.p * tests < SIGNIFICANT)
        # Rounded, so that terms that are one and the same keep their order on every machine.
        return sorted(found, key=lambda addition: -np.float32(tested[addition].deviance / left))

    leaders = significant()[:_REFITTED] or [min(tested, key=lambda addition: tested[addition].p)]
    for leader in leaders:
        if tested[leader].p * tests < SUSPICIOUS and (refitted := leader.confirmed()):
            tested[leader] = Gain(max(tested[leader].p, refitted.p), refitted.deviance)
    strongest = next((one for one in significant() if one in leaders), leaders[0])
    p, drop = min(1, tested[strongest].p * tests), tested[strongest].deviance

    explainable = explained + drop
    size, share = drop / yardstick(left, explainable), min(1, drop / left)
    status = grade(p, size, CAUTION, FAIL)
    rows, share_without = strongest.gain and strongest.gain.rows, None
    if status == "fail" and rows is not None and len(rows):
        shares = _shares_without(rows, strongest, validator)
        share_without = shares.get(strongest.name, 0) if shares else share
        if share_without <= KEPT * share and max(shares.values()) * size / share < FAIL:
            status = "caution"
        else:
            share_without = None
    unsure = status == "not assessed" and p < SUSPICIOUS
    if unsure:
        status = "caution"
    # A power of the fitted value names no term, so the remedy comes from the best one that does.
    named = next(
        (one for one in [strongest, *significant()] if one.features or one.kind == "intercept"), None
    )
    scale = skewed_scale(model)
    return finding(
        status,
        p=p,
        effect=drop / explainable if size > drop / left else share,
        share=share,
        of_explainable=size > drop / left,
        of_variance=residuals.family.least_squares,
        linear_predictor=not model.has_distribution,
        tried=tests,
        unsure=unsure,
        rows=None if rows is None or share_without is None else validator.sample.names(np.sort(rows)),
        share_without=share_without,
        strongest=strongest.facts,
        add=named and named.facts,
        scale=scale,
        link=_better_link(model, drop) if status in RAISED and not (named or scale) else None,
    )


def _of_each_predictor(
    model: FittedModel, units: Units, binary: bool, main_effects: MainEffects, validator: Validator
) -> tuple[list[Addition], int]:
    """Each term in the linear predictor where it shows most clearly, and the number of other tests."""
    found: dict[tuple[str, ...], Addition] = {}
    others, first = 0, main_effects(model.step.variables)
    for residuals in model.all_residuals:
        kind = MarginalTerms if isinstance(residuals, MarginalResiduals) else AddedTerms
        tester, own = kind(model, residuals, units, binary), residuals.design
        features = (
            first if own is model.design else main_effects_of(own, [], validator, own.formula.variables)
        )
        additions, untested = _additions(tester, *features, validator.designs)
        others += untested
        for addition in (replace(one, tester=tester) for one in additions):
            rival = found.setdefault(addition.name, addition)
            if rival is not addition and addition.gain:
                others += bool(rival.gain)
                if not rival.gain or addition.gain.p < rival.gain.p:
                    found[addition.name] = addition
    return list(found.values()), others


def _shares_without(rows: Ints, strongest: Addition, validator: Validator) -> dict[tuple[str, ...], float]:
    """The share of the deviance that each term would remove, with the model refitted without these rows."""
    tester = strongest.tester
    assert tester
    model, kept = tester.model, np.delete(np.arange(tester.residuals.rows), rows)
    rest = replace(validator, sample=validator.sample.take(kept), designs=validator.designs.take(kept))
    try:
        text = model.formula.with_terms(used_terms(model)).text
        refit = rest.fit_other(text, replace(model, outcome=model.outcome.take(kept)))
        features = partial(main_effects_of, refit.design, [], rest)
        additions, _ = _of_each_predictor(refit, tester.units.take(kept), tester.binary, features, rest)
    except SelreportError:
        return {}
    if refit.residuals is None:
        return {}
    gains = {one.name: one.gain for one in additions}
    if not refit.has_distribution:  # its score is too low to set beside the share that a refit gave
        gains |= {one.name: one.confirmed() or one.gain for one in additions if one.name == strongest.name}
    return {name: gain.deviance / refit.residuals.unexplained for name, gain in gains.items() if gain}


def _better_link(model: FittedModel, drop: float) -> str | None:
    """Another link that removes at least half of this much deviance."""
    for link in () if model.family.least_squares else model.family.links:
        other = link != model.family.link.name and model.in_family(replace(model.family, link=LINKS[link]))
        if other and 2 * (model.step.deviance - other.step.deviance) >= drop > 0:
            return link
    return None


def _additions(
    tester: AddedTerms, features: list[Feature], design: Design, designs: Designs
) -> tuple[list[Addition], int]:
    """The terms tested, and the number of products screened out, which still count as tests."""
    residuals, columns = tester.residuals, Standardised(design)
    singles = [*_powers(residuals.linear, residuals.copies), *_curves(features, columns, residuals.copies)]
    whole = list(_steps(tester, features, columns))
    if not residuals.design.formula.intercept:
        singles.insert(0, Addition("intercept", (), partial(np.ones, residuals.rows)))

    @cache
    def levels(place: int) -> Ints:
        return levels_of(designs, design.formula, features[place].factor).codes.astype(np.intp)

    for feature in (one for one in features if one.bins):
        finer = finer_bins(feature, designs, design.formula)
        whole.append(_whole("bins", (feature,), tester, finer, None, len(feature.columns) + 1))

    pairs = np.transpose(np.triu_indices(len(features), 1))
    if len(pairs) > MOST_PRODUCTS:
        scores = promising_products(
            [one.columns for one in features], columns, residuals.root * residuals.working
        )
        pairs = pairs[np.argsort(-scores[*pairs.T], kind="stable")]
    for i, j in pairs[:MOST_PRODUCTS].tolist():
        a, b = features[i], features[j]
        if len(a.columns) == len(b.columns) == 1:
            singles.append(Addition("interaction", (a, b), partial(columns.product, *a.columns, *b.columns)))
            continue
        if a.distinct or b.distinct:
            factor, number = (j, a) if a.distinct else (i, b)
            whole.append(
                _whole("interaction", (a, b), tester, levels(factor), columns.product(*number.columns), 1)
            )
        else:
            cells = pd.factorize(levels(i) * (len(b.columns) + 1) + levels(j))[0]
            whole.append(
                _whole("interaction", (a, b), tester, cells, None, len(a.columns) + len(b.columns) + 1)
            )
    for start in range(0, len(singles), size := max(8, 250_000 // residuals.rows)):
        some = singles[start : start + size]
        gains = tester.columns(np.array([addition.column() for addition in some if addition.column]))
        whole += [replace(addition, gain=gain) for addition, gain in zip(some, gains, strict=True)]
    return whole, max(0, len(pairs) - MOST_PRODUCTS)


def _whole(
    kind: Kind,
    features: tuple[Feature, ...],
    tester: AddedTerms,
    cells: Ints,
    values: Floats | None,
    shared: int,
) -> Addition:
    """A slope on `values`, or else a mean, for each cell."""
    addition, model = Addition(kind, features, None, tester.within(cells, values, shared)), tester.model
    # One predictor's score understates what a joint model would gain, so only a refit gives the size.
    if (model.has_distribution and not model.formula.random) or (
        count := int(cells.max()) + 1
    ) * model.coefficients_per_column > _WIDEST_REFIT:
        return addition
    return replace(addition, cells=lambda: np.eye(count)[:, cells] * (1 if values is None else values))


def _powers(fitted: Floats, copies: Copies) -> Iterator[Addition]:
    if fitted.std() > 1e-9 * np.abs(fitted).max():
        fitted = (fitted - copies.mean(fitted)) / copies.std(fitted)
        yield Addition("fitted square", (), partial(np.power, fitted, 2))
        yield Addition("fitted cube", (), partial(np.power, fitted, 3))


def _curves(features: list[Feature], columns: Standardised, copies: Copies) -> Iterator[Addition]:
    for feature in features:
        if feature.distinct <= 2:
            continue
        place = feature.columns[0]
        yield Addition("square", (feature,), partial(columns.product, place, place))
        # The square of a long-tailed variable speaks for its largest values, and its rank for the rest.
        values = columns.design.column(place)
        grid = np.sort(values[copies.spaced(2_000)])
        if np.mean((grid - grid.mean()) ** 4) > 5 * grid.var() ** 2:
            yield Addition("rank", (feature,), partial(_ranked, values, grid))


def _steps(tester: AddedTerms, features: list[Feature], columns: Standardised) -> Iterator[Addition]:
    """Tries a step for each twentieth of a variable, which finds waves such as seasons."""
    copies = tester.residuals.copies
    for feature in features:
        if feature.distinct >= BINS and copies.total >= 10 * BINS:
            values = columns.design.column(feature.columns[0])
            edges = np.quantile(values[copies.spaced(2_000)], np.arange(1, BINS) / BINS)
            yield _whole(
                "steps", (feature,), tester, pd.factorize(np.searchsorted(edges, values))[0], None, 1
            )


def _ranked(values: Floats, grid: Floats) -> Floats:
    knots = np.unique(grid[thinned(len(grid), 30)])
    return np.interp(values, knots, np.searchsorted(grid, knots) + np.searchsorted(grid, knots, "right"))
