"""What is asked of a screen."""

from typing import Literal, Self

from pydantic import model_validator

from ...assumptions import SIGNS, Direction
from ...settings import Settings


class RankQuestion(Settings):
    """Which arms lie beyond the controls? See `analyze` for the fields."""

    ranks: Literal[True] = True
    control: tuple[str, ...]
    block: tuple[str, ...] = ()
    direction: Direction = "above"
    independent: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.control:
            raise ValueError(
                "--ranks needs --control ARM: the arm that the others are ranked against, such as "
                'DMSO. With no controls, see "Which test do I need?" in docs/which-test.md'
            )
        return self

    @property
    def signs(self) -> tuple[int, ...]:
        """Values are multiplied by each of these, so that every side is tested as "above"."""
        return SIGNS[self.direction]

    @property
    def claim(self) -> str:
        side = "above or below" if self.direction == "both" else self.direction
        return f"ranking {side} {' and '.join(self.control)}"

    @property
    def promises(self) -> str:
        where = f" of the same {' and '.join(self.block)}" if self.block else ""
        return f"an arm with no effect being interchangeable with the controls{where}"
