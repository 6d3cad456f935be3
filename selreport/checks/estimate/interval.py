"""Can the interval of the exposure's effect be trusted?"""

import numpy as np
import pandas as pd

from selreport.checks import Finding, check, finding
from selreport.core import FittedModel, Response, Sample
from selreport.findings.classical import gvifs
from selreport.findings.prepared import as_merged, factors_of, side_with
from selreport.record.effects import Exposure
from selreport.study import Options
from selreport.validation import CVResults, Units

FEWEST = 5  # in each level: units, or outcomes of each kind
FEWEST_GROUPS = 20
INFLATION = 10  # of the variance, by the other variables


@check("estimate-interval", with_exposure="only")
def estimate_interval(
    exposure: Exposure,
    model: FittedModel,
    results: CVResults,
    index: int,
    sample: Sample,
    response: Response,
    clusters: Units,
    options: Options,
) -> Finding:
    name, effects = exposure.variable, [one.candidates[results.name(index)] for one in exposure.estimates]
    if not (determined := [one for one in effects if one and one.change]):
        return finding("fail", found="undetermined")
    if model.penalised or model.residuals is None:
        return finding("fail", found="no interval")
    # In a smaller sample the variance that the interval rests on is itself little more than a guess.
    fewest, counted = np.inf, str(clusters.kind)
    if not determined[0].numeric:
        column = as_merged(side := side_with(model.design, name), name, sample.columns[name])
        arms = column if factors_of(side, name) else pd.isna(column)
        codes, levels = pd.factorize(arms, use_na_sentinel=False)
        sides = [(codes == code) & ~sample.filled([name]) for code in range(len(levels))]
        fewest = min(clusters.take(side).count for side in sides)
        events = min(map(response.events, sides))
        if model.family.proportional_odds:  # one slope serves all classes, so an empty cell does no harm
            by_class = (sample.copies.take(side).sum(response.y[side]) for side in sides)
            events = min(one.sum() - one.max() for one in by_class)
        if events < fewest:
            fewest, counted = events, "event"
    terms = model.design.terms
    groups = {term.name: [term] for term in terms if not term.margins and term.variables != (name,)}
    groups[name] = [term for term in terms if term.variables == (name,)]
    gvif, df = gvifs(model.residuals, groups).get(name, (1, 1)) if groups[name] else (1, 1)
    offered = dict.fromkeys(name for names in exposure.adjusted.values() for name in names)
    lacking = [one for one in offered if one not in exposure.adjusted[results.name(index)]]
    doubts = {
        "searched": model.terms_chosen,
        # The analyst may have a reason, such as a mediator.
        "incomplete": bool(lacking) and not options.choose,
        "partly undetermined": len(determined) < len(effects),
        "few": fewest < FEWEST,
        "prior": name in model.unbounded_variables,
        "few groups": clusters.kind == "group" and clusters.count < FEWEST_GROUPS,
        "no overlap": gvif ** (1 / df) >= INFLATION,
    }
    found = next((doubt for doubt, holds in doubts.items() if holds), None)
    return finding(
        "caution" if found else "pass",
        effect=gvif ** (1 / df),
        found=found,
        lacking=lacking,
        fewest=fewest,
        counted=counted,
        group_count=clusters.count,
    )
