"""Benchmarks' predictions on the study's rows and folds. They are made last, and change nothing else."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Floats, Mask, stream
from selreport.core import Family, Response, Sample
from selreport.core.family import make_family
from selreport.core.response import UNTRANSFORMED
from selreport.core.sample import read_variables
from selreport.data import Table
from selreport.errors import DataError, FitError, FormulaError, StudyError, listing
from selreport.formula import Formula, kind_of
from selreport.models.benchmarks.boosting import boost
from selreport.models.benchmarks.columns import BenchmarkColumns
from selreport.models.benchmarks.estimator import estimate
from selreport.models.benchmarks.training import Target, one_thread
from selreport.numbers import counted
from selreport.study import AnyBenchmark, Boosting, Estimator, Scores
from selreport.validation.crossvalidation import LARGEST_LOSS
from selreport.validation.results import CVResults
from selreport.validation.sealed import SealedRows, join
from selreport.validation.splits import Splits, hold_out
from selreport.validation.units import Units, make_units
from selreport.validation.validator import Validator
from selreport.validation.workers import Task

MOST_REFITS = 1_000
MOST_CELLS = 10_000_000_000  # refits x rows x columns
STOPPING_SHARE = 0.2  # of the training rows
_BACKWARDS = -3  # standard errors of the correlation between scores and outcome


@dataclass(frozen=True)
class BenchmarkRun:
    name: str
    spec: AnyBenchmark
    formula: Formula | None  # None for scores
    predicted: Floats  # repeats x rows, and any classes; NaN where a row is never held out, or has no score
    notes: list[str]

    @property
    def variables(self) -> tuple[str, ...]:
        if isinstance(self.spec, Scores):
            return (self.spec.column,)
        return self.formula.variables if self.formula else ()


def run_benchmarks(validator: Validator, results: CVResults) -> list[BenchmarkRun]:
    runs = []
    for name, (spec, formula) in validator.candidates.benchmarks.items():
        with _refusing(name):
            if results.index(name) is not None:
                raise StudyError("it has the same name as a row of a search or penalty. Rename it")
            predicted, notes = _cross_validate(name, spec, formula, validator, results.splits)
        runs.append(BenchmarkRun(name, spec, formula, predicted, notes))
    return runs


def predict_sealed(run: BenchmarkRun, validator: Validator, sealed: SealedRows, y: Floats) -> Floats:
    """Learns from all the study's rows, and predicts the test rows, whose outcomes are `y`."""
    table, sample, response = validator.candidates.table, validator.sample, validator.response
    with _refusing(run.name, " on the test set"):
        if isinstance(run.spec, Scores):
            predicted = _scores(run.spec, sealed.table or table, sealed.sample)
            known = ~np.isnan(predicted)
        else:
            assert run.formula
            own = _with_columns(run.formula, table, sample)
            tested = _with_columns(run.formula, sealed.table or table, sealed.sample, like=own)
            test = np.arange(len(sample) + len(y)) >= len(sample)
            unseen = replace(
                response,
                y=np.concatenate([response.y, y * np.nan]),
                weights=np.append(response.weights, np.ones(len(y))),
            )
            fitter = _Fitter.of(run.spec, run.formula, validator, join(own, tested), unseen)
            predicted, known = fitter.predict(run.name, ~test, test), np.ones(len(y), dtype=bool)
        _require_possible(predicted[None], known, y, response, sealed.sample)
    return predicted


@dataclass(frozen=True)
class _Fitter:
    spec: Boosting | Estimator
    columns: BenchmarkColumns
    target: Target
    sample: Sample  # the study's rows, which come before any test rows
    strata: Floats
    seed: int

    @classmethod
    def of(
        cls,
        spec: Boosting | Estimator,
        formula: Formula,
        validator: Validator,
        rows: Sample,
        response: Response,
    ) -> "_Fitter":
        columns = BenchmarkColumns.of(formula, rows)
        if not columns.width:
            raise FitError("its formula has no predictors. The baseline is scored in any case")
        family = _family(validator.families, response, with_offset=columns.offset is not None)
        target = Target.of(family, response.y, response.weights, columns.offset)
        seed = int(stream(validator.candidates.options.seed, "benchmarks").integers(2**31))
        return cls(spec, columns, target, validator.sample, validator.response.strata, seed)

    def predict(self, name: str, train: Mask, test: Mask) -> Floats:
        x = self.columns.learned_from(train)
        with one_thread():
            if isinstance(self.spec, Boosting):
                trial = stopping_rows(self.sample, self.strata, train, self.seed)
                return self.target.mean(boost(self.spec, self.target, x, train, test, trial, self.seed), test)
            try:
                learned = estimate(self.spec.estimator, self.target, x, train, test, self.seed)
            except FitError as error:
                if "NaN" not in str(error) or not self.columns.gaps:
                    raise
                raise FitError(
                    f"its estimator cannot take the gaps in {listing(list(self.columns.gaps))}, and a "
                    "benchmark may not cost the candidates any rows. Put an imputer before it in a pipeline"
                ) from error
        return self.target.mean(learned, test)


def stopping_rows(sample: Sample, strata: Floats, train: Mask, seed: int) -> tuple[Mask, Mask]:
    """Training rows to grow trees on and others to stop by, parted as the folds are: by time and by group."""
    places = np.flatnonzero(train)
    own = replace(sample, columns={}).take(places)
    cuts = []
    if own.times is not None and len(moments := np.unique(own.times.values)) > 1:
        start = np.quantile(own.times.values, 1 - STOPPING_SHARE, method="higher")
        cuts.append(own.times.values >= max(start, moments[1]))
    if own.groups is not None or not cuts:
        units = make_units(replace(own, times=None))
        count = max(1, round(units.count * (0.4 if cuts else STOPPING_SHARE)))
        cuts.append(hold_out(units.totals(strata[places]), count, stream(seed, "stopping"))[units.of])
    if not (np.all(cuts, axis=0).any() and not np.any(cuts, axis=0).all()):
        cuts = cuts[-1:]  # no group that was set aside is late, or no other is early
    grow, stop = np.zeros((2, len(train)), dtype=bool)
    grow[places], stop[places] = ~np.any(cuts, axis=0), np.all(cuts, axis=0)
    return grow, stop


def _cross_validate(
    name: str, spec: AnyBenchmark, formula: Formula | None, validator: Validator, splits: Splits
) -> tuple[Floats, list[str]]:
    table, sample, response = validator.candidates.table, validator.sample, validator.response
    predicted, known = np.full((*splits.folds.shape, *response.prediction_shape), np.nan), splits.scored
    if isinstance(spec, Scores):
        if response.levels:
            raise StudyError(
                "one column cannot hold the probabilities of three or more classes. Leave it out"
            )
        predicted[:, known] = _scores(spec, table, sample)[known]
        known = ~np.isnan(predicted[0])
        _require_scores(predicted[0, known], response.y[known], splits.units.take(known))
        absent = int(splits.scored.sum() - known.sum())
        notes = [f"It has no score for {counted(absent, 'held-out row')}, so both errors are of the others."]
        notes = notes if absent else []
    else:
        assert formula
        _require_response(formula, validator)
        fitter = _Fitter.of(spec, formula, validator, _with_columns(formula, table, sample), response)
        refits, cells = splits.repeats * splits.count, len(sample) * fitter.columns.width
        if refits > MOST_REFITS or refits * cells > MOST_CELLS:
            raise FitError(
                f"it would be fitted {refits:,} times to {cells:,} values, and the limits are "
                f"{MOST_REFITS:,} fits and {MOST_CELLS:,} values in all. Use fewer folds or repeats"
            )
        # On small tables an estimator works in Python, where threads would only queue. Trees never do.
        size = 10_000 + cells if isinstance(spec, Boosting) else cells / 50
        tasks = [Task(_predict_fold, name, (splits, number), size) for number in range(refits)]
        with one_thread():  # BLAS's limit is the whole process's, so no task's end may lift it
            folds = validator.workers.local().run("Benchmarking", fitter, tasks)[name]
        for number, values in enumerate(folds):
            repeat, fold = divmod(number, splits.count)
            predicted[repeat, splits.folds[repeat] == fold] = values
        splits.release()
        gaps = list(fitter.columns.gaps)
        notes = [f"It was given the gaps in {listing(gaps)} as they are, and lost no rows."] if gaps else []
        if isinstance(spec, Boosting) and (time := validator.candidates.options.time) in formula.variables:
            notes.append(f"Trees cannot extend a trend in {time} to a later period, which weakens them here.")
    _require_possible(predicted, known, response.y, response, sample)
    return predicted, notes


def _predict_fold(fitter: _Fitter, name: str, splits: Splits, number: int) -> Floats:
    one = splits.resamples[number : number + 1]
    return fitter.predict(name, one.train[0], one.test[0])


def _family(families: Mapping[str, Family], response: Response, *, with_offset: bool) -> Family:
    """The candidates' family, with their link. Where they differ, the one whose loss scores them."""
    first, *others = families.values()
    if with_offset and (response.mixed_scales or any(one.link != first.link for one in others)):
        raise FitError("its offset has no one meaning, since the candidates differ in link or scale. Drop it")
    if all(one.scoring_family == first.scoring_family for one in others):
        return first
    return make_family(
        "binomial" if response.is_probability else "gaussian", first.link.name if with_offset else None
    )


def _require_response(formula: Formula, validator: Validator) -> None:
    own, response = formula.response, validator.response
    theirs = next(iter(validator.candidates.formulas.values())).response
    if response.mixed_scales:
        same = own.variables == theirs.variables and own.scale == UNTRANSFORMED
    elif response.levels:  # a classifier takes no order, so the bare column will do
        same = own.text == theirs.text or (
            own.variables == theirs.variables and own.parts[0].kind == "column"
        )
    else:
        same = own.text == theirs.text
    if not same:
        raise FitError(
            f"it predicts {own.text}, and the candidates are scored on {response.name}. Write that instead"
        )


def _with_columns(formula: Formula, table: Table, sample: Sample, like: Sample | None = None) -> Sample:
    """The same rows with the benchmark's own columns, of the kinds that they have in `like`."""
    kinds = {name: kind_of(column) for name, column in like.columns.items()} if like else {}
    texts = [name for name, kind in kinds.items() if kind == "categories"]
    columns = read_variables(table, [*formula.response.variables, *formula.variables], texts)
    for name, kind in kinds.items():
        if (found := kind_of(columns[name])) != kind:
            raise DataError(f"column {name!r} holds {kind} in the data but {found} here. Store both alike")
    return replace(sample, columns={name: column[sample.origins] for name, column in columns.items()})


def _scores(spec: Scores, table: Table, sample: Sample) -> Floats:
    name = table.require(spec.column, "it")
    if (column := table.columns([name])[name]).dtype.kind != "f":
        raise DataError(f"column {name!r} holds {kind_of(column)}. Give predicted means or probabilities")
    return np.asarray(column, dtype=float)[sample.origins]


def _require_scores(scores: Floats, y: Floats, units: Units) -> None:
    if units.count < 2:
        raise DataError(
            f"it has scores in {counted(units.count, units.kind)} of those held out. Fill its gaps"
        )
    if np.ptp(scores) and np.ptp(y) and np.corrcoef(scores, y)[0, 1] * np.sqrt(units.count) < _BACKWARDS:
        raise DataError(
            "its scores fall as the outcome rises, so they predict something else, such as the other event. "
            "Give predictions of the response, or enter the column as the predictor of a candidate"
        )


def _require_possible(predicted: Floats, known: Mask, y: Floats, response: Response, sample: Sample) -> None:
    """No row is skipped and no prediction is clipped, since either would change the gap."""
    if response.levels:
        if not (np.minimum(predicted, 1 - predicted)[:, known] >= 0).all():
            raise DataError("it predicts what are no probabilities. Check its predict_proba")
        return
    wrong = ~(np.abs(response.metric.of(y, predicted)) < LARGEST_LOSS) | ~np.isfinite(predicted)
    why = f"for which there is no {response.metric.title}. It must predict the mean of {response.name}"
    if response.is_probability:
        wrong |= (predicted < 0) | (predicted > 1)
        why = "which is no probability. Use a classifier, or enter points as the predictor of a candidate"
    if (wrong := wrong & known).any():
        repeat, row = np.argwhere(wrong)[0]
        raise DataError(f"it predicts {predicted[repeat, row]:g} for row {sample.rows[row]}, {why}")


@contextmanager
def _refusing(name: str, where: str = "") -> Iterator[None]:
    try:
        yield
    except (DataError, FitError, FormulaError, StudyError) as error:
        message = f"Benchmark {name!r} cannot be scored{where}: {error}"
        ended = message.endswith((".", "?")) or "\n" in message
        raise type(error)(message if ended else f"{message}.") from error.__cause__
