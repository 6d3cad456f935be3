"""A formula's random effects, as well-conditioned columns."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from selreport.arrays import Floats
from selreport.core.basis import make_basis
from selreport.errors import FitError, StudyError, listing
from selreport.formula import Design
from selreport.formula.groups import Groups
from selreport.models.mixed.cells import EffectCells

MOST_EFFECTS = 12  # of one row


class PlacedTerm(NamedTuple):
    design: Design
    groups: Groups
    places: slice  # among a row's effects
    transform: Floats  # from the effects of the solver's columns to those of the design's


class RandomTerms:
    def __init__(self, design: Design, *, one_each: bool) -> None:
        """`one_each` says that an effect for each row could not be told from the noise."""
        by_grouping: dict[frozenset[str], list[tuple[Design, Groups]]] = defaultdict(list)
        for effects, groups in design.random:
            by_grouping[frozenset(groups.columns)].append((effects, groups))
        if (width := sum(len(effects.columns) for effects, _ in design.random)) > MOST_EFFECTS:
            raise StudyError(
                f"Each row has {width} random effects, and the limit is {MOST_EFFECTS}. For a factor f with "
                "many levels, write (1 | g/f) in place of (f | g)."
            )
        ordered = sorted(
            by_grouping.values(), key=lambda terms: -sum(len(a.columns) * b.size for a, b in terms)
        )
        self.terms: list[PlacedTerm] = []
        columns: list[Floats] = []
        codes = []
        for terms in ordered:
            names = [name for effects, _ in terms for name in effects.columns]
            for effects, groups in terms:
                own = np.unique(terms[0][1].codes, return_inverse=True)[1]
                _require_estimable(effects, groups.name, names, int(own.max()) + 1, one_each)
                basis = make_basis(effects, np.full(design.n_rows, 1 / design.n_rows))
                if basis.aliased:
                    raise FitError(f"its random slopes on {listing(basis.aliased)} repeat its other effects")
                transform = basis.transform * np.sign(basis.transform.diagonal())
                matrix = effects.matrix()[:, basis.kept] @ transform
                if effects.formula.intercept:
                    matrix[:, 0] = 1
                places = slice(len(columns), len(columns) + basis.rank)
                self.terms.append(PlacedTerm(effects, terms[0][1], places, transform[np.argsort(basis.kept)]))
                columns += list(matrix.T)
                codes += [own] * basis.rank
        self.cells = EffectCells(np.array(columns), codes, sum(len(one.columns) for one, _ in ordered[0]))
        free = np.zeros((width, width), dtype=bool)
        for term in self.terms:
            free[term.places, term.places] = True
        self.entries = np.nonzero(np.tril(free))  # of the root of the effects' covariance


def _require_estimable(effects: Design, name: str, names: list[str], groups: int, one_each: bool) -> None:
    if twice := [one for one in effects.columns if names.count(one) > 1]:
        raise StudyError(
            f"{name} has the random effect {twice[0]} twice. A bracket has an intercept unless it says 0, as "
            f"in (1 | {name}) + (0 + x | {name})."
        )
    if groups < 2:
        raise FitError(f"{name} has one group in the rows used, so nothing varies between groups")
    if one_each and groups * len(effects.columns) >= effects.n_rows:
        raise FitError(
            f"it has {groups * len(effects.columns):,} random effects of {name} for {effects.n_rows:,} "
            "rows, so their variance cannot be told from the noise. Drop a slope, or the grouping"
        )
