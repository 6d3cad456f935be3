"""Survival after a simulated cancer trial: a treatment's hazard ratio, with curves and numbers at risk.

No real patient is in the data. Patients enter over three years, and follow-up ends in the fifth. The
treatment multiplies the hazard by 0.65, and each kind of tumour has its own baseline hazard.

    python examples/survival.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import selreport as sr

MODELS = {
    "unadjusted": sr.Model(
        "Surv(months, died) ~ arm", rationale="The comparison that randomisation protects."
    ),
    "adjusted": sr.Model(
        "Surv(months, died) ~ arm + age + stage + strata(tumour)",
        rationale="Known prognostic factors. One kind of tumour kills early and the other late.",
    ),
}


def simulated_patients(count=600):
    rng = np.random.default_rng(4)
    patients = pd.DataFrame(
        {
            "arm": rng.choice(["control", "treated"], count),
            "age": rng.normal(63, 9, count).round(),
            "stage": rng.choice(["II", "III", "IV"], count, p=[0.3, 0.45, 0.25]),
            "tumour": rng.choice(["diffuse", "nodular"], count),
        }
    )
    hazard = np.where(patients.arm == "treated", 0.65, 1) * np.exp(0.03 * (patients.age - 63))
    hazard *= patients.stage.map({"II": 1, "III": 1.6, "IV": 2.8})
    death = 48 * (rng.exponential(size=count) / hazard) ** np.where(patients.tumour == "diffuse", 1.2, 0.55)
    last_seen = np.minimum(rng.uniform(24, 60, count), rng.exponential(200, count))
    return patients.assign(months=np.minimum(death, last_seen).round(1), died=(death <= last_seen) * 1)


def main(folder):
    patients = simulated_patients()
    defense = sr.defend(
        patients,
        MODELS,
        exposure="arm",
        horizon=24,
        labels={"months": ("time from randomisation", "months"), "age": ("age", "years")},
        title="Overall survival in a simulated cancer trial",
        purpose="Estimate the treatment's effect on survival. The data are simulated.",
    )
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{defense.selected}: {defense.verdict}. See {defense.save(folder / 'survival.pdf')}")
    return defense, patients


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "reports"))
