"""Everything that decides what a training run learns."""

from typing import Annotated, Any

from pydantic import Field

from bmt_gym.settings import Positive, Settings

MAX_WIDTH = 512

Count = Annotated[int, Field(ge=1, le=1_000_000)]


class Training(Settings):
    """The settings of `bmt-train`. A round visits each task once. None of them need be given.

    Attributes:
        scenarios: What to train on: presets, TOML files or `Scenario`s. By default, random tasks.
        seed: Seeds the tasks, the first weights, the episodes and the evaluation.
        rounds: Rounds of evolution strategies. By default 100, or 30 for single pulls with a
            mixture, and fewer if trials are very long.
        envs: Trials in a round, shared among the tasks, each of which is played twice. By default,
            as many as take a fixed amount of work.
        start: A weights file or a checkpoint to begin from, or "shipped". It then decides the next
            three settings.
        mixture: Whether the network reads each arm's posterior under a mixture that is fitted to
            the `scenarios`. Otherwise, and on random tasks, it reads an environment's histograms.
        advice: Whether it reads `adaptive`'s models instead, and begins by following them. Rounds
            then take several times as long to play. By default it does so only with a shared
            control, items or a final round, which a mixture describes badly.
        width: Units in each of two hidden layers. By default there are none with a mixture, which
            makes the score a weighted sum, and otherwise 16.
        tasks: How many random tasks. They are drawn anew every few rounds.
        max_arms: Their largest K.
        rounds_every: One of them in so many comes in rounds.
        nudge: The standard deviation of the change that is tried on each weight: by default 0.15,
            or 0.04 with advice, with a `start`, or if trials are so long that rounds are few.
        learning_rate: Adam's: by default 0.05, or in those cases 0.004. It falls linearly to 0.
        evaluate_on: The scenario of the learning curve: the first of any `scenarios`, or `paper`.
        evaluations: Points on that curve. Each is also a checkpoint.
        trials: Trials for each point: by default 200, or fewer if they are long. The final
            comparison has five times as many.
    """

    scenarios: tuple[Any, ...] = ()
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    rounds: Count | None = None
    envs: Count | None = None
    start: str | None = None
    mixture: bool = True
    advice: bool | None = None
    width: Annotated[int, Field(ge=0, le=MAX_WIDTH)] | None = None
    tasks: Annotated[int, Field(ge=1, le=1000)] = 24
    max_arms: Annotated[int, Field(ge=4, le=10_000)] = 300
    rounds_every: Annotated[int, Field(ge=2, le=9)] = 9
    nudge: Annotated[Positive, Field(le=1)] | None = None
    learning_rate: Annotated[Positive, Field(le=1)] | None = None
    evaluate_on: Any = None
    evaluations: Count = 10
    trials: Count | None = None
