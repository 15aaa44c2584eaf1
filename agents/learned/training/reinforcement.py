"""Stable-Baselines3's PPO, with one network rotated through tasks of different sizes."""

import warnings
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor

from ..settings import Training
from .feature_env import FeatureEnv
from .network import Critic, Scorer, draw


class Reinforcement:
    """SB3 ties a model to one observation size, so each task has its own, on shared networks."""

    def __init__(
        self,
        envs: list[FeatureEnv],
        scorer: Scorer,
        critic: Critic,
        optimizer: torch.optim.Optimizer,
        settings: Training,
    ) -> None:
        self.pulls_a_visit = settings.envs * settings.steps
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
            self.models = [
                PPO(
                    _SharedPolicy,  # type: ignore[arg-type]
                    env,
                    learning_rate=lambda _: optimizer.param_groups[0]["lr"],
                    n_steps=settings.steps,
                    batch_size=settings.batch_size,
                    n_epochs=settings.epochs,
                    gamma=settings.discount,
                    gae_lambda=settings.gae_lambda,
                    ent_coef=settings.entropy,
                    policy_kwargs={"scorer": scorer, "critic": critic, "optimizer": optimizer},
                    device=next(scorer.parameters()).device,
                )
                for env in envs
            ]
        for model in self.models:
            model.set_logger(Logger(None, []))

    def play_round(self) -> int:
        """Learn from each task in turn. Returns the number of pulls made."""
        for model in self.models:
            model.learn(self.pulls_a_visit, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        return self.pulls_a_visit * len(self.models)


class _SharedPolicy(BasePolicy):
    """What PPO asks of an actor-critic policy. The scorer masks rejected arms itself."""

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        lr_schedule: Any,
        use_sde: bool,
        scorer: Scorer,
        critic: Critic,
        optimizer: torch.optim.Optimizer,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.scorer, self.critic, self.optimizer = scorer, critic, optimizer

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.scorer(observations)
        arms = draw(logits)
        return arms, self.critic(observations, logits), _at(logits.log_softmax(1), arms)

    def evaluate_actions(self, observations: Tensor, arms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.scorer(observations)
        log_chances = logits.log_softmax(1)
        entropy = -(logits.softmax(1) * log_chances).sum(1)
        return self.critic(observations, logits), _at(log_chances, arms), entropy

    def predict_values(self, observations: Tensor) -> Tensor:
        return self.critic(observations, self.scorer(observations))

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        logits = self.scorer(observation)
        return logits.argmax(1) if deterministic else draw(logits)


def _at(table: Tensor, arms: Tensor) -> Tensor:
    return table.gather(1, arms[:, None])[:, 0]
