"""The suite's picture and tables for the manual: `python scripts/suite_figures.py OUT [DATA]`.

DATA is the folder of the real tables. The runs resume in OUT, which also gets suite.png.
"""

import sys
from pathlib import Path

import bmt_gym
from bmt_gym.io.files import write_png

METHODS = ["adaptive", "learned", "halving", "e-process", "mean-based", "uniform"]
SEED = 2027  # no tuner and no reference has used it


def markdown(table):
    rows = [[table.index.name or "", *table.columns], ["---", *["--:"] * table.shape[1]]]
    for name, row in table.iterrows():
        rows.append([f"`{name}`", *("" if value != value else f"{value:.2f}" for value in row)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(out, data=None):
    results = bmt_gym.run_suite([*METHODS, "t-test"], data=data, seed=SEED, out=out)
    print(results, results.differences, sep="\n")
    write_png(results.figure(), Path(out) / "suite.png")
    tasks = results.tasks.assign(tpr=results.tasks["tpr"].mask(results.tasks["fdr_exceeded"]))
    tprs = tasks.pivot(index="task", columns="method", values="tpr")[[*METHODS, "t-test"]]
    tprs.insert(0, "reference", tasks.groupby("task")["reference"].first())
    print(markdown(tprs), "\nBlank: the FDR was lost, or the method cannot take the task.")
    lead = tprs.drop(columns=["reference", "adaptive"]).sub(tprs["adaptive"], axis=0)
    print(lead[(lead > 0).any(axis=1)].where(lead > 0).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
