"""Wald tests of each term, together with the interactions that contain it."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from selreport.arrays import Floats, finite
from selreport.core import FittedModel, Uncertainty
from selreport.core.inference import wald_p
from selreport.formula import Design, DesignTerm
from selreport.record.effects import TermTest

MOST_TERMS = 200


def term_tests(model: FittedModel, coefficients: Floats, errors: Uncertainty) -> Iterator[TermTest]:
    """A term that is in several linear predictors is tested in all of them at once."""
    found: dict[str, list[tuple[DesignTerm, int]]] = {}
    owners: dict[str, DesignTerm] = {}
    for one in model.linear_predictors[: 1 if model.formula.strata else None]:
        for term, members in zip(one.design.terms, _containing(one.design), strict=True):
            found.setdefault(term.name, []).extend((member, one.places.start) for member in members)
            owners[term.name] = term
    for name, parts in list(found.items())[:MOST_TERMS]:
        places = [first + np.arange(term.columns.start, term.columns.stop) for term, first in parts]
        tested = np.isin(errors.columns, np.concatenate(places))
        if not (df := int(tested.sum())):
            continue
        # In orthonormal axes, neither units nor collinearity can make the covariance look singular.
        axes, factor = np.linalg.qr(errors.transform[tested].T)
        values = np.linalg.solve(factor.T, coefficients[errors.columns[tested]])
        covariance, freedom = errors.jointly(axes)
        variances, directions = np.linalg.eigh(covariance)
        wald = np.sum((values @ directions) ** 2 / variances)
        if model.formula.weighed:
            df += int(model.design.prefitted[errors.columns[tested]].sum())
        p = wald_p(wald, df, errors, freedom) if variances[0] > 1e-10 * variances[-1] else None
        yield TermTest(
            term=name,
            variables=list(owners[name].variables),
            df=df,
            p_value=finite(p),
            with_interactions=any(term.name != name for term, _ in parts),
        )


def _containing(design: Design) -> list[list[DesignTerm]]:
    """For each term: itself, and the interactions that contain it."""
    owners = [[term] for term in design.terms]
    parsed = [term.factors for term in design.formula.terms]
    mains = [(own[0].variables, place) for place, own in enumerate(parsed) if len(own) == 1]
    forms = Counter(variables for variables, _ in mains)
    sole = {variables: place for variables, place in mains if forms[variables] == 1}
    for place, term in enumerate(design.terms):
        # A variable may interact in another form: g as lump(g), or ns(x, 3) as x.
        recast = {sole[one.variables] for one in parsed[place] if one.variables in sole} - {place}
        for margin in recast.union(term.margins):
            owners[margin].append(term)
    return owners
