"""Trains an allocator: by imitation, PPO and evolution strategies, or any of them."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import Comparison, Scenario, load_scenario
from bmt_gym.checks import check_memory, check_whole
from bmt_gym.extras import needs_extra
from bmt_gym.io.files import atomically, own_files
from bmt_gym.io.folder import claim_folder
from bmt_gym.simulate.workers import with_progress
from bmt_gym.study.manifest import describe_setting

with needs_extra("rl"):
    import torch
    from stable_baselines3.common.utils import set_random_seed

from ..features import ARM_FEATURES
from ..settings import Training
from .evaluation import CHOICES, Evaluation, Point, save_curve
from .evolution import SAMPLES_SHARED, Evolution
from .feature_env import FeatureEnv
from .imitation import LESSONS_KEPT, Imitation
from .network import Critic, Scorer
from .reinforcement import Reinforcement
from .tasks import draw_tasks

_CHECKPOINTED = ("scorer", "critic", "optimizer")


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
    folder, evaluation = Path(out).expanduser(), Evaluation(settings)
    checkpoint, weights_file = folder / "checkpoint.pt", folder / "weights.npz"
    if weights_file.exists():
        raise ValueError(f"{folder} already holds finished weights: choose another folder")
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(check_whole("threads", threads, 1, 1024))
        learner = _Learner(settings, _checked_device(device))
        stack.enter_context(claim_folder(folder / "settings.json", _manifest(settings)))
        curve_files = own_files(folder, ["curve.csv", "curve.png"])
        board = stack.enter_context(_board(folder)) if tensorboard else None
        curve = learner.restore(checkpoint) if checkpoint.exists() else []
        if not curve:
            first = next(stage for stage, length in settings.stages.items() if length)
            curve.append(evaluation.point(learner.scorer.export("argmax"), 0, first, 0))
        elif progress:
            print(f"Resuming after round {curve[-1].round}.", file=sys.stderr)
        done, pulls, total = curve[-1].round, curve[-1].pulls, sum(settings.stages.values())
        rounds = learner.rounds(done)
        for number, stage, made, is_due in (
            with_progress(rounds, "Training", total - done) if progress else rounds
        ):
            pulls += made
            if is_due:
                point = evaluation.point(learner.scorer.export("argmax"), number, stage, pulls)
                curve.append(point)
                learner.save(checkpoint, curve)
                _report(point, total, progress, board)
                if on_checkpoint is not None:
                    on_checkpoint(point)
        # Evolution tunes the argmax alone, and a noisy evaluation should not overrule that.
        weights = learner.scorer.export("argmax" if settings.evolution_rounds else curve[-1].better)
        comparison = evaluation.final(weights)
        save_curve(curve_files, curve, comparison, settings.evaluated_on)
        weights.save(weights_file)  # last, since it marks the run as finished
    return Trained(weights_file, curve, comparison)


def _manifest(settings: Training) -> dict[str, Any]:
    sources = (*settings.scenarios, settings.evaluated_on)
    contents = {name: describe_setting(load_scenario(name).model_dump()) for name in sources}
    chosen = settings.model_dump(mode="json")
    return chosen | {"evaluate_on": settings.evaluated_on, "contents": contents}


class _Learner:
    def __init__(self, settings: Training, device: torch.device) -> None:
        self.settings = settings
        self.tasks = draw_tasks(settings, np.random.default_rng(settings.seed))
        _check_size(settings, self.tasks)
        torch.manual_seed(settings.seed)
        self.scorer, self.critic = Scorer(settings.width).to(device), Critic().to(device)
        parameters = [*self.scorer.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(parameters, eps=1e-5, foreach=True)

    def save(self, checkpoint: Path, curve: list[Point]) -> None:
        states = {name: getattr(self, name).state_dict() for name in _CHECKPOINTED}
        with atomically(checkpoint) as partial, partial.open("wb") as file:
            torch.save({**states, "curve": [point._asdict() for point in curve]}, file)

    def restore(self, checkpoint: Path) -> list[Point]:
        """Load what `save` kept. Returns the learning curve so far."""
        try:
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
            for name in _CHECKPOINTED:
                getattr(self, name).load_state_dict(saved[name])
            return [Point(**point) for point in saved["curve"]]
        except Exception as error:  # torch has many kinds, and its advice is to unpickle
            raise ValueError(
                f"{checkpoint} is damaged ({type(error).__name__}): delete it to start again"
            ) from None

    def rounds(self, done: int) -> Iterator[tuple[int, str, int, bool]]:
        """Play those after `done`. Yields each one's number, stage, pulls and if to evaluate."""
        settings, before = self.settings, 0
        for stage, length in settings.stages.items():
            left = range(max(done - before, 0), length)
            rate = settings.imitation_rate if stage == "imitation" else settings.learning_rate
            for played in left:
                if played == left.start:
                    player = self._start(stage, before + played)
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
        envs = [FeatureEnv(settings.envs, task, reward=settings.reward) for task in self.tasks]
        for env in envs:
            env.seed(int(rng.integers(2**63)))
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


def _report(point: Point, total: int, progress: bool, board: Any) -> None:
    needed = {choice: getattr(point, choice) for choice in CHOICES}
    waits = {choice: getattr(point, f"{choice}_wait") for choice in CHOICES}
    if progress:
        figures = ", ".join(f"{pulls or 'never'} by {choice}" for choice, pulls in needed.items())
        print(
            f"Round {point.round} of {total} ({point.stage}): "
            f"mean wait {waits[point.better]:,.0f}; pulls to target {figures}",
            file=sys.stderr,
        )
    for choice, pulls in needed.items() if board is not None else ():
        board.add_scalar(f"mean_wait/{choice}", waits[choice], point.pulls)
        if pulls is not None:
            board.add_scalar(f"pulls_to_target/{choice}", pulls, point.pulls)
