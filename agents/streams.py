"""The agent for streams of experiments. It lives in `bmt_gym`, whose runner shares its code."""

from bmt_gym.streams.driver import StreamAgent

__all__ = ["StreamAgent"]
