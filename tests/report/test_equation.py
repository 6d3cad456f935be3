"""The printed page alone is enough to rebuild the model. Nothing here reads the record."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.special import ndtr

import selreport as sr
from selreport.report.documents import _write_html

QUICK = {"folds": 3, "repeats": 1, "subsamples": 20}
SPAN = "<span>(.*?)</span>"


def simulated(rows, seed, stretch=1.0):
    rng = np.random.default_rng(seed)
    x, z = stretch * rng.normal(size=rows), rng.lognormal(0, stretch, rows)
    data = pd.DataFrame(
        {"x": x, "z": z, "year": rng.integers(1900, 2011, rows), "n": rng.integers(1, 9, rows)}
    )
    data = data.assign(g=rng.choice(list("abc"), rows), h=rng.choice(list("pqrs"), rows), u=rng.random(rows))
    eta = np.sin(x) + np.log(z) / 4 + (data.g == "b") / 2 + ((data.year - 1955) / 60) ** 2
    y = np.exp(eta + rng.normal(size=rows) / 4)
    return data.assign(y=y, count=rng.poisson(y * data.n), event=1 * (eta + rng.normal(size=rows) > 0.5))


def appendix(defense):
    page = _write_html(defense.record, {})
    return re.search('<section id="coefficients">(.*?)</section>', page, re.S)[1]


def arithmetic(text, names):
    """Evaluates printed arithmetic, in which each of `names` stands for a column."""
    keys = sorted(names, key=len, reverse=True)
    pattern = "|".join(rf"(?<![\w.]){re.escape(key)}(?![\w.])" for key in keys)
    text = re.sub(pattern, lambda found: f"v[{keys.index(found[0])}]", text)
    text = text.translate(str.maketrans({"−": "-", "×": "*", "^": "**"}))
    known = {"exp": np.exp, "log": np.log, "Φ": ndtr, "I": lambda x: x, "offset": lambda x: x}
    return eval(text, known | {"v": [names[key] for key in keys]})


def b_splines(text, x):
    degree, listed = re.search(r"Degree (\d+), with knots at (.*?)\. Beyond", text).groups()
    degree, knots = int(degree), [float(knot.replace("−", "-")) for knot in listed.split(", ")]
    low, high = knots[0], knots[-1]
    basis = BSpline([low] * degree + knots + [high] * degree, np.eye(len(knots) + degree - 1), degree)
    if "straight line" in text:
        values = basis(x.clip(low, high)) + basis(x.clip(low, high), 1) * (x - x.clip(low, high))[:, None]
    else:
        values = basis(low + (x - low) % (high - low) if "repeat" in text else x)
    return {f"B{place + 1}": column for place, column in enumerate(values.T)}


def printed_columns(page, new):
    columns = {name: new[name].to_numpy(float) for name in new.select_dtypes("number")}
    for name in ("g", "h", "n"):
        for level in new[name].unique():
            columns[f"{name} = {level}"] = columns[f"{name}[{level}]"] = 1.0 * (new[name] == level).to_numpy()
    definitions = page.partition('id="definitions"')[2]
    for term, text in re.findall("<tr><td>(.*?)</td><td>(.*?)</td></tr>", definitions, re.S):
        own = {f"“{level}”": columns[f"{name}[{level}]"] for name in "gh" for level in new[name].unique()}
        for symbol, source in re.findall(r"(x\d*) is <code>(.*?)</code>", text):
            parts = {
                symbol + key.removeprefix(source): one
                for key, one in columns.items()
                if key.startswith(source + "[")
            }
            own |= parts if len(parts) > 1 and source not in new else {symbol: arithmetic(source, columns)}
        if "knots" in text:
            own |= b_splines(text, own["x"])
        for line in re.findall(SPAN, text):
            name, formula = line.split(" = ")
            own[name] = columns[term + name] = arithmetic(formula, own)
        if term + "[1]" in columns and term + "[2]" not in columns:
            columns[term] = columns[term + "[1]"]
    return columns | {"Intercept": np.ones(len(new))}


def weighted_sum(text, columns):
    estimates = re.findall('<tr><td class="name">(.*?)</td><td class="n">(.*?)</td>', text)
    estimates += [entry.rsplit(": ", 1) for entry in re.findall(SPAN, text)]
    eta = 0
    for term, estimate in (pair for pair in estimates if pair[1] != "aliased"):
        factors = [arithmetic(part, columns) for part in term.split(":")]
        eta = eta + np.where(value := np.prod(factors, axis=0), value * number(estimate), 0)
    return eta


def number(text):
    return float(text.translate(str.maketrans({"−": "-", ",": "", "∞": "inf"})))


def rebuild(page, new):
    columns = printed_columns(page, new)
    eta = sum(arithmetic(offset, columns) for offset in re.findall('id="offset">(.*?)<', page))
    eta = eta + weighted_sum(page.partition('id="definitions"')[0], columns)
    return arithmetic(re.search("prediction = (.*?)</code>", page)[1], {"η": eta})


def rebuild_joint(page, new):
    columns, equation = printed_columns(page, new), re.search('"equation"><code>.*? = (.*?)<', page)[1]
    table = re.search("<tbody>(.*?)</tbody>", page, re.S)[1]
    parts = [part for part in re.split('colspan="6">', table) if '<td class="n">' in part]
    others = re.findall('class="note others">(.*?)</p>', page, re.S) + [""] * len(parts)
    cuts = [*map(number, re.findall('class="n">(.*?)<', parts.pop())[::5])] if "ζ" in equation else []
    etas = [weighted_sum(part + more, columns) for part, more in zip(parts, others, strict=False)]
    for name, offset in re.findall('data-of="(.*?)">(.*?)<', page):
        etas[name == "zero"] += arithmetic(offset, columns)
    if cuts:
        up_to = [arithmetic(equation, {"η": etas[0], "ζ[k]": cut}) for cut in cuts]
        return np.diff(up_to, axis=0, prepend=0, append=1).T
    if "Σ" in equation:
        odds = np.exp([0 * etas[0], *etas])
        return (odds / odds.sum(axis=0)).T
    if "zero" in equation:
        return arithmetic(equation, {"η[count]": etas[0], "η[zero]": etas[1]})
    if by_stratum := re.search('id="baselines">(.*?)</p>', page, re.S):
        return arithmetic(equation, {"η": etas[0], "b": weighted_sum(by_stratum[1], columns)})
    return arithmetic(equation, {"η": etas[0], "b": number(re.search(">b = (.*?)<", page)[1])})


STUDIES = {
    "splines": ["y ~ ns(x, 4) * g + bs(log(z), df = 5, degree = 2) + ns(year, 3) + ns(u, 1)"],
    "smooths": ["y ~ cr(x, df = 4, constraints = 'center') + cc(u, df = 3) + cr(scale(z), df = 4) - 1"],
    "tensor": [
        "y ~ te(cr(x, df = 3), bs(u, df = 4, intercept = TRUE), constraints = 'center') + te(ns(z, 2), n)"
    ],
    "polynomials": ["y ~ poly(year, 3) + poly(x, u, degree = 2) + poly(z, n, degree = 2, raw = TRUE)"],
    "powers of a year": ["y ~ year + I(year^2) + I(year^3) + I(year^4) + center(x):standardize(u)"],
    "contrasts": ["y ~ C(g, Sum) * x + ordered(h) + factor(n) + C(h, Helmert):u"],
    "tied knots": ["y ~ ns(n, knots = c(3, 3, 6)) + x + I(2 * x)"],
    "log10": ["log10(y + 1) ~ x + g", "y ~ 1"],
    "square root": ["I(2 * sqrt(y) + 1) ~ x + g", "y ~ 1"],
    "offset": [sr.Model("count ~ x + g + offset(log(n))", family="negbin")],
    "inverse": [sr.Model("y ~ g + u", family="gamma", link="inverse")],
    **{link: [sr.Model("event ~ x + g", link=link)] for link in ("logit", "probit", "cloglog")},
    "ridge": [sr.Ridge("y ~ factor(n) * h + ns(x, 3) * g", penalties=[0.01])],
    "lasso": [sr.Lasso("y ~ u + h + ns(x, 3) + g", penalties=[0.3])],
}


@pytest.mark.parametrize("study", STUDIES)
def test_predictions_can_be_rebuilt_from_the_page(study):
    defense = sr.defend(simulated(300, 1), STUDIES[study], **QUICK)
    new = simulated(200, 2, stretch=1.4)  # so that some rows lie beyond the boundary knots
    predicted, page = defense.predict(new), appendix(defense)
    assert defense.selected.startswith("m1")
    assert_allclose(rebuild(page, new), predicted, rtol=1e-4, atol=1e-4 * predicted.std())
    assert "too long to print" not in page


JOINT = {
    "cox": sr.Model("Surv(1 / y, event) ~ x + year + I(year^2) + I(year^3) + offset(u)"),
    "strata": sr.Model("Surv(months, event) ~ ns(x, 2) + g + strata(h)"),
    "ordinal": sr.Model("grade ~ poly(x, 2) + g + I(2 * x) + offset(u)", family="ordinal"),
    "multinomial": sr.Model("grade ~ x * g", family="multinomial"),
    "zip": sr.Model("extra ~ x + offset(log(n))", family="zip"),
    "zinb": sr.Model("extra ~ x + g + offset(log(n)) | ns(u, 2) + C(g, Sum) + offset(x / 9)", family="zinb"),
}


@pytest.mark.parametrize("study", JOINT)
def test_so_can_those_of_several_linear_predictors(study, monkeypatch):
    monkeypatch.setattr("selreport.report.predictors.MOST_ROWS", 12)  # the multinomial's are more
    monkeypatch.setattr("selreport.checks.examination.smallest_repair", lambda *_: None)  # to save time
    data, new = simulated(300, 1), simulated(200, 2, stretch=1.4)
    data = data.assign(
        grade=np.digitize(data.y, [1, 1.6, 3]),
        extra=data["count"] * (data.index % 3 > 0),
        months=1 / data.y + 9 * (data.h == "s"),  # no event in that stratum comes by the horizon
    )
    defense = sr.defend(data, [JOINT[study]], **QUICK)
    page = appendix(defense)
    with np.errstate(invalid="ignore"):
        assert_allclose(rebuild_joint(page, new), defense.predict(new), rtol=1e-4, atol=1e-6)
    assert ("other estimates" in page, "−∞" in page) == (study == "multinomial", study == "strata")
    assert "Firth" not in _write_html(defense.record, {})


def test_years_have_no_separator_and_labels_are_traced_to_their_columns():
    defense = sr.defend(
        simulated(300, 1), ["y ~ ns(year, 2) + center(year):x"], labels={"x": "Dose"}, **QUICK
    )
    page = appendix(defense)
    assert re.search(r"knots at 190\d, 19\d\d(\.5)?, 20\d\d\. ", page)
    assert not re.search(r"[12],[90]\d\d", page)
    assert "In the data, Dose is <code>x</code>." in page


def test_an_equation_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("selreport.report.equation.MOST_NUMBERS", 5)
    defense = sr.defend(
        simulated(300, 1),
        ["y ~ scale(u) + ns(x, 4) + double(z)"],
        functions={"double": lambda x: 2 * x},
        **QUICK,
    )
    page = " ".join(appendix(defense).split())
    assert "It lacks the columns of 1 term, which the record holds." in page
    assert "own code for double is needed too" in page


@pytest.mark.parametrize(
    "path",
    sorted((Path(__file__).parents[1] / "audit/fixtures").glob("**/results.json")),
    ids=lambda path: path.parent.name,
)
def test_an_earlier_record_gets_its_equation(path):
    defense = sr.load(path)
    page = appendix(defense)
    assert "prediction = " in page
    assert page.count("with knots at") == sum(
        "knots" in state for state in defense.record.model.blueprint.learned.values()
    )
