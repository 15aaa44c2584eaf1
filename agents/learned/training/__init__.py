"""Trains an allocator: by reinforcement, after imitation if that is asked for."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import Comparison, load_scenario
from bmt_gym.checks import check_memory, check_whole
from bmt_gym.extras import needs_extra
from bmt_gym.io.files import atomically, own_files
from bmt_gym.io.folder import claim_folder, versions
from bmt_gym.pages import view
from bmt_gym.progress import with_progress
from bmt_gym.study.folder import describe_setting

with needs_extra("rl"):
    import torch

from ..network import Scorer
from ..settings import Training
from ..weights import PLAIN, SHIPPED, Weights
from .arena import Arena
from .evaluation import CurvePoint, Evaluation, save_curve
from .stages import Evolution, Imitation
from .tasks import draw_tasks

_CHECKPOINTED = ("scorer", "optimizer")
_ROUNDS_A_DRAW = 5  # of new random tasks, so that the network cannot learn to recognise them


class Trained(NamedTuple):
    """What `train` returns.

    Attributes:
        weights: The file, for `Learned`.
        curve: At each evaluation, the `round`, `stage`, `pulls` made in training, `mean_wait`,
            `pulls_to_target` and `tpr`.
        comparison: With `uniform` and `adaptive`, on fresh trials.
    """

    weights: Path
    curve: list[CurvePoint]
    comparison: Comparison

    def _repr_html_(self) -> str:
        curve = view(f"The learning curve of {self.weights}", self.curve, more="weights curve")
        return curve + self.comparison._repr_html_()


def train(
    settings: Training,
    out: str | Path,
    *,
    device: str = "cpu",
    threads: int = 1,
    tensorboard: bool = False,
    progress: bool = False,
    on_checkpoint: Callable[[CurvePoint], Any] | None = None,
) -> Trained:
    """Train an allocator, or resume the interrupted run in `out`.

    This seeds torch's global generator.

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
        advice = f"In a new one, --start {checkpoint} keeps what this run learned."
        salvage = advice if checkpoint.exists() else ""
        stack.enter_context(
            claim_folder(folder / "settings.json", _manifest(settings), salvage=salvage)
        )
        curve_files = own_files(folder, ["curve.csv", "curve.png"])
        board = stack.enter_context(_board(folder)) if tensorboard else None
        curve = learner.restore(checkpoint) if checkpoint.exists() else []
        if not curve:
            first = next(stage for stage, length in settings.stages.items() if length)
            curve.append(evaluation.point(learner.scorer.export(), 0, first, 0))
        elif progress:
            print(f"Resuming after round {curve[-1].round}.", file=sys.stderr)
        done, pulls, total = curve[-1].round, curve[-1].pulls, sum(settings.stages.values())
        rounds = learner.rounds(done)
        for number, stage, made, is_due in (
            with_progress(rounds, "Training", total - done) if progress else rounds
        ):
            pulls += made
            if is_due:
                point = evaluation.point(learner.scorer.export(), number, stage, pulls)
                curve.append(point)
                learner.save(checkpoint, curve)
                _report(point, total, progress, board)
                if on_checkpoint is not None:
                    on_checkpoint(point)
        weights = learner.scorer.export()
        comparison = evaluation.final(weights)
        save_curve(curve_files, curve, comparison, settings.evaluated_on)
        weights.save(weights_file)  # last, since it marks the run as finished
    return Trained(weights_file, curve, comparison)


def _manifest(settings: Training) -> dict[str, Any]:
    sources = (*settings.scenarios, settings.evaluated_on)
    contents = {name: describe_setting(load_scenario(name).model_dump()) for name in sources}
    chosen = settings.model_dump(mode="json") | {"evaluate_on": settings.evaluated_on}
    return chosen | {"contents": contents, "versions": versions("torch")}


def _first_scorer(settings: Training) -> Scorer:
    if not settings.start:
        return Scorer(settings.width, settings.advice)
    path = SHIPPED if settings.start == "shipped" else Path(settings.start).expanduser()
    if path.suffix != ".pt" or not path.is_file():
        return Scorer.of(Weights.load(path))
    with _reading(path) as saved:
        shape = saved["scorer"]["layers.arm"].shape
        scorer = Scorer(shape[1], advice=shape[0] > len(PLAIN.arm_features))
        scorer.load_state_dict(saved["scorer"])
    return scorer


@contextlib.contextmanager
def _reading(checkpoint: Path) -> Iterator[Any]:
    try:
        yield torch.load(checkpoint, map_location="cpu", weights_only=True)
    except Exception as error:  # torch has many kinds, and its advice is to unpickle
        raise ValueError(
            f"{checkpoint} is damaged ({type(error).__name__}): delete it to start again"
        ) from None


class _Learner:
    def __init__(self, settings: Training, device: torch.device) -> None:
        self.settings = settings
        torch.manual_seed(settings.seed)
        self.scorer = _first_scorer(settings).to(device)
        self.optimizer = torch.optim.Adam(self.scorer.parameters(), eps=1e-5, foreach=True)
        size = sum(layer.numel() for layer in self.scorer.parameters())
        check_memory("training with these settings", 12 * settings.envs * size)

    def save(self, checkpoint: Path, curve: list[CurvePoint]) -> None:
        states = {name: getattr(self, name).state_dict() for name in _CHECKPOINTED}
        with atomically(checkpoint) as partial, partial.open("wb") as file:
            torch.save({**states, "curve": [point._asdict() for point in curve]}, file)

    def restore(self, checkpoint: Path) -> list[CurvePoint]:
        """Load what `save` kept. Returns the learning curve so far."""
        with _reading(checkpoint) as saved:
            for name in _CHECKPOINTED:
                getattr(self, name).load_state_dict(saved[name])
            return [CurvePoint(**point) for point in saved["curve"]]

    def rounds(self, done: int) -> Iterator[tuple[int, str, int, bool]]:
        """Play those after `done`. Yields each one's number, stage, pulls and if to evaluate."""
        settings, before = self.settings, 0
        for stage, length in settings.stages.items():
            left = range(max(done - before, 0), length)
            rate = settings.imitation_rate if stage == "imitation" else settings.learning_rate
            for played in left:
                if played == left.start:
                    # Seeded by the round, so that a resumed run does not replay old trials.
                    rng = np.random.default_rng([settings.seed, before + played, 1])
                    kind = Imitation if stage == "imitation" else Evolution
                    player = kind(self.scorer, self.optimizer, settings, rng)
                if played == left.start or not (settings.scenarios or played % _ROUNDS_A_DRAW):
                    like = self.scorer.export()
                    arenas = [Arena(task, like, rng) for task in draw_tasks(settings, rng)]
                if played == 0:
                    self.optimizer.state.clear()  # each stage's gradients have their own scale
                self.optimizer.param_groups[0]["lr"] = rate * (1 - played / length)
                is_due = (played + 1) * settings.evaluations % length < settings.evaluations
                yield before + played + 1, stage, player.play_round(arenas), is_due
            before += length


def _checked_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise ValueError(f"torch cannot use the device {name!r}: {reason}") from None
    return torch.device(name)


def _board(folder: Path) -> Any:
    with needs_extra("rl"):
        from torch.utils.tensorboard import SummaryWriter
    return SummaryWriter(folder / "tensorboard")


def _report(point: CurvePoint, total: int, progress: bool, board: Any) -> None:
    if progress:
        print(
            f"Round {point.round} of {total} ({point.stage}): mean wait {point.mean_wait:,.0f}; "
            f"pulls to target {point.pulls_to_target or 'never'}; TPR {point.tpr:.3f}",
            file=sys.stderr,
        )
    for name in ("mean_wait", "pulls_to_target", "tpr") if board is not None else ():
        if (figure := getattr(point, name)) is not None:
            board.add_scalar(name, figure, point.pulls)
