"""A sound study ends in a whole report. Any other ends in one, or in a refusal that names its cause."""

import random
import re
from typing import get_args

import lxml.html
import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.study.options import FamilyName

QUICK = {"repeats": 1, "folds": 4, "subsamples": 20, "jobs": 1}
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
KINDS = [*COLUMNS, *list(COLUMNS)[:5] * 3]
pytestmark = pytest.mark.usefixtures("fewer_reruns")
# No column's name is a word, so a message that holds one is about that column.
FORMULAS = [
    *("y0 ~ 1", "y0 ~ 0", "y0 ~ x1", "y0 ~ x1 + x2", "y0 ~ x1 * x2", "y0 ~ 0 + x1:x2", "y0 ~ ns(x1, 2)"),
    *("y0 ~ poly(x1, 2) + factor(x2)", "y0 ~ x1 + offset(x2)", "y0 ~ log(x1)"),
    *("log(y0) ~ x1", "sqrt(y0) ~ x1"),
    *("lasso(y0 ~ x1 + x2)", "ridge(y0 ~ x1 + x2)", "search(y0 ~ x1 + x2)"),
]
ROLES = [
    "group",
    "time",
    "weights",
    "sampling_weights",
    "frequency",
    "fold_column",
    "segments",
    "coordinates",
]
OPTIONS = [
    *(("family", family) for family in get_args(FamilyName)),
    *((role, "z3") for role in ROLES),
    *(("exposure", "x1"), ("threshold", 0.3)),
    *(("folds", folds) for folds in (2, "loo", "holdout")),
    *(("loss", loss) for loss in ("mae", "error_rate")),
    *(("goal", "explanation"), ("rule", "aicc"), ("rule", "one-se"), ("nested", True), ("test_size", 0.3)),
]


SETTINGS = {"tweedie": {"power": 1.5}}


def sound_table(family="gaussian", rows=80):
    """y0 depends on x1 and lies in the family's range, and z3 can play any role."""
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x1": rng.uniform(1, 4, rows), "x2": rng.integers(3, size=rows)})
    y = rng.binomial(1, data.x1 / 5) if family == "binomial" else 1 + rng.poisson(data.x1**2)
    return data.assign(y0=y, z3=1 + np.arange(rows) // 8)


def assert_whole_report(defense, path):
    page = lxml.html.document_fromstring(defense.save(path).read_text(encoding="utf-8"))
    text = " ".join(" ".join(page.xpath("//body//text()[not(parent::script)]")).split())
    assert not re.findall(r".{0,40}\b(?:nan|NaN|inf|None(?! of|:))\b.{0,40}", text)
    assert page.find_class("word")[0].text.lower() == f"{defense.verdict}."
    assert page.xpath("//table[@class='matrix']//tr[@class='selected']/td")[0].text == defense.selected
    assert len(defense.paragraphs) == 3
    for paragraph in defense.paragraphs:
        assert paragraph in text
        assert "–" not in paragraph.replace("Kaplan–Meier", "")  # how an undefined number is shown
    rows = page.xpath("//section[@id!='risks']//table[contains(@class, 'findings')]/tbody/tr")
    findings = [row[2].text for row in rows] + [
        names.tail.strip()
        for names in page.xpath("//p[@class='note skipped']/i")
        for _ in names.text.split(";")
    ]
    assert len(findings) == len(defense.checks)
    for check in defense.record.checks:  # a pass is shown without the words that its result already says
        finding = check.message.partition(": ")[2] if check.status == "pass" else check.message
        assert any(shown.lower().endswith(finding.lower()) for shown in findings), check.code
    assert page.xpath("//figure//img")
    assert defense.evidence.failure.isna()[defense.selected]
    assert sr.load(defense.save(path.with_suffix(".json"))).evidence.equals(defense.evidence)


SOUND = [option for option in OPTIONS if option not in (("loss", "error_rate"), ("threshold", 0.3))]


@pytest.mark.parametrize(("option", "value"), SOUND)
def test_a_sound_study_is_not_refused(option, value, tmp_path):
    if option == "family":
        data, formulas = sound_table(value), ["y0 ~ x1", "y0 ~ ns(x1, 2) + factor(x2)"]
    else:  # between them, the options meet every formula
        data, formulas = sound_table(), ["y0 ~ x1", FORMULAS[SOUND.index((option, value)) % len(FORMULAS)]]
    if value in ("ordinal", "multinomial"):
        data["y0"] = pd.qcut(data.y0, 3, labels=False)
    elif value == "cox":
        formulas = [one.replace("y0", "Surv(y0)") for one in formulas]
    defense = sr.defend(data, formulas, **QUICK | {option: value} | SETTINGS.get(value, {}))
    assert defense.evidence.failure.isna().all()
    assert defense.expected_error.low <= defense.expected_error.estimate <= defense.expected_error.high
    if option in ("family", "group", "time"):
        assert_whole_report(defense, tmp_path / "report.html")


@pytest.mark.parametrize(
    ("column", "kind", "options", "cause"),
    [
        ("y0", "constant", {}, "y0 is 1 in every row"),
        ("y0", "text", {"family": "binomial"}, "y0 has 3 categories"),
        ("y0", "normal", {"family": "poisson"}, "y0 is .* the poisson family needs"),
        ("x1", "empty", {}, "x1 is missing"),
        ("x2", "dates", {}, "x2 holds dates"),
        ("z3", "binary", {"group": "z3"}, "'z3' has 2 groups"),
        ("z3", "normal", {"weights": "z3"}, "'z3' is -.*'weights'"),
    ],
)
def test_one_fault_in_a_sound_table_is_named(column, kind, options, cause, rng):
    data = sound_table().assign(**{column: COLUMNS[kind](rng, 80)})
    with pytest.raises(sr.SelreportError, match=cause):
        sr.defend(data, "y0 ~ x1 + x2", **QUICK | options)


def test_proportions_that_all_round_to_zero_are_refused():
    with pytest.raises(sr.SelreportError, match="y0 is 0 in every row"):
        sr.defend(sound_table().assign(y0=lambda d: d.x1 / 1e30), "y0 ~ x2", family="binomial")


def test_a_loss_without_scatter_is_compared_with_the_test_set():
    data = pd.DataFrame({"y0": np.arange(40) % 2})
    defense = sr.defend(data, ["y0 ~ 0"], test_size=0.3, **QUICK | {"folds": "holdout"})
    assert defense.record.performance.test.loss.estimate == pytest.approx(np.log(2))


def hostile_study(seed):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    rows = draw.choice([0, 1, 8, 12, 25, 40, 60])
    data = pd.DataFrame({name: COLUMNS[draw.choice(KINDS)](rng, rows) for name in ("y0", "x1", "x2", "z3")})
    formulas, options = (
        draw.choices(FORMULAS, k=draw.randint(1, 3)),
        dict(draw.sample(OPTIONS, draw.randint(0, 2))),
    )
    return data, formulas, options | SETTINGS.get(options.get("family"), {})


def test_a_hostile_study_ends_in_a_report_or_names_its_cause(tmp_path):
    studies, reports = 120, 0
    for seed in range(studies):
        data, formulas, options = hostile_study(seed)
        print(seed, len(data), formulas, options)  # shown on failure
        try:
            defense = sr.defend(data, formulas, **QUICK | options)
        except sr.SelreportError as refusal:
            causes = [*data, "Candidate 'm", *options, *map(repr, options.values())]
            if len(data) <= 12:
                causes.append("rows")
            assert any(cause in str(refusal) for cause in causes), refusal
        else:
            assert_whole_report(defense, tmp_path / "report.html")
            reports += 1
    assert reports >= studies / 5  # about 30% do; two in seven tables have no row or one
