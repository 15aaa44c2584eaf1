"""Tables of scores, and a short way to run `discover` on one."""

import numpy as np

import bmt_gym


def scores(threshold=0.5, **more):
    return bmt_gym.Assumptions(threshold=threshold, **{"bounds": (0, 1), "epsilon": 0} | more)


def table(means, size, seed=0, difficulty=2.0):
    """Each row has just its mean, and the rows find the same items hard."""
    rng = np.random.default_rng(seed)
    ease = difficulty * rng.standard_normal(size) + rng.logistic(size=(len(means), size))
    return 1.0 * ((-ease).argsort().argsort() < np.round(size * np.array(means))[:, None])


def run(cells, stated=None, measure=None, **options):
    options = {"budget": cells.size, "progress": False, "items": range(cells.shape[1])} | options
    measure = measure or (lambda arm, item: cells[arm, item])
    return bmt_gym.discover(measure, range(len(cells)), stated or scores(), **options)


def asked(result):
    return result.calls.drop(columns=["seconds", "attempts"]).to_csv()
