"""A statsmodels formula model, or its fitted result, as a candidate's formula, family and link.

Only attributes are read. Whatever those three do not carry would be lost in silence, so it is refused.
"""

from typing import Any, NoReturn, get_args

from selreport.errors import StudyError
from selreport.study.options import FamilyName, LinkName

_MODELS = {
    "OLS": ("gaussian", "identity"),
    "WLS": ("gaussian", "identity"),
    "Logit": ("binomial", "logit"),
    "Probit": ("binomial", "probit"),
    "Poisson": ("poisson", "log"),
    "NegativeBinomial": ("negbin", "log"),
}
_OUR_NAMES = {"negativebinomial": "negbin", "inversepower": "inverse"}
_WEIGHTS = {"weights": "weights", "var_weights": "weights", "freq_weights": "frequency"}
_OFFSETS = {"offset": "offset(column)", "exposure": "offset(log(column))"}
_PARAMETERS = {"alpha": "which estimates it", "var_power": "and the option 'power'"}


def is_statsmodels(entry: object) -> bool:
    return any(kind.__module__.startswith("statsmodels.") for kind in type(entry).__mro__)


def read_statsmodels(entry: Any) -> dict[str, str]:
    model = getattr(entry, "model", entry)
    family, link = _family_and_link(model)
    if getattr(model, "formula", None) is None or model.exog is None:
        _refuse("was not made from a formula, or has had its data removed", "such as 'y ~ x'")
    for name, option in _WEIGHTS.items():
        if name == "weights" and _name(model) == "GLM":  # the working weights of its last iteration
            continue
        if (weights := getattr(model, name, None)) is not None and (weights != 1).any():
            _refuse(f"has {name}", f"and name their column in the option {option!r}")
    for name, term in _OFFSETS.items():
        if getattr(model, name, None) is not None:
            _refuse(f"has an {name}", f"with {term} added")
    if model is not entry:
        _require_plain_fit(entry, family)
    return {"formula": f"{_response(model, family)} ~ {_terms(model)}", "family": family, "link": link}


def rows_given(entry: Any) -> int | None:
    """The rows of the frame that a model was made from, which are all that is left of `subset`."""
    frame = getattr(entry, "model", entry).data.frame
    return len(frame) if hasattr(frame, "loc") else None


def _refuse(fault: str, way_out: str) -> NoReturn:
    raise StudyError(
        f"This statsmodels model {fault}, and only a formula, a family and a link are taken over. "
        f"Give its formula as text, {way_out}."
    )


def _name(part: object) -> str:
    """Its class's name. A user's subclass could do anything, so it gets a name that matches none."""
    kind = type(part)
    return kind.__name__ if kind.__module__.startswith("statsmodels.") else f"custom {kind.__name__}"


def _family_and_link(model: Any) -> tuple[str, str]:
    kind = _name(model)
    if (method := getattr(model, "loglike_method", "nb2")) != "nb2":
        _refuse(f"has the variance {method!r}", "with family='negbin', whose variance is 'nb2'")
    if kind in _MODELS:
        return _MODELS[kind]
    if kind != "GLM":
        _refuse(
            f"is of the kind {kind}",
            "with random effects written as (1 | g), or with the option 'group' to declare groups",
        )
    spelt = (_name(part).lower().replace("_", "") for part in (model.family, model.family.link))
    family, link = (_OUR_NAMES.get(name, name) for name in spelt)
    for what, name, known in (("family", family, get_args(FamilyName)), ("link", link, get_args(LinkName))):
        if name not in known:
            _refuse(f"has the {what} {name!r}, which selreport lacks", f"with a {what} of {', '.join(known)}")
    for parameter, way_out in _PARAMETERS.items():
        if hasattr(model.family, parameter):
            _refuse(f"holds {parameter} fixed", f"with family={family!r}, {way_out}")
    return family, link


def _require_plain_fit(result: Any, family: str) -> None:
    if _name(result).startswith(("Regularized", "L1")) or getattr(result, "regularized", False):
        _refuse("was fitted with a penalty", "inside sr.Lasso(), sr.Ridge() or sr.ElasticNet()")
    if hasattr(result, "constraints"):
        _refuse("was fitted under constraints", "with a fixed coefficient written as an offset()")
    if result.cov_type != "nonrobust":
        _refuse(
            f"was fitted with cov_type={result.cov_type!r}",
            "or pass its .model: the checks, and the options 'group' and 'time', choose the standard errors",
        )
    if family in ("binomial", "poisson") and result.scale != 1:
        _refuse("was fitted with a free scale", "or pass its .model: the dispersion check then judges it")


def _response(model: Any, family: str) -> str:
    """The left side as statsmodels read it: there `y - z` is y, and `s + f` is two columns."""
    names = list(model.data.orig_endog.columns)
    if family == "binomial" and names[0].endswith("]"):
        _refuse(f"models the first level, {names[0]}", "and name the level to model in the option 'event'")
    if family == "binomial" and len(names) == 2:
        return f"cbind({names[0]}, {names[1]})"
    if len(names) > 1:
        _refuse(f"has {len(names)} columns as its response", "with one response")
    if family == "binomial" and not set(model.endog) <= {0, 1}:
        _refuse("has a response other than 0 and 1", "with cbind(successes, failures) on the left")
    return str(names[0])


def _terms(model: Any) -> str:
    """The right side as statsmodels read it, which lacks the terms in `drop_cols`."""
    design = getattr(model.data, "model_spec", None) or model.data.design_info  # renamed in 0.15
    if len(design.column_names) != model.exog.shape[1]:
        _refuse("drops some columns of a term", "with the terms to keep")
    terms = getattr(design, "term_names", None) or list(map(str, design.terms))  # patsy's, or formulaic's
    slopes = [term for term in terms if term not in ("Intercept", "1")]
    return " + ".join(["0", *slopes] if slopes == terms else slopes) or "1"
