"""Short ways from a frame and a formula to its design, and a simulated frame."""

import numpy as np
import pandas as pd

from selreport.data import open_table
from selreport.formula import Designs, apply_blueprint, parse_formula
from selreport.record.blueprint import Blueprint
from selreport.study.reading import ReadingOptions


def simulated(n=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.gamma(3, size=n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 5, n),
            "k": rng.integers(1, 5, n),
            "g": rng.permutation(np.resize(["a", "b", "c"], n)),
            "h": rng.permutation(np.resize(["u", "v"], n)),
        }
    )


FRAME = simulated()


def table_of(frame):
    return open_table(frame, ReadingOptions())


def columns_of(frame):
    return table_of(frame).columns(list(frame))


def parse(text, frame=FRAME, **settings):
    return parse_formula(text, table_of(frame), **settings)


def build(text, frame=FRAME, **settings):
    return Designs(columns_of(frame), frame.index).build(parse(text, frame, **settings))


def predict(design, frame, **settings):
    """Through JSON, as from a saved record."""
    blueprint = Blueprint.model_validate_json(design.blueprint.model_dump_json())
    return apply_blueprint(blueprint, columns_of(frame), frame.index, **settings)
