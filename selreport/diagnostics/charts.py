"""The points behind the figures."""

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Ints, thinned
from selreport.data import Columns
from selreport.diagnostics.case import Case
from selreport.errors import SelreportError
from selreport.fitting.inference import Uncertainty, critical
from selreport.fitting.losses import roc_curve
from selreport.fitting.residuals import Residuals
from selreport.formula import apply_blueprint
from selreport.record.charts import Band, Charts, Effect, Influence, Points
from selreport.resampling.units import Units, stream

MOST_POINTS = 600
MOST_EFFECTS = 6


def chart_points(case: Case, shortlist: list[int], errors: Uncertainty | None) -> Charts:
    contest, target, residuals = case.contest, case.contest.target, case.residuals
    scored = contest.splits.scored
    y, predicted, weights, units = (
        target.y[scored],
        case.held_out[scored],
        target.weights[scored],
        case.units.take(scored),
    )
    values: Floats
    if residuals is None:
        name, fitted = "out-of-fold residual, standardised", predicted
        values = (y - predicted) / np.sqrt(case.variance_at(case.held_out)[scored])
        values, residual_units = values / (values.std() or 1), units
    else:
        fitted, residual_units = residuals.mean, case.units
        values = residuals.standardised if case.normal_residuals is None else case.normal_residuals
        name = "standardised residual" if values is residuals.standardised else "quantile residual"
    values, binary = np.nan_to_num(values).clip(-1e6, 1e6), target.kind == "binary"
    shown, bins = _shown(np.abs(values)), _bins(fitted)
    means = _binned(fitted, values, np.ones_like(values), bins, residual_units, least_sd=binary)
    spread = np.sqrt(np.bincount(bins, values**2) / np.bincount(bins))
    folds = contest.fold_losses[:, thinned(contest.fold_losses.shape[1], MOST_POINTS // 3)]
    has_pairs = target.binomial and not contest.splits.single_rows
    return Charts(
        fold_losses={contest.name(index): _short(folds[index]) for index in shortlist[:12]},
        residual_name=name,
        residuals=None if binary else _points(fitted[shown], values[shown]),
        residual_means=means,
        residual_spread=None if binary else _points(np.array(means.x), spread),
        quantiles=None if binary else _quantiles(values),
        errors=None if binary else _histogram(y - predicted),
        calibration=_binned(predicted, y, weights, _bins(predicted), units, proportion=binary),
        roc=_roc(y, contest.predicted(case.index)[0, scored], weights) if has_pairs else None,
        influence=residuals and _influence(case, residuals),
        effects=_effects(case, errors) if errors else [],
    )


def _short(values: Floats) -> list[float]:
    """Six digits are more than a figure can show, and keep the record small."""
    return [float(f"{value:.6g}") for value in values.tolist()]


def _points(x: Floats, y: Floats) -> Points:
    return Points(x=_short(x), y=_short(y))


def _shown(importance: Floats) -> Ints:
    """The most important rows first, then a random draw of the others."""
    if len(importance) <= MOST_POINTS:
        return np.argsort(-importance, kind="stable")
    top = np.argpartition(-importance, 20)[:20]
    others = stream(0, "points").choice(len(importance), MOST_POINTS - 20, replace=False)
    return np.append(top[np.argsort(-importance[top], kind="stable")], np.setdiff1d(others, top))


def _bins(values: Floats) -> Ints:
    """Bins of about equal size, numbered without holes. Values that differ only by rounding stay together."""
    count = int(np.clip(np.sqrt(len(values)) / 2, 2, 20))
    edges = np.quantile(values, np.arange(1, count) / count) + 1e-9 * np.abs(values).max()
    bins = np.searchsorted(edges, values)
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]


def _binned(
    x: Floats,
    y: Floats,
    weights: Floats,
    bins: Ints,
    units: Units,
    *,
    proportion: bool = False,
    least_sd: float = 0,
) -> Band:
    totals = np.bincount(bins, weights)
    centres, means = (np.bincount(bins, weights * values) / totals for values in (x, y))
    deviations, owners = units.totals_within(bins, weights * (y - means[bins]))
    sizes = np.bincount(owners)
    reach = 1.96 * np.sqrt(np.bincount(owners, deviations**2) * sizes / (sizes - 1).clip(1)) / totals
    reach = np.maximum(reach, 1.96 * least_sd / np.sqrt(totals))  # a bin without events shows no scatter
    low, high = means - reach, means + reach
    if proportion:  # Wilson's interval, which a bin without events does not collapse
        trials = np.where(reach > 0, np.minimum(means * (1 - means) * (1.96 / reach) ** 2, totals), totals)
        pull = 1.96**2 / trials
        reach = np.sqrt(pull * means * (1 - means) + pull**2 / 4)
        low, high = (((means + pull / 2 + sign * reach) / (1 + pull)).clip(0, 1) for sign in (-1, 1))
    return Band(x=_short(centres), y=_short(means), low=_short(low), high=_short(high))


def _quantiles(values: Floats) -> Points:
    from scipy.special import ndtr, ndtri

    count = len(values)
    places = np.arange(count)
    if count > MOST_POINTS // 3:  # even steps along the normal axis keep the tails
        grid = np.linspace(-1, 1, MOST_POINTS // 3) * ndtri(1 - 0.5 / count)
        places = np.unique((ndtr(grid) * count).astype(np.intp).clip(0, count - 1))
    return _points(ndtri((places + 0.5) / count), np.sort(values)[places])


def _histogram(errors: Floats) -> Points:
    counts, edges = np.histogram(errors, int(np.clip(np.sqrt(len(errors)), 5, 40)))
    return _points((edges[1:] + edges[:-1]) / 2, counts / len(errors))


def _roc(y: Floats, predicted: Floats, weights: Floats) -> Points | None:
    false, true = roc_curve(y, predicted, weights)
    if not np.isfinite(false + true).all():
        return None
    places = np.unique(
        np.searchsorted(false + true, np.linspace(0, 2, MOST_POINTS // 3)).clip(0, len(true) - 1)
    )
    return _points(false[places], true[places])


def _influence(case: Case, residuals: Residuals) -> Influence:
    shown = _shown(residuals.cooks)
    return Influence(
        leverage=_short(residuals.leverage[shown]),
        cooks=_short(residuals.cooks[shown]),
        named=case.contest.sample.names(shown[:3]),
    )


def _effects(case: Case, errors: Uncertainty) -> list[Effect]:
    """The linear predictor along each curved variable, relative to its value at that variable's median."""
    design, columns = case.fit.design, case.contest.sample.columns
    curved = dict.fromkeys(
        variable
        for term, parsed in zip(design.terms, design.formula.terms, strict=True)
        for factor in parsed.factors
        for variable in factor.variables
        if factor.args and not term.categorical and columns[variable].dtype.kind == "f"
    )
    kept, effects = errors.columns, []
    for variable in list(curved)[:MOST_EFFECTS]:
        values = np.asarray(columns[variable])
        grid = np.append(
            np.linspace(np.quantile(values, 0.005), np.quantile(values, 0.995), 60),
            np.quantile(values, 0.5, method="nearest"),
        )
        table: Columns = {
            name: columns[name][np.full(len(grid), _typical(columns[name]))]
            for name in design.formula.variables
        }
        table[variable] = grid
        try:
            matrix, _ = apply_blueprint(
                design.blueprint, table, pd.RangeIndex(len(grid)), case.contest.options.functions
            )
        except SelreportError:  # it is also used as a factor, so there is nothing between its values
            continue
        change = (matrix[:-1] - matrix[-1])[:, kept]
        effect = change @ case.fit.coefficients[kept]
        reach = critical(errors.df) * errors.of(change)
        if (
            np.isfinite(effect + reach).all()
            and np.abs(np.diff(effect, 2)).max() > 1e-7 * np.abs(effect).max()
        ):
            effects.append(
                Effect(
                    variable=variable,
                    x=_short(grid[:-1]),
                    y=_short(effect),
                    low=_short(effect - reach),
                    high=_short(effect + reach),
                )
            )
    return effects


def _typical(column: Floats | pd.Categorical | np.ndarray) -> int:
    """A row that holds the column's commonest level or its median."""
    if isinstance(column, pd.Categorical):
        return int((column.codes == np.bincount(column.codes).argmax()).argmax())
    return int(np.argpartition(column, len(column) // 2)[len(column) // 2])
