"""A study's gaps: filled once for prediction, and many times over for inference."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from selreport.arrays import Floats, stream
from selreport.core import FittedModel, Response, Sample, Uncertainty
from selreport.core.exclusions import never_filled
from selreport.core.pooling import Pooled
from selreport.data import Columns
from selreport.errors import DataError, SelreportError, StudyError
from selreport.formula import Design, Designs, parse_formula, quote
from selreport.formula.filling import MOST_LEVELS, Filler, with_fills
from selreport.models.imputation.chain import Chain
from selreport.validation.candidates import CandidateSet
from selreport.validation.units import make_units

IMPUTATIONS = 30
FEWEST_VALUES = 10  # observed in a column with gaps
MOST_SCORES, MOST_CELLS = 200, 5_000_000  # a number is one score, and a level is one; cells are rows x scores
ROWS_PER_COLUMN = 5  # or events: with fewer, the rivals' variables are left out of the imputation
_LOGARITHMS = ("log", "log2", "log10")


def make_filler(candidates: CandidateSet, sample: Sample) -> Filler:
    """From the predictors of all candidates, so that all are compared on the same values."""
    formulas, columns = candidates.remaining.values(), sample.observed
    terms = [term for formula in formulas for term in formula.terms]
    names = sorted({name for term in terms for name in term.variables if columns[name].dtype.kind != "M"})
    calls = (part for term in terms for one in term.factors for part in one.walk() if part.kind == "call")
    inputs = (call.args[0] for call in calls if call.value in _LOGARITHMS)
    return Filler(
        {name: columns[name] for name in names},
        {name for formula in formulas for name in formula.factored},
        {one.value for one in inputs if one.kind == "column"},
        never_filled(formulas, candidates.options),
    )


def refuse_prepared(candidates: CandidateSet) -> None:
    """A gap cannot both be filled and be a level, and pooling would ignore what such terms learn."""
    for name, formula in candidates.formulas.items():
        calls = (part for one in formula.expressions if one.args for part in one.walk())
        for call in calls:
            if call.operation and (call.operation.takes_gaps or call.operation.tallies):
                raise StudyError(
                    f"Candidate {name!r} has {call.node.typed}, which does not go with 'impute'. Drop the "
                    "option and let is.na(), addNA(), bin() or woe() keep the gaps; or drop the term."
                )


def require_imputable(candidates: CandidateSet, sample: Sample) -> None:
    filler, scores = make_filler(candidates, sample), 0
    for name, column in filler.observed.items():
        values = column[~pd.isna(column)]
        if name in filler.gaps and len(values) < FEWEST_VALUES:
            raise DataError(
                f"Column {name!r} has a value in {len(values)} of {len(sample):,} rows, and 'impute' needs "
                f"{FEWEST_VALUES} to learn from. Leave it out with - {quote(name)}, or drop the option."
            )
        scores += min(len(pd.unique(values)), MOST_LEVELS) if filler.has_levels(name, values) else 1
    if scores > MOST_SCORES or scores * len(sample) > MOST_CELLS:
        raise DataError(
            f"'impute' would learn from {scores:,} numbers and levels in {len(sample):,} rows; the limits "
            f"are {MOST_SCORES} and {MOST_CELLS:,} cells. Use fewer predictors or rows, or drop the option."
        )


class Imputations:
    """The rows completed several times for one model, and its fit to each. They are drawn when needed."""

    def __init__(
        self,
        model: FittedModel,
        candidates: CandidateSet,
        sample: Sample,
        designs: Designs,
        response: Response,
    ) -> None:
        assert designs.filler
        self.model, self.sample = replace(model), sample  # without its cached residuals
        design = _with_other_predictors(model, candidates, designs, designs.filler, response)
        self._chain = Chain(design, model.outcome, model.eta, designs.filler, sample.columns)
        self._units, self._rng = make_units(sample).of, stream(candidates.options.seed, "imputation")
        self._draws: list[Columns] = []
        self._pooled: dict[bool, Pooled] = {}

    def completions(self) -> Iterator[tuple[FittedModel, Columns]]:
        """Each fit, with its rows. A draw that leaves a coefficient undetermined is passed over."""
        found = 0
        for number in range(3 * IMPUTATIONS):
            if number == len(self._draws):
                self._draws.append(self._chain.advance(self._units, self._rng))
            columns = with_fills(self.sample.columns, self.sample.gaps, self._draws[number])
            fit = self.model.refitted(self.model.design.at(columns), self.model.outcome)
            if fit and (fit.used_columns == self.model.used_columns).all():
                yield fit, columns
                if (found := found + 1) == IMPUTATIONS:
                    return
        raise DataError(
            f"{self.model.formula.text} cannot be fitted to most imputations: some coefficient rests on "
            "filled values alone. Merge rare levels, drop an interaction, or drop 'impute'."
        )

    def pooled(self, own: Uncertainty, robust: bool) -> Pooled:
        """`own` is the uncertainty that the model would have if its filled values had been observed."""
        if robust not in self._pooled:
            fits: list[tuple[Floats, Uncertainty]] = []
            for fit, _ in self.completions():
                errors = fit.uncertainty(self.sample, robust=robust)
                assert errors and fit.coefficients is not None
                fits.append((fit.coefficients, errors))
            self._pooled[robust] = Pooled.of_fits(own, fits, self.completions)
        return self._pooled[robust]


def _with_other_predictors(
    model: FittedModel, candidates: CandidateSet, designs: Designs, filler: Filler, response: Response
) -> Design:
    """The terms that the model uses and, as far as the rows allow, its rivals' other variables."""
    pairs = zip(model.formula.terms, model.design.terms, strict=True)
    terms = [term for term, built in pairs if not model.penalised or model.used_columns[built.columns].any()]
    used = {name for term in terms for name in term.variables}
    others = [
        f"factor({quote(name)})" if name in filler.factored else quote(name)
        for name in filler.observed
        if name not in used
    ]
    if others:
        text = model.formula.spelled(terms, others)
        try:
            design = designs.build(parse_formula(text, candidates.table, (), candidates.options.functions))
        except SelreportError:  # such as a factor with too many levels to stand as it is
            design = None
        if design and len(design.columns) * ROWS_PER_COLUMN <= np.sum(response.information()[1]):
            return design
    return designs.build(model.formula.with_terms(terms))
