"""A fit written down as plain values."""

from typing import Literal

import numpy as np

from selreport.arrays import Floats, finite
from selreport.core.basis import row_blocks
from selreport.core.inference import Uncertainty, critical, two_sided
from selreport.core.learner import Fit
from selreport.formula import Design, Designs
from selreport.models.glm.prediction import aliases, needed_design
from selreport.record.model import BackTransform, ChosenModel, Coefficient

_RATIOS: dict[tuple[str, str], Literal["odds ratio", "rate ratio", "ratio of means"]] = {
    ("binomial", "logit"): "odds ratio",
    ("poisson", "log"): "rate ratio",
    ("negbin", "log"): "rate ratio",
    ("gamma", "log"): "ratio of means",
    ("gaussian", "log"): "ratio of means",
}


def column_sds(design: Design) -> Floats:
    first = design.matrix(slice(0, 1))
    total = squares = np.zeros(len(design.columns))
    for block in row_blocks(design.n_rows, len(design.columns)):
        shifted = design.matrix(block) - first  # so that a large mean cancels nothing
        total, squares = total + shifted.sum(axis=0), squares + np.einsum("ij,ij->j", shifted, shifted)
    return np.sqrt((squares - total**2 / design.n_rows).clip(0) / (design.n_rows - 1))


def readable_columns(design: Design) -> list[bool]:
    """One column of a spline or polynomial means little by itself."""
    readable = [False] * len(design.columns)
    for term, parsed in zip(design.terms, design.formula.terms, strict=True):
        plain = all(part.width == 1 for factor in parsed.factors for part in factor.walk())
        readable[term.columns] = [plain] * (term.columns.stop - term.columns.start)
    return readable


def describe_fit(
    fit: Fit,
    designs: Designs,
    errors: Uncertainty | None,
    dispersion: float | None,
    statsmodels_gap: float | None = None,
) -> ChosenModel:
    design, family, scale = fit.design, fit.outcome.family, fit.outcome.scale
    estimates = fit.coefficients
    std_errors, reach, p_values = np.full((3, len(estimates)), np.nan)
    if errors:
        std_errors[errors.columns] = errors.of(np.eye(len(errors.columns)))
        reach, p_values = std_errors * critical(errors.df), two_sided(estimates / std_errors, errors.df)
    numbers = np.column_stack([estimates, std_errors, estimates - reach, estimates + reach, p_values])
    coefficients = [
        Coefficient(
            term=term,
            **dict(zip(("estimate", "std_error", "low", "high", "p_value"), map(finite, row), strict=True)),
            column_sd=sd,
            readable=readable,
        )
        for term, row, sd, readable in zip(
            design.columns,
            numbers.tolist(),
            column_sds(design).tolist(),
            readable_columns(design),
            strict=True,
        )
    ]
    needed = needed_design(fit, designs)
    return ChosenModel(
        formula=design.formula.text,
        origin=fit.origin,
        family=family.name,
        link=family.link.name,
        theta=finite(fit.theta),
        dispersion=None if family.discrete else dispersion,
        errors=errors.kind if errors else "none",
        ratio=_RATIOS.get((family.name, family.link.name)),
        coefficients=coefficients,
        reference_levels=design.reference_levels,
        back_transform=scale and BackTransform(**scale._asdict(), correction=fit.outcome.correction(fit.eta)),
        statsmodels_gap=statsmodels_gap,
        separated=fit.separated,
        aliases=aliases(fit),
        blueprint=needed.blueprint,
        built_columns=None if needed is design else list(needed.columns),
    )
