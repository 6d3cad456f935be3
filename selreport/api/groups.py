"""A mixed model's variances, as a table."""

import numpy as np
import pandas as pd

from selreport.errors import SelreportError
from selreport.record.groups import VarianceComponent
from selreport.record.model import ChosenModel


def require_mixed(model: ChosenModel, selected: str) -> None:
    if not model.random:
        raise SelreportError(
            f"The selected model, {selected!r}, has no random effects. To defend one that has, name it with "
            "'choose', or set goal = 'explanation' or predict_for = 'known-groups'."
        )


def components_table(components: list[VarianceComponent], residual: float | None) -> pd.DataFrame:
    rows = [
        {"grouping": one.grouping, "term": one.term, "variance": one.variance, "sd": np.sqrt(one.variance)}
        | {f"corr({other})": np.nan if value is None else value for other, value in one.correlations.items()}
        for one in components
    ]
    if residual is not None:
        rows.append({"grouping": "Residual", "term": "", "variance": residual, "sd": np.sqrt(residual)})
    return pd.DataFrame(rows)
