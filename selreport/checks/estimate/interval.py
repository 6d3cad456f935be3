"""Can the interval of the exposure's effect be trusted?"""

import numpy as np
import pandas as pd

from selreport.checks import Finding, check, finding
from selreport.core import FittedModel, Response, Sample
from selreport.data import level_name
from selreport.findings.classical import gvifs
from selreport.formula.gaps import GAP
from selreport.record.effects import Exposure
from selreport.study import Options
from selreport.validation import CVResults, Units

FEWEST = 5  # on either side of the contrast: units, or outcomes of each kind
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
    units: Units,
    options: Options,
) -> Finding:
    own, name = exposure.candidates[results.name(index)], exposure.variable
    if own is None or own.change is None:
        return finding("fail", found="undetermined")
    if own.change.low is None or model.residuals is None:
        return finding("fail", found="no interval")
    # In a smaller sample the variance that the interval rests on is itself little more than a guess.
    column, fewest, counted = sample.columns[name], np.inf, str(units.kind)
    if not own.numeric:
        codes, levels = pd.factorize(column)
        labels = np.array(
            [*(level_name(one) if isinstance(one, float) else str(one) for one in levels.tolist()), GAP]
        )
        sides = [(labels == label)[codes] for label in (own.start, own.end)]
        sides = [side if side.any() else codes >= 0 for side in sides]  # such as "present", against a gap
        fewest = min(len(np.unique(units.of[side])) for side in sides)
        if (events := min(map(response.events, sides))) < fewest:
            fewest, counted = events, "event"
    terms = model.design.terms
    groups = {term.name: [term] for term in terms if not term.margins and term.variables != (name,)}
    groups[name] = [term for term in terms if term.variables == (name,)]
    gvif, df = gvifs(model.residuals, groups).get(name, (1, 1)) if groups[name] else (1, 1)
    offered = dict.fromkeys(name for names in exposure.adjusted.values() for name in names)
    lacking = [one for one in offered if one not in exposure.adjusted[results.name(index)]]
    doubts = {
        "searched": model.terms_chosen,
        "incomplete": bool(lacking)
        and not options.choose,  # the analyst may have a reason, such as a mediator
        "few": fewest < FEWEST,
        "few groups": units.kind == "group" and units.count < FEWEST_GROUPS,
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
    )
