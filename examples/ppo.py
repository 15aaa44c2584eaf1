"""PPO in one file, in the style of CleanRL, on any task of single pulls.

Usage: python examples/ppo.py [TASK] [STEPS]

It needs torch. The defaults take about a minute on one core.
"""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

import bmt_gym
from bmt_agents import EnvPolicy

COPIES, HORIZON, MINIBATCH = 512, 16, 512
LEARNING_RATE, DISCOUNT, GAE_LAMBDA, CLIP = 0.01, 0.9, 0.3, 0.2


def layers(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, 1))


class Agent(nn.Module):
    """One small network scores every slot, so that what it learns of one holds for all."""

    def __init__(self, observation: torch.Tensor) -> None:
        super().__init__()
        arms, _, context = bmt_gym.split_inputs(observation)
        self.actor, self.critic = layers(arms.shape[-1]), layers(arms.shape[-1] + context.shape[-1])

    def forward(self, observations: torch.Tensor) -> tuple[Categorical, torch.Tensor]:
        arms, filled, context = bmt_gym.split_inputs(observations)
        logits = self.actor(arms).squeeze(-1).masked_fill(~filled, -1e9)
        values = self.critic(torch.cat([arms.mean(-2), context], -1)).squeeze(-1)
        return Categorical(logits=logits, validate_args=False), values


@torch.no_grad()
def collect(envs: gym.vector.VectorEnv, agent: Agent, seen: torch.Tensor) -> tuple:
    """Returns the last observations, and a flat batch of steps with their advantages."""
    steps = []
    for _ in range(HORIZON):
        policy, values = agent(seen)
        actions = policy.sample()
        following, rewards, over, _, _ = envs.step(actions.numpy())
        outcome = torch.tensor(rewards).float(), torch.tensor(~over)
        steps.append((seen, actions, policy.log_prob(actions), values, *outcome))
        seen = torch.from_numpy(following)
    *batch, values, rewards, goes_on = map(torch.stack, zip(*steps, strict=True))
    advantages, ahead = torch.zeros_like(values), agent(seen)[1]
    for step in reversed(range(HORIZON)):
        advantages[step] = rewards[step] + DISCOUNT * goes_on[step] * ahead - values[step]
        ahead = values[step] + GAE_LAMBDA * advantages[step]
    return seen, [part.flatten(0, 1) for part in (*batch, advantages, advantages + values)]


def train(task: str, steps: int) -> Agent:
    envs = gym.make_vec(f"bmt_gym/{task}-v1", COPIES, autoreset_mode="SameStep")
    seen, updates = torch.from_numpy(envs.reset(seed=0)[0]), max(steps // (COPIES * HORIZON), 1)
    agent = Agent(seen)
    optimiser = torch.optim.Adam(agent.parameters())
    for update in range(updates):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / updates)
        seen, batch = collect(envs, agent, seen)
        for rows in torch.randperm(COPIES * HORIZON).split(MINIBATCH):
            observations, actions, old_logs, advantages, returns = (part[rows] for part in batch)
            policy, values = agent(observations)
            ratios = (policy.log_prob(actions) - old_logs).exp()
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            gains = torch.min(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
            optimiser.zero_grad()
            (0.5 * (values - returns).square().mean() - gains.mean()).backward()
            optimiser.step()
    return agent


def main(task: str = "left-skew", steps: str = "1000000") -> None:
    torch.manual_seed(0)
    agent = train(task, int(steps)).requires_grad_(False)

    def act(observation):
        return int(agent(torch.from_numpy(observation))[0].sample())

    ppo = bmt_gym.Method(policy=EnvPolicy(act, shortlist=16), label="ppo")
    print(bmt_gym.compare(task, [ppo, "adaptive", "informed"], trials=50))


if __name__ == "__main__":
    main(*sys.argv[1:])
