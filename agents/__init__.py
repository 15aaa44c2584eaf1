"""Sampling policies, and the e-BH wrapper that they all share."""

from .adaptive import Adaptive
from .e_process import EProcess
from .ebh import EBHAgent
from .mean_based import MeanBased
from .thompson import Thompson
from .ucb import UCB
from .uniform import Uniform

__all__ = ["UCB", "Adaptive", "EBHAgent", "EProcess", "MeanBased", "Thompson", "Uniform"]
