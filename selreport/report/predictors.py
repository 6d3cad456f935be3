"""A joint model's coefficients, by the linear predictor that they belong to."""

from typing import Any

from selreport.record.model import ChosenModel

MOST_ROWS = 200  # in the table; the other estimates are listed below it
_NO_EVENT = 100  # the log baseline of a stratum without an event lies over this far below the highest


def linear_predictors(model: ChosenModel) -> list[dict[str, Any]]:
    """`rows` and `others` pair each coefficient with its column. A baseline of None has had no event."""
    second, found = model.second, []
    sides = {
        None: ([""], []),
        "first": (model.built_columns or [], model.blueprint.offsets),
        "second": (second.columns, second.blueprint.offsets) if second else ([], []),
    }
    most = max(5, MOST_ROWS // max(1, sum(one.side is not None for one in model.predictors)))
    for one in model.predictors:
        columns, offsets = sides[one.side]
        own = [row for row in model.coefficients if row.predictor == one.name]
        # Where cut-points or a baseline stand in for the intercept, it is not listed.
        rows = list(zip(columns[len(columns) - len(own) :], own, strict=True))
        others = []
        if len(model.coefficients) > MOST_ROWS and len(rows) > most:
            rows.sort(key=lambda pair: -abs((pair[1].estimate or 0) * pair[1].column_sd))
            rows, others = rows[:most], rows[most:]
        baselines = []
        if not own and one.side != "first":
            empty = {alias.term for alias in second.aliases} if second else set()
            highest = max(filter(None, one.weights), default=0)
            baselines = [
                (column, None if value < highest - _NO_EVENT else value)
                for column, value in zip(columns, one.weights, strict=True)
                if column not in empty
            ]
        found.append(
            {
                "name": one.name,
                "constant": one.side is None,
                "offsets": offsets if one.offset else [],
                "rows": rows,
                "others": others,
                "baselines": baselines,
            }
        )
    return found
