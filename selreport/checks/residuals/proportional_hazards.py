"""Is each hazard ratio the same early and late?"""

from selreport.checks import FORM, GRAVITY, RAISED, SIGNIFICANT, Finding, check, finding, grade, not_assessed
from selreport.errors import FitError
from selreport.findings.proportionality import Proportionality, drift_factor
from selreport.study import Options
from selreport.validation import CVResults

CAUTION, FAIL = 1.5, 2.0  # the larger of the early and the late hazard ratio, over the smaller
DOUBTFUL = 0.05  # a p-value below this makes a large change a caution, and a remedy must reach it


@check("proportional-hazards", only_with="proportionality")
def proportional_hazards(proportionality: Proportionality, results: CVResults, options: Options) -> Finding:
    terms = proportionality.terms
    if not terms:
        return not_assessed("no terms")
    if not proportionality.tests:
        return not_assessed("few events")
    own = {name for name, term in terms.items() if options.exposure in term.variables}
    # An exposure's terms get half of the allowance, however many others there are.
    halves = 2 if 0 < len(own) < len(terms) else 1
    tests = {
        test.term: test.p_value * halves * (len(own) if test.term in own else len(terms) - len(own))
        for test in proportionality.tests
        if test.term
    }
    ranked = sorted(tests, key=lambda name: (name not in own, tests[name]))
    graded = []
    for name in (one for one in ranked if one == ranked[0] or tests[one] < SIGNIFICANT):
        try:
            drift, spread = proportionality.drift(name), proportionality.spread(name)
        except FitError:
            return not_assessed("few events")
        # A curve or an interaction can change where the one comparison does not.
        effect = drift_factor(drift) if drift else spread
        unseen = not drift or (effect < CAUTION <= spread and tests[name] < SIGNIFICANT)
        effect = spread if unseen else effect
        graded.append((grade(tests[name], effect, CAUTION, FAIL), name, effect, drift, unseen))
    status, name, effect, drift, unseen = min(graded, key=lambda one: GRAVITY.index(one[0]))
    if unsure := status == "not assessed" and tests[name] < DOUBTFUL:
        status = "caution"
    strata = proportionality.stratified(name, results, DOUBTFUL) if status in RAISED else None
    return finding(
        status,
        p=tests[name],
        effect=effect,
        name=name,
        drift=drift,
        unseen=unseen,
        unsure=unsure,
        of_exposure=name in own,
        others=[one[1] for one in graded if one[0] in RAISED and one[1] != name],
        strata=strata,
        follows=() if name in own else FORM,  # an exposure's is a condition whatever its cause
        shorter=proportionality.shortened(DOUBTFUL) if status in RAISED and not strata else None,
    )
