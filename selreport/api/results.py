"""What `compare` and `defend` return."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pandas as pd

from selreport.api import groups, metrics
from selreport.data import open_table
from selreport.errors import SelreportError, printable
from selreport.models.prediction import predict
from selreport.record.benchmarks import BenchmarkResult
from selreport.record.effects import Effect, Effects, EffectSize, Exposure
from selreport.record.findings import ExpectedError, Verdict
from selreport.record.intervals import Intervals
from selreport.record.selection import EvidenceRow
from selreport.study import Model
from selreport.validation.summary import Summary
from selreport.validation.workers import numerics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from selreport.record.results import Record

_TEXT = ("formula", "path", "family", "link", "failure", "standing", "versus_selected")
_EVIDENCE = [name for name in EvidenceRow.model_fields if name not in ("name", "notes")]
_FIRST = ["formula", "n", "k", "loglik", "aic", "aicc", "bic", "aic_rank", "bic_rank", "cv_mean", "cv_sd"]


class Comparison:
    """The evidence matrix and the choice made from it."""

    def __init__(self, parts: "Summary | Record") -> None:
        self.parts = parts
        self._summary = parts if isinstance(parts, Summary) else None

    @property
    def selected(self) -> str:
        return self.parts.selected

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """One row for each candidate, then each benchmark, unrounded. NaN is undefined or withheld."""
        rows = [*map(dict, self.parts.evidence), *map(_benchmark_row, self.parts.benchmarks)]
        columns = {}
        for name in dict.fromkeys([*_FIRST, *_EVIDENCE]):
            values = [row.get(name) for row in rows]
            kind = object if name in _TEXT else int if all(type(value) is int for value in values) else float
            columns[name] = np.array(values, dtype=kind)
        columns["notes"] = np.array([" ".join(row["notes"]) for row in rows], dtype=object)
        return pd.DataFrame(columns, index=pd.Index([row["name"] for row in rows], name="name"))

    @property
    def variable_weights(self) -> pd.DataFrame:
        """By variable: the summed `weight` of the candidates that use it, and how many `candidates` do."""
        weights = [dict(one) for one in self.parts.choice.variable_weights]
        return pd.DataFrame(weights, columns=["variable", "weight", "candidates"]).set_index("variable")

    @property
    def event(self) -> str | None:
        """The value of a binary response whose probability is modelled; of classes, the one shown first."""
        return self.parts.response.event

    @property
    def excluded(self) -> pd.DataFrame:
        """The rows that no candidate used: `row` and `reason`."""
        rows = [(row, entry.reason) for entry in self.parts.data.excluded for row in entry.rows]
        return pd.DataFrame(rows, columns=["row", "reason"])

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """The chosen model's coefficients with 95% intervals; NaN for an aliased column.

        Where they are pooled over imputations, `predicts_with` holds those that `predict` uses.
        """
        coefficients = self.parts.model.coefficients
        numbers = ["estimate", "std_error", "low", "high", "p_value"]
        if any(one.predicts_with is not None for one in coefficients):
            numbers.append("predicts_with")
        values = np.array([[getattr(one, name) for name in numbers] for one in coefficients], dtype=float)
        terms = pd.Index([one.term for one in coefficients], name="term")
        return pd.DataFrame(values.reshape(-1, len(numbers)), index=terms, columns=numbers)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The chosen model's out-of-fold predictions: `row`, `repeat`, `fold`, `observed`, `predicted`."""
        return self._with_rows("its predictions").predictions()

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The change in the predicted mean, averaged over the rows, between two values of each variable."""
        contrasts = self._effects().contrasts
        table = _estimates(contrasts)
        table.insert(0, "variable", [one.variable for one in contrasts])
        table.insert(1, "contrast", [f"{one.end} vs {one.start}" for one in contrasts])
        if self.parts.model.classes:
            table.insert(2, "class", [one.of_class for one in contrasts])
        return table

    @cached_property
    def exposure(self) -> pd.DataFrame:
        """The exposure's first effect under each candidate; NaN under one that lacks it.

        For classes, each candidate has a row for each `class`.
        """
        if (variable := self.parts.study.options.exposure) is None:
            raise SelreportError("This study has no exposure. Set the option 'exposure', or see .effects.")
        classes = self.parts.model.classes
        first = self._exposure(variable).estimates[: len(classes) or 1]
        names = pd.Index(first[0].candidates, name="name")
        table = _estimates([one.candidates[name] for name in names for one in first])
        if classes:
            table.insert(0, "class", classes * len(names))
        return table.set_axis(names.repeat(len(first)))

    @cached_property
    def variance_components(self) -> pd.DataFrame:
        """Of a mixed model: `grouping`, `term`, `variance`, `sd`, and correlations with earlier terms."""
        from selreport.findings.groups import variance_components

        groups.require_mixed(model := self.parts.model, self.selected)
        if isinstance(parts := self.parts, Summary):
            with numerics():
                found = variance_components(parts.results.model(parts.index))
        else:
            found = parts.groups.components if parts.groups else []
        return groups.components_table(found, model.dispersion)

    @cached_property
    def group_effects(self) -> pd.DataFrame:
        """Of a mixed model: each group's estimated effects, with its label and a 95% interval."""
        from selreport.findings.groups import effects_table

        groups.require_mixed(self.parts.model, self.selected)
        summary = self._with_rows("its groups' labels")
        with numerics():
            return effects_table(summary.results.model(summary.index))

    def _effects(self) -> Effects:
        from selreport.findings.effects import describe_effects
        from selreport.findings.exposure import needs_robust_errors

        summary = self._with_rows("its effects")
        with numerics():
            model = summary.results.model(summary.index)
            robust = needs_robust_errors(model, summary.validator)
            errors = summary.validator.uncertainty(model, robust=robust)
            effects = describe_effects(model, summary.validator, errors)
        if effects is None:
            raise SelreportError("This kind of model has no effects to give.")
        return effects

    def _exposure(self, variable: str) -> Exposure:
        from selreport.findings.exposure import describe_exposure, needs_robust_errors

        summary = self._with_rows("its exposure")
        with numerics():
            robust = needs_robust_errors(summary.results.model(summary.index), summary.validator)
            return describe_exposure(variable, summary.results, summary.index, summary.validator, robust)

    def to_statsmodels(self) -> Any:
        """The chosen model as a fitted statsmodels result, with the standard errors of `.coefficients`."""
        summary = self._with_rows("a statsmodels result")
        with numerics():
            model = summary.results.model(summary.index)
            robust = self.parts.model.errors in ("robust", "cluster-robust")
            if model.formula.weighed:
                warnings.warn(
                    "statsmodels takes weights of evidence as given, so its errors and p-values for them are "
                    "too small, and so are its AIC and BIC. Use those of .coefficients and .evidence.",
                    stacklevel=2,
                )
            return model.to_statsmodels(model.uncertainty(summary.validator.sample.clustered, robust=robust))

    def _with_rows(self, wanted: str) -> Summary:
        if self._summary is None:
            raise SelreportError(f"A saved record holds no rows. Run the study again for {wanted}.")
        return self._summary

    @cached_property
    def _intervals(self) -> Intervals | None:
        if not isinstance(summary := self.parts, Summary):
            return summary.intervals
        from selreport.findings.intervals import describe_intervals

        results, sample = summary.results, summary.validator.sample
        model, held_out = results.model(summary.index), results.held_out(summary.index)
        errors = summary.validator.uncertainty(model)
        return describe_intervals(model, summary.model, errors, results.response, held_out, sample)

    @overload
    def predict(self, new: object, interval: None = None) -> pd.Series: ...

    @overload
    def predict(self, new: object, interval: Literal["prediction", "confidence"]) -> pd.DataFrame: ...

    def predict(self, new: object, interval: str | None = None) -> pd.Series | pd.DataFrame:
        """The chosen model's mean for each new row, on the response's scale; NaN if an input is missing.

        For classes it is a DataFrame of their probabilities, and for survival the risk by the horizon.
        With `impute`, a missing input is filled as it was in cross-validation.
        With `interval`, a DataFrame of `predicted`, `low` and `high`, at 95%: "prediction" is for the row's
        outcome, and "confidence" for its mean. For classes, each of the three has a column for each class.
        """
        power = self.parts.response.power
        options = self.parts.study.options.with_estimated_power(power.estimate if power else None)
        table = open_table(new, options, self.parts.data.source)
        with numerics():
            if interval is not None:
                from selreport.api.intervals import predict_interval

                return predict_interval(interval, self.parts.model, self._intervals, table, options)
            predicted = predict(self.parts.model, table, options.functions)
        if classes := self.parts.model.classes:
            return pd.DataFrame(predicted, index=table.rows, columns=classes)
        return pd.Series(predicted, index=table.rows, name="predicted")

    def __repr__(self) -> str:
        columns = ["k", "aic_rank", "bic_rank", "cv_mean", "cv_sd", "cv_diff", "cv_diff_se"]
        names = [*self.parts.choice.shortlist[:20], *(one.name for one in self.parts.benchmarks)]
        matrix = self.evidence.loc[names, columns].rename(index=printable)
        return f"{type(self).__name__}: {self.selected!r} is selected\n{matrix}"

    def _repr_html_(self) -> str:
        from selreport.report.notebook import comparison_html

        parts = self.parts
        return comparison_html(parts.evidence, parts.choice, self.selected, parts.response, parts.benchmarks)


def _benchmark_row(one: BenchmarkResult) -> dict[str, Any]:
    own = one.held_out
    return (
        dict(one)
        | dict(own)
        | {
            "cv_mean": own.loss,
            "gap": own.loss - own.model_loss,
            "standing": "benchmark",
        }
    )


def _estimates(contrasts: Sequence[Effect | None]) -> pd.DataFrame:
    changes = (one and one.change for one in contrasts)
    table = pd.DataFrame(
        [dict(change or {}) for change in changes], columns=list(EffectSize.model_fields), dtype=float
    )
    for name in ("estimate", "low", "high"):
        values = [getattr(one.ratio, name) if one and one.ratio else None for one in contrasts]
        table["ratio" if name == "estimate" else f"ratio_{name}"] = np.array(values, dtype=float)
    return table


class Defense(Comparison):
    """A comparison, with the checks, the expected error, the verdict and the prose."""

    def __init__(self, record: "Record", summary: Summary | None, inputs: Mapping[str, Path]) -> None:
        """`inputs` says where the data, the test data, the templates and the log are, if they are files."""
        super().__init__(record)
        self.record, self._summary, self.inputs = record, summary, inputs

    def _effects(self) -> Effects:
        return self.record.effects or super()._effects()

    def _exposure(self, variable: str) -> Exposure:
        return self.record.exposure or super()._exposure(variable)

    @property
    def run_id(self) -> str:
        return self.record.run_id

    @property
    def verdict(self) -> Verdict:
        return self.record.verdict

    @property
    def suggestion(self) -> str | Model | None:
        """The smallest repair of the model's form, as a formula; None if none is called for or was found.

        One that needs another family or link is a `Model` that holds them. Either can be a candidate.
        """
        if (repair := self.record.repair) is None or repair.formula is None:
            return None
        return (
            Model(formula=repair.formula, family=repair.family, link=repair.link)
            if repair.family
            else repair.formula
        )

    @property
    def paragraphs(self) -> list[str]:
        return list(self.record.paragraphs)

    @property
    def expected_error(self) -> ExpectedError:
        """`.estimate`, `.low` and `.high`, in the units of the loss, corrected for selection."""
        return self.record.performance.expected

    @property
    def metrics(self) -> pd.DataFrame:
        """Out of fold, by metric: `estimate`, and `low` and `high` of its 95% interval."""
        return metrics.overall(metrics.scores(self.record, test=False).measures)

    @property
    def test_metrics(self) -> pd.DataFrame:
        """As `.metrics`, on the sealed test set."""
        return metrics.overall(metrics.scores(self.record, test=True).measures)

    @property
    def segment_metrics(self) -> pd.DataFrame:
        """Every metric in each level of `segments`, and its gap to the largest level."""
        return metrics.by_segment(self.record)

    @property
    def test_predictions(self) -> pd.DataFrame:
        """The chosen model's predictions for the sealed test set: `row`, `observed`, `predicted`."""
        return metrics.sealed_predictions(self._with_rows("its test predictions"))

    @property
    def statistics(self) -> dict[str, float | dict[str, float]]:
        shares = self.record.groups and self.record.groups.shares
        return {**self.record.statistics, **(shares.summary if shares else {})}

    @cached_property
    def checks(self) -> pd.DataFrame:
        """One row for each check code, the gravest finding first."""
        checks = pd.DataFrame([dict(check) for check in self.record.checks]).set_index("code")
        return checks.astype({"p_value": float, "effect": float})

    @property
    def figures(self) -> "dict[str, Figure]":
        """The report's figures by name, drawn afresh."""
        from selreport.report.figures import draw_figures

        return draw_figures(self.record)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the report or its record, by suffix: .html, .pdf, .docx or .json.

        A file of that name is replaced, in one step.
        """
        from selreport.api.output import as_path, save_file

        return save_file(self.record, self.inputs, as_path(path))

    def __repr__(self) -> str:
        return f"{super().__repr__()}\nVerdict: {self.verdict}"

    def _repr_html_(self) -> str:
        from selreport.report.notebook import defense_html

        return defense_html(self.record)
