"""What a study with random effects predicts: new groups, held out whole, or more rows of known ones."""

import numpy as np

from selreport.arrays import Ints
from selreport.core import Sample
from selreport.errors import DataError, StudyError, listing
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


def way_to_known(sample: Sample) -> str:
    """What to add to a refusal to split groups, which the analyst may never have asked to keep whole."""
    if not sample.random:
        return ""
    return " To predict more rows of the same groups, set predict_for = 'known-groups', without 'group'."


def require_known(sample: Sample, folds: Ints, what: str) -> None:
    """Refuses folds that would score new groups under the name of known ones."""
    groupings = [one for one in sample.groupings if one.size < len(sample)]
    if sample.groups is None and groupings and all(nested(one.codes, folds) for one in groupings):
        raise DataError(
            f"{what} keep each group of {groupings[0].name!r} whole, so no group would be known. "
            "Drop 'predict_for', or drop 'fold_column'."
        )


def require_known_in_test(sample: Sample, test: Sample) -> None:
    """Refuses a test table that is mostly of new groups, if the study is about known ones."""
    groupings = [one for one in sample.groupings if one.size < len(sample)]
    if sample.groups is not None or not groupings:
        return
    new = np.ones(len(test), dtype=bool)
    for one in groupings:
        seen, tested = set(one.labels), Groups.of(one.columns, test.columns)
        new &= np.array([label not in seen for label in tested.labels])[tested.codes]
    if 2 * new.sum() > len(test):
        raise DataError(
            f"In {new.sum():,} of the {len(test):,} rows of test_data, {groupings[0].name!r} has a group "
            "that the data lack, so it does not test known groups. Spell the groups the same way in both, or "
            "drop 'predict_for'."
        )
