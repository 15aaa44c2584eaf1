"""Chooses the constants in bmt_gym/evidence/prospects.py, from simulated screens alone.

Each screen is read in full, and again with arms dropped between blocks. The cheapest rule that
keeps enough of the full screen's discoveries wins, and is judged on new screens. It takes a minute.
"""

import functools
import itertools

import numpy as np

from bmt_gym.evidence.prospects import by_promise, promising_level
from bmt_gym.evidence.ranks import RankEvidence
from bmt_gym.fdr.rules import make_rule

from .simulated_screens import FDR, draw_family, entries

ARMS, PLATES, SCREENS = 1000, 4, 150
KEPT_BY_PROMISING, KEPT_BY_HOPELESS = 0.93, 0.995
RULE = make_rule("closed-e-bh")


def screens(seed):
    """For each screen that finds something, every arm's log e-value after each block."""
    rng = np.random.default_rng(seed)
    for _ in range(SCREENS):
        family = draw_family(rng, "plates")
        values, hits = family.noise(rng, ARMS, family.blocks, family.repeats), family.hit_share
        values[: int(ARMS * hits)] += family.effects(rng, int(ARMS * hits))
        path = np.zeros((family.blocks, ARMS))
        for plate in range(PLATES):
            evidence = RankEvidence(ARMS // PLATES)
            for block in range(family.blocks):
                controls = family.noise(rng, 1, family.controls)
                evidence.add(*entries(values[plate::PLATES, block : block + 1], controls))
                path[block, plate::PLATES] = evidence.log_e
        if RULE.apply(path[-1], FDR).sum() >= 5:
            yield path


def outcome(paths, level):
    """The mean shares of the discoveries kept, and of the wells used."""
    shares = []
    for path in paths:
        last, arms = np.zeros(ARMS, int), np.arange(ARMS)
        for left in range(len(path) - 1, 0, -1):
            log_e = path[last, arms]
            last[by_promise(log_e, RULE.apply(log_e, FDR), level(left))] += 1
        found, full = RULE.apply(path[last, arms], FDR), RULE.apply(path[-1], FDR)
        shares.append(((found & full).sum() / full.sum(), (last.mean() + 1) / len(path)))
    return np.mean(shares, axis=0)


if __name__ == "__main__":
    known, new = list(screens(0)), list(screens(1))
    for name, least_kept, bases, hastes in (
        ("HOPELESS", KEPT_BY_HOPELESS, [0.02, 0.05, 0.1, 0.2], [1]),
        ("BASE, HASTE", KEPT_BY_PROMISING, [0.15, 0.2, 0.25, 0.3, 0.4, 0.5], [3, 10, 30, 100]),
    ):
        levels = [
            functools.partial(promising_level, base=base, haste=haste)
            for base, haste in itertools.product(bases, hastes)
        ]
        results = {level: outcome(known, level) for level in levels}
        allowed = [level for level in levels if results[level][0] >= least_kept]
        best = min(allowed, key=lambda level: results[level][1])
        kept, used = outcome(new, best)
        print(f"{name}: {best.keywords} keeps {kept:.1%} from {used:.1%} of the wells, if new")
