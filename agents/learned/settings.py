"""Everything that decides what a training run learns."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from bmt_gym.settings import Positive, Settings

MAX_WIDTH = 512

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Rounds = Annotated[int, Field(ge=0, le=1_000_000)]


class Training(Settings):
    """The settings of `bmt-train`. A round visits each task once.

    Attributes:
        seed: Seeds the tasks, the first weights, the episodes and the evaluation.
        imitation_rounds: Rounds of imitating `adaptive`, which come first.
        rounds: Rounds of reinforcement, by evolution strategies.
        start: A weights file or a checkpoint to begin from, or "shipped". By default, random ones.
        scenarios: Presets or TOML files to train on, in place of random tasks.
        tasks: How many random tasks. They are drawn anew every few rounds.
        max_arms: Their largest K.
        rounds_every: One of them in so many comes in rounds. With advice, a plan takes as long
            as twenty trials of single pulls.
        width: Units in each of the scorer's two hidden layers, unless there is a `start`.
        advice: Whether it also reads `adaptive`'s models, unless there is a `start`. It then
            begins by following them. Rounds take several times as long to play.
        envs: Trials in a round, shared among the tasks. Reinforcement plays each twice.
        nudge: The standard deviation of the change that reinforcement tries on each weight.
        learning_rate: Adam's, for reinforcement. Over each stage it falls linearly to 0.
        imitation_rate: The same, for imitation.
        evaluate_on: The preset or TOML file of the learning curve. Unless it is set, the first
            of any `scenarios` serves.
        evaluations: Points on that curve for each stage. Each is also a checkpoint.
        trials: Trials for each point. The final comparison has five times as many.
    """

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    imitation_rounds: Rounds = 0
    rounds: Rounds = 300
    start: str | None = None
    scenarios: tuple[str, ...] = ()
    tasks: Annotated[int, Field(ge=1, le=1000)] = 24
    max_arms: Annotated[int, Field(ge=4, le=10_000)] = 300
    rounds_every: Annotated[int, Field(ge=2, le=9)] = 9
    width: Annotated[int, Field(ge=1, le=MAX_WIDTH)] = 16
    advice: bool = False
    envs: Count = 192
    nudge: Annotated[Positive, Field(le=1)] = 0.15
    learning_rate: Annotated[Positive, Field(le=1)] = 0.05
    imitation_rate: Annotated[Positive, Field(le=1)] = 0.01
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
        return {"imitation": self.imitation_rounds, "reinforcement": self.rounds}
