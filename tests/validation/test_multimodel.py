"""Weights of evidence, and what it takes for a search to pick the same model again. Simulated data."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import selreport as sr
from selreport.arrays import stream
from selreport.findings.perturbation import SUBSAMPLE

QUICK = {"repeats": 1, "subsamples": 40, "folds": 5, "jobs": 1}
SUBSETS = {"+".join(terms): terms for size in (1, 2, 3) for terms in itertools.combinations("abc", size)}


@pytest.mark.parametrize(("rule", "charge"), [("aic", 2), ("bic", np.log(40)), ("min-cv", 2)])
def test_a_variables_weight_sums_those_of_its_candidates(line, rule, charge):
    data = line(40)
    fits = {name: smf.ols(f"y ~ {name}", data).fit() for name in SUBSETS}
    support = pd.Series({name: np.exp(fit.llf - charge * fit.df_model / 2) for name, fit in fits.items()})
    summed = sr.compare(data, {name: f"y ~ {name}" for name in SUBSETS}, rule=rule, **QUICK).variable_weights
    for variable in "abc":
        expected = support[support.index.str.contains(variable)].sum() / support.sum()
        assert summed.weight[variable] == pytest.approx(expected)
    assert list(summed.candidates) == [4, 4, 4]
    assert summed.index[-1] == "c"


def test_offsets_penalties_and_sampling_weights_get_no_summed_weight(line):
    data = line(60).assign(w=np.arange(60) % 3 + 1)

    def weighed(*models, **options):
        return list(sr.compare(data, list(models), **QUICK, **options).variable_weights.index)

    assert weighed("y ~ a + offset(c)", "y ~ a * b + offset(c)") == ["a", "b"]
    assert weighed("y ~ a", "lasso(y ~ a + b + c)") == []
    assert weighed("y ~ a", "y ~ a + b", sampling_weights="w") == []


def test_the_spread_of_the_rmse_is_that_of_the_folds(line):
    comparison = sr.compare(line(60), ["y ~ a + b"], **QUICK)
    held = comparison.predictions
    by_fold = ((held.observed - held.predicted) ** 2).groupby(held.fold).mean() ** 0.5
    assert comparison.evidence.cv_rmse_sd.iloc[0] == pytest.approx(by_fold.std())


def triplets(rng, noise):
    """a, b and c measure one quantity, and any one of them is enough."""
    common = rng.normal(size=200)
    data = pd.DataFrame({name: common + noise * rng.normal(size=200) for name in "abc"})
    return data.assign(y=2 * common + rng.normal(size=200))


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_a_search_picks_the_same_model_only_with_the_same_terms(rng, method):
    data, search = triplets(rng, 0.02), {"best": sr.Search("y ~ .", method=method)}
    defense = sr.defend(data, search, goal="explanation", **QUICK)
    stability = defense.record.stability
    kept = defense._summary.results.splits.pools.draw(SUBSAMPLE, 40, stream(1, f"without {SUBSAMPLE}"))
    again = [sr.compare(data[rows], search, rule="bic", folds=2, repeats=1, jobs=1) for rows in kept]
    same = np.mean([one.parts.model.formula == defense.record.model.formula for one in again])
    same_size = np.mean([one.selected == defense.selected for one in again])
    assert same < 0.8 < same_size
    assert defense.checks.effect["selection-stability"] == stability.subsample_shares["best[1]"] == same
    assert stability.other_term_shares["best[1]"] == pytest.approx(same_size - same)
    assert f"with the same terms in {same:.0%}" in defense.paragraphs[0]


def test_terms_that_trade_places_matter_to_an_explanation_and_not_to_a_prediction():
    data = triplets(np.random.default_rng(5), 0.02)
    data = pd.concat([data.rename(columns=dict(zip("abc", to, strict=True))) for to in ("abc", "bca", "cab")])
    search = {"best": sr.Search("y ~ .", max_terms=2)}
    for goal, status in (("explanation", "caution"), ("prediction", "pass")):
        checks = sr.defend(data.reset_index(drop=True), search, goal=goal, rule="bic", **QUICK).checks
        assert checks.effect["selection-stability"] < 0.5
        assert checks.status["selection-stability"] == status
