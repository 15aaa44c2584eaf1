"""Trains an allocator by reinforcement, with NumPy alone."""

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import Comparison, Scenario, load_scenario
from bmt_gym.checks import check_memory
from bmt_gym.io.files import own_files, read_arrays
from bmt_gym.io.folder import claim_folder, versions
from bmt_gym.pages import view
from bmt_gym.progress import progress_line
from bmt_gym.scenarios.family import random_tasks
from bmt_gym.simulate.compare import listed
from bmt_gym.study.folder import describe_setting

from ...policies.informed import SampledMixture
from ..advice import FIRST_WEIGHTS
from ..mixture import MIXTURE_INPUTS
from ..settings import Training
from ..weights import ADVISED, HISTOGRAMS, MIXTURE, SHIPPED, Weights
from .evaluation import CurvePoint, Evaluation, Gain, save_curve
from .evolution import Arena, adam_step, estimate_slope, work_a_pull

# Work is counted in plain pulls, of which one core makes about three million a second.
_WORK_A_ROUND, _MOST_WORK, _WORK_A_POINT = 600_000, 300_000_000, 400_000
_USUAL_ROUNDS, _USUAL_TRIALS, _USUAL_WIDTH, _FEWEST_PAIRS = 100, 200, 16, 3
_USUAL_STEPS, _GENTLE_STEPS = (0.15, 0.05), (0.04, 0.004)  # the nudge, and the learning rate
_PLAIN_SHARE = 0.3  # of the work, on single pulls, where a mixture leaves little to learn
_FEW_ROUNDS = 10  # too few to recover from a bad step
_GROWTH_WEIGHTS = (1.0, 1.4, 2.0)  # more, where effects differ so much that the mixture is coarse
_ROUNDS_A_DRAW = 5  # of new random tasks, so that the network cannot learn to recognise them


class Trained(NamedTuple):
    """What `train` returns.

    Attributes:
        weights: The file, for `Learned`.
        curve: At each evaluation, the `round`, the `pulls` made in training, `mean_wait`,
            `pulls_to_target` and `tpr`.
        comparison: With `uniform` and `adaptive`, on fresh trials.
        gain: Over `adaptive` in those trials, with its 95% interval. Printed, it is the verdict.
    """

    weights: Path
    curve: list[CurvePoint]
    comparison: Comparison
    gain: Gain

    def _repr_html_(self) -> str:
        curve = view(f"{self.gain} The weights are in {self.weights}.", self.curve, more="weights")
        return curve + self.comparison._repr_html_()


def train(
    settings: Any,
    out: str | Path,
    *,
    progress: bool = False,
    on_checkpoint: Callable[[CurvePoint], Any] | None = None,
) -> Trained:
    """Train an allocator, or resume the interrupted run in `out`.

    Args:
        settings: A `Training`, or just the scenario or scenarios to train on.
        out: The folder for the weights, the checkpoint and the learning curve.
        progress: Show a progress bar and each evaluation on standard error.
        on_checkpoint: Called with each evaluation, once its checkpoint is safe.
    """
    settings = _completed(settings)
    folder, evaluation = Path(out).expanduser(), Evaluation(settings)
    checkpoint, weights_file = folder / "checkpoint.npz", folder / "weights.npz"
    if weights_file.exists():
        raise ValueError(f"{folder} already holds finished weights: choose another folder")
    learner, total = _Learner(settings), settings.rounds
    salvage = f"In a new one, --start {checkpoint} keeps what this run learned."
    manifest = describe_setting(settings.model_dump()) | {"versions": versions()}
    with (
        claim_folder(folder / "settings.json", manifest, salvage=salvage * checkpoint.exists()),
        progress_line("Training", total) as update,
    ):
        curve_files = own_files(folder, ["curve.csv", "curve.png"])
        if checkpoint.exists():
            curve = learner.restore(checkpoint)
        else:
            learner.begin()
            curve = [evaluation.point(learner.weights, 0, 0)]
        for last in np.unique(np.ceil(np.linspace(0, total, settings.evaluations + 1))).astype(int):
            if last <= curve[-1].round:
                continue
            pulls = learner.play(range(curve[-1].round, last), update if progress else None)
            curve.append(evaluation.point(learner.weights, int(last), curve[-1].pulls + pulls))
            learner.save(checkpoint, curve)
            if progress:
                print(curve[-1].describe(total), file=sys.stderr)
            if on_checkpoint is not None:
                on_checkpoint(curve[-1])
        comparison = evaluation.final(learner.weights)
        save_curve(curve_files, curve, comparison)
        learner.weights.save(weights_file)  # last, since it marks the run as finished
    return Trained(weights_file, curve, comparison, Gain.of(comparison))


def _completed(given: Any) -> Training:
    """With its scenarios loaded, and the defaults that depend on how long their trials are."""
    settings = given if isinstance(given, Training) else Training(scenarios=tuple(listed(given)))
    tasks = [load_scenario(each).only_above("training") for each in settings.scenarios]
    judged = load_scenario(settings.evaluate_on or (tasks[0] if tasks else "paper"))
    rounds = _affordable_rounds(tasks, settings.mixture)
    trials = min(max(round(_WORK_A_POINT / _work_a_trial(judged)), 2), _USUAL_TRIALS)
    advice = any(task.control is not None or task.final or task.n_items for task in tasks)
    advice = advice if settings.advice is None else settings.advice
    nudge, rate = (
        _GENTLE_STEPS if advice or settings.start or rounds < _FEW_ROUNDS else _USUAL_STEPS
    )
    usual = {"rounds": rounds, "trials": trials, "nudge": nudge, "learning_rate": rate}
    chosen = {name: getattr(settings, name) or usual[name] for name in usual} | {"advice": advice}
    return settings.replace(scenarios=tuple(tasks), **chosen).model_copy(
        update={"evaluate_on": judged}
    )


def _affordable_rounds(tasks: Sequence[Scenario], has_mixture: bool = True) -> int:
    least = 2 * _FEWEST_PAIRS * sum(map(_work_a_trial, tasks))
    is_plain = not any(task.batch_size > 1 or any(task.side_widths) for task in tasks)
    share = _PLAIN_SHARE if tasks and is_plain and has_mixture else 1
    return math.ceil(share * min(_MOST_WORK / max(least, 1), _USUAL_ROUNDS))


def _work_a_trial(task: Scenario) -> float:
    """An ample budget is seldom spent, and one of costs buys fewer pulls."""
    is_spent = not task.stops_early and task.costs is None
    return work_a_pull(task) * (task.budget if is_spent else min(task.budget, 40 * task.n_arms))


def _first_weights(settings: Training, rng: np.random.Generator) -> Weights:
    if settings.start:
        return Weights.load(SHIPPED if settings.start == "shipped" else settings.start).trainable()
    layout, first = (ADVISED, FIRST_WEIGHTS) if settings.advice else (HISTOGRAMS, {})
    mixture = None
    if settings.mixture and settings.scenarios and not settings.advice:
        layout, first = MIXTURE, MIXTURE_INPUTS
        mixture = SampledMixture.sample(settings.scenarios, rng)
    width = _USUAL_WIDTH * (mixture is None) if settings.width is None else settings.width
    for layer in (layers := layout.zeros(width)):
        layer[:] = rng.normal(
            0, max(len(layer), 1) ** -0.5 if layer.ndim > 1 else 0.01, layer.shape
        )
    for name, weight in first.items():
        layers.direct[layout.arm_features.index(name)] = weight
    return Weights(layers, "argmax", mixture=mixture).checked()


class _Learner:
    def __init__(self, settings: Training) -> None:
        self.settings, self.rng = settings, np.random.default_rng([settings.seed, 0])
        self.weights = _first_weights(settings, self.rng)
        self.moments = np.zeros((2, self.weights.vector().size))
        check_memory(
            "training with these settings", 6 * (settings.envs or 5000) * self.moments.size
        )

    def begin(self) -> None:
        """A few rounds cannot move every weight, so search along the one that matters most."""
        tasks, weights = self.settings.scenarios, self.weights
        if self.settings.start or not weights.mixture or _affordable_rounds(tasks) >= _FEW_ROUNDS:
            return
        candidates, costs = [], np.zeros(len(_GROWTH_WEIGHTS))
        for weight in _GROWTH_WEIGHTS:
            weights.layers.direct[MIXTURE.arm_features.index("log_growth")] = weight
            candidates.append(weights.vector())
        for arena in [Arena(task, weights, self.rng) for task in tasks] * _FEWEST_PAIRS:
            arena.deal()
            costs += [arena.play(candidate)[0] for candidate in candidates]
        self.weights = weights.with_vector(candidates[costs.argmin()])

    def save(self, checkpoint: Path, curve: list[CurvePoint]) -> None:
        self.weights.save(checkpoint, moments=self.moments, curve=np.array(curve, float))

    def restore(self, checkpoint: Path) -> list[CurvePoint]:
        """Load what `save` kept. Returns the learning curve so far."""
        try:
            self.weights = Weights.load(checkpoint)
            self.moments, curve = read_arrays(checkpoint, ["moments", "curve"])
        except ValueError:
            raise ValueError(f"{checkpoint} is damaged: delete it to start again") from None
        return [CurvePoint.of(*row) for row in curve]

    def play(self, rounds: range, update: Any) -> int:
        """Returns the pulls made. The first round's number seeds them all, so resuming is exact."""
        settings: Any = self.settings  # completed, so nothing is None
        pulls = 0
        rng = np.random.default_rng([settings.seed, rounds.start, 1])
        centre, scales = self.weights.vector(), self.weights.step_scales()
        for played in rounds:
            if played == rounds.start or not (settings.scenarios or played % _ROUNDS_A_DRAW):
                family = settings.tasks, settings.max_arms, settings.rounds_every
                tasks = settings.scenarios or random_tasks(rng, *family)
                arenas = [Arena(task, self.weights, rng) for task in tasks]
            pairs = math.ceil(settings.envs / len(arenas)) if settings.envs else _FEWEST_PAIRS
            work, slope = _WORK_A_ROUND / len(arenas) * (not settings.envs), np.zeros(centre.size)
            for arena in arenas:
                terms = settings.nudge * scales, pairs, work / work_a_pull(arena.task)
                own, made = estimate_slope(arena, centre, *terms)
                slope, pulls = slope + own, pulls + made
            rate = settings.learning_rate * (1 - played / settings.rounds)
            centre += rate * scales * adam_step(self.moments, slope, played + 1)
            if update:
                update(completed=played + 1)
        self.weights = self.weights.with_vector(centre)
        return pulls
