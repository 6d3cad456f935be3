"""The candidates, parsed against a table."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from selreport.data import Table
from selreport.errors import FormulaError, StudyError
from selreport.formula import Formula, parse_formula
from selreport.study import AnyBenchmark, Candidate, Entrant, Options, Scores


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
