"""What to predict where a training set lacks a level or a cell."""

import numpy as np

from selreport.arrays import Floats
from selreport.core.basis import Basis


def variation(basis: Basis) -> Floats:
    """How much the terms vary, each beyond its margins, as a quadratic form in the basis.

    Minimising it gives a level that a training set lacks the average effect of the levels that it has,
    whichever level is the reference.
    """
    terms, columns = basis.design.terms, np.linalg.inv(basis.transform)  # the kept columns, in the basis
    members = [basis.places(term) for term in terms]
    intercept = np.flatnonzero(basis.kept == 0) if basis.design.formula.intercept else basis.kept[:0]
    axes = [np.linalg.qr(columns[:, intercept])[0]]
    for term, own in zip(terms, members, strict=True):
        margins = np.concatenate([intercept, *(members[margin] for margin in term.margins)])
        axes.append(np.linalg.qr(columns[:, np.append(margins, own)])[0][:, len(margins) :])
    sizes = np.linalg.inv(np.hstack(axes))[len(intercept) :]
    return sizes.T @ sizes
