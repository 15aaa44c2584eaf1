"""A warm start: the network chooses the arms, and learns how `adaptive` would have ranked them."""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bmt_gym import View
from bmt_gym.jit import bind

from ...index import Ranking
from ...policies.adaptive import Adaptive
from .feature_env import FeatureEnv, split_features
from .network import Scorer, draw

STEPS_A_VISIT = 16
LESSONS_KEPT = 128  # for each task; a lesson is one state of every copy
_TASKS_A_BATCH = 4
_TEMPERATURE = 0.08  # of the softmax over `adaptive`'s scores


class Imitation:
    """DAgger (Ross, Gordon and Bagnell, 2011), with the teacher's whole ranking as the label."""

    def __init__(
        self,
        envs: list[FeatureEnv],
        scorer: Scorer,
        optimizer: torch.optim.Optimizer,
        rng: np.random.Generator,
    ) -> None:
        self.scorer, self.optimizer, self.rng = scorer, optimizer, rng
        self.classes = [_Class(env, scorer, rng) for env in envs]

    def play_round(self) -> int:
        """Gather a lesson from each task, then revise. Returns the number of pulls made."""
        pulls = sum(task.gather() for task in self.classes)
        for _ in self.classes:
            self.optimizer.zero_grad()
            for task in self.rng.integers(len(self.classes), size=_TASKS_A_BATCH):
                lessons = self.classes[task].lessons
                pair = (lessons[i] for i in self.rng.integers(len(lessons), size=2))
                observations, targets = map(torch.cat, zip(*pair, strict=True))
                torch.nn.functional.cross_entropy(self.scorer(observations), targets).backward()
            torch.nn.utils.clip_grad_norm_(self.scorer.parameters(), 4.0)
            self.optimizer.step()
        return pulls


class _Class:
    """One task, with a teacher watching each of its copies."""

    def __init__(self, env: FeatureEnv, scorer: Scorer, rng: np.random.Generator) -> None:
        self.env, self.scorer = env, scorer
        self.device = next(scorer.parameters()).device
        self.lessons: deque[tuple[Tensor, Tensor]] = deque(maxlen=LESSONS_KEPT)
        self.observations = self._tensor(env.reset())
        self.teachers = [_Teacher(env, row, rng) for row in range(env.num_envs)]

    def gather(self) -> int:
        for _ in range(STEPS_A_VISIT):
            with torch.no_grad():
                arms = draw(self.scorer(self.observations)).cpu().numpy()
            observations, _, over, _ = self.env.step(arms)
            self.observations = self._tensor(observations)
            samples = self.env.venv.batch_info["sample"].tolist()
            for teacher, arm, sample, ended in zip(
                self.teachers, arms.tolist(), samples, over.tolist(), strict=True
            ):
                teacher.start() if ended else teacher.observe(arm, sample)
        scores = self._tensor(np.stack([teacher.scores for teacher in self.teachers]).clip(-1e6))
        rejected = split_features(self.observations)[1] > 0
        targets = (scores.masked_fill(rejected, -1e7) / _TEMPERATURE).softmax(1)
        self.lessons.append((self.observations, targets))
        return STEPS_A_VISIT * self.env.num_envs

    def _tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)


class _Teacher:
    def __init__(self, env: FeatureEnv, row: int, rng: np.random.Generator) -> None:
        scenario, ledger = env.scenario, env.venv.envs.ledgers.row(row)
        view = View(ledger, scenario.assumptions, scenario.fdr, scenario.budget)
        ranking = Adaptive().build(view, rng)
        assert isinstance(ranking, Ranking)
        self.scores = ranking.tournament.scores[scenario.n_arms :]
        self.start = bind(Ranking.start, ranking, ledger)
        self.observe = bind(Ranking.observe, ranking, ledger)
        self.start()
