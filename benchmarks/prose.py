"""Reads the reports of many small simulated studies, and lists each sentence that is wrong or unreadable.

Usage: python benchmarks/prose.py [--studies 2000] [--first 0] [--figures]
"""

import argparse
import re
import warnings
from collections import Counter
from itertools import combinations
from unittest import mock

import lxml.html
import numpy as np
import pandas as pd

import selreport as sr
from selreport.checks import examination
from selreport.checks.choice import few_rows
from selreport.findings import perturbation
from selreport.report.documents import _write_html
from selreport.validation import expected

NUMBER = r"−?[$€]?\d(?:[\d,]*\d)?(?:\.\d+)?(?:e[+−]\d+)?(?: [mb]illion| trillion)?"
NOUNS = "parameter|coefficient|row|event|variable|candidate|model|term|fold"
NOUNS += "|draw|zero|group|point|check|column|segment"
ONE_LINE = 120  # letters, with each number as four: a line of the table holds about 105
SLIPS = {
    "plural after 1": rf"(?<![\d.,−])\b1 (?:effective |outlying |test )?(?:{NOUNS})s\b",
    "singular after more": rf"(?<![\d.,\w])(?<!= )(?<!is )(?:[2-9]|[1-9]\d+) (?:{NOUNS})\b(?![ -]\w)",
    "currency after its amount": r"\d(?: [mb]illion)? [$€]",
    "year with a separator": r"built(?: is|:| from)? (?:[\d.]+ to )*[12],\d\d\d",
    "interval of no width": rf"(?<![\d.,−])({NUMBER}) to \1(?![\d%]|[.,]\d| [mb]illion)"
    rf"|between ({NUMBER}) and \2(?!\.?\d)",
    "undefined value": r"\b(?:nan|inf|None)\b(?!:| of)|\(–|\w –[ ,.]|\(\)",
    "broken punctuation": r"(?<!~)(?<![+-]) [.,;)](?!\d)|\.\.|,\.|\( ",
    "two hedges": r"\b(?:about|only|up to) (?:under|over) |\bin 0% |all of all",
}
ON_PAGE_ONE = {
    "jargon": r"standard.errors?|\bSE\b|\bMSE\b",
    "exponent": r"\de[+−]\d",
    "long number": r"\d,\d{3},\d{3}",
    "range that says nothing": r"from 0 to 1\b(?!\.\d)",
}
# Each captures a number that is said to be the higher, and one said to be the lower.
HIGH, LOW, UNIT = rf"(?P<high>{NUMBER})", rf"(?P<low>{NUMBER})", r"(?: kg|%)?"
ORDERS = [
    rf"{HIGH}{UNIT}, which is worse than the {LOW}",
    rf"predicts worse \([^()\d]*{HIGH} against {LOW}",
    rf"predicts better \([^()\d]*{LOW} against {HIGH}",
    rf"predicts better, with [^\d]*{LOW} against {HIGH}",
    rf"predicts worse than the baseline, with [^\d]*{HIGH} against {LOW}",
    rf"was {LOW}{UNIT}.* It predicts better than [^“]*“[^”]*” \({HIGH}\)",
    rf"was {LOW}{UNIT}.* Its lead over “[^”]*” \({HIGH}\)",
    rf"was {HIGH}{UNIT}.* not the most accurate candidate: “[^”]*” \({LOW}\)",
    rf"was {LOW}{UNIT}.* least reliable where [^(]*\([^()\d]*{HIGH} on",
    rf"{LOW}{UNIT} \([^()]*\), [^ ]+ below the {HIGH}",
]
EFFECT = (
    rf"(?:is|(?P<unclear>different:)) \+?(?P<size>{NUMBER})(?: kg|%| percentage points)?"
    rf"(?P<clear> higher| lower)?(?: on average)? \((?:95% interval )?{LOW}%? to {HIGH}"
)
CLASHES = [
    ("No check raised an objection", "The checks also found"),
    ("The choice is fragile", "picked again in all"),
    ("The checks detected no problem", "The checks also found"),
    ("It predicts better than every rival", "A simpler model may do"),
    ("It predicts better than every rival", "could be chance\\. (?:On new|It was)"),
    ("more rows would help little", "too few to show a gain"),
]


def value(text):
    digits, _, word = re.sub("[$€,]", "", text).replace("−", "-").partition(" ")
    return float(digits) * {"": 1, "million": 1e6, "billion": 1e9, "trillion": 1e12}[word]


def slips(text, kinds=SLIPS):
    for kind, pattern in kinds.items():
        for found in re.finditer(pattern, text):
            yield kind, text[max(0, found.start() - 70) : found.end() + 30]


def contradictions(text):
    for pattern in ORDERS:
        for found in re.finditer(pattern, text):
            if value(found["high"]) <= value(found["low"]):
                yield "numbers that deny their words", found[0]
    for found in re.finditer(EFFECT, text):
        low, size, high = (value(found[part]) for part in ("low", "size", "high"))
        claimed = low > 0 if found["clear"] else low <= 0 <= high or not found["unclear"]
        if not (low <= size <= high and claimed):
            yield "an effect that denies its interval", found[0]
    for one, other in CLASHES:
        if re.search(one, text) and re.search(other, text):
            yield "sentences that clash", f"{one} / {other}"


def words(element):
    return " ".join((" " if element.tag == "tr" else "").join(element.itertext()).split())


def faults(record):
    """Each as its kind and the words at fault."""
    page = lxml.html.document_fromstring(_write_html(record, {}))
    for formula in page.xpath("//code"):
        formula.text = "formula"
    blocks = "p | .//caption | .//td"
    for block in page.body.xpath(f".//{blocks} | .//*[@id='feasibility']//tr"):
        yield from slips(words(block))
        yield from contradictions(words(block))
    yield from contradictions(" ".join(record.paragraphs))
    summary = page.get_element_by_id("summary")
    for block in summary.xpath(f".//{blocks} | .//th"):
        yield from slips(words(block), ON_PAGE_ONE)
    for cell in page.xpath("//table[contains(@class, 'findings')]//tr[td='Pass']/td[3]"):
        if len(re.sub(NUMBER, "0.00", words(cell))) > ONE_LINE:
            yield "long pass", words(cell)
    yield from against_the_record(record, page)


def against_the_record(record, page):
    choice = record.choice
    for table in page.xpath("//table[contains(caption, 'side by side')]"):
        if not any(words(cell).startswith(f"{record.selected} (") for cell in table.xpath(".//th")):
            yield "conflict table without the choice", words(table)
    if record.selected in record.stability.other_term_shares and " in all " in record.paragraphs[0]:
        yield "same size taken for the same terms", record.paragraphs[0]
    for table in page.xpath("//table[contains(@class, 'matrix') or contains(@class, 'specifications')]"):
        column = table.xpath("count(.//th[contains(., ' weight')]/preceding-sibling::th)")
        if column and choice.rule in ("aic", "aicc", "bic") and not choice.override:
            weights = Counter()  # the greatest among the rivals, and the choice's own
            for row in table.xpath(f"./tbody/tr[td[{column + 1:.0f}]]"):
                if shown := re.search(r"[\d.]+", words(row[int(column)])):
                    weights[row.get("class")] = max(weights[row.get("class")], float(shown[0]))
            if weights["selected"] < weights[None]:
                yield "a winner that trails in weight", words(table)


def figure_faults(figures):
    """Labels that are cut short, leave the picture or cover each other."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    for name, figure in figures.items():
        renderer, (axes,) = FigureCanvasAgg(figure).get_renderer(), figure.axes
        texts = [*axes.texts, *figure.texts, *axes.get_yticklabels(), *axes.get_xticklabels()]
        texts += [axes._left_title, axes.xaxis.label, axes.yaxis.label]
        boxes = [(text.get_text(), text.get_window_extent(renderer)) for text in texts if text.get_text()]
        for text, box in boxes:
            if "…" in text or not all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()):
                yield "cut label", f"{name}: {text}"
        for (one, first), (other, second) in combinations(boxes, 2):
            if first.padded(-1.5).overlaps(second.padded(-1.5)):
                yield "labels that collide", f"{name}: {one} / {other}"


def study(number):
    """Small, and awkward on purpose: no signal or a near-perfect one, huge or tiny units, years, ties."""
    rng = np.random.default_rng(number)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    rows, strength = one_of(24, 40, 80, 160), one_of(0, 0, 0.3, 1, 3)
    data = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    data["built"], data["smoke"] = rng.integers(1900, 2011, rows), rng.integers(2, size=rows)
    data["site"] = np.resize(["North_of_the_Old_Railway_Road", "South", "East"], rows)
    north = data.site.str.startswith("North")
    signal = strength * (0.5 * data.x + 0.3 * data.smoke + (data.built - 1955) / 90 - one_of(0, 1) * north)
    signal += one_of(0, 0, 0.4) * data.x**2
    noise = rng.standard_t(one_of(3, 50), rows) * one_of(
        1, 1, 0.002, 1 + 3 * north, 1 + 4 * (data.built < 1925)
    )
    kind, scale = (
        one_of("normal", "normal", "log", "binomial", "binomial", "poisson"),
        one_of(1, 1, 3e4, 2e8, 1e-6),
    )
    data["y"] = {
        "normal": scale * (one_of(0, 50) + signal + noise),
        "log": scale * np.exp((signal + 0.3 * noise).clip(-6, 6)),
        "binomial": (signal.clip(-1, 1) + rng.logistic(size=rows)).rank() > rows * one_of(0.5, 0.8),
        "poisson": rng.poisson(np.exp(signal.clip(-3, 3))),
    }[kind]
    sides = ["1", "x", "smoke", "x + smoke", "smoke + x", "x + built", "x + z + built + site", "x * smoke"]
    left = "log(y)" if kind == "log" else "y"
    models = [f"{left} ~ {side}" for side in rng.choice(sides, one_of(1, 2, 3, 4), replace=False)]
    if kind == "normal":
        models += one_of([], [], [], ["search(y ~ x + z + built + smoke)"], ["lasso(y ~ x + z + built)"])
    rules = [{"rule": rule} for rule in ("aic", "aicc", "aicc", "one-se", "min-cv")]
    options = one_of({}, {}, {}, {"goal": "explanation"}, {"choose": "m1", "reason": "Agreed"}, *rules)
    options |= one_of({}, {}, {"test_size": 0.3}, {"segments": ["site", "built"]}, {"layout": "portfolio"})
    if number % 5 == 4:
        options |= {"exposure": one_of("smoke", "x", "site", "built"), "rule": None}
        models = [f"{model} + {options['exposure']}" for model in models if model.startswith(left)]
    if kind in ("normal", "log"):
        options["labels"] = {"y": ("Price", one_of("$", "€", "kg", "%"))}
    else:
        options["family"] = kind
    # Fewer reruns, rivals and bootstraps give the same sentences in much less time.
    with (
        mock.patch.object(perturbation, "SEEDS", 1),
        mock.patch.multiple(examination, GROWING=(), RUNS=10, variance_by_complexity=lambda *_: []),
        mock.patch.object(few_rows, "MOST_RIVALS", 1),
        mock.patch.object(expected, "BOOTSTRAPS", 20),
    ):
        return sr.defend(data, models, folds=3, repeats=1, subsamples=20, jobs=1, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2_000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first study")
    parser.add_argument("--figures", action="store_true", help="also draw the charts and check their labels")
    arguments, counts = parser.parse_args(), Counter()
    warnings.simplefilter("ignore")
    for number in range(arguments.first, arguments.first + arguments.studies):
        try:
            defense = study(number)
        except sr.SelreportError:
            counts["refused"] += 1
            continue
        found = [*faults(defense.record), *(figure_faults(defense.figures) if arguments.figures else ())]
        for kind, text in dict.fromkeys(found):
            counts[kind] += 1
            print(f"{number}: {kind}: {text}")
    print(f"{arguments.studies:,} studies: {dict(counts)}")


if __name__ == "__main__":
    main()
