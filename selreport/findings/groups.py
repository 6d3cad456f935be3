"""A mixed model's variances, and the effects of its groups."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from selreport.arrays import Floats
from selreport.core import FittedModel, critical
from selreport.errors import FitError
from selreport.findings.group_errors import known_share, other_errors
from selreport.formula.groups import Groups
from selreport.models.mixed.groups import TermEffects, first_rows
from selreport.models.mixed.groups import term_effects as term_effects  # no check imports a model
from selreport.record.findings import Benchmark
from selreport.record.groups import Caterpillar, GroupFindings, Grouping, VarianceComponent, VarianceShares
from selreport.validation import CVResults, Validator

MOST_DRAWN, MOST_CHARTS = 100, 4
_ZERO = 1e-8  # of the variance of the outcome on the scale of the link


def describe_groups(
    results: CVResults, index: int, validator: Validator, alone: Benchmark | None
) -> GroupFindings | None:
    if not (groupings := validator.sample.groupings):
        return None
    model, options = results.model(index), validator.candidates.options
    effects = term_effects(model)
    charts = (chart for one in effects for chart in _caterpillars(one, model, options.group_labels))
    return GroupFindings(
        groupings=[
            Grouping(
                name=one.name,
                groups=one.size,
                sizes=(int((sizes := np.bincount(one.codes)).min()), int(sizes.max())),
                known=known_share(one, results.splits),
            )
            for one in groupings
        ],
        others=[] if options.exposure else list(other_errors(results, index, validator)),
        groups_alone=alone,
        components=variance_components(model),
        shares=variance_shares(model, validator) if effects else None,
        caterpillars=list(islice(charts, MOST_CHARTS)),
    )


def variances(effects: TermEffects, model: FittedModel) -> Floats:
    """Of each column's effect; 0 where the fit has only stopped just short of that."""
    design = model.design.random[model.formula.random.index(effects.term)][0]
    own, spread = effects.covariance.diagonal(), model.outcome.y.var() if model.family.normal_errors else 1
    return np.where(effects.singular & (own * (design.matrix() ** 2).mean(axis=0) < _ZERO * spread), 0, own)


def variance_components(model: FittedModel) -> list[VarianceComponent]:
    found = []
    for one in term_effects(model):
        own = variances(one, model)
        for place, term in enumerate(one.columns):
            correlations = {
                other: float(np.clip(covariance / np.sqrt(both), -1, 1)) if both else None
                for other, covariance, both in zip(
                    one.columns[:place], one.covariance[place], own * own[place], strict=False
                )
            }
            found.append(
                VarianceComponent(
                    grouping=one.groups.name, term=term, variance=own[place], correlations=correlations
                )
            )
    return found


def variance_shares(model: FittedModel, validator: Validator) -> VarianceShares | None:
    """With random slopes by Johnson's mean over the rows. None if a count's null model cannot be fitted."""
    weights, residuals, family = model.outcome.weights, model.residuals, model.family
    assert residuals
    if family.normal_errors:
        residual = np.mean(residuals.dispersion / weights)
    elif family.models_probability:
        residual = np.pi**2 / 3 / weights.mean()
    else:  # the lognormal approximation, at the mean count of the model without predictors
        try:
            null = validator.null_model(model)
        except FitError:
            return None
        level = np.asarray(null.coefficients)[0] + sum(one.variance for one in term_effects(null)) / 2
        residual = np.log1p(1 / np.mean(weights * np.exp(level + null.offset)))
    random: dict[str, float] = {}
    for one in term_effects(model):
        if one.groups.size == len(weights):  # it stands for overdispersion, and nothing is shared
            residual += one.variance
        else:
            random[one.groups.name] = (
                random.get(one.groups.name, 0) + one.variance * variances(one, model).any()
            )
    fixed = model.design.matrix() @ np.nan_to_num(np.asarray(model.coefficients))
    return VarianceShares(fixed=(fixed - fixed[0]).var(ddof=1), random=random, residual=residual)


def labels_of(groups: Groups) -> list[str]:
    return [":".join(map(str, one)) for one in groups.labels]


def mention(groups: Groups, group: int, validator: Validator) -> dict[str, object]:
    """A group as a finding may name it: by its first row, unless labels were asked for."""
    shown = validator.candidates.options.group_labels
    return {
        "grouping": groups.name,
        "row": validator.sample.names(first_rows(groups)[[group]])[0],
        "label": labels_of(groups)[group] if shown else None,
    }


def _caterpillars(effects: TermEffects, model: FittedModel, labelled: bool) -> Iterator[Caterpillar]:
    count, labels = effects.groups.size, labels_of(effects.groups) if labelled else []
    ranks = np.linspace(0, count - 1, min(count, MOST_DRAWN)).round().astype(int)
    for place in np.flatnonzero(variances(effects, model)):
        estimates, errors = effects.estimates[:, place], effects.errors[:, place]
        # Rounded, so that groups with the same rows keep their order on every machine.
        drawn = np.argsort((estimates / (estimates.std() or 1)).round(6), kind="stable")[ranks]
        yield Caterpillar(
            grouping=effects.groups.name,
            term=effects.columns[place],
            ranks=(ranks + 1).tolist(),
            estimates=estimates[drawn].tolist(),
            errors=errors[drawn].tolist(),
            apart=int((np.abs(estimates) > critical() * errors).sum()),
            labels=[labels[group] for group in drawn] if labelled else [],
        )


def effects_table(model: FittedModel) -> pd.DataFrame:
    """One row for each group and term."""
    table = pd.concat(
        [
            pd.DataFrame(
                {
                    "grouping": one.groups.name,
                    "group": labels_of(one.groups),
                    "term": term,
                    "estimate": one.estimates[:, place],
                    "std_error": one.errors[:, place],
                }
            )
            for one in term_effects(model)
            for place, term in enumerate(one.columns)
        ],
        ignore_index=True,
    )
    margin = critical() * table.std_error
    return table.assign(low=table.estimate - margin, high=table.estimate + margin)
