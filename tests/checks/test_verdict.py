import numpy as np
import pytest

from selreport.checks.grading import finding
from selreport.checks.verdict import arrange, judge
from selreport.study import Options


@pytest.mark.parametrize(
    ("statuses", "options", "verdict"),
    [
        ({"influence": "pass"}, {}, "defensible"),
        *[
            ({code: "fail"}, {}, "not defensible")
            for code in ("baseline", "challenger", "nonlinearity", "few-rows")
        ],
        ({"unequal-variance": "fail"}, {}, "conditional"),
        ({"unequal-variance": "caution"}, {}, "defensible"),
        ({"unequal-variance": "caution"}, {"goal": "explanation"}, "conditional"),
        ({"calibration": "caution"}, {}, "conditional"),
        ({"nonlinearity": "fail"}, {"accept": {"nonlinearity": "Agreed."}}, "conditional"),
        (
            {"nonlinearity": "fail", "challenger": "fail"},
            {"accept": {"nonlinearity": "Agreed."}},
            "not defensible",
        ),
    ],
)
def test_the_verdict(statuses, options, verdict):
    options = Options(**options)
    findings = {code: finding(status) for code, status in statuses.items()}
    assert judge(arrange(findings, options), findings, options)[0] == verdict


def test_an_accepted_finding_keeps_its_status(line, defend):
    accept = {"nonlinearity": "Policy demands a line.", "challenger": "Likewise.", "influence": "Not needed."}
    defense = defend(line().eval("y = y + a * a"), accept=accept)
    assert defense.verdict == "conditional"
    assert list(defense.checks.loc["nonlinearity", ["status", "accepted"]]) == [
        "fail",
        "Policy demands a line.",
    ]
    assert defense.checks.accepted.notna().sum() == 2


@pytest.fixture
def counts(line, rng):
    """Overdispersed counts, on which a Poisson and a negative binomial model predict alike."""
    return line(200).assign(y=lambda d: rng.negative_binomial(2, 2 / (2 + np.exp(1.5 + d.a / 2))))


def test_the_checks_break_a_tie_that_the_rule_cannot(counts, defend):
    # Which of the two has the lower error is luck, so the fixture is tried under several folds.
    models = {family: {"formula": "y ~ a", "family": family} for family in ("poisson", "negbin")}
    defenses = (defend(counts, models, seed=seed) for seed in range(20))
    defense = next(one for one in defenses if one.record.choice.conflict)
    choice = defense.record.choice
    assert (choice.rule_pick, defense.selected, choice.override.by) == ("poisson", "negbin", "checks")
    assert (choice.conflict.cv.checks["dispersion"], choice.conflict.bic.checks["dispersion"]) == (
        "fail",
        "pass",
    )
    assert "dispersion" in choice.override.reason
    assert defense.record.model.family == "negbin"

    kept = defend(counts, models, seed=defense.record.study.options.seed, choose="poisson", reason="Policy.")
    assert (kept.selected, kept.checks.status["dispersion"]) == ("poisson", "fail")
