import math

import pandas as pd

from terrarium.stats.scaling import scale_score


def test_floats_and_series_are_scaled_identically():
    scores, lows, highs = [2.0, 0.1, 9.0], [2.0, 0.7, 0.0], [6.0, -0.2, 3.0]
    expected = list(map(scale_score, scores, lows, highs))
    assert (expected[0], expected[2]) == (0, 300)
    assert scale_score(pd.Series(scores), pd.Series(lows), pd.Series(highs)).tolist() == expected


def test_missing_anchors_give_nan():
    assert math.isnan(scale_score(1.0, math.nan, math.nan))
