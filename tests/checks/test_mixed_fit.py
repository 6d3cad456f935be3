"""The checks of a mixed model's fit, on simulated groups with a planted truth."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import selreport as sr
from selreport.checks.inputs import CheckInputs
from selreport.checks.registry import registry
from selreport.checks.repair import smallest_repair
from selreport.validation import workers
from selreport.validation.workers import numerics


def grouped(rng, groups=80, size=5):
    g = np.arange(groups * size) // size
    data = pd.DataFrame({"g": g, "t": np.arange(len(g)) % size, "x": rng.normal(size=len(g))})
    data["v"] = rng.uniform(-2, 2, groups)[g]
    data["eta"] = 0.5 * data.x + 0.5 * data.v + rng.normal(size=groups)[g]
    return data.assign(y=data.eta + rng.normal(size=len(g)))


def inputs_of(data, models=("y ~ x + v + (1 | g)",), **options):
    summary = sr.compare(data.drop(columns="eta"), list(models), folds=3, repeats=1, jobs=1, **options).parts
    return CheckInputs(summary, summary.index, {})


def run(inputs, code):
    with numerics():
        inputs.findings[code] = registry()[code].run(inputs)
    return inputs.findings[code]


def test_a_score_uses_the_marginal_covariance(rng):
    data = grouped(rng, 12).assign(w=rng.uniform(1, 9, 60))
    model = inputs_of(data, weights="w").model
    variance, columns = model.random_effects()[0].covariance[0][0], np.array([data.v**2, data.x**2])
    same = data.g.to_numpy()[:, None] == data.g.to_numpy()
    inverse = np.linalg.inv(np.diag(1 / data.w) + same * variance / model.dispersion)
    pulls = inverse @ (matrix := model.design.matrix())
    beyond = inverse - pulls @ np.linalg.solve(matrix.T @ pulls, pulls.T)
    fixed, new, parts = model.residuals.added(columns)
    assert_allclose(parts.sum(axis=1), columns @ beyond @ data.y, rtol=1e-5)
    assert_allclose(fixed @ new.T, columns @ beyond @ columns.T, rtol=1e-5)
    assert_allclose(model.residuals.leverage, 1 - beyond.diagonal() / data.w, rtol=1e-5)


def test_a_curve_in_what_describes_whole_groups_is_found_and_repaired(rng):
    data = grouped(rng)
    assert run(inputs_of(data), "nonlinearity").status == "pass"
    inputs = inputs_of(data.assign(y=data.y + data.v**2))
    found = run(inputs, "nonlinearity")
    assert (found.status, found.facts["add"]["of"]) == ("fail", ["v"])
    with numerics():
        repair = smallest_repair(inputs.summary, inputs, {"nonlinearity": found})
    assert repair.formula == "y ~ x + v + I(v^2) + (1 | g)"


def test_shrunken_residuals_raise_no_alarm(rng):
    data = grouped(rng, 300, 3)
    assert run(inputs_of(data, time="t", predict_for="known-groups"), "autocorrelation").status == "pass"
    counts = inputs_of(data.assign(y=rng.poisson(np.exp(data.eta))), family="poisson")
    assert run(counts, "dispersion").effect == pytest.approx(1, abs=0.15)
    assert run(counts, "zeros").status == "pass"
    noisy = data.assign(y=rng.poisson(np.exp(2 + data.eta + rng.normal(size=len(data)) / 2)))
    assert run(inputs_of(noisy, family="poisson"), "dispersion").status == "fail"


def test_outliers_are_judged_against_their_own_group(rng):
    data = grouped(rng)
    data["y"] += 30 * (data.g % 2)  # groups far apart must not hide an error of 8 SDs
    data.loc[7, "y"] += 8
    with numerics():
        sizes, _, leverage = inputs_of(data).model.misfits(np.arange(len(data)) != 7)
    assert sizes[7] / np.sqrt(1 + leverage[7]) > 5
    assert np.sqrt(np.mean(np.delete(sizes, 7) ** 2)) == pytest.approx(1, abs=0.1)


def test_robust_errors_of_a_balanced_trial_are_welchs(rng):
    data = grouped(rng, 12).assign(arm=lambda own: (own.g < 4) * 1)
    inputs, means = inputs_of(data, ["y ~ arm + (1 | g)"]), data.groupby(["arm", "g"]).y.mean()
    robust, own = (inputs.model.uncertainty(inputs.sample, robust=asked) for asked in (True, False))
    assert robust.of(np.eye(2))[1] == pytest.approx(np.linalg.norm(means.groupby("arm").sem()))
    assert own.df_of(np.eye(2))[1] == pytest.approx(10, abs=0.01)


def test_a_search_keeps_the_random_part_on_any_worker(rng, monkeypatch):
    data, models = grouped(rng, 30), {"s": sr.Search("y ~ x + t + (1 | g)", method="forward")}
    alone = sr.compare(data, models, folds=3, repeats=1, jobs=1)
    assert alone.evidence.formula.tolist() == ["y ~ x + (1 | g)", "y ~ x + t + (1 | g)"]
    monkeypatch.setattr(workers, "_WORTH_THREADS", 0)
    monkeypatch.setattr(workers, "_TASK_SIZE", 4)
    threads = sr.compare(data, models, folds=3, repeats=1, jobs=2)
    pd.testing.assert_frame_equal(threads.evidence, alone.evidence, rtol=1e-5)
    learner, folds = alone.parts.results.learner(0), alone.parts.results.splits.resamples
    with numerics():
        here, sent = (
            next(one.refit(folds)) for one in (learner, cloudpickle.loads(cloudpickle.dumps(learner)))
        )
    assert (here.predicted == sent.predicted).all()
    with pytest.raises(sr.SelreportError, match="not available with random effects"):
        sr.compare(data, {"l": sr.Lasso("y ~ x + t + (1 | g)")})
