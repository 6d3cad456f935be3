"""Two simulated genomics studies, each of 100 patients and 20,000 genes.

The genes are the same in both: each follows one of four pathways weakly, and is mostly noise. In the sparse
study three genes decide the outcome, so a lasso should win. In the dense study every gene of two pathways
adds a little. No handful of genes can stand in for them, while a ridge averages thousands, so it should win.

    python examples/genomics.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import selreport as sr

PATIENTS, GENES, PATHWAYS = 100, 20_000, 4
DRIVERS = {"gene_00007": 1.0, "gene_04242": -1.0, "gene_15001": 1.0}
MODELS = {"lasso": sr.Lasso("outcome ~ ."), "ridge": sr.Ridge("outcome ~ .")}


def simulate(study, seed=1):
    random = np.random.default_rng(seed)
    pathway = np.arange(GENES) % PATHWAYS
    activity = random.normal(size=(PATIENTS, PATHWAYS))
    expression = 0.25 * activity[:, pathway] + random.normal(size=(PATIENTS, GENES))
    genes = pd.DataFrame(expression, columns=[f"gene_{number:05}" for number in range(GENES)])
    if study == "sparse":
        signal = genes[list(DRIVERS)].to_numpy() @ list(DRIVERS.values())
    else:
        signal = expression @ np.array([1, -1, 0, 0])[pathway]
    outcome = signal / signal.std() + 0.35 * random.normal(size=PATIENTS)
    return pd.concat([pd.DataFrame({"outcome": outcome}), genes], axis=1)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for study in ("sparse", "dense"):
        genes = simulate(study)
        defense = sr.defend(genes, MODELS, title=f"A simulated genomics study: {study} effects")
        defense.save(report := folder / f"{study}.html")
        conclusion = defense.record.choice.sparsity.points_to
        print(
            f"{study}: {defense.selected} is selected, and the evidence points to {conclusion}. See {report}"
        )
    return defense, genes


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "reports"))
