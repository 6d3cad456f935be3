"""A design's coefficients with their intervals and tests, as the record holds them."""

import numpy as np

from selreport.arrays import Floats, finite
from selreport.core.basis import column_sds, readable_columns
from selreport.core.inference import Uncertainty, critical, two_sided, wald_p
from selreport.formula import Design
from selreport.record.model import Coefficient


def coefficient_rows(
    design: Design, fitted: Floats, errors: Uncertainty | None, first: int = 0
) -> list[Coefficient]:
    """`fitted` holds all of a model's coefficients, and the design's own start at `first`."""
    centred, own = errors.centre(fitted) if errors else fitted, slice(first, first + len(design.columns))
    estimates = centred[own]
    std_errors, reach, p_values = np.full((3, len(estimates)), np.nan)
    if errors:
        inside = (errors.columns >= own.start) & (errors.columns < own.stop)
        columns, each = errors.columns[inside] - first, np.eye(len(errors.columns))[inside]
        std_errors[columns] = errors.of(each)
        for column, df in zip(columns, errors.df_of(each), strict=True):
            reach[column] = std_errors[column] * critical(df)
            p_values[column] = two_sided(estimates[column] / std_errors[column], df)
        if (weighed := design.reads_outcome).any():
            # The weights are the best of all contrasts among the bins, so this is Scheffé's test.
            bins = design.prefitted[weighed] + 1
            p_values[weighed] = [
                wald_p(z**2, df, errors, errors.df)
                for z, df in zip((estimates / std_errors)[weighed], bins, strict=True)
            ]
            std_errors[weighed] = reach[weighed] = np.nan
    sds, readable = column_sds(design), readable_columns(design)
    return [
        Coefficient(
            term=term,
            estimate=finite(estimates[column]),
            std_error=finite(std_errors[column]),
            low=finite(estimates[column] - reach[column]),
            high=finite(estimates[column] + reach[column]),
            p_value=finite(p_values[column]),
            column_sd=sds[column],
            readable=readable[column],
            predicts_with=None if centred is fitted else finite(fitted[first + column]),
        )
        for column, term in enumerate(design.columns)
    ]
