"""The scorer in compiled code, one arm at a time, and all that it reads of a trial."""

import math
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.inputs import ARM_INPUTS, GlobalInputs
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.tuning import Noise
from bmt_gym.jit import Floats, kernel, struct, vectorised

from .advice import Advice, NoAdvice
from .mixture import Posteriors
from .weights import Layers, Matrix, Weights

_ADVICE_BEGINS = len(ARM_INPUTS)


@struct
class NetworkInputs(NamedTuple):
    trials: GlobalInputs  # only one; its `row` would come apart from the priors in a pickle
    advice: Any

    @classmethod
    def of(cls, view: View, weights: Weights) -> "NetworkInputs":
        advice: Any = NoAdvice(
            weights.version > 1, Noise.extreme if weights.version < 4 else math.inf
        )
        if weights.takes_advice:
            advice = Advice.of(view)
        elif weights.mixture is not None:
            advice = Posteriors.of(view, weights.mixture)
        return cls(GlobalInputs.of(view, weights.reads_histograms), advice)

    def global_inputs(self) -> GlobalInputs:
        return self.trials.row(0)

    def restart(self, ledger: Ledger) -> None:
        self.global_inputs().restart()
        self.advice.clear(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> None:
        self.global_inputs().learn(ledger, arm, value)
        if self.advice.learn(ledger, arm, value):
            self.global_inputs().expire()

    def expect(self, ledger: Ledger, size: int, cap: int) -> int:
        """Hear of a batch. Returns its size if it is to be shared out as a round, and else 1."""
        if not self.advice.is_round(ledger, size, cap):
            return 1
        if self.advice.plans():
            self.global_inputs().expire()
        return size

    def urgency(self, ledger: Ledger, arm: int) -> float:
        return self.advice.urgency(ledger, arm, self.global_inputs().state[0].noise)

    def describe(self, ledger: Ledger, arm: int, inputs: Any) -> None:
        global_inputs = self.global_inputs()
        global_inputs.describe(ledger, arm, inputs)
        self.advice.describe(ledger, arm, global_inputs, inputs[_ADVICE_BEGINS:])


@struct
class CompiledScorer(NamedTuple):
    layers: Layers
    inputs: NetworkInputs
    arm_inputs: Matrix
    shared: Matrix  # the context's part of the first layer, the same for every arm
    first: Matrix
    second: Matrix

    @classmethod
    def of(cls, view: View, weights: Weights) -> "CompiledScorer":
        layers = weights.layers
        arm_inputs = np.zeros(max(layers.direct.size, len(ARM_INPUTS)), np.float32)
        units = np.zeros((3, layers.output.size), np.float32)
        return cls(layers, NetworkInputs.of(view, weights), arm_inputs, *units)

    def refresh(self, ledger: Ledger, batch: int) -> None:
        global_inputs = self.inputs.global_inputs()
        global_inputs.take(ledger, batch)
        if batch == 1:  # new advice has every arm scored again, so the context waits for it
            state = global_inputs.state[0]
            state.next_pull = max(state.next_pull, self.inputs.advice.next_refresh())
        _affine(global_inputs.context, self.layers.context, self.layers.first_bias, self.shared)

    def score(self, ledger: Ledger, arm: int) -> float:
        self.inputs.describe(ledger, arm, self.arm_inputs)
        return self.evaluate(self.arm_inputs)

    @vectorised
    def evaluate(self, inputs: Any) -> float:
        layers, first, second = self.layers, self.first, self.second
        _affine(inputs, layers.arm, self.shared, first)
        for unit in range(first.size):
            first[unit] = max(first[unit], np.float32(0))
        _affine(first, layers.hidden, layers.second_bias, second)
        score = np.float32(0)
        for unit in range(second.size):
            score += max(second[unit], np.float32(0)) * layers.output[unit]
        for place in range(layers.direct.size):
            score += inputs[place] * layers.direct[place]
        return float(score)

    def score_all(self, ledger: Ledger, scores: Floats) -> None:
        self.refresh(ledger, 1)
        for arm in range(scores.size):
            scores[arm] = self.score(ledger, arm)

    def score_slots(self, flat: Matrix, scores: Floats) -> None:
        """From the observation of a shortlist or of bins. An empty slot scores −∞."""
        layers, width = self.layers, self.inputs.trials.per_slot
        _affine(flat[width * scores.size :], layers.context, layers.first_bias, self.shared)
        for slot in range(scores.size):
            inputs = flat[width * slot :]
            scores[slot] = self.evaluate(inputs) if inputs[width - 1] else -math.inf


@kernel
def _affine(inputs: Any, matrix: Any, bias: Any, outputs: Any) -> None:
    for unit in range(outputs.size):
        outputs[unit] = bias[unit]
    fours = matrix.shape[0] // 4  # four rows at a time take a third as long
    for four in range(fours):
        row = 4 * four
        a, b, c, d = inputs[row], inputs[row + 1], inputs[row + 2], inputs[row + 3]
        for unit in range(outputs.size):
            half = a * matrix[row, unit] + b * matrix[row + 1, unit]
            outputs[unit] += half + (c * matrix[row + 2, unit] + d * matrix[row + 3, unit])
    for row in range(4 * fours, matrix.shape[0]):
        value = inputs[row]
        for unit in range(outputs.size):
            outputs[unit] += value * matrix[row, unit]
