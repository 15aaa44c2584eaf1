"""The simulated figures of docs/your-data.md. Run it as `python -m scripts.plate_figures`."""

import numpy as np

from tests.analysis import plates
from tests.analysis.test_plausibility import NOISE, as_table, readings

RUNS = 300


def main() -> None:
    rng, valid = np.random.default_rng(2026), []
    for case in plates.CASES:
        runs = [plates.loop(rng, case) for _ in range(RUNS)]
        fdr, tpr = np.mean([plates.rates(result) for result, _ in runs], axis=0)
        print(f"{case}: FDR {fdr:.3f}, TPR {tpr:.3f}")
        tables = [plates.with_ordinary_columns(table) for _, table in runs]
        valid += [plates.is_refused(table) for table in tables]
        valid += [plates.is_refused(table.drop(columns="plate")) for table in tables]
    for _ in range(RUNS):
        valid.append(plates.is_refused(plates.with_ordinary_columns(plates.two_stages(rng, 400))))
        for noise in NOISE:
            valid += [
                plates.is_refused(as_table(readings(rng, noise, s))) for s in ((20, 2), (5, 200))
            ]
    print(f"valid files refused: {sum(valid)} of {len(valid)}")
    for rows, sigma, rate in (
        (2, 2, 0.05),
        (2, 3, 0.05),
        (5, 1.5, 0.05),
        (5, 2, 0.05),
        (5, 1, 0.1),
    ):
        tables = [as_table(readings(rng, "normal", (384, rows), sigma, rate)) for _ in range(100)]
        print(f"{rows} rows, σ = {sigma}, ε = {rate}: {sum(map(plates.is_refused, tables))}%")
    for shared in (0.2, 0.4):
        tables = [plates.guides(rng, 100, 4, 3, shared) for _ in range(100)]
        print(f"guides sharing {shared}: {sum(map(plates.is_refused, tables))}%")


if __name__ == "__main__":
    main()
