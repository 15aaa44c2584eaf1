"""Everything that decides what a training run learns."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from bmt_gym.envs import Reward
from bmt_gym.settings import Level, NonNegative, Positive, Settings

from .weights import MAX_WIDTH

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Rounds = Annotated[int, Field(ge=0, le=1_000_000)]


class Training(Settings):
    """The settings of `bmt-train`. A round visits each task once.

    Attributes:
        seed: Seeds the tasks, the first weights, the episodes and the evaluation.
        imitation_rounds: Rounds of imitating `adaptive`, which come first.
        rounds: Rounds of PPO.
        evolution_rounds: Rounds of evolution strategies, which come last.
        scenarios: Presets or TOML files to train on, in place of random tasks.
        tasks: How many random tasks.
        max_arms: Their largest K.
        width: Units in each of the scorer's two hidden layers.
        envs: Copies of each task.
        steps: Pulls of each copy in a round of PPO.
        epochs: PPO's passes over those pulls.
        batch_size: Pulls in each of PPO's gradient steps.
        learning_rate: Adam's, for PPO and evolution. Over each stage it falls linearly to 0.
        imitation_rate: The same, for imitation.
        discount: PPO's γ.
        gae_lambda: PPO's λ.
        entropy: The weight of PPO's entropy bonus.
        reward: What PPO maximises.
        evaluate_on: The preset or TOML file of the learning curve. Unless it is set, the first
            of any `scenarios` serves.
        evaluations: Points on that curve for each stage. Each is also a checkpoint.
        trials: Trials for each point. The final comparison has five times as many.
    """

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    imitation_rounds: Rounds = 0
    rounds: Rounds = 50
    evolution_rounds: Rounds = 0
    scenarios: tuple[str, ...] = ()
    tasks: Annotated[int, Field(ge=1, le=1000)] = 24
    max_arms: Annotated[int, Field(ge=4, le=10_000)] = 100
    width: Annotated[int, Field(ge=1, le=MAX_WIDTH)] = 16
    envs: Count = 32
    steps: Annotated[Count, Field(ge=2)] = 64
    epochs: Count = 2
    batch_size: Annotated[Count, Field(ge=2)] = 512
    learning_rate: Annotated[Positive, Field(le=1)] = 0.003
    imitation_rate: Annotated[Positive, Field(le=1)] = 0.01
    discount: Level = 0.99
    gae_lambda: Level = 0.9
    entropy: NonNegative = 0.003
    reward: Reward = Reward(undiscovered=0.002, shaping=0.2)
    evaluate_on: str = "paper"
    evaluations: Count = 10
    trials: Count = 200

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if not any(self.stages.values()):
            raise ValueError("every stage has 0 rounds, so nothing would be learned")
        return self

    @property
    def evaluated_on(self) -> str:
        chosen = "evaluate_on" in self.model_fields_set or not self.scenarios
        return self.evaluate_on if chosen else self.scenarios[0]

    @property
    def stages(self) -> dict[str, int]:
        """Each stage's rounds, in the order in which they are played."""
        return {
            "imitation": self.imitation_rounds,
            "ppo": self.rounds,
            "evolution": self.evolution_rounds,
        }
