"""The tables of what bin(), lump() and woe() learned."""

from typing import Any

from selreport.formula.binning import OTHER, bin_names
from selreport.formula.definitions import Definition
from selreport.formula.gaps import GAP

KINDS = ("bins", "lumped", "evidence")
MOST_LINES = 400  # the record holds any term that is left out


def preparation(definitions: list[Definition]) -> dict[str, Any]:
    """By kind, with the number of terms for which there is `no_room`."""
    found: dict[str, Any] = {kind: [] for kind in KINDS} | {"no_room": 0}
    room = MOST_LINES
    for one in definitions:
        state = one.state
        names = bin_names(state["cuts"]) if "cuts" in state else [*state["levels"], OTHER]
        if len(names) > room:
            found["no_room"] += 1
            continue
        room -= len(names)
        facts = _evidence(one, [*names, GAP]) if one.kind == "evidence" else state
        found[one.kind].append({"name": one.name, **facts})
    return found


def _evidence(one: Definition, names: list[str]) -> dict[str, Any]:
    state, lines = one.state, []
    all_with, all_without = sum(state["with"]), sum(state["without"])
    columns = (state[key] for key in ("trials", "events", "with", "without", "weights"))
    for name, trials, events, with_event, without, weight in zip(names, *columns, strict=True):
        if trials:
            lines.append(
                {
                    "name": name,
                    "trials": trials,
                    "events": events,
                    "rate": with_event / (with_event + without),
                    "weight": weight,
                    "value": abs((with_event / all_with - without / all_without) * weight),
                    "adjusted": bool(weight) and not (with_event and without),
                }
            )
    # Without any association the information value is about a chi-square times 1 / events + 1 / non-events.
    events, trials = sum(state["events"]), sum(state["trials"])
    chance = max(state["tried"][0] - 1, 0) * (1 / events + 1 / (trials - events))
    return {
        "lines": lines,
        "value": sum(line["value"] for line in lines),
        "chance": chance,
        "factor": "levels" in state,
    }
