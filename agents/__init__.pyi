from .adapters.mabwiser import MABWiserPolicy
from .adapters.smpybandits import AsSMPyBandits, SMPyBanditsPolicy
from .ebh import EBHAgent
from .learned import Learned, SB3Policy
from .policies.adaptive import Adaptive
from .policies.e_process import EProcess
from .policies.halving import Halving
from .policies.informed import Informed
from .policies.mean_based import MeanBased
from .policies.streams import LUCB, EvenSplit
from .policies.thompson import Thompson
from .policies.ucb import UCB
from .policies.uniform import Uniform
from .ranks import RankAgent
from .streams import StreamAgent

__all__ = [
    "LUCB",
    "UCB",
    "Adaptive",
    "AsSMPyBandits",
    "EBHAgent",
    "EProcess",
    "EvenSplit",
    "Halving",
    "Informed",
    "Learned",
    "MABWiserPolicy",
    "MeanBased",
    "RankAgent",
    "SB3Policy",
    "SMPyBanditsPolicy",
    "StreamAgent",
    "Thompson",
    "Uniform",
]
