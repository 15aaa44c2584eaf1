"""Trains an allocator: by imitation, PPO and evolution strategies, or any of them."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import Progress

from bmt_gym import Comparison, Scenario
from bmt_gym.checks import check_memory, check_whole
from bmt_gym.envs.sb3 import MultipleTestingVecEnv
from bmt_gym.extras import needs_extra

with needs_extra("rl"):
    import torch
    from stable_baselines3.common.utils import set_random_seed

from ..features import ARM_FEATURES
from ..settings import Training
from .evaluation import CHOICES, Evaluation, Point, save_curve
from .evolution import SAMPLES_SHARED, Evolution
from .feature_env import FeatureEnv
from .folder import RunFolder
from .imitation import LESSONS_KEPT, Imitation
from .network import Critic, Scorer
from .reinforcement import Reinforcement
from .tasks import draw_tasks


class Trained(NamedTuple):
    """The weights file, the learning curve, and a comparison with `uniform` and `adaptive`."""

    weights: Path
    curve: list[Point]
    comparison: Comparison


def train(
    settings: Training,
    out: str | Path,
    *,
    device: str = "cpu",
    threads: int = 1,
    tensorboard: bool = False,
    progress: bool = False,
    on_checkpoint: Callable[[Point], Any] | None = None,
) -> Trained:
    """Train an allocator, or resume the interrupted run in `out`.

    Like Stable-Baselines3, this seeds the global generators of Python, NumPy and torch.

    Args:
        settings: What to learn, and how.
        out: The folder for the weights, the checkpoint and the learning curve.
        device: Where torch runs, such as "cpu" or "cuda".
        threads: How many threads torch may use.
        tensorboard: Also log the learning curve to `out/tensorboard`.
        progress: Show a progress bar and each evaluation on standard error.
        on_checkpoint: Called with each evaluation, once its checkpoint is safe.
    """
    folder, evaluation = RunFolder(out, settings), Evaluation(settings)
    console = Console(stderr=True, quiet=not progress, markup=False, highlight=False)
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(check_whole("threads", threads, 1, 1024))
        learner = _Learner(settings, _checked_device(device))
        curve = [Point(**point) for point in folder.restore(learner.parts)]
        folder.claim(is_trained=bool(curve) and curve[-1].round == sum(settings.stages.values()))
        board = stack.enter_context(_board(folder.path)) if tensorboard else None
        if curve:
            console.print(f"Resuming after round {curve[-1].round}.")
        else:
            first = next(stage for stage, length in settings.stages.items() if length)
            curve.append(evaluation.point(learner.scorer.export("argmax"), 0, first, 0))
        done, pulls = curve[-1].round, curve[-1].pulls
        bar = stack.enter_context(
            Progress(console=console, transient=True, disable=not console.is_terminal)
        )
        total = sum(settings.stages.values())
        task = bar.add_task("Training", total=total, completed=done)
        for number, stage, made, is_due in learner.rounds(done):
            pulls += made
            bar.update(task, completed=number)
            if is_due:
                point = evaluation.point(learner.scorer.export("argmax"), number, stage, pulls)
                curve.append(point)
                folder.save(learner.parts, [point._asdict() for point in curve])
                _report(point, total, console, board)
                if on_checkpoint is not None:
                    on_checkpoint(point)
    # Evolution tunes the argmax alone, and a noisy evaluation should not overrule that.
    weights = learner.scorer.export("argmax" if settings.evolution_rounds else curve[-1].better)
    comparison = evaluation.final(weights)
    save_curve(folder.path, curve, comparison, settings.evaluated_on)
    weights.save(folder.weights)  # last, since it marks the run as finished
    return Trained(folder.weights, curve, comparison)


class _Learner:
    def __init__(self, settings: Training, device: torch.device) -> None:
        self.settings, self.tasks = (
            settings,
            draw_tasks(settings, np.random.default_rng(settings.seed)),
        )
        _check_size(settings, self.tasks)
        torch.manual_seed(settings.seed)
        self.scorer, self.critic = Scorer(settings.width).to(device), Critic().to(device)
        parameters = [*self.scorer.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(parameters, eps=1e-5, foreach=True)
        self.parts = {"scorer": self.scorer, "critic": self.critic, "optimizer": self.optimizer}

    def rounds(self, done: int) -> Iterator[tuple[int, str, int, bool]]:
        """Play those after `done`. Yields each one's number, stage, pulls and if to evaluate."""
        settings, before = self.settings, 0
        for stage, length in settings.stages.items():
            left = range(max(done - before, 0), length)
            player = self._start(stage, before + left.start) if left else None
            rate = settings.imitation_rate if stage == "imitation" else settings.learning_rate
            for played in left:
                assert player is not None
                if played == 0:
                    self.optimizer.state.clear()  # each stage's gradients have their own scale
                self.optimizer.param_groups[0]["lr"] = rate * (1 - played / length)
                is_due = (played + 1) * settings.evaluations % length < settings.evaluations
                yield before + played + 1, stage, player.play_round(), is_due
            before += length

    def _start(self, stage: str, done: int) -> Imitation | Reinforcement | Evolution:
        """Fresh episodes, seeded by the round, so that a resumed run does not replay old ones."""
        settings = self.settings
        rng = np.random.default_rng([settings.seed, done, 1])
        set_random_seed(int(rng.integers(2**32)))
        if stage == "evolution":
            return Evolution(self.scorer, self.optimizer, settings, rng)
        envs = []
        for task in self.tasks:
            envs.append(
                FeatureEnv(MultipleTestingVecEnv(settings.envs, task, reward=settings.reward))
            )
            envs[-1].seed(int(rng.integers(2**63)))
        if stage == "imitation":
            return Imitation(envs, self.scorer, self.optimizer, rng)
        return Reinforcement(envs, self.scorer, self.critic, self.optimizer, settings)


def _checked_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise ValueError(f"torch cannot use the device {name!r}: {reason}") from None
    return torch.device(name)


def _check_size(settings: Training, tasks: list[Scenario]) -> None:
    states = max(settings.steps, LESSONS_KEPT * (settings.imitation_rounds > 0)) * settings.envs
    stored = states * sum(task.n_arms for task in tasks) * (len(ARM_FEATURES) + 2)
    per_arm = 8 * min(settings.batch_size, states) * settings.width + 2 * SAMPLES_SHARED
    floats = stored + per_arm * max(task.n_arms for task in tasks)
    check_memory("training with these settings", 4 * floats)


def _board(folder: Path) -> Any:
    with needs_extra("rl"):
        from torch.utils.tensorboard import SummaryWriter
    return SummaryWriter(folder / "tensorboard")


def _report(point: Point, total: int, console: Console, board: Any) -> None:
    needed = {choice: getattr(point, choice) for choice in CHOICES}
    waits = {choice: getattr(point, f"{choice}_wait") for choice in CHOICES}
    figures = ", ".join(f"{pulls or 'never'} by {choice}" for choice, pulls in needed.items())
    console.print(
        f"Round {point.round} of {total} ({point.stage}): "
        f"mean wait {waits[point.better]:,.0f}; pulls to target {figures}"
    )
    for choice, pulls in needed.items() if board is not None else ():
        board.add_scalar(f"mean_wait/{choice}", waits[choice], point.pulls)
        if pulls is not None:
            board.add_scalar(f"pulls_to_target/{choice}", pulls, point.pulls)
