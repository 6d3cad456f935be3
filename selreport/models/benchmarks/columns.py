"""A benchmark's columns, on rows that it had no say in choosing."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selreport.arrays import Floats, Mask
from selreport.core import Sample
from selreport.errors import FitError
from selreport.formula import Design, Designs, Formula, Term


@dataclass(frozen=True)
class BenchmarkColumns:
    """The design without its intercept. A term is NaN in the rows where it has no value."""

    parts: list[tuple[Design, Mask]]  # each with the rows that it covers
    offset: Floats | None
    gaps: dict[str, Mask]  # by term

    @classmethod
    def of(cls, formula: Formula, sample: Sample) -> "BenchmarkColumns":
        if formula.weighed:
            raise FitError(
                "it cannot learn woe(). Enter the variable as it is, or the scorecard as a candidate"
            )
        bare, gaps = replace(formula, intercept=True, offsets=()), {}
        groups: dict[tuple[bytes, str], list[Term]] = defaultdict(list)
        for term in formula.terms:
            known = _defined(bare.with_terms([term]), sample)
            if not known.all():
                gaps[term.name] = ~known
            # A regression is blind to where scale(x) is centred, so a design learns that once. An estimator
            # is not. Alone and without an intercept, such a term is learned again from each training set.
            alone = term.name if any(factor.learns for factor in term.factors) else ""
            groups[np.packbits(known).tobytes(), alone].append(term)
        parts = []
        for (_, alone), terms in groups.items():
            known = ~gaps.get(terms[0].name, np.zeros(len(sample), dtype=bool))
            if not known.any():
                raise FitError(f"{terms[0].name} has no value in any row of the study. Leave it out")
            rows = sample if known.all() else sample.take(known)
            own = replace(bare, intercept=not alone).with_terms(terms)
            parts.append((Designs(rows.columns, rows.rows).build(own), known))
        offsets = replace(formula, intercept=True).with_terms([])
        if not (known := _defined(offsets, sample)).all():
            raise FitError(f"its offset has no value in {sample.mention(~known)}. Fill those gaps")
        return cls(parts, Designs(sample.columns, sample.rows).build(offsets).offset, gaps)

    @property
    def width(self) -> int:
        return sum(len(design.columns) - design.formula.intercept for design, _ in self.parts)

    def learned_from(self, train: Mask) -> Floats:
        """Rows x columns, with knots and scales from the training rows alone."""
        matrix, start = np.full((len(train), self.width), np.nan), 0
        for design, known in self.parts:
            own = design.matrix()
            if len(design.relearned):
                own[:, design.relearned] = design.relearn_one(train[known]).T
            own = own[:, int(design.formula.intercept) :]
            matrix[known, start : start + own.shape[1]] = own
            start += own.shape[1]
        return matrix


def _defined(formula: Formula, sample: Sample) -> Mask:
    known = np.ones(len(sample), dtype=bool)
    for name in formula.required.intersection(formula.variables):
        known &= ~pd.isna(sample.columns[name])
    if known.any() and any(one.args for one in formula.expressions):
        known[known] = ~formula.undefined({name: sample.columns[name][known] for name in formula.variables})
    return known
