"""The loop's figures in docs/your-data.md. Run it as `python -m scripts.plate_figures`."""

import contextlib

import numpy as np

from bmt_gym import ImplausibleAssumptionsError
from tests.analysis import plates

RUNS = 300

if __name__ == "__main__":
    rng = np.random.default_rng(2026)
    for case in plates.CASES:
        rates = []
        for _ in range(RUNS):
            with contextlib.suppress(ImplausibleAssumptionsError):  # a check's false alarm
                rates.append(plates.rates(plates.loop(rng, case)[0]))
        fdr, tpr = np.mean(rates, axis=0)
        print(f"{case}: FDR {fdr:.3f}, TPR {tpr:.3f}, {RUNS - len(rates)} runs stopped by a check")
