"""What to predict where a training set lacks a level or a cell."""

from collections.abc import Sequence

import numpy as np

from selreport.arrays import Floats
from selreport.core.basis import Basis
from selreport.formula import DesignTerm


def variation(basis: Basis) -> Floats:
    """How much the terms vary, each beyond its margins, as a quadratic form in the basis.

    Minimising it gives a level that a training set lacks the average effect of the levels that it has,
    whichever level is the reference.
    """
    design, columns = basis.design, np.linalg.inv(basis.transform)  # the kept columns, in the basis
    members = [basis.places(term) for term in design.terms]
    constant = columns[:, basis.kept == 0] if design.formula.intercept else columns[:, :0]
    if not design.formula.intercept:  # the first factor then has a column for every level, and they sum to 1
        first = next((place for place, term in enumerate(design.terms) if term.categorical), None)
        if first is not None and len(members[first]):
            constant = columns[:, members[first]].sum(axis=1, keepdims=True)
            members[first] = members[first][1:]
    return variation_beyond(constant, [columns[:, own] for own in members], design.terms)


def variation_beyond(constant: Floats, members: list[Floats], terms: Sequence[DesignTerm]) -> Floats:
    """The same from the constant, if the model has one, and each term's columns, in an orthonormal basis."""
    axes = [np.linalg.qr(constant)[0]]
    for term, own in zip(terms, members, strict=True):
        margins = np.hstack([constant, *(members[margin] for margin in term.margins)])
        axes.append(np.linalg.qr(np.hstack([margins, own]))[0][:, margins.shape[1] :])
    sizes = np.linalg.inv(np.hstack(axes))[constant.shape[1] :]
    return sizes.T @ sizes
