"""The candidates, parsed against a table."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from selreport.data import Table
from selreport.errors import FormulaError, StudyError
from selreport.formula import Formula, parse_formula
from selreport.study import Candidate, Options


@dataclass(frozen=True)
class CandidateSet:
    table: Table
    specs: Mapping[str, Candidate]
    formulas: Mapping[str, Formula]
    options: Options
    withdrawn: Mapping[str, str] = field(default_factory=dict)  # why; they have no say in which rows are used

    @classmethod
    def parse(cls, table: Table, specs: Mapping[str, Candidate], options: Options) -> "CandidateSet":
        options = options.with_columns(table.require)
        reserved, formulas = list(options.roles.values()), {}
        for name, spec in specs.items():
            with naming(name):
                formulas[name] = parse_formula(spec.formula, table, reserved, options.functions)
        if any(column.dtype.kind != "f" for column in table.columns(options.coordinates).values()):
            raise StudyError("Option 'coordinates' needs columns of numbers, such as easting and northing.")
        return cls(table, specs, formulas, options)

    @property
    def remaining(self) -> dict[str, Formula]:
        return {name: formula for name, formula in self.formulas.items() if name not in self.withdrawn}


@contextmanager
def naming(candidate: str) -> Iterator[None]:
    """Puts the candidate's name in front of a refusal."""
    try:
        yield
    except (FormulaError, StudyError) as error:
        raise type(error)(f"Candidate {candidate!r}: {error}") from None
