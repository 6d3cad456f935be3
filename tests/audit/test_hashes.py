import hashlib
import struct

import numpy as np
import pandas as pd

from selreport.audit.hashes import column_digest, folds_digest


def test_numbers_are_hashed_as_documented():
    expected = hashlib.sha256(b"numbers\n" + struct.pack("<3d", 1.5, 0, float("nan"))).hexdigest()
    assert column_digest(np.array([1.5, 0.0, np.nan])) == expected
    assert column_digest(np.array([1.5, 9, -0.0, 9, -np.nan], ">f8")[::2]) == expected
    assert column_digest(np.array([np.nextafter(1.5, 2), 0.0, np.nan])) != expected


def test_categories_are_hashed_by_their_used_levels_in_order():
    expected = hashlib.sha256(b'["a", "b"]\n' + struct.pack("<3i", 1, 0, -1)).hexdigest()
    assert column_digest(pd.Categorical(["b", "a", None], ["a", "unused", "b"])) == expected
    assert column_digest(pd.Categorical(["b", "a", None], ["b", "a"])) != expected


def test_storage_does_not_matter():
    dates, folds = np.array(["2020-01-02", "NaT"], "M8[us]"), np.array([[0, 1, -1], [1, 0, -1]])
    assert column_digest(dates) == column_digest(dates.astype("M8[ns]"))
    assert folds_digest(folds) == folds_digest(np.asfortranarray(folds, np.int8)) != folds_digest(folds[::-1])
