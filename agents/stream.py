"""The agent for a live stream of experiments."""

from bmt_gym.streams.driver import StreamDriver


class StreamAgent(StreamDriver):
    """Runs A/B/n experiments one after another, with few false wins across all of them.

    `start` an experiment, `ask` which arm to serve and `tell` the result until it is `done`, then
    `stop` it for its `Decision`. `p_value` and `level` may be read at any time, and an experiment
    may be stopped for any reason. Each experiment needs samples of its own: tell a result to the
    experiment that it came from, or drop it. See `StreamDriver` for the arguments.
    """
