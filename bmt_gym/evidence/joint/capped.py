"""The joint test for a bounded moment, with or without corruption."""

from typing import NamedTuple

import numpy as np

from ...assumptions import NoiseAssumptions
from ...jit import Callback, Floats, Records, bind, records, struct
from ..bets import Bets, Model, capped_bets, factor
from ..design import design_capped
from ..estimates import Inliers
from ..products import Products, Samples
from ..scaling import FINITE, standardised
from .lattice import Lattice, cell_width
from .mixing import ARM, STAKES, Mixer, Prior

_IDLE = Bets(*np.array([[0.0], [1], [0], [0], [1], [1], [0]]))
_FLOOR, _CAP = 0.05, 1e15  # of the bets for clean data
_FEW = 16  # so many samples are multiplied out anew faster than logarithms are taken
_ROWS_A_SLOT, _MOST_ROWS = 64, 2**15  # powers of two, as the number of rows must be

_SLOT = records(
    entries=np.int64,
    serial=np.int64,  # tells its rows in the memo from those of other slots, and of earlier runs
    chords=np.float64,  # the samples' weight; within a cell, a chord stands in for each
    gathered=np.float64,  # the weight of those that were split between two points of the lattice
    location=np.float64,  # these two are for `Inliers`, and say only where a search starts
    support=np.int64,
    weighted=np.bool_,  # whether any sample has a weight other than 1
)
_TERMS = records(log_floor=np.float64, log_cap=np.float64, sag=np.float64)
_TAG = records(serial=np.int64, mean=np.float64, entries=np.int64)


@struct
class Capped(NamedTuple):
    """The bets of `capped_bets`, on the arm's values and on the control's mirrored ones.

    Their log wealth is monotone in θ but not convex. It is computed on a lattice, and bounded
    between the lattice's points. See `Lattice`.

    Values, means and margins are in units of `scale`.
    """

    values: Samples
    weights: Samples
    slots: Records
    tags: Records  # a memo of log wealths, so that only new samples cost anything
    memo: Floats
    products: Products
    terms: Records  # one for each bet
    ends: Floats  # see `Lattice`
    mixer: Mixer
    inliers: Inliers
    scale: float
    cell: float  # the width of one on the lattice
    search: Callback = Callback(0)  # to `_search`

    @classmethod
    def of(cls, assumptions: NoiseAssumptions, slots: int, prior: Prior) -> "Capped":
        moment, epsilon = assumptions.moment, assumptions.epsilon
        bets, weights = design_joint(Model(moment, epsilon, assumptions.peeking), prior)
        bets = Bets(*np.array(bets)[:, :-1])  # the idle bet's log wealth stays 0
        cell, n_bets = cell_width(moment), bets.cap.size
        terms = np.zeros(n_bets, _TERMS)
        terms["log_floor"], terms["log_cap"] = np.log([bets.floor, bets.cap])
        terms["sag"] = _sags(bets, moment, cell)
        state = np.zeros(slots, _SLOT)
        rows = min(_ROWS_A_SLOT << (slots + 3).bit_length(), _MOST_ROWS)
        state["serial"] = 1 + np.arange(slots)
        return cls(
            Samples.of(slots),
            Samples.of(slots),
            state,
            np.zeros(rows, _TAG),
            np.zeros((rows, n_bets)),
            Products.of(bets, moment),
            terms,
            np.zeros((2, 2, n_bets)),
            Mixer.of(weights, prior),
            Inliers.of(assumptions.at(0.0, bounds=None, sigma=assumptions.scale)),
            assumptions.scale,
            cell,
        )._with_search()

    def with_room(self, samples: int) -> "Capped":
        if (values := self.values.with_room(samples)) is self.values:
            return self
        return self._replace(values=values, weights=self.weights.with_room(samples))._with_search()

    def _with_search(self) -> "Capped":
        """The search is long, so it is compiled once, and not into each loop that calls it."""
        return self._replace(search=Callback.to(bind(_search, self._replace(search=Callback(0)))))

    def clear(self) -> None:
        self.values.clear()
        self.weights.clear()
        for slot in self.slots:
            slot.entries = slot.support = 0
            slot.chords = slot.gathered = slot.location = 0.0
            slot.weighted = False
            slot.serial += self.slots.size

    def add(self, slot: int, value: float, weight: float) -> None:
        entry, z = self.slots[slot], standardised(value, 0.0, self.scale, FINITE)
        self.values.append(slot, entry.entries, z)
        self.weights.append(slot, entry.entries, weight)
        self.inliers.update(entry, z)
        entry.entries += 1
        entry.chords += weight
        entry.weighted |= weight != 1

    def log_e(
        self, slot: int, control: int, margin: float, critical: float, enough: float
    ) -> float:
        return self.search.call((slot, control, margin, critical, enough))

    def show(self, slot: int, side: int, mean: float) -> None:
        """Give the mixer each bet's wealth against this mean."""
        entry = self.slots[slot]
        if entry.entries > min(_FEW, self.products.run) or entry.weighted or entry.gathered:
            self.log_wealth(slot, side, mean, self.mixer.logs[side])
            self.mixer.take_logs(side)
        else:
            values = self.values.pool[self.values.first(slot, entry.entries)]
            self.products.find_wealth(values, (1.0 if side == ARM else -1.0, mean, 0.0))
            self.mixer.take_wealth(side, self.products.wealth)

    def log_wealth(self, slot: int, side: int, mean: float, into: Floats) -> None:
        """Each bet's, against this mean."""
        entry = self.slots[slot]
        serial = 2 * entry.serial + side
        row = (int(mean / self.cell) + 89 * serial) & (self.tags.size - 1)
        tag, logs = self.tags[row], self.memo[row]
        if tag.serial != serial or tag.mean != mean:
            tag.serial, tag.mean, tag.entries = serial, mean, 0
            for place in range(logs.size):
                logs[place] = 0.0
        values = self.values.pool[self.values.first(slot, entry.entries)]
        weights = self.weights.pool[self.weights.first(slot, entry.entries)]
        line = 1.0 if side == ARM else -1.0, mean, 0.0
        while tag.entries < entry.entries:
            first, end = tag.entries, tag.entries + 1
            while end < entry.entries and weights[end] == weights[first]:
                end += 1
            self.products.add_logs(logs, values[first:end], line, weights[first])
            tag.entries = end
        for place in range(logs.size):
            into[place] = logs[place] - entry.gathered * self.terms[place].sag


def _search(
    test: Capped, slot: int, control: int, margin: float, critical: float, enough: float
) -> float:
    own, other, gap = test.slots[slot], test.slots[control], margin / test.scale
    if own.entries == 0 or other.entries == 0:
        return test.mixer.least if own.entries or other.entries else 0.0
    difference = own.location - gap - other.location
    share = own.chords / (own.chords + other.chords)
    start, shifts = other.location + difference * share, (gap, 0.0)
    if own.gathered > other.gathered:  # the side on the lattice keeps its memo at every margin
        start, shifts = own.location - difference * (1 - share), (0.0, -gap)
    floor = Lattice(test, slot, control, shifts).floor(start, abs(difference) / 8, critical, enough)
    return max(floor, test.mixer.least)


def _sags(bets: Bets, p: float, h: float) -> Floats:
    """For each bet, the most by which its log factor falls below its chord over any cell.

    Before its cap, which only lowers the chord, a factor f is convex. Its slope changes by at most
    p·2^(2−p)·curved·d^(p−1) over a distance d, so over a cell of width h its chord is at most
    g = 2^(2−p)·curved·(h/2)ᵖ above it. Further than r from 0, g = curved·p(p − 1)·r^(p−2)·h²/8 will
    do. The logarithm is concave, so log f is at most log(1 + g/f) below its own chord.
    """
    r = np.maximum(-bets.start / 2, h)
    near = 2 ** (2 - p) * (h / 2) ** p / factor(bets, -r - h, (r + h) ** p)
    far = p * (p - 1) * r ** (p - 2) * h**2 / 8 / bets.floor
    return np.log1p(bets.curved * np.maximum(near, far))


def design_joint(model: Model, prior: Prior) -> tuple[Bets, Floats]:
    """Boldest first. For clean data, a knee at 2/λ acts as the stake λ does on normal noise."""
    if model.epsilon == 0:
        knees = np.append(0.15, (2 / STAKES[:-1]) ** (2 / model.moment))
        bets = capped_bets(knees[:, None] * [1, 0, 0] + [0, _FLOOR, _CAP], model)
        return Bets.join(bets, _IDLE), prior.weights(np.append(STAKES[0], STAKES))
    bets, weights = design_capped(model)
    order = np.argsort(bets.floor / bets.cap)
    bets = Bets.join(Bets(*(field[order] for field in bets)), _IDLE)
    return bets, np.append((1 - prior.reserve) * weights[order], prior.reserve)
