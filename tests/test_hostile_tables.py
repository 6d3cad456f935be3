"""Whatever the table and the study, the outcome is a whole report or one clear refusal."""

import json

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import selreport as sr

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "positive": lambda rng, n: rng.gamma(2, size=n),
    "counts": lambda rng, n: rng.poisson(2, n),
    "binary": lambda rng, n: rng.integers(2, size=n),
    "rare": lambda rng, n: (np.arange(n) < 2) * 1,
    "text": lambda rng, n: rng.choice(["u", "v", "w"], n, p=[0.6, 0.35, 0.05]),
    "flag": lambda rng, n: rng.random(n) < 0.5,
    "sorted": lambda rng, n: np.arange(n) // 2,
    "constant": lambda rng, n: np.ones(n),
    "empty": lambda rng, n: np.full(n, np.nan),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
    "huge": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.choice([30, 90, 300]),
    "tiny": lambda rng, n: rng.normal(size=n) * 10.0 ** -rng.choice([30, 90, 300]),
    "spike": lambda rng, n: np.append(rng.random(n), 1e9)[1:],
    "dates": lambda rng, n: pd.date_range("2020-01-01", periods=n),
}
KINDS = st.sampled_from([*COLUMNS, *list(COLUMNS)[:5] * 3])
FORMULAS = [
    *(
        "y ~ 1",
        "y ~ 0",
        "y ~ a",
        "y ~ a + b",
        "y ~ a * b",
        "y ~ 0 + a:b",
        "y ~ ns(a, 2)",
        "y ~ poly(a, 2) + factor(b)",
    ),
    *(
        "y ~ a + offset(b)",
        "log(y) ~ a",
        "sqrt(y) ~ a",
        "y ~ log(a)",
        "lasso(y ~ a + b)",
        "ridge(y ~ a + b)",
        "search(y ~ a + b)",
    ),
]
OPTIONS = [
    *({"family": family} for family in ("binomial", "poisson", "negbin", "gamma")),
    *(
        {role: "c"}
        for role in (
            "group",
            "time",
            "weights",
            "sampling_weights",
            "frequency",
            "fold_column",
            "segments",
            "coordinates",
        )
    ),
    *({"folds": folds} for folds in (2, "loo", "holdout")),
    *({"loss": loss} for loss in ("mae", "error_rate")),
    *({"goal": "explanation"}, {"rule": "aicc"}, {"rule": "one-se"}, {"nested": True}, {"test_size": 0.3}),
]


def run_study(seed, rows, kinds, formulas, options):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: COLUMNS[kind](rng, rows) for name, kind in zip("yabc", kinds, strict=True)})
    merged = {"repeats": 1, "folds": 4, "subsamples": 20} | {
        key: value for one in options for key, value in one.items()
    }
    try:
        return sr.defend(data, formulas, **merged)
    except sr.SelreportError as error:
        return error


@settings(max_examples=120)
@given(
    st.integers(0, 1000),
    st.sampled_from([0, 1, 8, 12, 25, 40, 60]),
    st.tuples(KINDS, KINDS, KINDS, KINDS),
    st.lists(st.sampled_from(FORMULAS), min_size=1, max_size=3),
    st.lists(st.sampled_from(OPTIONS), max_size=2),
)
def test_a_study_ends_in_a_report_or_a_refusal(seed, rows, kinds, formulas, options):
    outcome = run_study(seed, rows, kinds, formulas, options)
    if isinstance(outcome, sr.SelreportError):
        assert len(str(outcome)) > 30
    else:
        assert outcome.evidence.failure.isna()[outcome.selected]
        assert json.loads(outcome.record.model_dump_json())["selected"] == outcome.selected
        assert " nan" not in " ".join([*outcome.paragraphs, *outcome.checks.message]).lower()
