"""What a training set that lacks a level or a cell leaves undetermined, and what to predict there."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from selreport.arrays import Floats, stream
from selreport.core.basis import Basis
from selreport.formula import DesignTerm
from selreport.models.glm.matrices import NO_INFORMATION

_WEAK = 1e-6  # of a direction's information; less calls for a closer look
_PROBES = 24


def ridged(hessians: Floats) -> Floats:
    """A trace of ridge keeps one singular matrix from failing the whole stack."""
    return hessians + np.eye(hessians.shape[1]) * 1e-14 * _sizes(hessians)[:, None, None]


def null_spaces(hessians: Floats) -> dict[int, Floats]:
    """Orthonormal directions without information, for those of a stack that have any.

    A solve blows up whatever part of a probe lies along them, at a tenth of the cost of all the eigenvectors.
    """
    solvable, sizes, probes, found = ridged(hessians), _sizes(hessians), _probes(hessians.shape[1]), {}
    blown = np.abs(np.linalg.solve(solvable, probes[None, :, :2])).max(axis=(1, 2), initial=0)
    for place in np.flatnonzero(~(blown * sizes < 1 / _WEAK)).tolist():
        hessian, axes = hessians[place], np.linalg.qr(np.linalg.solve(solvable[place], probes))[0]
        values, vectors = np.linalg.eigh(axes.T @ hessian @ axes)
        if values[-1] > _WEAK * sizes[place]:
            vectors = axes @ vectors
        else:  # there may be more of them than probes
            values, vectors = np.linalg.eigh(hessian)
        if (unknown := values <= NO_INFORMATION * sizes[place]).any():
            found[place] = vectors[:, unknown]
    return found


def _sizes(hessians: Floats) -> Floats:
    return np.einsum("rii->ri", hessians).max(axis=1, initial=1)


@lru_cache(maxsize=256)
def _probes(width: int) -> Floats:
    return stream(0, "probes").normal(size=(width, _PROBES))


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
