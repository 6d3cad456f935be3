"""The bundled example: a simulated, noisy trial of a blood-pressure drug. No real patient is in it."""

from typing import Any

import numpy as np
import pandas as pd

from selreport.study import Model

MODELS = {
    "dose only": Model(
        formula="reduction ~ dose", rationale="The trial's primary question, with no adjustment."
    ),
    "lean": Model(
        formula="reduction ~ dose + baseline", rationale="Higher starting pressure leaves more room to fall."
    ),
    "clinical": Model(
        formula="reduction ~ dose + baseline + age + bmi + smoker",
        rationale="Adds the risk factors that any clinic records.",
    ),
    "everything": Model(
        formula="reduction ~ dose + baseline + age + bmi + smoker + sex + site + biomarker",
        rationale="Every recorded variable, including the costly assay.",
    ),
    "flexible": Model(
        formula="reduction ~ ns(dose, 3) * smoker + ns(baseline, 3) + age + bmi + sex + site + biomarker",
        rationale="Lets the dose response bend, and differ for smokers.",
    ),
}

OPTIONS: dict[str, Any] = {
    "title": "Blood-pressure response in a simulated trial",
    "purpose": "Predict a patient's fall in systolic pressure after twelve weeks. The data are simulated.",
    "labels": {
        "reduction": ("fall in systolic pressure", "mmHg"),
        "dose": ("dose", "mg"),
        "baseline": ("baseline pressure", "mmHg"),
        "age": ("age", "years"),
        "bmi": ("BMI", "kg/m²"),
    },
    "costs": {"baseline": 5, "bmi": 2, "biomarker": 180},
    "segments": ["site", "sex"],
}


def simulated_trial(patients: int = 240, seed: int = 0) -> pd.DataFrame:
    """Two strong effects and three weak ones: cross-validation wants the weak ones, and BIC does not."""
    rng = np.random.default_rng(seed)
    trial = pd.DataFrame(
        {
            "dose": rng.choice([0, 5, 10, 20, 30, 40], patients),
            "baseline": rng.normal(155, 12, patients).round(),
            "age": rng.normal(58, 10, patients).round(),
            "bmi": rng.normal(28, 4, patients).round(1),
            "smoker": np.where(rng.random(patients) < 0.3, "yes", "no"),
            "sex": rng.choice(["female", "male"], patients),
            "site": rng.choice(["east", "north", "south", "west"], patients),
            "biomarker": rng.lognormal(1, 0.4, patients).round(2),
        },
        index=pd.RangeIndex(1, patients + 1),
    )
    strong = 3 + 0.35 * trial.dose + 0.3 * (trial.baseline - 155)
    weak = -0.09 * (trial.age - 58) - 0.22 * (trial.bmi - 28) - 2.0 * (trial.smoker == "yes")
    return trial.assign(reduction=(strong + weak + rng.normal(0, 8, patients)).round(1))
