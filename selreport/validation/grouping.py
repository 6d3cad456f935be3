"""What a study with random effects predicts: new groups, held out whole, or more rows of known ones."""

import numpy as np

from selreport.errors import StudyError, listing
from selreport.formula.groups import Groups, nested
from selreport.validation.candidates import CandidateSet


def held_out_group(candidates: CandidateSet) -> str | None:
    """The column whose groups must stay whole in every split, if the analyst has not named it."""
    options, formulas = candidates.options, candidates.formulas.values()
    groupings = list(dict.fromkeys(one.grouping for formula in formulas for one in formula.random))
    if not groupings:
        if options.predict_for:
            raise StudyError(
                "'predict_for' is for models with random effects, such as y ~ x + (1 | g), and no candidate "
                "has any. To keep groups whole, use 'group'."
            )
        return None
    known = options.predict_for == "known-groups"
    if known != bool(options.group):
        return None
    names = dict.fromkeys(
        [*(name for columns in groupings for name in columns), *filter(None, [options.group])]
    )
    labels = {name: candidates.table.labels(name) for name in names}
    complete = ~np.any([one.isna() for one in labels.values()], axis=0)
    labels = {name: one[complete] for name, one in labels.items()}
    groups = [Groups.of(columns, labels) for columns in groupings]

    def holds_all(name: str) -> bool:
        return all(nested(one.codes, labels[name].codes) for one in groups)

    if options.group:
        if holds_all(options.group):
            raise StudyError(
                f"'group' holds out whole values of {options.group!r}, so no group would be known. "
                "Drop 'group', or drop 'predict_for'."
            )
        return None
    for one in sorted(groups, key=lambda one: (one.size, one.columns)):
        if len(one.columns) == 1 and holds_all(one.name):
            return one.name
    crossed = "is crossed" if groups[1:] else "has no column of its own"
    raise StudyError(
        f"The grouping by {listing([one.name for one in groups])} {crossed}, so say what "
        f"is to be predicted. For new values of one column, such as {next(iter(names))!r}, give it as "
        "'group': its groups are held out whole, and the effects of the others are used. For more rows of "
        "the groups in this table, set predict_for = 'known-groups'."
    )
