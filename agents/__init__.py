"""Sampling policies, and the e-BH wrapper that they all share."""

from .adaptive import Adaptive
from .e_process import EProcess
from .ebh import EBHAgent
from .even_split import EvenSplit
from .learned import Learned, SB3Policy
from .lucb import LUCB
from .mabwiser import MABWiserPolicy
from .mean_based import MeanBased
from .smpybandits import AsSMPyBandits, SMPyBanditsPolicy
from .stream import StreamAgent
from .thompson import Thompson
from .ucb import UCB
from .uniform import Uniform

__all__ = [
    "LUCB",
    "UCB",
    "Adaptive",
    "AsSMPyBandits",
    "EBHAgent",
    "EProcess",
    "EvenSplit",
    "Learned",
    "MABWiserPolicy",
    "MeanBased",
    "SB3Policy",
    "SMPyBanditsPolicy",
    "StreamAgent",
    "Thompson",
    "Uniform",
]
