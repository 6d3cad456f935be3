"""Simulated studies, each analysed and rendered once for all the tests."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pypdf
import pytest

import selreport as sr
from selreport.report.documents import render

HOSTILE = "<script>alert(1)</script>"
QUICK = {"repeats": 1, "subsamples": 20, "jobs": 1}


def simulated(rows=200, columns=4, seed=3):
    """y is linear in x0 and x1; the other columns are noise."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, columns)), columns=[f"x{i}" for i in range(columns)])
    return frame.assign(y=50 + 8 * frame.x0 + 5 * frame.x1 + 3 * random.normal(size=rows))


def clear():
    frame = simulated()
    frame.loc[:2, "x1"] = np.nan
    models = {"right": sr.Model("y ~ x0 + x1", rationale="Both are in the protocol."), "short": "y ~ x0"}
    labels = {"y": ("Yield", "kg"), "x0": ("Rainfall", "mm")}
    notes = {"residuals": "We inspected every plot."}
    return sr.defend(frame, models, labels=labels, notes=notes, test_size=0.2, author="Field unit", **QUICK)


def curved():
    frame = simulated().assign(y=lambda frame: frame.y + 9 * frame.x0**2)
    return sr.defend(frame, {"line": "y ~ x0 + x1"}, **QUICK)


def overridden():
    frame = simulated().assign(y=lambda frame: frame.y + 9 * frame.x0**2)
    models = {"line": "y ~ x0 + x1", "square": "y ~ x0 + I(x0^2) + x1", "cube": "y ~ poly(x0, 3) + x1"}
    accept = {"nonlinearity": "Only the middle of the range is used", "challenger": "It must fit on a card"}
    accept["baseline"] = "The gain is known from earlier seasons"
    return sr.defend(
        frame, models, choose="line", reason="The field kit has no squares", accept=accept, **QUICK
    )


def binary():
    frame = simulated(400).assign(y=lambda frame: np.where(frame.y > 52, "relapse", "clear"))
    frame["ward"] = np.arange(400) // 8
    models = {"one": "y ~ x0", "two": "y ~ x0 + x1", "spline": "y ~ ns(x0, 3) + x1"}
    return sr.defend(frame, models, group="ward", layout="portfolio", **QUICK)


def logged():
    frame = simulated().assign(y=lambda frame: np.exp(frame.y / 20 + np.sin(2 * frame.x0)), day=range(200))
    return sr.defend(frame, {"log": "log(y) ~ ns(x0, 5) + x1", "raw": "y ~ x0"}, time="day", folds=4, **QUICK)


def searched():
    return sr.defend(simulated(columns=6), {"best": sr.Search("y ~ .")}, goal="explanation", **QUICK)


def wide():
    return sr.defend(
        simulated(50, 80), {"lasso": sr.Lasso("y ~ ."), "ridge": sr.Ridge("y ~ .")}, folds=5, **QUICK
    )


def crowded():
    """200 candidates, with everything that page one shows as long and as awkward as it can be."""
    names = [f"a_long_name_for_measurement_number_{i}" for i in range(14)]
    frame = simulated(120, 14).set_axis([*names, "y"], axis=1)
    frame["place"] = np.resize(["$5 to $10", HOSTILE, "_Αθήνα\x07"], 120)
    frame["y"] += 9 * (frame.place == "$5 to $10") + 18 * (frame.place == HOSTILE)
    start = f"y ~ place + I({names[2]}<{names[3]}) + "
    models = {
        f"{'W' * 30} {HOSTILE} {i}": start
        + " + ".join(name for bit, name in enumerate(names) if ~(i << 4) >> bit & 1)
        for i in range(5)
    } | {f"small {i}": f"y ~ {names[i % 14]} + I({names[i // 14]}^2)" for i in range(195)}
    return sr.defend(
        frame,
        models,
        title=f"{HOSTILE} </title></style> " + "A long title " * 20,
        purpose='<img src="logo.png"> {{ 7 * 191 }} ' + "A long purpose. " * 60,
        choose=next(iter(models)),
        reason="A long reason. " * 40,
        layout="portfolio",
        paper="letter",
        folds=3,
        **QUICK,
    )


STUDIES = {
    study.__name__: study for study in (clear, curved, overridden, binary, logged, searched, wide, crowded)
}


class Reports:
    names = tuple(STUDIES)

    def __init__(self):
        self.record = cache(lambda name: STUDIES[name]().record)
        self.document = cache(self._document)
        self.pages = cache(self._pages)

    def attachment(self, name):
        return self.record(name).model_dump_json().encode()

    def _document(self, name, form):
        return render(self.record(name), [form], self.attachment(name))[form]

    def pdf(self, name):
        return pypdf.PdfReader(io.BytesIO(self.document(name, "pdf")))

    def _pages(self, name):
        return [" ".join(page.extract_text().split()) for page in self.pdf(name).pages]

    def page(self, name):
        import lxml.html

        return lxml.html.document_fromstring(self.document(name, "html").decode())

    def text(self, name, section):
        return " ".join(self.page(name).get_element_by_id(section).text_content().split())

    def with_options(self, name, **options):
        record = self.record(name)
        study = record.study.model_copy(update={"options": record.study.options.model_copy(update=options)})
        return record.model_copy(update={"study": study})


@pytest.fixture(scope="session")
def reports():
    return Reports()


@pytest.fixture(params=STUDIES)
def name(request):
    return request.param
