"""Is a variance 0, or a correlation ±1? That is a result: the rows do not support the effect."""

from selreport.checks import NEITHER, Finding, check, finding
from selreport.core import FittedModel
from selreport.findings.groups import term_effects, variances
from selreport.findings.other_groupings import without_singular
from selreport.validation import CVResults, Validator


@check("singular-fit", bears_on=NEITHER, only_with="random_effects")
def singular_fit(model: FittedModel, results: CVResults, validator: Validator) -> Finding:
    singular = [
        {
            "grouping": one.groups.name,
            "zero": [name for name, size in zip(one.columns, variances(one, model), strict=True) if not size],
            "columns": one.columns,
        }
        for one in term_effects(model)
        if one.singular
    ]
    if not singular:
        return finding("pass")
    return finding("caution", singular=singular, simpler=without_singular(model, results, validator))
