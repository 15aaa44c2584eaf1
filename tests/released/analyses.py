"""The tables of the `analyze --out` folders here: each, the rows that 0.2.0 saw, and the options.

Only the folders' hidden files and analysis.csv are kept, for size.
"""

import numpy as np
import pandas as pd

_plate, _well = np.indices((3, 12)).reshape(2, -1)
_arms = np.array([*"abcdefgh", *["DMSO", "water"] * 2])[_well]
_SCREEN = pd.DataFrame({"plate": _plate, "arm": _arms, "y": np.sin(np.arange(36.0) ** 2)})
_TESTS = pd.DataFrame(
    {"test": [*"aabbcc"], "arm": ["old", "new"] * 3, "s": range(90, 96), "n": 999}
)
_CLICKS = {"control": "old", "successes": "s", "trials": "n", "epsilon": 0}

STUDIES = {
    "means": (_SCREEN, 24, {"value": "y", "threshold": 0, "sigma": 1, "epsilon": 0}),
    "ranks": (
        _SCREEN,
        24,
        {"value": "y", "control": ["DMSO", "water"], "ranks": True, "block": "plate"},
    ),
    "experiments": (_TESTS, 4, _CLICKS | {"experiment": "test"}),
}
