"""The candidates, parsed against a table."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from selreport.core.bundles import POOLS
from selreport.data import Table
from selreport.errors import FormulaError, StudyError
from selreport.formula import Formula, parse_formula
from selreport.formula.evaluation import Expression
from selreport.study import AnyBenchmark, Candidate, Entrant, Options, Scores

BUNDLED_FAMILIES = ("gaussian", "binomial", "poisson", "negbin", "gamma", "ordinal", "multinomial")


@dataclass(frozen=True)
class CandidateSet:
    table: Table
    specs: Mapping[str, Candidate]
    formulas: Mapping[str, Formula]
    options: Options
    withdrawn: Mapping[str, str] = field(default_factory=dict)  # why; they have no say in which rows are used
    # Each with its formula, if it has one. They have no say in the rows or in the choice.
    benchmarks: Mapping[str, tuple[AnyBenchmark, Formula | None]] = field(default_factory=dict)

    @classmethod
    def parse(cls, table: Table, entrants: Mapping[str, Entrant], options: Options) -> "CandidateSet":
        options = options.with_columns(table.require)
        specs = {name: one for name, one in entrants.items() if not isinstance(one, AnyBenchmark)}
        others = {name: one for name, one in entrants.items() if isinstance(one, AnyBenchmark)}
        _require_candidate(specs, others, options)
        scores = {
            name: table.require(one.column, f"Benchmark {name!r}")
            for name, one in others.items()
            if isinstance(one, Scores)
        }
        reserved, formulas = [*options.roles.values(), *scores.values()], {}
        for name, spec in specs.items():
            with naming(name):
                formulas[name] = parse_formula(spec.formula, table, reserved, options.functions)
        if any(column.dtype.kind != "f" for column in table.columns(options.coordinates).values()):
            raise StudyError("Option 'coordinates' needs columns of numbers, such as easting and northing.")
        benchmarks: dict[str, tuple[AnyBenchmark, Formula | None]] = {}
        for name, one in others.items():
            with naming(name):
                if not isinstance(one, Scores):
                    benchmarks[name] = one, parse_formula(one.formula, table, reserved, options.functions)
                elif any(scores[name] in formula.response.variables for formula in formulas.values()):
                    raise StudyError(f"{scores[name]!r} is the response. Name a column of predictions.")
                else:
                    benchmarks[name] = one, None
        return cls(table, specs, formulas, options, benchmarks=benchmarks)

    @property
    def remaining(self) -> dict[str, Formula]:
        return {name: formula for name, formula in self.formulas.items() if name not in self.withdrawn}

    @property
    def obstacle_to_bundles(self) -> str | None:
        """The first part of the study that needs a row for each of a frequency's copies."""
        options = self.options
        for key in ("group", "time", "coordinates", "sampling_weights", "impute"):
            if getattr(options, key):
                return f"the option {key!r}"
        if options.folds == "loo" or (options.folds != "holdout" and 2 * options.folds > POOLS):
            return f"more than {POOLS // 2} folds"
        if self.benchmarks:
            return f"the benchmark {next(iter(self.benchmarks))!r}"
        for name, spec in self.specs.items():
            formula, family = self.formulas[name], spec.family or options.family
            if formula.random:
                return f"the random effects of {name!r}"
            if formula.has_bar or formula.response.pair == "Surv" or family not in (None, *BUNDLED_FAMILIES):
                return f"the family of {name!r}"
            for factor in (*formula.expressions, *formula.response.parts):
                if part := next(filter(_learns_from_each_row, factor.walk()), None):
                    return f"{part.name} in {name!r}"
        return None


def _learns_from_each_row(part: Expression) -> bool:
    """Moments, knots at quantiles and what is learned from a tally can be had from the rows' counts."""
    own = part.operation
    if own is None or own.learn is None or own.given or own.tallies or own.counted:
        return part.kind == "own"
    return own.learn_many is None


def _require_candidate(
    specs: Mapping[str, Candidate], others: Mapping[str, AnyBenchmark], options: Options
) -> None:
    if not specs:
        raise StudyError(
            "There are only benchmarks, and a benchmark is never chosen. Add a formula, such as 'y ~ x'."
        )
    if options.choose in others:
        raise StudyError(
            f"'choose' names {options.choose!r}, a benchmark, which has no coefficients to defend. "
            "Name a candidate."
        )


@contextmanager
def naming(candidate: str) -> Iterator[None]:
    """Puts the candidate's name in front of a refusal."""
    try:
        yield
    except (FormulaError, StudyError) as error:
        raise type(error)(f"Candidate {candidate!r}: {error}") from None
