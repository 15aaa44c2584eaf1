"""Chooses the constants in bmt_gym/evidence/prospects.py, from simulated screens alone.

Each screen is read in full, and again with arms dropped between blocks. The cheapest rule that
keeps enough of the full screen's discoveries wins, and is judged on new screens. Some
screens are a few plates, some are long, and some are long with weak blocks. It takes two minutes.
"""

import itertools

import numpy as np

from bmt_gym.evidence.prospects import FEW_CONTROLS, by_evidence, promising_level
from bmt_gym.evidence.ranks import RankEvidence
from bmt_gym.fdr.rules import make_rule

from .simulated_screens import FDR, draw_family, entries

ARMS, PLATES, SCREENS = 1000, 4, {"plates": 150, "long": 60, "weak": 60}
RULE = make_rule("closed-e-bh")


def screens(seed, kind):
    """For each screen that finds something, every arm's log e-value after each block."""
    rng = np.random.default_rng(seed)
    for _ in range(SCREENS[kind]):
        family, is_binary = draw_family(rng, kind), False
        if kind != "plates":
            times, is_binary = int(rng.choice([1, 3, 8])), rng.random() < 0.5
            effect = family.effect / np.sqrt(times)
            family = family._replace(blocks=times * family.blocks, effect=effect)
        if kind == "weak" and family.controls >= FEW_CONTROLS and not is_binary:
            continue
        read = np.sign if is_binary else np.asarray
        values, hits = family.noise(rng, ARMS, family.blocks, family.repeats), family.hit_share
        values[: int(ARMS * hits)] += family.effects(rng, int(ARMS * hits))
        path = np.zeros((family.blocks, ARMS))
        for plate in range(PLATES):
            evidence = RankEvidence(ARMS // PLATES)
            for block in range(family.blocks):
                controls = read(family.noise(rng, 1, family.controls))
                evidence.add(*entries(read(values[plate::PLATES, block : block + 1]), controls))
                path[block, plate::PLATES] = evidence.log_e
        if RULE.apply(path[-1], FDR).sum() >= 5:
            yield path


def hopeless_level(blocks_left, level):
    return level


def outcome(paths, level, constants):
    """The mean shares of the discoveries kept, and of the wells used."""
    shares = []
    for path in paths:
        last, arms = np.zeros(ARMS, int), np.arange(ARMS)
        for left in range(len(path) - 1, 0, -1):
            log_e = path[last, arms]
            last[by_evidence(log_e, RULE.apply(log_e, FDR), level(left, **constants))] += 1
        found, full = RULE.apply(path[last, arms], FDR), RULE.apply(path[-1], FDR)
        shares.append(((found & full).sum() / full.sum(), (last.mean() + 1) / len(path)))
    return np.mean(shares, axis=0)


if __name__ == "__main__":
    known, new = ({kind: [*screens(seed, kind)] for kind in SCREENS} for seed in (0, 1))
    bases, levels = [0.15, 0.2, 0.25, 0.3, 0.4, 0.5], [0.01, 0.02, 0.03, 0.05, 0.1, 0.2]
    for level, kind, least_kept, grid in (
        (hopeless_level, "plates", 0.995, {"level": levels}),
        (hopeless_level, "weak", 0.97, {"level": levels}),
        (promising_level, "plates", 0.93, {"base": bases, "urgency": [3, 10, 30, 100]}),
        (promising_level, "long", 0.97, {"floor": [0.03, 0.05, 0.07, 0.1, 0.2, 1]}),
    ):
        tried = [dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values())]
        results = [outcome(known[kind], level, constants) for constants in tried]
        best = tried[np.argmin([used if kept >= least_kept else 1 for kept, used in results])]
        kept, used = outcome(new[kind], level, best)
        print(f"{level.__name__}, {kind}: {best} keeps {kept:.1%} from {used:.1%} of new wells")
