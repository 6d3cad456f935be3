"""The terms that a search chooses from, the margins that each needs, and the terms that are forced in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.errors import StudyError, did_you_mean, listing
from selreport.formula import Design, Designs, Formula, quote


@dataclass(frozen=True)
class TermPool:
    """A subset is a mask over `terms`. The intercept and the forced terms are in every subset."""

    forced: Ints  # places among the design's terms
    terms: Ints  # the places of the others
    owner: Ints  # for each design column, its place in `terms`; -1 if it is in every subset
    dependents: Ints  # places in `terms`: dependents[i] may be chosen only with margins[i]
    margins: Ints
    prefitted: Ints | int = 0  # for each of `terms`, the weights of evidence behind its columns

    def __len__(self) -> int:
        return len(self.terms)

    @cached_property
    def fixed(self) -> Ints:
        return np.flatnonzero(self.owner < 0)

    @cached_property
    def widths(self) -> Ints:
        return np.bincount(self.owner[self.owner >= 0], minlength=len(self))

    @cached_property
    def parameters(self) -> Ints:
        return self.widths + self.prefitted

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(self.owner >= 0)[self.widths.cumsum() - self.widths]

    def columns(self, terms: Ints) -> Ints:
        """The design columns of these terms, in their order."""
        widths = self.widths[terms]
        return (self.starts[terms] - widths.cumsum() + widths).repeat(widths) + np.arange(widths.sum())

    def covered(self, subsets: Mask) -> Mask:
        """Which design columns each subset has."""
        return subsets[..., self.owner] | (self.owner < 0)

    def widest(self, subsets: Mask) -> int:
        """The most columns in any of the subsets, the response included."""
        return int((subsets @ self.widths).max()) + len(self.fixed) + 1

    def charge(self, subsets: Mask) -> Floats:
        """AIC's price for the columns: without it a factor would win by its number of levels alone."""
        return (subsets @ self.parameters) * 2.0

    def complete(self, subsets: Mask) -> Mask:
        """Whether every term has its margins."""
        return np.all(subsets[:, self.margins] | ~subsets[:, self.dependents], axis=1)

    def addable(self, subset: Mask) -> Ints:
        allowed = ~subset
        allowed[self.dependents[~subset[self.margins]]] = False
        return np.flatnonzero(allowed)

    def removable(self, subset: Mask) -> Ints:
        allowed = subset.copy()
        allowed[self.margins[subset[self.dependents]]] = False
        return np.flatnonzero(allowed)

    def by_size(self) -> Iterator[Mask]:
        """Every subset whose terms have their margins: those of one term, then of two, and so on."""
        subsets, each = np.zeros((1, len(self)), dtype=bool), np.eye(len(self), dtype=bool)
        for _ in range(len(self)):
            subsets = np.unique(np.vstack([one | each[self.addable(one)] for one in subsets]), axis=0)[::-1]
            yield subsets

    def formula(self, design: Design, subset: Mask) -> Formula:
        return _with_terms(design, [*self.forced, *self.terms[subset]])


def make_pool(designs: Designs, design: Design, force: Iterable[str]) -> TermPool:
    terms = design.terms
    named = [_find(design, name) for name in force]
    forced = {*named, *(margin for place in named for margin in terms[place].margins)}
    widths = np.array([term.columns.stop - term.columns.start for term in terms], dtype=np.intp)
    free = widths > 0  # a factor with one level has nothing to offer
    free[list(forced)] = False
    if not free.any():
        raise StudyError("The search has no terms to choose from. Add some, or enter it as a plain formula.")
    _require_steady_coding(designs, design, forced)
    places = np.where(free, free.cumsum() - 1, -1)
    pairs = [(place, margin) for place, term in enumerate(terms) for margin in term.margins if free[margin]]
    needs = places[np.array([pair for pair in pairs if free[pair[0]]], dtype=np.intp).reshape(-1, 2)]
    owner = np.concatenate([np.full(int(design.formula.intercept), -1), places.repeat(widths)])
    prefitted = np.array([design.prefitted[term.columns].sum() for term in terms])
    return TermPool(
        np.array(sorted(forced), dtype=np.intp),
        np.flatnonzero(free),
        owner,
        needs[:, 0],
        needs[:, 1],
        prefitted[free],
    )


def _with_terms(design: Design, places: Iterable[int]) -> Formula:
    return design.formula.with_terms([design.formula.terms[place] for place in sorted(set(places))])


def _find(design: Design, name: str) -> int:
    def parts(text: str) -> list[str]:
        return sorted("".join(text.split()).split(":"))

    names = [term.name for term in design.terms]
    for spelling in (quote(name), name):
        if spelling in names:
            return names.index(spelling)
    for place, known in enumerate(names):
        if parts(known) == parts(name):
            return place
    hint = did_you_mean(name, names) or f" Its terms are {listing(names, 8)}."
    raise StudyError(f"force names {name!r}, which is not a term of the formula.{hint}")


def _require_steady_coding(designs: Designs, design: Design, forced: set[int]) -> None:
    """In `0 + a + b`, b gains a column when a leaves. A search needs each term to bring the same columns."""
    for place, term in enumerate(design.terms):
        main_effect = len(design.formula.terms[place].factors) == 1
        if (main_effect and design.formula.intercept) or design.columns[term.columns] == (term.name,):
            continue
        least = sorted({place, *term.margins, *forced})
        alone = designs.build(_with_terms(design, least))
        if alone.columns[alone.terms[least.index(place)].columns] != design.columns[term.columns]:
            raise StudyError(
                f"The columns of {term.name} depend on which other terms are chosen, so it cannot be "
                "searched over. Keep the intercept, and give each interaction its main effects (a*b)."
            )
