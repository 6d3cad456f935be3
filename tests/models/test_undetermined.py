"""Directions without information, against planted ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from selreport.models.glm.undetermined import null_spaces


@pytest.mark.parametrize("seed", range(20))
def test_planted_null_spaces_are_found_beside_weak_directions(seed):
    rng = np.random.default_rng(seed)
    width = rng.choice([1, 3, 20, 90])
    planted, hessians = {}, []
    for place in range(6):
        axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
        missing = rng.integers(width + 1) if place % 3 else 0
        values = np.where(
            rng.random(width) < 0.1, 10 ** rng.uniform(-9, -3, width), rng.uniform(0.1, 1, width)
        )
        values[:missing] = 0
        hessians.append((axes * values) @ axes.T * (1e10 if place == 5 and missing < width else 1))
        if missing:
            planted[place] = axes[:, :missing]
    found = null_spaces(np.array(hessians))
    assert found.keys() == planted.keys()
    for place, null in found.items():
        assert_allclose(null @ null.T, planted[place] @ planted[place].T, atol=1e-5)
