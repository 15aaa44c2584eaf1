"""The loop's figures in docs/your-data.md. Run it as `python -m scripts.plate_figures`."""

import numpy as np

from tests.analysis import plates

RUNS = 300

if __name__ == "__main__":
    rng = np.random.default_rng(2026)
    for case in plates.CASES:
        rates = [plates.rates(plates.loop(rng, case)[0]) for _ in range(RUNS)]
        print("{}: FDR {:.3f}, TPR {:.3f}".format(case, *np.mean(rates, axis=0)))
