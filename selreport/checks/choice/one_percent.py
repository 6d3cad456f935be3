"""Does the choice change with 1% of the data?"""

from selreport.checks.choice.selection_stability import no_choice
from selreport.checks.finding import finding, not_assessed
from selreport.checks.inputs import Case
from selreport.findings.perturbation import Picks
from selreport.numbers import counted, percent
from selreport.record.findings import Check

RUNS = 40
CAUTION = 0.1  # of the runs; never a failure, since any close contest on few rows does this


def check_one_percent(pick: Case, runs: Picks | None) -> Check:
    """`pick` is the rule's own, whichever model is defended."""
    if runs is None:
        return not_assessed("one-percent", no_choice(pick))
    changed, different = 1 - runs.share(pick), runs.different(pick)
    removal = f"a random {percent(runs.removed)} of the {pick.units.kind}s"
    tries = counted(len(runs.picks), "run")
    if different >= CAUTION:
        message = (
            f"Without {removal}, the rule picked a materially different model in {percent(different)} of "
            f"{tries}."
        )
    elif changed:
        material = (
            f"materially so in {percent(different)}"
            if different
            else "never to one that predicts materially differently"
        )
        message = f"without {removal}, the pick changed in {percent(changed)} of {tries}, {material}."
    else:
        message = f"without {removal}, the pick was the same in all {tries}."
    return finding(
        "one-percent",
        "pass" if different < CAUTION else "caution",
        message,
        "Treat the leading candidates as tied, and choose between them on subject knowledge or cost.",
        effect=("share of runs with a different model", different),
    )
